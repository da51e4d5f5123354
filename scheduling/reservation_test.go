package scheduling

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

// newPlanningGrid is a grid whose sites run gangs, and take each other's reservations.
func newPlanningGrid(t *testing.T, cores ...int) *grid {
	g := newGrid(t, cores...)
	g.allowPlans()
	return g
}

func (g *grid) allowPlans() {
	for _, id := range g.order {
		site := g.sites[id]
		site.core.Capabilities = job.NewCapabilities(string(MakesPledges), string(job.RunsGangs))
		g.setPolicy(id, Policy{MaxReservation: 4 * time.Hour})
		site.SetKinds(g.now, site.core.Kinds)
		g.view.Put(site.Summary(), g.now)
	}
}

// reserve asks site a for single cores for an hour, for ann. It returns the refusal, if there is one.
func (g *grid) reserve(id job.ID, slots int, in time.Duration) *RefusedReservation {
	g.Helper()
	shape := oneCore
	shape.Reservation, g.refused = id, nil
	if err := g.sites["a"].Reserve(g.now, Reservation{Shape: shape, Slots: slots, BeginsIn: in}); err != nil {
		g.Fatal(err)
	}
	g.flush("a")
	g.deliverAll()
	if len(g.refused) == 0 {
		return nil
	}
	return &g.refused[0]
}

func (g *grid) mustReserve(id job.ID, slots int, in time.Duration) {
	g.Helper()
	if refused := g.reserve(id, slots, in); refused != nil || g.reservations[id].Slots != slots {
		g.Fatalf("the reservation was not made: %+v", refused)
	}
}

// reserved puts a job into the reservation "r".
func reserved(s *job.Spec) { s.Reservation = "r" }

func (g *grid) expectPledged(want ...int) {
	g.Helper()
	got := make([]int, len(g.order))
	for i, id := range g.order {
		for _, p := range g.sites[id].Pledges(g.now) {
			got[i] += p.Slots
		}
	}
	if !slices.Equal(got, want) {
		g.Fatalf("the sites have pledged %v slots, want %v", got, want)
	}
}

// expectBooked compares the core-hours of one use, at the lenders or at the homes.
func (g *grid) expectBooked(lent bool, use Use, want float64) {
	g.Helper()
	got := 0.0
	for _, u := range g.usage {
		if u.Lent == lent && u.Use == use {
			got += u.CoreHours
		}
	}
	if math.Abs(got-want) > 0.01 {
		g.Fatalf("%.3f core-hours are booked, want %.3f: %+v", got, want, g.usage)
	}
}

func TestAReservationIsSplitOverSitesOrNotMadeAtAll(t *testing.T) {
	g := newPlanningGrid(t, 0, 2, 3)
	if refused := g.reserve("wide", 6, time.Hour); refused == nil || refused.Earliest != 0 ||
		!strings.Contains(refused.Reason, "only 5 of the 6 cores") {
		t.Fatalf("got %+v", refused)
	}
	g.expectPledged(0, 0, 0)
	g.mustReserve("fits", 4, time.Hour)
	g.expectPledged(0, 1, 3)
}

func TestAPartIsReleasedWhenAnotherLenderRefusesItsOwn(t *testing.T) {
	g := newPlanningGrid(t, 0, 2, 2)
	shape := oneCore
	shape.Reservation = "r"
	if err := g.sites["a"].Reserve(0, Reservation{Shape: shape, Slots: 4, BeginsIn: time.Minute}); err != nil {
		t.Fatal(err)
	}
	g.flush("a")
	g.hop()
	g.submit("c", "cat") // it starts after c has answered the inquiry
	g.deliverAll()
	if len(g.refused) != 1 {
		t.Fatalf("refusals: %+v", g.refused)
	}
	g.expectPledged(0, 0, 0)
}

