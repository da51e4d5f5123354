package scheduling

import (
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

func pausing(s *job.Spec) { s.Pauses = true }

func submittedByJob1(s *job.Spec) { s.Parent = "job1" }

func exited(code int) job.Outcome {
	return job.Outcome{Cause: job.CauseJob, Started: true, ExitCode: code}
}

func pausedWith(pause job.Pause) job.Outcome {
	outcome := exited(job.PauseExitCode)
	outcome.LastLine = pause.String()
	return outcome
}

func (g *grid) expectTold(want ...string) {
	g.Helper()
	for _, entry := range want {
		if env := g.last().Task.Env; !slices.Contains(env, entry) {
			g.Fatalf("the task has %q, and not %s", env, entry)
		}
	}
}

func TestOnlyATasksOwnFailuresCountAsRetries(t *testing.T) {
	g := newGrid(t, 1)
	g.submit("a", "ann", func(s *job.Spec) {
		s.Command, s.Env, s.Retries = []string{"work", "try-{retry}"}, []string{"TRY={retry}"}, 5
		s.Repeats = job.Repeats{FillsRetry: true, FinalExitCode: 7}
	})
	for _, step := range []struct {
		outcome job.Outcome
		then    string
	}{
		{job.Outcome{Cause: job.CauseEvicted, Started: true}, "0"},
		{exited(1), "1"},
		{job.Outcome{Cause: job.CauseSite, Started: true}, "1"},
		{exited(1), "2"},
	} {
		before := len(g.started)
		g.end(g.last(), step.outcome)
		g.advance(time.Minute, false)
		g.expectTold("TRY=" + step.then)
		if got := g.last().Task.Command[1]; got != "try-"+step.then || len(g.started) != before+1 {
			t.Fatalf("after %+v the argument is %s", step.outcome, got)
		}
	}
	g.end(g.last(), exited(7))
	g.expectState("job1", job.Failed)
}

func TestAPausedTaskLeavesItsOnlySlotToItsJob(t *testing.T) {
	g := newGrid(t, 1)
	g.submit("a", "ann", pausing, func(s *job.Spec) { s.Retries = 1 })
	g.expectTold("FORAGE_RETRY=0", "FORAGE_RESUMED=false", "FORAGE_NOTE=")
	g.submit("a", "ann", submittedByJob1)
	g.end(g.last(), pausedWith(job.Pause{Note: "half: way"}))
	g.expectStarts("job1@a", "job2@a")
	g.expectState("job1", job.Running)
	if why := g.sites["a"].Holdup("job1"); !strings.Contains(why, "awaits job job2") {
		t.Errorf("the job waits because %q", why)
	}
	g.end(g.last(), exited(3))
	g.expectStarts("job1@a", "job2@a", "job1@a")
	g.expectTold("FORAGE_RETRY=0", "FORAGE_RESUMED=true", "FORAGE_NOTE=half: way")
	g.end(g.last(), exited(3))
	g.expectTold("FORAGE_RETRY=1", "FORAGE_RESUMED=false", "FORAGE_NOTE=half: way")
	g.finish(g.last())
	g.expectState("job1", job.Succeeded)
}

func TestOnlyAJobThatPausesCanPause(t *testing.T) {
	g := newGrid(t, 1)
	g.submit("a", "ann")
	g.end(g.last(), pausedWith(job.Pause{}))
	g.expectState("job1", job.Failed)
}

func TestAPauseLastsAsLongAsItAsks(t *testing.T) {
	g := newGrid(t, 1)
	g.submit("a", "ann", pausing)
	g.end(g.last(), pausedWith(job.Pause{For: time.Minute}))
	g.advance(59*time.Second, false)
	g.expectStarts("job1@a")
	g.advance(2*time.Second, false)
	g.expectStarts("job1@a", "job1@a")
}

func TestTheJobsOfAPausingTaskDoNotOutliveIt(t *testing.T) {
	for name, end := range map[string]func(*grid){
		"cancelled": func(g *grid) {
			g.end(g.started[0], pausedWith(job.Pause{}))
			g.sites["a"].Cancel(g.now, "job1")
			g.flush("a")
		},
		"evicted": func(g *grid) { g.end(g.started[0], job.Outcome{Cause: job.CauseEvicted, Started: true}) },
		"failed":  func(g *grid) { g.end(g.started[0], exited(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			g := newGrid(t, 2)
			g.submit("a", "ann", pausing)
			g.submit("a", "ann", submittedByJob1)
			end(g)
			g.expectState("job2", job.Cancelled)
		})
	}
}

func TestPausingJobsTakeTurnsUntilTheirFilesAreDelivered(t *testing.T) {
	g := newGrid(t, 8)
	inFolder := func(s *job.Spec) { s.Folder = "/home/ann" }
	g.submit("a", "ann", pausing, inFolder)
	g.submit("a", "ann", pausing, inFolder, submittedByJob1)
	g.submit("a", "ann", pausing, inFolder, submittedByJob1)
	g.expectStarts("job1@a")
	outcome := pausedWith(job.Pause{})
	outcome.Changes = "changes"
	g.end(g.last(), outcome)
	g.expectStarts("job1@a")
	g.sites["a"].Delivered(g.now, g.last().Attempt, true, nil)
	g.flush("a")
	g.expectStarts("job1@a", "job2@a")
	if why := g.sites["a"].Holdup("job3"); !strings.Contains(why, "turn of job job2") {
		t.Errorf("the job waits because %q", why)
	}
	g.finish(g.last())
	g.finish(g.last())
	g.finish(g.last())
	g.expectStarts("job1@a", "job2@a", "job3@a", "job1@a")
	if lines := g.sites["a"].home.jobs.lines; len(lines) > 0 {
		t.Errorf("lines are left: %v", lines)
	}
}
