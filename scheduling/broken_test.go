package scheduling

import (
	"strings"
	"testing"
	"time"

	"forage/internal/wire"
	"forage/job"
)

var (
	success    = job.Outcome{Cause: job.CauseJob, Started: true}
	siteBroken = job.Outcome{Cause: job.CauseSite, Reason: "no scratch space"}
)

func exit(code int) job.Outcome {
	return job.Outcome{Cause: job.CauseJob, Started: true, ExitCode: code}
}

// behaviour says how long a run takes and how it ends.
type behaviour func(startedAt) (time.Duration, job.Outcome)

// work plays the workers for a time, or until a job ends.
type work struct {
	*grid
	behave behaviour
	endsAt map[int]Time // by index of started; negative once ended
}

func (g *grid) workers(behave behaviour) *work { return &work{g, behave, map[int]Time{}} }

func (w *work) runUntil(id job.ID, limit time.Duration) {
	for end := w.now + limit; w.now < end && !w.tallies[id].State.Ended(); w.advance(time.Second, false) {
		for i := 0; i < len(w.started); i++ {
			run := w.started[i]
			takes, outcome := w.behave(run)
			if _, seen := w.endsAt[i]; !seen {
				w.endsAt[i] = w.now + takes
				if outcome.Started {
					w.sites[run.site].Progressed(w.now, run.Worker, run.Attempt, job.PhaseRunning)
				}
			}
			if at := w.endsAt[i]; at >= 0 && at <= w.now {
				w.endsAt[i] = -1
				w.end(run, outcome)
				w.deliverAll()
			}
		}
	}
}

func (g *grid) startsAtC() (n int) {
	for _, run := range g.started {
		if run.site == "c" {
			n++
		}
	}
	return n
}

func (g *grid) verdictOf(id job.ID, site SiteID) Verdict {
	for _, v := range g.sites["a"].Explain(g.now, id) {
		if v.Code == "" {
			g.Errorf("a verdict has no code: %+v", v)
		}
		if v.Site == site {
			return v
		}
	}
	return Verdict{}
}

// cFails makes site c end every task at once in one way, while the others take a minute and succeed.
func cFails(outcome job.Outcome) behaviour {
	return func(run startedAt) (time.Duration, job.Outcome) {
		if run.site == "c" {
			return 0, outcome
		}
		return time.Minute, success
	}
}

func TestABrokenSiteCostsAFewAttemptsFailsNoJobAndRecovers(t *testing.T) {
	g := newGrid(t, 0, 2, 4)
	id := g.submit("a", "ann", tasks(200))
	w := g.workers(cFails(siteBroken))
	w.runUntil(id, 30*time.Minute)
	n, v := g.startsAtC(), g.verdictOf(id, "c")
	if n > 20 || v.Status != StatusAvoided || !strings.Contains(v.Detail, siteBroken.Reason) {
		t.Fatalf("%d attempts in half an hour, and %+v", n, v)
	}
	w.behave = func(startedAt) (time.Duration, job.Outcome) { return time.Minute, success }
	w.runUntil(id, 3*time.Hour)
	g.expectState(id, job.Succeeded)
	if n := g.startsAtC(); n < 80 || g.sites["a"].Avoided("c", "ann") != "" {
		t.Fatalf("after its repair the site got only %d tasks", n)
	}
}

func TestALoneJobIsNotWornOutByABrokenSiteWhileTheGoodOneIsBusy(t *testing.T) {
	g := newGrid(t, 0, 1, 1)
	g.submit("b", "bob", needing(1, 4*time.Hour))
	id := g.submit("a", "ann")
	g.workers(func(run startedAt) (time.Duration, job.Outcome) {
		if run.Home == "b" {
			return 2 * time.Hour, success
		}
		return cFails(siteBroken)(run)
	}).runUntil(id, 3*time.Hour)
	g.expectState(id, job.Succeeded)
}

func TestOneUsersFailuresNeverMarkASiteForOthers(t *testing.T) {
	for _, outcome := range []job.Outcome{exit(1), siteBroken} {
		g := newGrid(t, 0, 0, 4)
		id := g.submit("a", "ann", tasks(20))
		g.workers(cFails(outcome)).runUntil(id, time.Minute)
		before := len(g.started)
		g.submit("a", "bob", tasks(3))
		g.deliverAll()
		if avoided := g.sites["a"].Avoided("c", "bob"); avoided != "" || len(g.started) != before+3 {
			t.Fatalf("after %+v: %q, and %d of bob's tasks started", outcome, avoided, len(g.started)-before)
		}
	}
}

func TestASiteThatHandsEverythingBackIsSeldomAsked(t *testing.T) {
	g := newGrid(t, 0, 0, 1)
	id := g.submit("a", "ann")
	g.workers(cFails(job.Outcome{Cause: job.CauseRecalled})).runUntil(id, time.Hour)
	if n := g.startsAtC(); n > 25 {
		t.Fatalf("%d bindings in an hour", n)
	}
	g.expectState(id, job.Waiting)
}