func TestTheEarliestTimeOfARefusalCanBeHad(t *testing.T) {
	g := newPlanningGrid(t, 0, 2, 2)
	g.submit("b", "bob", needing(1, 3*time.Hour))
	g.mustReserve("first", 3, time.Hour)
	refused := g.reserve("second", 4, time.Hour)
	if refused == nil || refused.Earliest < 3*time.Hour || refused.Earliest > 3*time.Hour+time.Minute {
		t.Fatalf("got %+v", refused)
	}
	if g.reserve("early", 4, refused.Earliest-time.Minute) == nil {
		t.Fatal("an earlier time could be had")
	}
	g.mustReserve("second", 4, refused.Earliest)
}

func TestTheLendersPolicyBoundsAReservation(t *testing.T) {
	covers := func(SiteID, string, string) bool { return true }
	deny := func(SiteID, *job.Shape) Grant { return Grant{Refusal: "not for ann"} }
	for want, policy := range map[string]Policy{
		"lending.max_reservation": {},
		"at most 30m":             {MaxReservation: 30 * time.Minute},
		"b has 1":                 {MaxReservation: time.Hour, MaxCores: 1},
		"b has 0":                 {MaxReservation: time.Hour, Hours: []Window{{0, 90 * time.Minute}}},
		"not for ann":             {MaxReservation: time.Hour, Admit: deny},
		"budget":                  {MaxReservation: time.Hour, Budgets: []Budget{{Per: Month, Hours: 0.5, Covers: covers}}},
	} {
		g := newPlanningGrid(t, 0, 2)
		g.setPolicy("b", policy)
		g.recountAtB(date(2027, 1, 4))
		if refused := g.reserve("r", 2, time.Hour); refused == nil || !strings.Contains(refused.Reason, want) {
			t.Errorf("want a refusal with %q, got %+v", want, refused)
		}
	}
}

func TestASitesOwnUsersReserveWithoutItsAdminsLeave(t *testing.T) {
	g := newPlanningGrid(t, 2)
	g.setPolicy("a", Policy{})
	g.mustReserve("r", 2, time.Hour)
}

func TestOnlyWhatEndsInTimeIsBackfilledAndTheReservedJobStartsOnTheSecond(t *testing.T) {
	g := newPlanningGrid(t, 0, 2)
	g.mustReserve("r", 2, 30*time.Minute)
	id := g.submit("a", "ann", tasks(3), reserved)
	g.submit("b", "bob")
	g.submit("b", "bob", needing(1, 15*time.Minute))
	g.advance(20*time.Minute, false)
	g.expectStarts("job3@b")
	g.finish(g.last())
	g.advance(10*time.Minute-time.Second, false)
	g.expectStarts("job3@b")
	g.advance(time.Second, false)
	g.expectRunning(id, map[SiteID]int{"b": 2})
}

func TestAReservationIsForItsOwnerAloneAndIsChargedUnused(t *testing.T) {
	g := newPlanningGrid(t, 0, 2)
	g.mustReserve("r", 2, time.Minute)
	g.submit("a", "eve", reserved)
	g.submit("b", "bob")
	g.advance(time.Hour, false)
	g.expectStarts()
	g.advance(2*time.Minute, false)
	g.expectBooked(true, UseReserved, 2)
	g.expectBooked(false, UseReserved, 2)
	if len(g.started) != 2 || !g.reservations["r"].Ended {
		t.Fatalf("after its end, %d tasks have started", len(g.started))
	}
}

func TestWorkInAReservationIsNotChargedAgainAndACancelChargesOnlyThePast(t *testing.T) {
	g := newPlanningGrid(t, 0, 2)
	g.mustReserve("r", 2, 0)
	g.submit("a", "ann", reserved)
	g.advance(15*time.Minute, false)
	g.finish(g.last())
	g.deliverAll()
	g.sites["a"].CancelReservation(g.now, "r")
	g.advance(time.Second, false)
	g.expectPledged(0, 0)
	for _, lent := range []bool{true, false} {
		g.expectBooked(lent, UseReserved, 0.5)
		g.expectBooked(lent, UseWork, 0)
	}
}

