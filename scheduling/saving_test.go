package scheduling

import (
	"fmt"
	"math"
	"testing"
	"time"

	"forage/job"
)

func at(site string) func(*job.Spec) { return func(s *job.Spec) { s.Sites = []string{site} } }

func priority(p int) func(*job.Spec) { return func(s *job.Spec) { s.Priority = p } }

// runningOf counts a job's started tasks at each site.
func (g *grid) runningOf(id job.ID) map[SiteID]int {
	bySite := map[SiteID]int{}
	for _, run := range g.started {
		if run.Attempt.Job == id {
			bySite[run.site]++
		}
	}
	return bySite
}

func (g *grid) expectRunning(id job.ID, want map[SiteID]int) {
	g.Helper()
	if got := g.runningOf(id); fmt.Sprint(got) != fmt.Sprint(want) {
		g.Fatalf("%s has started %v, want %v", id, got, want)
	}
}

// blockedEverywhere gives b, c and d one task each, of which c's ends first, and then a job that needs a whole site.
func blockedEverywhere(t *testing.T) (*grid, job.ID) {
	g := newGrid(t, 0, 4, 4, 4)
	for site, hours := range []time.Duration{8, 2, 8} {
		g.submit("a", "lee", at(string(rune('b'+site))), needing(1, hours*time.Hour))
	}
	g.deliverAll()
	wide := g.submit("a", "ann", needing(4, time.Hour))
	g.advance(5*time.Second, false)
	return g, wide
}

func TestOnlyTheSoonestLenderSavesRoomForAJob(t *testing.T) {
	g, wide := blockedEverywhere(t)
	narrow := g.submit("a", "bob", tasks(100), needing(1, 12*time.Hour))
	g.advance(5*time.Second, false)
	g.expectRunning(narrow, map[SiteID]int{"b": 3, "d": 3})
	g.finish(g.started[1])
	g.deliverAll()
	g.expectRunning(wide, map[SiteID]int{"c": 1})
}

func TestSavedRoomMovesToALenderThatHasBecomeBetter(t *testing.T) {
	g, wide := blockedEverywhere(t)
	g.submit("a", "bob", tasks(3), at("c"), needing(1, 12*time.Hour))
	g.advance(5*time.Second, false)
	// The long task at b ends early, and short ones take its place.
	g.submit("b", "bea", tasks(3), needing(1, 15*time.Minute))
	g.finish(g.started[0])
	narrow := g.submit("a", "cat", at("b"), needing(1, 12*time.Hour))
	g.advance(5*time.Second, false)
	g.expectRunning("job5", map[SiteID]int{"c": 3})
	g.expectRunning(narrow, map[SiteID]int{})
	for _, run := range g.started {
		if run.Attempt.Job == "job6" {
			g.finish(run)
		}
	}
	g.deliverAll()
	g.expectRunning(wide, map[SiteID]int{"b": 1})
}

func TestOthersSaveRoomAgainWhenTheSaverGoes(t *testing.T) {
	g, _ := blockedEverywhere(t)
	g.submit("a", "bob", tasks(100), needing(1, 12*time.Hour))
	g.advance(5*time.Second, false)
	g.sites["a"].Disconnected(g.now, "c")
	g.flush("a")
	g.deliverAll()
	before := len(g.started)
	g.finish(g.started[0])
	g.deliverAll()
	if len(g.started) != before {
		t.Fatal("a narrow task took the core, though no lender saves room for the wide job any more")
	}
}

func TestAWideJobDoesNotStarveUnderAnyCap(t *testing.T) {
	perUser := func(SiteID, *job.Shape) Grant { return Grant{Caps: []Cap{{Group: "a", Cores: 4}}} }
	for name, policy := range map[string]Policy{"all guests": {MaxCores: 4}, "a group": {Admit: perUser}} {
		t.Run(name, func(t *testing.T) {
			g := newGrid(t, 0, 8)
			g.setPolicy("b", policy)
			g.submit("a", "ann", tasks(100))
			g.deliverAll()
			wide := g.submit("a", "bob", needing(4, time.Hour))
			for i := range 4 {
				g.advance(time.Second, false)
				g.finish(g.started[i])
				g.deliverAll()
			}
			g.expectRunning(wide, map[SiteID]int{"b": 1})
		})
	}
}

func TestAWideJobDoesNotStarveUnderTheCapOnPilots(t *testing.T) {
	s := newBatchSite(t, PilotPolicy{MaxCores: 4, MaxQueued: 4})
	s.submit("ann", 100, time.Minute)
	spec := job.Spec{Command: []string{"work"}, Needs: job.Needs{Resources: job.Resources{Cores: 4}, Nodes: 1, Time: time.Minute}}
	s.Submit(s.now, &Job{ID: "wide", Seq: 100, Shape: s.ShapeOf("bob", &spec), Spec: spec})
	for _, pilot := range s.launched[:4] {
		s.WorkerGone(s.now, pilot.ID, job.CauseEvicted, "preempted")
		s.advance(time.Second)
	}
	if len(s.launched) != 5 || s.launched[4].Shape.Cores != 4 {
		t.Fatalf("launched %+v, want the wide pilot next", s.launched[4:])
	}
}

func TestAnUrgentJobPassesAtALenderThoughItsShapeWaitsAlready(t *testing.T) {
	g := newGrid(t, 0, 1)
	large := func(s *job.Spec) { s.Memory = 2 << 30 }
	g.submit("a", "ann", tasks(100))
	g.submit("a", "ann", large)
	g.deliverAll()
	g.submit("a", "ann", large, priority(100))
	g.deliverAll()
	g.finish(g.started[0])
	g.deliverAll()
	g.expectStarts("job1@b", "job3@b")
}

