package scheduling

import (
	"strings"
	"testing"
	"time"

	"forage/job"
)

func (g *grid) last() startedAt { return g.started[len(g.started)-1] }

func TestNoMoreTasksRunThanTheCapAllows(t *testing.T) {
	g := newGrid(t, 1, 8)
	id := g.submit("a", "ann", tasks(5), func(s *job.Spec) { s.AtOnce = 2 })
	for done := range 5 {
		g.deliverAll()
		if len(g.started) != min(done+2, 5) {
			t.Fatalf("%d have started when %d are done", len(g.started), done)
		}
		g.finish(g.started[done])
	}
	g.deliverAll()
	g.expectState(id, job.Succeeded)
}

func TestATaskIsDividedAndResumesWithTheRemainingTime(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.sites["b"].Reconfigure(0, Config{LostAfter: testLostAfter, Policy: Policy{MaxTime: 40 * time.Minute}})
	g.view.Put(g.sites["b"].Summary(), 0)
	id := g.submit("a", "ann", func(s *job.Spec) { s.Checkpoint = &job.Checkpointing{Path: "state", Signal: "TERM"} })
	g.deliverAll()
	if task := g.last().Task; task.Time != 40*time.Minute || !task.Divided {
		t.Fatalf("the first stretch is %+v", task)
	}
	state := job.Checkpoint{CID: "late", Ran: 40 * time.Minute}
	g.end(g.last(), job.Outcome{Cause: job.CauseEvicted, Started: true, Checkpoint: state})
	g.deliverAll()
	g.sites["a"].Collected(g.now, g.last().Attempt)
	// One that was overtaken on its way does not turn the task back.
	g.sites["a"].CheckpointArrived(g.now, Saving{g.last().Attempt, "b", job.Checkpoint{CID: "early", Ran: time.Minute}}, true)
	g.flush("a")
	g.deliverAll()
	if task := g.last().Task; task.Time != 20*time.Minute || task.Divided || task.Resume != state || task.Inputs[0].CID != "late" {
		t.Fatalf("the second stretch is %+v", task)
	}
	g.finish(g.last())
	g.deliverAll()
	g.expectState(id, job.Succeeded)
}

func TestOnlyACheckpointThatHasArrivedIsResumedFrom(t *testing.T) {
	g := newGrid(t, 0, 1, 0)
	g.submit("a", "ann", func(s *job.Spec) { s.Checkpoint = &job.Checkpointing{Path: "state", Signal: "TERM"} })
	g.deliverAll()
	run, whole, broken := g.last(), job.Checkpoint{CID: "whole", Ran: 1}, job.Checkpoint{CID: "broken", Ran: 2}
	for _, state := range []job.Checkpoint{whole, broken} {
		g.sites["b"].Checkpointed(g.now, run.Worker, run.Attempt, state)
		g.flush("b")
		g.deliverAll()
		g.sites["a"].CheckpointArrived(g.now, Saving{run.Attempt, "b", state}, state == whole)
	}
	g.sites["a"].SetKinds(g.now, g.sites["b"].core.Kinds)
	g.sites["a"].WorkerUp(g.now, Worker{ID: "w", Kind: "node", Size: job.Resources{Cores: 1}}, nil)
	g.advance(testLostAfter+time.Minute, true)
	g.expectStarts("job1@b", "job1@a")
	if g.last().Task.Resume != whole {
		t.Fatalf("it resumes from %+v", g.last().Task.Resume)
	}
}

func TestAnotherSiteCannotRunATaskInPlace(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := g.submit("a", "ann", func(s *job.Spec) { s.InPlace, s.Folder = true, "/etc" })
	g.advance(time.Minute, false)
	g.expectStarts()
	if !strings.Contains(g.tallies[id].Reason, "only a site's own tasks") {
		t.Fatalf("%+v", g.tallies[id])
	}
}

func TestAJobEndsOnlyOnceItsFilesAreDelivered(t *testing.T) {
	g := newGrid(t, 1)
	first := g.submit("a", "ann", func(s *job.Spec) { s.Folder = "/results" })
	g.submit("a", "ann", func(s *job.Spec) { s.After = []job.ID{first} })
	g.end(g.last(), job.Outcome{Cause: job.CauseJob, Started: true, Outputs: "files"})
	g.expectState(first, job.Running)
	g.expectStarts("job1@a")
	g.sites["a"].Delivered(g.now, g.last().Attempt, true, nil)
	g.flush("a")
	g.expectState(first, job.Succeeded)
	g.expectStarts("job1@a", "job2@a")
}

func TestARetryEndsAJobThatWasCancelledDuringItsDelivery(t *testing.T) {
	g := newGrid(t, 1)
	id := g.submit("a", "ann", func(s *job.Spec) { s.Folder = "/results" })
	site := g.sites["a"]
	record := site.home.jobs.byID[id].Job
	g.end(g.last(), job.Outcome{Cause: job.CauseJob, Started: true, Outputs: "files"})
	site.Cancel(g.now, id)
	site.Delivered(g.now, g.last().Attempt, true, nil)
	g.flush("a")
	site.Retry(g.now, &Rerun{Jobs: []SavedJob{{record, g.tallies[id]}}})
	g.flush("a")
	g.expectState(id, job.Succeeded)
}

func TestAfterARestartASiteThatIsYetToBeHeardCountsAsAnAlternative(t *testing.T) {
	g := newGrid(t, 0, 4, 1)
	remembered, _ := g.view.Get("c")
	g.view.Put(remembered.Summary, LongAgo)
	id := g.submit("a", "ann", tasks(8))
	g.deliverAll()
	for _, run := range g.started[:4] {
		g.end(run, job.Outcome{Cause: job.CauseJob, Started: true, ExitCode: 127})
	}
	g.deliverAll()
	if g.tallies[id].Failed > 0 {
		t.Fatalf("the array was given up: %+v", g.tallies[id])
	}
}

func TestAnEstimateCountsTheCoresThatAreFreeAlready(t *testing.T) {
	g := newGrid(t, 4)
	g.submit("a", "ann", func(s *job.Spec) { s.Cores, s.Time = 2, 30*time.Minute })
	g.submit("a", "ann", func(s *job.Spec) { s.Time = 10 * time.Hour })
	wide := g.submit("a", "ann", func(s *job.Spec) { s.Cores = 3 })
	g.deliverAll()
	g.view.Put(g.sites["a"].Summary(), 0)
	if start := g.sites["a"].Prospect(g.now, wide).Start; start != 30*time.Minute {
		t.Fatalf("it is to start in %v", start)
	}
}
