package scheduling

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

func together(n int, seniority int64) func(*job.Spec) {
	return func(s *job.Spec) {
		tasks(n)(s)
		s.Together, s.Seniority = true, seniority
	}
}

// release has the workers of some tasks say that they are ready, and then that they run.
func (g *grid) release(runs []startedAt) {
	for _, run := range runs {
		g.sites[run.site].Ready(g.now, run.Worker, run.Attempt)
		g.sites[run.site].Progressed(g.now, run.Worker, run.Attempt, job.PhaseRunning)
	}
	g.advance(time.Second, false)
}

func (g *grid) expectStartCount(want int) {
	g.Helper()
	if len(g.started) != want {
		g.Fatalf("%d tasks have started, want %d", len(g.started), want)
	}
}

func TestAGangStartsWholeOrNotAtAllAndItsWaitIsBooked(t *testing.T) {
	g := newPlanningGrid(t, 0, 2, 2)
	g.submit("c", "cat")
	id := g.submit("a", "ann", together(4, 1))
	g.advance(6*time.Minute, false)
	g.expectStarts("job1@c")
	g.finish(g.last())
	g.deliverAll()
	g.expectRunning(id, map[SiteID]int{"b": 2, "c": 2})
	g.expectBooked(true, UseIdle, 0.3)
}

func TestNoCommandOfAGangRunsUntilAllAreReady(t *testing.T) {
	g := newPlanningGrid(t, 0, 1, 1)
	g.submit("a", "ann", together(2, 1))
	g.deliverAll()
	mayRun := func(l *letter) bool { return l.Message.Pulse != nil && l.Message.Pulse.Cue == CueRun }
	for i, want := range []int{0, 2} {
		g.advance(30*time.Second, false)
		g.sites[g.started[i].site].Ready(g.now, "w", g.started[i].Attempt)
		g.flush(g.started[i].site)
		g.deliverAll()
		if got := g.count(mayRun); got != want {
			t.Fatalf("with %d ready, %d lenders were told to run", i+1, got)
		}
	}
}

func TestTwoGangsThatEachHaveHalfDoNotDeadlock(t *testing.T) {
	g := newPlanningGrid(t, 2, 2)
	junior, senior := g.submit("a", "ann", together(4, 2)), g.submit("b", "bob", together(4, 1))
	g.advance(time.Second, false)
	g.expectRunning(senior, map[SiteID]int{"a": 2, "b": 2})
	for _, run := range g.started {
		g.finish(run)
	}
	g.advance(time.Second, false)
	g.expectState(senior, job.Succeeded)
	g.expectRunning(junior, map[SiteID]int{"a": 2, "b": 2})
}

func TestAGangOutlastsAFloodOfTasksThatAreLongerThanItsFirstTry(t *testing.T) {
	g := newPlanningGrid(t, 0, 2, 2, 0)
	flood := g.submit("d", "dan", tasks(1000))
	g.deliverAll()
	id, endsAt := g.submit("a", "ann", together(4, 1)), map[int]Time{}
	for g.last().Attempt.Job == flood {
		for i, run := range g.started {
			endsAt[i] = cmp.Or(endsAt[i], g.now+time.Duration(25+7*(i%4))*time.Minute)
			if endsAt[i] == g.now {
				g.finish(run)
			}
		}
		g.advance(time.Minute, false)
		if g.now > 4*time.Hour {
			t.Fatal("the gang starves")
		}
	}
	g.expectRunning(id, map[SiteID]int{"b": 2, "c": 2})
}

func TestSlotsThatIdleForAGangGoToTheLendersOwnUsersAtOnceAndToOthersAfterItsLimit(t *testing.T) {
	g := newPlanningGrid(t, 0, 2, 1)
	g.setPolicy("b", Policy{MaxGangWait: 2 * time.Minute})
	g.submit("c", "cat")
	g.submit("a", "ann", together(3, 1))
	g.advance(time.Second, false)
	g.submit("a", "amy")
	g.submit("b", "bob")
	g.advance(time.Minute, false)
	g.expectStarts("job1@c", "job4@b")
	g.advance(90*time.Second, false)
	g.expectStarts("job1@c", "job4@b", "job3@b")
}

