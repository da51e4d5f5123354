package scheduling

import (
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

// genome takes 100 s to fetch at the assumed rate.
var genome = job.File{CID: "genome", Size: 100 * assumedRate}

func reading(file job.File, away bool) func(*job.Spec) {
	return func(s *job.Spec) {
		s.Inputs = append(s.Inputs, job.Input{Path: file.CID, CID: file.CID, Size: file.Size, Away: away})
	}
}

func (g *grid) give(site SiteID, file job.File) {
	g.sites[site].Holds(g.now, file)
	g.flush(site)
	g.deliverAll()
}

func (g *grid) locate(file job.File, holders ...SiteID) {
	g.sites["a"].Located(g.now, file.CID, file.Size, holders)
	g.flush("a")
	g.deliverAll()
}

func (g *grid) expectFetches(n int) {
	g.Helper()
	if len(g.fetching) != n {
		g.Fatalf("prefetches at %v, want %d", g.fetching, n)
	}
}

func TestAJobGoesToItsDataThoughItsHomeIsIdle(t *testing.T) {
	g := newGrid(t, 4, 4, 1, 4)
	g.give("c", genome)
	g.submit("a", "ann", reading(genome, true))
	g.locate(genome, "c")
	g.expectStarts("job1@c")
	g.expectFetches(0)
}

func TestNoCoreIsReservedWhileDataIsFetched(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.submit("a", "ann", reading(genome, false))
	g.locate(genome)
	g.expectFetches(1)
	if !g.sites["a"].Ticketed("b", genome.CID) || g.sites["a"].Ticketed("b", "other") || !g.sites["b"].Keeps(genome.CID) {
		t.Fatal("the ticket does not stand for its file alone")
	}
	g.submit("a", "bob")
	g.deliverAll()
	g.finish(g.started[0])
	g.deliverAll()
	g.expectStarts("job2@b")
	g.give("b", genome)
	g.expectStarts("job2@b", "job1@b")
}

func TestDataSpreadsOnceTheTasksHaveWaitedAsLongAsThatTakes(t *testing.T) {
	g := newGrid(t, 0, 1, 4, 4, 4, 4, 4)
	g.give("b", genome)
	id := g.submit("a", "ann", reading(genome, true), tasks(11))
	g.locate(genome, "b")
	g.advance(9*time.Second, false)
	g.expectFetches(0)
	if v := g.sites["a"].Explain(g.now, id)[2]; v.FetchBytes != genome.Size || v.Fetch != 100*time.Second {
		t.Fatalf("the verdict lacks the cost: %+v", v)
	}
	g.advance(2*time.Second, false)
	g.expectFetches(1)
	g.advance(10*time.Minute, false)
	g.expectFetches(maxFetches)

	g.sites["a"].Cancel(g.now, id)
	g.flush("a")
	g.deliverAll()
	g.expectFetches(0)
}

func TestAStaleRecordCostsOneTicket(t *testing.T) {
	g := newGrid(t, 0, 100, 1)
	g.give("c", genome)
	g.submit("c", "cy")
	g.submit("a", "ann", reading(genome, true))
	g.locate(genome, "b", "c")
	g.advance(30*time.Second, false)
	if n := g.count(func(l *letter) bool { return isTicket(l) && l.To == "b" }); n != 1 {
		t.Fatalf("b was asked %d times", n)
	}
	g.expectFetches(0)
}

func TestASiteWithoutRoomRefusesAndTheNextIsTried(t *testing.T) {
	g := newGrid(t, 0, 1000, 2)
	g.sites["b"].SetRoom(0, genome.Size+10)
	g.sites["c"].SetRoom(0, genome.Size+30)
	id := g.submit("a", "ann", reading(genome, false), tasks(2), func(s *job.Spec) { s.OutputBytes = 20 })
	g.locate(genome)
	g.advance(time.Minute, false)
	v := g.sites["a"].Explain(g.now, id)[1]
	if v.Status != StatusRefused || !strings.Contains(v.Detail, "has room for") || !slices.Equal(g.fetching, []SiteID{"c"}) {
		t.Fatalf("%+v, with prefetches at %v", v, g.fetching)
	}
	g.give("c", genome)
	g.expectStarts("job1@c") // two cores, but room for one task's outputs
	g.finish(g.started[0])
	g.deliverAll()
	g.expectStarts("job1@c", "job1@c")
}

func TestDataThatNoSiteHasLeavesTheJobWaitingWithThatReason(t *testing.T) {
	g := newGrid(t, 1, 1)
	id := g.submit("a", "ann", reading(job.File{CID: genome.CID}, true))
	g.locate(job.File{CID: genome.CID})
	g.advance(time.Minute, false)
	reason := g.sites["a"].Holdup(id)
	if !strings.Contains(reason, "has its input genome") || g.count(isTicket) > 0 || len(g.fetching) > 0 {
		t.Fatalf("reason %q, %d tickets, prefetches at %v", reason, g.count(isTicket), g.fetching)
	}
	g.give("a", genome)
	g.expectStarts("job1@a")
}

func TestAFailedPrefetchMovesOn(t *testing.T) {
	g := newGrid(t, 0, 1, 1)
	g.submit("a", "ann", reading(genome, false))
	g.locate(genome)
	first := g.fetching[0]
	g.sites[first].NotFetched(g.now, genome.CID, "broken")
	g.flush(first)
	g.deliverAll()
	g.expectFetches(1)
	if g.fetching[0] == first {
		t.Fatal("the same site was asked again")
	}
}

func TestOneHomesFailedPrefetchLeavesAnothersTicket(t *testing.T) {
	g := newGrid(t, 0, 1, 0)
	g.submit("a", "ann", reading(genome, false))
	g.locate(genome)
	g.submit("c", "cy", reading(genome, false))
	g.advance(2*time.Second, false)
	g.sites["b"].NotFetched(g.now, genome.CID, "broken")
	g.flush("b")
	g.deliverAll()
	g.expectFetches(1)
	g.give("b", genome)
	g.expectStarts("job2@b")
}

func TestASiteThatHadNoRoomIsSoonAskedAgain(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.sites["b"].SetRoom(0, 0)
	g.submit("a", "ann", reading(genome, false))
	g.locate(genome)
	g.expectFetches(0)
	g.sites["b"].SetRoom(g.now, genome.Size)
	g.advance(2*time.Second, false)
	g.expectFetches(1)
}
