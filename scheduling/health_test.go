package scheduling

import (
	"testing"
	"time"

	"forage/job"
)

var diskFull = job.Outcome{Cause: job.CauseSite, Reason: "no space left on device"}

// withMachines makes a home a, and a lender b with a machine of two cores for each name.
func withMachines(t *testing.T, names ...string) *grid {
	g := newGrid(t, 0, 0)
	var kinds []Kind
	for _, name := range names {
		kinds = append(kinds, Kind{Name: name, Nodes: 1, Node: job.Resources{Cores: 2}})
	}
	g.sites["b"].SetKinds(0, kinds)
	for _, kind := range kinds {
		g.sites["b"].WorkerUp(0, Worker{ID: WorkerID(kind.Name), Kind: kind.Name, Size: kind.Node}, nil)
	}
	g.view.Put(g.sites["b"].Summary(), 0)
	return g
}

// work plays a number of seconds, in which each task ends as outcomeOf says. It returns the starts on each worker.
func (g *grid) work(seconds int, outcomeOf func(startedAt) job.Outcome) map[WorkerID]int {
	starts := map[WorkerID]int{}
	for range seconds {
		g.advance(time.Second, false)
		runs := g.started
		g.started = nil
		for _, run := range runs {
			starts[run.Worker]++
			g.end(run, outcomeOf(run))
		}
	}
	g.deliverAll()
	return starts
}

func failingOnBad(run startedAt) job.Outcome {
	if run.Worker[:3] == "bad" {
		return diskFull
	}
	return succeeding(run)
}

func succeeding(startedAt) job.Outcome { return job.Outcome{Cause: job.CauseJob, Started: true} }

func TestABrokenMachineCostsNoJobMarksNoSiteAndIsUsedOnceRepaired(t *testing.T) {
	g := withMachines(t, "bad1", "bad2", "sound")
	id := g.submit("a", "ann", tasks(200))
	starts := g.work(105, failingOnBad)
	g.expectState(id, job.Succeeded)
	aside := g.sites["b"].Stats(g.now).SetAside
	if starts["bad1"] > 9 || g.sites["a"].Avoided("b", "ann") != "" || len(aside) != 2 || aside[0].Reason != diskFull.Reason {
		t.Fatalf("starts %v, avoided for %q, set aside %+v", starts, g.sites["a"].Avoided("b", "ann"), aside)
	}
	g.advance(2*time.Minute, false)
	g.submit("a", "ann", tasks(6))
	g.work(3, succeeding)
	if aside := g.sites["b"].Stats(g.now).SetAside; len(aside) != 0 {
		t.Fatalf("still set aside: %+v", aside)
	}
}

func TestATaskThatFailsOnEveryMachineEndsAndStopsNoOtherUser(t *testing.T) {
	g := withMachines(t, "one", "two", "six")
	poison := g.submit("a", "ann")
	g.work(60, func(startedAt) job.Outcome { return diskFull })
	g.expectState(poison, job.Failed)
	other := g.submit("a", "bob", tasks(6))
	g.deliverAll()
	g.expectRunning(other, map[SiteID]int{"b": 6})
}

func TestATaskThatWrecksMachinesIsStoppedSoonAndClosesThemToNobodyElse(t *testing.T) {
	g := withMachines(t, "one", "two", "six", "ten")
	filling := job.Outcome{Cause: job.CauseSite, Started: true, Reason: "it was filling a nearly full disk"}
	first, second := g.submit("a", "ann"), g.submit("a", "amy")
	starts := 0
	for _, n := range g.work(120, func(startedAt) job.Outcome { return filling }) {
		starts += n
	}
	g.expectState(first, job.Failed)
	g.expectState(second, job.Failed)
	if want := 2 * (2*excusedStarted + g.sites["a"].core.MaxAttempts); starts > want {
		t.Errorf("they ran %d times, want at most %d", starts, want)
	}
	g.expectRunning(g.submit("b", "bea", tasks(8)), map[SiteID]int{"b": 8})
}

func TestAMachineStaysSetAsideWhenItsWorkerStartsAgain(t *testing.T) {
	g := withMachines(t, "bad", "sound")
	g.submit("a", "ann")
	g.deliverAll()
	b := g.sites["b"]
	b.WorkerGone(g.now, "bad", job.CauseSite, "the machine has crashed")
	b.WorkerUp(g.now, Worker{ID: "bad again", Kind: "bad", Size: job.Resources{Cores: 2}}, nil)
	g.flush("b")
	g.deliverAll()
	if len(g.started) != 2 || g.started[1].Worker != "sound" || g.sites["a"].Avoided("b", "ann") != "" {
		t.Fatalf("started %+v", g.started)
	}
}

func TestANoRerunTaskIsNotRiskedOnATrial(t *testing.T) {
	g := withMachines(t, "bad", "sound")
	g.submit("a", "ann")
	g.work(5, failingOnBad)
	g.submit("a", "ann", func(s *job.Spec) { s.NoRerun = true })
	if starts := g.work(2, failingOnBad); starts["bad"] != 0 || starts["sound"] != 1 {
		t.Fatalf("starts %v", starts)
	}
}

func TestAWorkerGetsNoMoreTasksThanItCanHold(t *testing.T) {
	g := newGrid(t, 8)
	g.sites["a"].WorkerUp(0, Worker{ID: "w", Kind: "node", Size: job.Resources{Cores: 8}, MaxTasks: 3}, nil)
	id := g.submit("a", "ann", tasks(8))
	g.expectRunning(id, map[SiteID]int{"a": 3})
	if free := g.sites["a"].Summary().FreeCores(); free != 0 {
		t.Errorf("it advertises %d free cores", free)
	}
}

func TestPilotsKeepOffANodeThatHasFailedATask(t *testing.T) {
	s := newBatchSite(t, PilotPolicy{MaxQueued: 1})
	s.submit("ann", 1, time.Minute)
	for attempt, want := range []job.Cause{job.CauseEvicted, job.CauseSite} {
		pilot := s.launched[attempt]
		s.WorkerUp(s.now, Worker{ID: pilot.ID, Kind: "main", Size: pilot.Shape.Resources, Left: time.Hour, Machine: "n1"}, nil)
		s.advance(0)
		s.Finished(s.now, pilot.ID, s.started[attempt].Attempt, diskFull)
		out := s.Flush(s.now)
		s.launched = append(s.launched, out.Launch...)
		// The second pilot is on the node although it was to avoid that, so the site must take the blame.
		if got := out.Changes.Attempts[0].Outcome.Cause; got != want {
			t.Fatalf("attempt %d ended as %s, want %s", attempt+1, got, want)
		}
		s.advance(reseatWait)
	}
	if avoid := s.launched[1].Avoid; len(avoid) != 1 || avoid[0] != "n1" {
		t.Errorf("the second pilot was to avoid %v", avoid)
	}
}