func TestALossStopsTheWholeGangAndAllStartAgain(t *testing.T) {
	for name, lose := range map[string]func(*grid){
		"an eviction":     func(g *grid) { g.end(g.started[1], job.Outcome{Cause: job.CauseEvicted, Started: true}) },
		"a silent lender": func(g *grid) { g.silent = g.started[1].site },
	} {
		t.Run(name, func(t *testing.T) {
			g := newPlanningGrid(t, 0, 1, 1, 1)
			id := g.submit("a", "ann", together(2, 1))
			g.deliverAll()
			g.release(g.started)
			lose(g)
			g.advance(usualGangLease+usualGangLease/pulsesPerLease, false)
			if len(g.stopped) == 0 || g.stopped[0] != g.started[0].Attempt {
				t.Fatalf("stopped %v", g.stopped)
			}
			g.expectStartCount(2)
			g.end(g.started[0], exit(1)) // its command has missed the other, which is not the job's fault
			g.advance(3*time.Minute, false)
			g.expectStartCount(4)
			g.finish(g.started[2])
			g.finish(g.started[3])
			g.deliverAll()
			g.expectState(id, job.Succeeded)
		})
	}
}

func TestOneFailedCommandFailsTheGang(t *testing.T) {
	g := newPlanningGrid(t, 0, 3)
	id := g.submit("a", "ann", together(3, 1))
	g.deliverAll()
	g.release(g.started)
	if _, err := g.sites["a"].CancelTasks(g.now, id, Cancellation{Tasks: job.Positions{{}}}); !errors.Is(err, ErrGang) {
		t.Fatalf("a cancel of one task gave %v", err)
	}
	g.finish(g.started[0])
	g.end(g.started[1], exit(3))
	g.advance(time.Second, false)
	g.end(g.started[2], job.Outcome{Cause: job.CauseRecalled, Started: true})
	g.deliverAll()
	g.expectState(id, job.Failed)
	if reason := g.attempts[g.started[0].Attempt].Outcome.Reason; !strings.Contains(reason, "because of task 2") {
		t.Fatalf("the task that had ended well says %q", reason)
	}
}

func TestAGangThatAllSitesCannotHoldIsRefused(t *testing.T) {
	g := newPlanningGrid(t, 1, 2)
	for n, want := range map[int]error{3: nil, 4: ErrNoSite} {
		spec := job.Spec{Needs: oneCore.Needs}
		together(n, 1)(&spec)
		if err := g.sites["a"].Check(&spec); !errors.Is(err, want) {
			t.Errorf("%d tasks: %v", n, err)
		}
	}
}

// Each such ticket would be withdrawn, and the lender's answers would bring more of them without end.
func TestNewsOfALenderBringsNoTicketForAGangThatIsOutOfReach(t *testing.T) {
	g := newPlanningGrid(t, 0, 2, 2)
	g.submit("a", "ann", together(4, 1))
	g.take()
	closed := *g.sites["c"].Summary()
	closed.Closed, closed.Seq = true, closed.Seq+1
	g.view.Put(&closed, g.now)
	g.advance(30*time.Second, true)
	g.view.Put(g.sites["b"].Summary(), g.now)
	g.sites["a"].Notice(g.now, "b")
	g.flush("a")
	if sent := g.take(); len(sent) > 0 {
		t.Fatalf("the home has sent %+v", sent[0].Message)
	}
}

func TestABindThatWaitedOutAPauseBeyondItsPledgeStartsNothing(t *testing.T) {
	g := newPlanningGrid(t, 0, 2)
	g.mustReserve("r", 2, 0)
	g.submit("a", "ann", together(2, 1), reserved)
	for !slices.ContainsFunc(g.inFlight, func(l letter) bool { return l.Message.Bind != nil }) {
		g.hop()
		if len(g.inFlight) == 0 {
			t.Fatal("no Bind was sent")
		}
	}
	g.now += 2 * time.Hour
	g.hop()
	g.expectStarts()
}
