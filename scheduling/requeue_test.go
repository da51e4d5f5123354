package scheduling

import (
	"errors"
	"testing"
	"time"

	"forage/job"
)

func inFolder(s *job.Spec) { s.Folder = "/project" }

func TestARequeuedTaskWaitsForItsFilesAndThenRunsAgain(t *testing.T) {
	// The command may exit before the order to stop reaches it.
	for _, cause := range []job.Cause{job.CauseRecalled, job.CauseJob} {
		g := newGrid(t, 0, 1)
		id, home := g.submit("a", "ada", inFolder), g.sites["a"]
		g.deliverAll()
		if err := home.Requeue(g.now, id, 0); err != nil {
			t.Fatal(err)
		}
		g.flush("a")
		g.take() // the first order is lost
		g.advance(time.Minute, false)
		if len(g.stopped) == 0 {
			t.Fatal("the order was not repeated")
		}
		first := g.started[0]
		g.end(first, job.Outcome{Cause: cause, Started: true, ExitCode: 255, Changes: "changes"})
		g.deliverAll()
		home.Collected(g.now, first.Attempt)
		g.advance(time.Minute, false)
		g.expectStarts("job1@b")
		if a := g.attempts[first.Attempt]; !a.Undelivered || a.Final {
			t.Fatalf("after %s, the attempt is %+v", cause, a)
		}
		home.Delivered(g.now, first.Attempt, true, nil)
		g.advance(time.Second, false)
		g.expectStarts("job1@b", "job1@b")
		g.finish(g.started[1])
		g.deliverAll()
		g.expectState(id, job.Succeeded)
	}
}

func TestOnlyARunningTaskThatMayRunAgainIsRequeued(t *testing.T) {
	g := newGrid(t, 1)
	once, waiting := g.submit("a", "ada", func(s *job.Spec) { s.NoRerunInPlace = true }), g.submit("a", "ada")
	g.deliverAll()
	for _, id := range []job.ID{once, waiting, "unknown"} {
		if err := g.sites["a"].Requeue(g.now, id, 0); !errors.Is(err, ErrCannotRequeue) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestNoRerunInPlaceBindsOnlyAtHome(t *testing.T) {
	for want, cores := range map[job.State][]int{job.Failed: {1, 0}, job.Running: {0, 1}} {
		g := newGrid(t, cores...)
		id := g.submit("a", "ada", func(s *job.Spec) { s.NoRerunInPlace = true })
		g.deliverAll()
		g.end(g.started[0], job.Outcome{Cause: job.CauseEvicted, Started: true})
		g.advance(time.Minute, false)
		g.expectState(id, want)
	}
}