func TestALostLenderIsReplacedAndTheOwnerIsTold(t *testing.T) {
	for name, lose := range map[string]func(*grid){
		"its admin has cancelled": func(g *grid) { g.sanctionAtB(Sanctions{Reservations: []job.ID{"r"}}) },
		"a machine that it had":   func(g *grid) { g.sites["b"].WorkerGone(g.now, "w", job.CauseSite, "it is off") },
		"b has stopped answering": func(g *grid) { g.silent = "b" },
	} {
		g := newPlanningGrid(t, 0, 2, 2)
		g.setPolicy("c", Policy{})
		g.mustReserve("r", 2, 10*time.Minute)
		g.setPolicy("c", Policy{MaxReservation: time.Hour})
		id := g.submit("a", "ann", reserved)
		g.deliverAll()
		lose(g)
		g.advance(10*time.Minute, false)
		g.expectRunning(id, map[SiteID]int{"c": 1})
		if len(g.notices) != 2 || !strings.Contains(g.notices[0].Text, name) || !strings.Contains(g.notices[1].Text, "2 cores at c") {
			t.Errorf("%s: the owner was told %+v", name, g.notices)
		}
	}
}

func TestAPledgeThatItsAdminHasCancelledIsNotMadeAgain(t *testing.T) {
	g := newPlanningGrid(t, 0, 2)
	g.mustReserve("r", 2, 30*time.Minute)
	g.sanctionAtB(Sanctions{Reservations: []job.ID{"r"}})
	g.advance(20*time.Minute, false)
	if pledges := g.sites["b"].Pledges(g.now); len(pledges) > 0 {
		t.Fatalf("b has %+v", pledges)
	}
	g.mustReserve("another", 2, 30*time.Minute)
}

func TestTheTimeThatWhyAdvisesLetsATaskStartBeforeAPledge(t *testing.T) {
	t.Run("on a machine", func(t *testing.T) { followAdviceOnTime(newPlanningGrid(t, 0, 2)) })
	t.Run("under a cap", func(t *testing.T) {
		g := newPlanningGrid(t, 0, 4)
		g.setPolicy("b", Policy{MaxReservation: time.Hour, MaxCores: 2})
		followAdviceOnTime(g)
	})
}

func followAdviceOnTime(g *grid) {
	g.mustReserve("r", 2, 110*time.Minute)
	id := g.submit("a", "ann", needing(1, 5*time.Hour))
	g.deliverAll()
	if v := g.verdictOf(id, "b"); !strings.Contains(v.Detail, "--time of 1h it") {
		g.Fatalf("got %+v", v)
	}
	id = g.submit("a", "ann", needing(1, time.Hour))
	g.deliverAll()
	g.expectRunning(id, map[SiteID]int{"b": 1})
}

func TestAPledgeKeepsItsMachineThroughACrashThatSetsItAside(t *testing.T) {
	g := newPlanningGrid(t, 0, 2)
	g.mustReserve("r", 2, 30*time.Minute)
	g.submit("a", "ann", needing(1, time.Minute))
	other := g.submit("b", "bob", tasks(2))
	g.deliverAll()
	b := g.sites["b"]
	b.WorkerGone(g.now, "w", job.CauseSite, "the machine has crashed")
	b.WorkerUp(g.now, Worker{ID: "w again", Kind: "node", Size: b.core.Kinds[0].Node}, nil)
	g.advance(5*time.Minute, false)
	g.expectPledged(0, 2)
	g.expectRunning(other, map[SiteID]int{})
}

func TestAPledgeIsGivenUpWhenItsMachineKeepsFailing(t *testing.T) {
	g := newPlanningGrid(t, 0, 2)
	g.mustReserve("r", 2, 50*time.Minute)
	b := g.sites["b"]
	pledge, machine := b.lender.calendar.all[0], b.lender.workers.find("w")
	for range brokenAfter {
		g.expectPledged(0, 2)
		b.lender.health.setAside(machine, pledge.terms, &job.Outcome{Cause: job.CauseSite})
		g.advance(time.Minute, false)
	}
	g.advance(45*time.Minute, false)
	if pledges := b.Pledges(g.now); len(pledges) > 0 {
		t.Fatalf("b still has %+v", pledges)
	}
}
