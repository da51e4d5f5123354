package scheduling

import (
	"math"
	"testing"
	"time"

	"forage/job"
)

func date(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func annsBudget(hours float64) Budget {
	return Budget{For: "ann", Per: Month, Hours: hours, Covers: func(_ SiteID, owner, _ string) bool { return owner == "ann" }}
}

func (g *grid) recountAtB(today time.Time, stored ...Usage) {
	g.sites["b"].Recount(g.now, today, map[Period][]Usage{Month: stored})
	g.flush("b")
	g.deliverAll()
}

func TestPeriodsFollowTheCalendar(t *testing.T) {
	for _, c := range []struct {
		period          Period
		day, start, end time.Time
	}{
		{Day, date(2028, 2, 28), date(2028, 2, 28), date(2028, 2, 29)},
		{Week, date(2027, 1, 3), date(2026, 12, 28), date(2027, 1, 4)},
		{Week, date(2027, 1, 4), date(2027, 1, 4), date(2027, 1, 11)},
		{Month, date(2026, 12, 31), date(2026, 12, 1), date(2027, 1, 1)},
	} {
		if start, end := c.period.Around(c.day); !start.Equal(c.start) || !end.Equal(c.end) {
			t.Errorf("the %s of %v runs from %v to %v", c.period, c.day, start, end)
		}
	}
}

func TestABudgetIsSpentAndRenews(t *testing.T) {
	g := newGrid(t, 0, 8)
	g.setPolicy("b", Policy{Budgets: []Budget{annsBudget(3)}})
	g.recountAtB(date(2027, 1, 31),
		Usage{Lent: true, Site: "a", Owner: "ann", CoreHours: 2.5},
		Usage{Lent: true, Site: "a", Owner: "ann", CoreHours: 100, Use: UseEvicted},
		Usage{Lent: false, Site: "a", Owner: "ann", CoreHours: 100})

	// Half an hour is left, which two tasks of a quarter would use up.
	id := g.submit("a", "ann", tasks(4), needing(1, 15*time.Minute))
	g.deliverAll()
	g.advance(15*time.Minute, false)
	g.expectStarts("job1@b", "job1@b")
	for _, run := range g.started {
		g.end(run, job.Outcome{Cause: job.CauseJob, Started: true, Held: 15 * time.Minute})
	}
	g.deliverAll()
	g.expectRefusalByB(id, "of 3 core-hours a month, is spent; it renews on 2027-02-01")
	if spending := g.sites["b"].Spendings()[0]; math.Abs(spending.Spent-3) > 1e-6 || spending.Promised > 1e-6 {
		t.Fatalf("%+v", spending)
	}
	g.submit("a", "amy")
	g.deliverAll()
	g.expectStarts("job1@b", "job1@b", "job2@b")

	g.recountAtB(date(2027, 2, 1))
	g.advance(2*refusedFor, false)
	g.expectStarts("job1@b", "job1@b", "job2@b", "job1@b", "job1@b")
}

func TestGPUsHaveTheirOwnCapAndBudget(t *testing.T) {
	g := newGrid(t, 0, 0)
	size := job.Resources{Cores: 8, Memory: 64 << 30, GPUs: 8}
	g.sites["b"].SetKinds(g.now, []Kind{{Name: "node", Nodes: 1, Node: size}})
	g.sites["b"].WorkerUp(g.now, Worker{ID: "w", Kind: "node", Size: size}, nil)
	budget := annsBudget(1)
	budget.GPUs = true
	g.setPolicy("b", Policy{
		Budgets: []Budget{budget},
		Admit:   func(_ SiteID, shape *job.Shape) Grant { return Grant{Caps: []Cap{{Group: shape.Owner, GPUs: 2}}} },
	})
	g.recountAtB(date(2027, 1, 1), Usage{Lent: true, Site: "a", Owner: "ann", GPUHours: 1})
	g.view.Put(g.sites["b"].Summary(), g.now)
	gpus := func(n int) func(*job.Spec) { return func(s *job.Spec) { s.GPUs = n } }

	spent, wide := g.submit("a", "ann", gpus(1)), g.submit("a", "amy", gpus(3))
	g.submit("a", "amy", gpus(1), tasks(3))
	g.deliverAll()
	g.submit("a", "ann")
	g.deliverAll()
	g.expectStarts("job3@b", "job3@b", "job4@b")
	g.expectRefusalByB(spent, "1 GPU-hours a month")
	g.expectRefusalByB(wide, "needs 3 GPUs and it lends at most 2 to amy")
}
