package scheduling

import (
	"strings"
	"testing"
	"time"

	"forage/job"
)

var sample = job.File{CID: "sample", Size: 2 << 20}

// stagingAtB has one task run at c and end, while the other's input has yet to reach b.
func stagingAtB(t *testing.T, changes ...func(*job.Spec)) (g *grid, slow startedAt) {
	g = newGrid(t, 0, 1, 1)
	g.submit("a", "ann", append(changes, tasks(2), reading(sample, false))...)
	g.advance(time.Second, false)
	for _, run := range g.started {
		if run.site == "b" {
			slow = run
		} else {
			g.sites["c"].Progressed(g.now, run.Worker, run.Attempt, job.PhaseRunning)
			g.finish(run)
		}
	}
	g.deliverAll()
	return g, slow
}

func TestATaskIsTakenBackFromASlowLenderAndTheHomeRemembers(t *testing.T) {
	g, slow := stagingAtB(t)
	g.advance(slowStaging, false)
	if len(g.stopped) != 1 || g.stopped[0] != slow.Attempt {
		t.Fatalf("stopped %v", g.stopped)
	}
	g.end(slow, job.Outcome{Cause: job.CauseRecalled})
	g.deliverAll()
	g.expectRunning("job1", map[SiteID]int{"b": 1, "c": 2})
	if reason := g.attempts[slow.Attempt].Outcome.Reason; !strings.Contains(reason, "slow") {
		t.Errorf("the attempt ended because %q", reason)
	}
	next := g.submit("a", "ann", reading(sample, false))
	g.advance(2*time.Second, false)
	g.expectRunning(next, map[SiteID]int{})
	// The quick lender stays busy, so the slow one is better than none.
	g.advance(2*time.Second, false)
	g.expectRunning(next, map[SiteID]int{"b": 1})
}

func TestNoTaskIsTakenBackThatMayHaveStartedOrHasNowhereToGo(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) *grid{
		"no-rerun": func(t *testing.T) *grid {
			g, _ := stagingAtB(t, func(s *job.Spec) { s.NoRerun = true })
			return g
		},
		"the report of its start is lost": func(t *testing.T) *grid {
			g, slow := stagingAtB(t)
			g.sites["b"].Progressed(g.now, slow.Worker, slow.Attempt, job.PhaseRunning)
			g.flush("b")
			g.take()
			return g
		},
		"the other lender is busy": func(t *testing.T) *grid {
			g, _ := stagingAtB(t)
			g.submit("c", "cat")
			g.view.Put(g.sites["c"].Summary(), g.now)
			return g
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := prepare(t)
			g.advance(time.Minute, false)
			if len(g.stopped) != 0 {
				t.Fatalf("stopped %v", g.stopped)
			}
		})
	}
}

func TestAJobWhoseLeftInputsAreGoneFailsWithTheReason(t *testing.T) {
	for want, c := range map[string]struct {
		holder SiteID
		after  time.Duration
	}{
		"no longer a member": {"revoked", retryWait},
		"no longer has them": {"b", refusedFor},
		"has been away":      {"c", awayHolderWait},
	} {
		g := newGrid(t, 1, 1, 1)
		g.view.Put(g.sites["c"].Summary(), LongAgo)
		id := g.submit("a", "ann", reading(sample, true), func(s *job.Spec) { s.Inputs[0].From = "maker" })
		for _, wait := range []time.Duration{0, c.after - time.Second, time.Second} {
			g.expectState(id, job.Waiting)
			g.now += wait
			g.view.Put(g.sites["b"].Summary(), g.now)
			g.sites["a"].LeftAt(g.now, sample.CID, []SiteID{c.holder})
			g.locate(sample)
		}
		g.expectState(id, job.Failed)
		if reason := g.tallies[id].Reason; !strings.Contains(reason, want) || !strings.Contains(reason, "job maker") {
			t.Errorf("the reason is %q, want %q", reason, want)
		}
	}
}

func TestAHolderThatHasJustCrashedOrReturnedHasLostNothing(t *testing.T) {
	g := newGrid(t, 1, 1)
	id := g.submit("a", "ann", reading(sample, true), func(s *job.Spec) { s.Inputs[0].From = "maker" })
	search := func(after time.Duration) {
		g.now += after
		g.sites["a"].LeftAt(g.now, sample.CID, []SiteID{"b"})
		g.locate(sample)
		g.expectState(id, job.Waiting)
	}
	search(0)
	search(time.Hour) // its last summary has yet to expire
	g.view.Put(g.sites["b"].Summary(), LongAgo)
	search(time.Hour)
	g.view.Put(g.sites["b"].Summary(), g.now)
	search(time.Second)
}

func TestATaskWhoseOwnLeftInputCannotBeFetchedFailsInTheEnd(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := g.submit("a", "ann", tasks(1), func(s *job.Spec) {
		s.Inputs = []job.Input{{Path: "in", From: "maker", PerTask: []string{"left"}, Size: 1}}
	})
	g.work(10, func(startedAt) job.Outcome {
		return job.Outcome{Cause: job.CauseRecalled, Reason: "no site has the file"}
	})
	g.expectState(id, job.Failed)
	if reason := g.tallies[id].Reason; !strings.Contains(reason, "seem to be gone") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestAMissingInputThatItsOwnerCanPutBackIsWaitedFor(t *testing.T) {
	g := newGrid(t, 1, 1)
	id := g.submit("a", "ann", reading(sample, true))
	g.locate(sample)
	g.now += 2 * awayHolderWait
	g.locate(sample)
	g.expectState(id, job.Waiting)
}

func TestACancelledJobSettlesWithoutALenderThatIsDown(t *testing.T) {
	for _, noRerun := range []bool{false, true} {
		g := newGrid(t, 0, 1)
		id, a := g.submit("a", "ann", func(s *job.Spec) { s.NoRerun = noRerun }), g.sites["a"]
		g.deliverAll()
		a.Cancel(g.now, id)
		if a.GiveUpStopping(g.now, id) {
			t.Fatal("it gave up on a lender that is there")
		}
		g.advance(time.Minute, true)
		a.GiveUpStopping(g.now, id)
		g.flush("a")
		if _, open := a.StateOf(id); open != noRerun {
			t.Errorf("with no-rerun %v, the job is open: %v", noRerun, open)
		}
	}
}