func TestASiteThatLacksTheProgramDoesNotSwallowTheArray(t *testing.T) {
	for _, code := range []int{1, 127} {
		g := newGrid(t, 0, 2, 4)
		id := g.submit("a", "ann", tasks(40))
		w := g.workers(cFails(exit(code)))
		w.runUntil(id, 5*time.Minute)
		if v := g.verdictOf(id, "c"); v.Status != StatusAvoided || !strings.Contains(v.Detail, "software") || g.startsAtC() > 12 {
			t.Fatalf("code %d: %d starts there, and %+v", code, g.startsAtC(), v)
		}

		// The site stays open to the same user's other jobs.
		before := g.startsAtC()
		g.submit("a", "ann")
		g.deliverAll()
		if g.startsAtC() != before+1 {
			t.Fatalf("code %d: another job was kept away too", code)
		}
		w.runUntil(id, time.Hour)
		g.expectState(id, job.Succeeded)
	}
}

func TestAnArrayThatWasSwallowedWholeIsTriedElsewhere(t *testing.T) {
	g := newGrid(t, 8, 1)
	id := g.submit("a", "ann", tasks(4))
	g.workers(func(run startedAt) (time.Duration, job.Outcome) {
		if run.site == "a" {
			return 0, exit(127)
		}
		return 0, success
	}).runUntil(id, time.Hour)
	g.expectState(id, job.Succeeded)
}

func TestAnArrayThatFailsEverywhereRunsEachTaskOnce(t *testing.T) {
	g := newGrid(t, 1, 2, 2)
	id := g.submit("a", "ann", tasks(30))
	g.workers(func(startedAt) (time.Duration, job.Outcome) { return 0, exit(1) }).runUntil(id, time.Hour)
	g.expectState(id, job.Failed)
	if len(g.started) != 30 {
		t.Fatalf("%d starts", len(g.started))
	}
}

func TestAStrayFailureBecomesItsTasksResultWhileTheRestRunOn(t *testing.T) {
	g := newGrid(t, 2, 2)
	id := g.submit("a", "ann", tasks(2))
	g.workers(func(run startedAt) (time.Duration, job.Outcome) {
		return time.Duration(run.Attempt.Task-1) * time.Hour, exit(1)
	}).runUntil(id, 2*doubtFor)
	if tally := g.tallies[id]; tally.Failed != 1 || len(g.started) != 2 {
		t.Fatalf("%+v after %d starts", tally, len(g.started))
	}
}

func TestAHomeThatIsAwayForADayFindsItsResultsWaiting(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := running(g)
	lender := g.sites["b"]
	lender.Disconnected(g.now, "a")
	for hour := range 24 {
		g.now += time.Hour
		g.flush("b")
		if hour == 12 {
			g.finish(g.started[0])
		}
	}
	g.take()
	lender.Connected(g.now, "a")
	g.flush("b")
	g.advance(2*time.Second, false)
	g.expectState(id, job.Succeeded)
	if len(g.stopped) > 0 || !lender.Idle() {
		t.Fatal("the task was stopped, or its loan is still there")
	}
}

func TestABriefDisconnectionEvictsNothing(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := running(g)
	g.sites["a"].Disconnected(g.now, "b")
	g.sites["b"].Disconnected(g.now, "a")
	g.advance(time.Minute, true)
	g.sites["a"].Connected(g.now, "b")
	g.advance(2*testLostAfter, false)
	g.expectState(id, job.Running)
	g.expectStarts("job1@b")
}

func TestLostAttemptsCountInTheSameBudget(t *testing.T) {
	g := newGrid(t, 0, 1, 1, 1, 1)
	id := running(g)
	for range 3 {
		g.advance(2*testLostAfter, true)
		run := g.started[len(g.started)-1]
		for i, site := range g.order {
			if site == run.site { // it is gone for good
				g.view.Put(&Summary{Site: site}, LongAgo)
				g.order = append(g.order[:i:i], g.order[i+1:]...)
			}
		}
		g.sites["a"].Reconsider(g.now)
		g.advance(time.Minute, false)
	}
	g.expectState(id, job.Failed)
	if len(g.started) != 3 {
		t.Fatalf("%d starts", len(g.started))
	}
}

func TestAStaleStopOrResultLeavesTheNextAttemptAlone(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := running(g)
	first := g.started[0].Attempt
	g.end(g.started[0], job.Outcome{Cause: job.CauseEvicted, Started: true})
	g.deliverAll()
	g.deliver(letter{"a", Envelope{"b", Message{Stop: &Stop{Attempt: first}}}})
	g.deliver(letter{"b", Envelope{"a", Message{Result: &Result{Attempt: first, Outcome: exit(1)}}}})
	g.expectState(id, job.Running)
	if len(g.started) != 2 || len(g.stopped) > 0 {
		t.Fatalf("%d starts, %d stops", len(g.started), len(g.stopped))
	}
}