func TestOneUrgentTaskDoesNotLiftItsWholeShape(t *testing.T) {
	g := newGrid(t, 0)
	g.submit("a", "ann", tasks(10))
	g.submit("a", "ann", priority(100))
	middle := g.submit("a", "ann", tasks(10), priority(50), needing(1, 2*time.Hour))
	g.addWorker("a", Kind{Name: "node", Nodes: 1, Node: job.Resources{Cores: 4}})
	g.flush("a")
	g.expectRunning(middle, map[SiteID]int{"a": 3})
}

func TestSlotsThatComeFreeTogetherAreShared(t *testing.T) {
	g := newGrid(t, 0, 8)
	g.submit("b", "bea", needing(8, time.Hour))
	anns, bobs := g.submit("a", "ann", tasks(100)), g.submit("a", "bob", tasks(100))
	g.deliverAll()
	g.finish(g.started[0])
	g.deliverAll()
	g.expectRunning(anns, map[SiteID]int{"b": 4})
	g.expectRunning(bobs, map[SiteID]int{"b": 4})
}

func TestTasksInThePipelineYieldToAnUrgentJob(t *testing.T) {
	g := newGrid(t, 0, 1)
	short := g.submit("a", "ann", tasks(100))
	g.hop()
	g.hop()
	g.now += 50 * time.Millisecond
	g.deliverAll()
	g.now += 5 * time.Millisecond
	g.finish(g.started[0])
	g.deliverAll()
	if g.tallies[short].Running < 5 {
		t.Fatal("no tasks wait in the pipeline")
	}
	g.submit("a", "ann", priority(1))
	g.deliverAll()
	g.finish(g.started[1])
	g.deliverAll()
	g.expectStarts("job1@b", "job1@b", "job2@b")
}

// behindBlockedShapes has b busy, and a's seats taken by shapes that wait for it.
func behindBlockedShapes(t *testing.T, cores ...int) *grid {
	g := newGrid(t, append([]int{0, 1}, cores...)...)
	g.submit("b", "bea")
	for i := range 5 * maxSeats {
		g.submit("a", "ann", at("b"), func(s *job.Spec) { s.Require = fmt.Sprint("cores < ", i+2) })
	}
	g.advance(time.Second, false)
	return g
}

func TestAJobThatCanRunIsFoundAtOnceBehindBlockedShapes(t *testing.T) {
	g := behindBlockedShapes(t, 1)
	plain := g.submit("a", "ann")
	g.deliverAll()
	g.expectRunning(plain, map[SiteID]int{"c": 1})
}

func TestShapesBlockedAtOneSiteKeepNoSeatFromAJobForAnother(t *testing.T) {
	g := behindBlockedShapes(t, 1)
	g.submit("c", "cat")
	g.view.Put(g.sites["c"].Summary(), g.now)
	plain := g.submit("a", "ann")
	g.advance(time.Second, false)
	g.finish(g.started[1])
	g.deliverAll()
	g.expectRunning(plain, map[SiteID]int{"c": 1})
}

func TestALenderThatOnlySeemsFreeIsNotTriedWithEveryShape(t *testing.T) {
	g := newGrid(t, 0, 4)
	g.setPolicy("b", Policy{Admit: func(SiteID, *job.Shape) Grant { return Grant{Caps: []Cap{{Group: "ann", Cores: 1}}} }})
	for i := range 20 * maxSeats {
		g.submit("a", "ann", func(s *job.Spec) { s.Require = fmt.Sprint("cores < ", i+5) })
	}
	for range 10 {
		g.view.Put(g.sites["b"].Summary(), g.now)
		g.sites["a"].Notice(g.now, "b")
		g.advance(10*time.Second, false)
	}
	if tickets := g.count(isTicket); tickets > 3*maxSeats {
		t.Fatalf("%d tickets went out", tickets)
	}
}

func TestAbsurdLoadsFromOneSiteStopNoJob(t *testing.T) {
	for _, n := range []int{math.MinInt, -5, math.MaxInt} {
		g := newGrid(t, 0, 1, 1)
		g.submit("b", "bea")
		absurd, d := *g.sites["c"].Summary(), time.Duration(n)
		absurd.Load = Load{Seq: 1 << 60, Free: []job.Resources{{Cores: n}}, Saved: n, SavedFor: d, BatchDelay: d}
		absurd.Kinds = []Kind{{Name: "node", Nodes: 1, Node: job.Resources{Cores: 1}, Batch: true}}
		g.view.Put(&absurd, 0)
		id := g.submit("a", "ann", tasks(2))
		g.sites["a"].Notice(g.now, "c")
		g.advance(5*time.Second, false)
		g.finish(g.started[0])
		g.deliverAll()
		g.expectRunning(id, map[SiteID]int{"b": 1, "c": 1})
	}
}

func TestUrgentJobsForABusyMachineKeepNoJobFromAnIdleOne(t *testing.T) {
	g := withMachines(t, "busy", "idle")
	forBusy := func(s *job.Spec) { s.Require = `kind == "busy"` }
	g.submit("b", "bea", tasks(2), forBusy)
	for i := range 2 * maxSeats {
		g.submit("a", "ann", forBusy, priority(i+1))
	}
	g.advance(time.Second, false)
	plain := g.submit("a", "ann")
	for range 4 {
		g.hop()
	}
	g.expectRunning(plain, map[SiteID]int{"b": 1})
}
