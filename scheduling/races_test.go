package scheduling

import (
	"strings"
	"testing"
	"time"

	"forage/job"
)

func noRerun(s *job.Spec) { s.NoRerun = true }

// interceptBind brings a job to where its bind is in the test's hand.
func interceptBind(g *grid, changes ...func(*job.Spec)) (job.ID, letter) {
	id := g.submit("a", "ann", changes...)
	g.hop()
	g.hop()
	return id, g.take()[0]
}

func TestALateBindStartsNothing(t *testing.T) {
	g := newGrid(t, 0, 1)
	_, bind := interceptBind(g, noRerun)
	g.advance(time.Minute, false)
	g.deliver(bind)
	g.deliverAll()
	g.expectStarts("job1@b")
	if number := g.started[0].Attempt.Number; number != 2 {
		t.Fatalf("attempt %d ran", number)
	}
}

func TestARepeatedBindStartsNothingEvenAfterTheResult(t *testing.T) {
	g := newGrid(t, 0, 1)
	id, bind := interceptBind(g)
	g.deliver(bind)
	g.deliver(bind)
	g.finish(g.started[0])
	g.deliverAll()
	g.deliver(bind)
	g.deliverAll()
	g.expectStarts("job1@b")
	g.expectState(id, job.Succeeded)
}

func TestACancelThatOvertakesItsBindStillStopsTheTask(t *testing.T) {
	g := newGrid(t, 0, 1)
	id, bind := interceptBind(g)
	g.sites["a"].Cancel(g.now, id)
	g.flush("a")
	g.deliverAll()
	g.deliver(bind)
	g.advance(retryWait, false)
	if len(g.stopped) == 0 {
		t.Fatal("the task runs on")
	}
	g.expectState(id, job.Cancelled)
}

func TestATaskThatDoesNotGetUnderWayIsRecalled(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.submit("a", "ann")
	g.deliverAll()
	g.advance(2*recallAfter, false)
	if len(g.stopped) == 0 {
		t.Fatal("no recall")
	}
	g.end(g.started[0], job.Outcome{Cause: job.CauseRecalled})
	g.deliverAll()
	g.expectStarts("job1@b", "job1@b")
}

func running(g *grid, changes ...func(*job.Spec)) job.ID {
	id := g.submit("a", "ann", changes...)
	g.deliverAll()
	run := g.started[len(g.started)-1]
	g.sites[run.site].Progressed(g.now, run.Worker, run.Attempt, job.PhaseRunning)
	g.flush(run.site)
	g.deliverAll()
	return id
}

func TestSilenceIsNotRefusalUntilLostAfter(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := running(g)
	g.advance(testLostAfter-time.Second, true)
	g.expectState(id, job.Running)
	g.advance(testLostAfter/2, true)
	g.expectState(id, job.Waiting)

	// The lender was only cut off, and its result still counts.
	g.finish(g.started[0])
	g.deliverAll()
	g.expectState(id, job.Succeeded)
	g.expectStarts("job1@b")
}

func TestTheHomesOwnPauseIsNoSilence(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := running(g)
	g.now += 24 * time.Hour
	g.flush("a")
	g.expectState(id, job.Running)
}

func TestNoRerunFailsATaskThatMayHaveStarted(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := running(g, noRerun)
	g.advance(2*testLostAfter, true)
	g.expectState(id, job.Failed)
	if reason := g.tallies[id].Reason; !strings.Contains(reason, "no-rerun") {
		t.Fatal(reason)
	}
}

func TestSiteFailuresShareOneBudget(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := g.submit("a", "ann")
	for i := range 3 {
		g.advance(2*reconsiderEvery, false)
		g.end(g.started[i], job.Outcome{Cause: job.CauseSite, Reason: "broken"})
		g.deliverAll()
	}
	g.expectState(id, job.Failed)
}

func TestOnlyTheLenderSpeaksForAnAttempt(t *testing.T) {
	g := newGrid(t, 0, 1, 0)
	id := running(g)
	attempt := g.started[0].Attempt
	g.deliver(letter{"c", Envelope{"a", Message{Result: &Result{Attempt: attempt, Outcome: job.Outcome{Cause: job.CauseJob}}}}})
	g.deliver(letter{"c", Envelope{"b", Message{Stop: &Stop{Attempt: attempt}}}})
	g.expectState(id, job.Running)
	if len(g.stopped) != 0 {
		t.Fatal("a third site stopped the task")
	}
}

func TestABindingMayNotExceedItsTicket(t *testing.T) {
	g := newGrid(t, 0, 4)
	_, bind := interceptBind(g)
	bind.Message.Bind.Bindings[0].Task.Cores = 4
	g.deliver(bind)
	g.expectStarts()
}