func TestASiteWithAFullDiskStartsNothingAndThenRecovers(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.sites["b"].Observe(g.now, Conditions{DiskFull: true})
	id := g.submit("a", "ann")
	g.deliverAll()
	v := g.verdictOf(id, "b")
	if v.Status != StatusRefused || v.Detail != "its disk is full" || g.sites["b"].Summary().FreeCores() != 0 {
		t.Fatalf("%+v", v)
	}
	g.sites["b"].Observe(g.now, Conditions{})
	g.advance(2*refusedFor, false)
	g.expectStarts("job1@b")
}

func TestTicketsPerSiteAreLimited(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.submit("b", "bob")
	for i := range maxRequests + 1 {
		ticket := &Ticket{ID: TicketID(i), Shape: g.started[0].Shape, Want: Want{Tasks: 1}}
		g.deliver(letter{"a", Envelope{"b", Message{Ticket: ticket}}})
	}
	last := g.sent[len(g.sent)-1].Message.Answer
	if last.Standing != Refused || len(g.sites["b"].lender.requests.all) != maxRequests {
		t.Fatalf("%+v", last)
	}
}

// Whatever a member sends, to a home or a lender, another's job runs on and ends well.
func FuzzNonsenseFromAMember(f *testing.F) {
	busy := func(t *testing.T) (*grid, job.ID) {
		g := newPlanningGrid(t, 0, 2, 0)
		return g, running(g)
	}
	sample, _ := busy(&testing.T{})
	attempt, plan := sample.started[0].Attempt, Plan{Shape: oneCore, Slots: 2}
	plan.Shape.Reservation = "r"
	for _, l := range sample.sent {
		f.Add(wire.Marshal(l.Message))
	}
	for _, m := range []Message{
		{Result: &Result{Attempt: attempt, Outcome: exit(1)}},
		{Stop: &Stop{Attempt: attempt}},
		{Ack: &Ack{Attempt: attempt}},
		{Renewal: &Renewal{Attempts: []OpenAttempt{{Attempt: attempt}}}},
		{Offer: &Offer{Slots: -1}},
		{Ticket: &Ticket{}},
		{Ticket: &Ticket{Shape: oneCore, Gang: &GangTerms{}}},
		{Pulse: &Pulse{Attempts: []job.AttemptID{attempt}, Cue: CueStop}},
		{Muster: &Muster{Slots: 1}},
		{Inquiry: &Inquiry{Plan: plan}},
		{Reserve: &Reserve{ID: 1, Reservation: "r", Plan: &plan}},
		{Openings: &Openings{Steps: []Opening{{Slots: 1}}}},
		{Pledged: &Pledged{ID: 1, Reservation: "r", Slots: 1}},
	} {
		f.Add(wire.Marshal(m))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		message, err := wire.Unmarshal[Message](data)
		if err != nil {
			return
		}
		g, id := busy(t)
		for _, to := range []SiteID{"a", "b"} {
			_ = g.sites[to].Receive(g.now, "c", message)
		}
		g.advance(2*offerLasts, false)
		g.finish(g.started[0])
		g.deliverAll()
		g.expectState(id, job.Succeeded)
		if len(g.stopped) > 0 {
			t.Fatal("the task was stopped")
		}
	})
}

func TestAnArrayWhoseFirstTasksReallyFailGoesOnBesideABusySite(t *testing.T) {
	g := newGrid(t, 2, 1)
	g.submit("b", "bob", needing(1, 12*time.Hour))
	id := g.submit("a", "ann", tasks(20))
	g.workers(func(run startedAt) (time.Duration, job.Outcome) {
		switch {
		case run.Home == "b":
			return 10 * time.Hour, success
		case run.Attempt.Task <= 5:
			return 0, exit(1)
		}
		return 0, success
	}).runUntil(id, 2*time.Minute)
	if tally := g.tallies[id]; tally.Failed != 5 || tally.Succeeded != 15 || len(g.started) != 21 {
		t.Fatalf("%+v after %d starts", tally, len(g.started))
	}
}

func TestAnArrayEndsWhenItsOnlyGoodSiteIsGoneForGood(t *testing.T) {
	g := newGrid(t, 0, 1, 2)
	id := g.submit("a", "ann", tasks(30))
	w := g.workers(cFails(exit(127)))
	w.runUntil(id, 150*time.Second)
	g.view.Put(&Summary{Site: "b", Name: "b", Kinds: g.sites["b"].core.Kinds}, LongAgo)
	g.observeAtB(Conditions{DiskFull: true})
	w.runUntil(id, 3*time.Hour)
	g.expectState(id, job.Failed)
}

func TestATaskThatIsWrongInItselfMarksNoSite(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := g.submit("a", "ann", func(s *job.Spec) { s.Inputs = []job.Input{{Path: "x", CID: "one"}, {Path: "x", CID: "two"}} })
	g.deliverAll()
	g.expectState(id, job.Failed)
	if len(g.attempts) != 1 || g.sites["a"].Avoided("b", "ann") != "" {
		t.Fatalf("%+v", g.attempts)
	}
}

func TestWhyNamesALenderThatCannotBeReached(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := running(g)
	g.sites["a"].Disconnected(g.now, "b")
	if v := g.verdictOf(id, "b"); v.Status != StatusDelayed {
		t.Fatalf("%+v", v)
	}
}
