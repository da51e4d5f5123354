package scheduling

import (
	"math"
	"time"

	"forage/job"
)

// Period is the stretch of the calendar after which a budget renews. A week begins on Monday.
type Period string

// The periods of budgets.
const (
	Day   Period = "day"
	Week  Period = "week"
	Month Period = "month"
)

// Around returns the midnights at which the period that has a given day begins and ends.
func (p Period) Around(day time.Time) (start, end time.Time) {
	year, month, date := day.Date()
	midnight := func(month time.Month, date int) time.Time {
		return time.Date(year, month, date, 0, 0, 0, 0, day.Location())
	}
	switch p {
	case Day:
		return midnight(month, date), midnight(month, date+1)
	case Week:
		monday := date - (int(day.Weekday())+6)%7
		return midnight(month, monday), midnight(month, monday+7)
	default:
		return midnight(month, 1), midnight(month+1, 1)
	}
}

// Budget bounds the core-hours or the GPU-hours that some guests may use in each period.
type Budget struct {
	// For names those guests in a refusal, like "site north".
	For   string
	Per   Period
	Hours float64
	// GPUs says that Hours are GPU-hours. Such a budget does not hold back tasks without a GPU.
	GPUs bool
	// Covers reports whether a guest is among them. The organisations are written as in a Shape.
	Covers func(home SiteID, owner, organisations string) bool
}

// Unit is what the budget counts, for people to read.
func (b *Budget) Unit() string {
	if b.GPUs {
		return "GPU-hours"
	}
	return "core-hours"
}

func (b *Budget) of(hours Hours) float64 {
	if b.GPUs {
		return hours.GPUs
	}
	return hours.Cores
}

// Spending is how far a budget has been used in its present period.
type Spending struct {
	Budget
	// Spent is what has been booked. Work that the lender threw away is not charged.
	Spent float64
	// Promised is what the tasks that run or are on offer would add, if each ran to its time limit.
	Promised float64
	Renews   time.Time
}

// Spendings lists the policy's budgets.
func (s *Site) Spendings() []Spending {
	var all []Spending
	for _, spending := range s.lender.budgets.all {
		all = append(all, *spending)
		all[len(all)-1].Promised = max(spending.Promised, 0) // sums of fractions leave dust
	}
	return all
}

// Recount gives the site today's date, and what it has stored of its lending in each period that a budget has. Call it
// at the start, after Reconfigure and Renamed, and when the date changes.
func (s *Site) Recount(now Time, today time.Time, stored map[Period][]Usage) {
	s.core.now = now
	s.lender.budgets.recount(today, stored)
	s.lender.applyPolicy()
}

// budgetTable has the policy's budgets, with what each has been charged.
type budgetTable struct {
	*core
	all []*Spending
	// spent counts those that were spent at the last look.
	spent int
}

func (bt *budgetTable) recount(today time.Time, stored map[Period][]Usage) {
	bt.all = nil
	for _, budget := range bt.Policy.Budgets {
		spending := &Spending{Budget: budget}
		_, spending.Renews = budget.Per.Around(today)
		for _, uses := range [][]Usage{stored[budget.Per], bt.out.Changes.Usage} {
			for _, use := range uses {
				if use.Lent && use.Site != bt.Site && budget.Covers(use.Site, use.Owner, use.Organisations) {
					spending.charge(use.Use, Hours{use.CoreHours, use.GPUHours})
				}
			}
		}
		bt.all = append(bt.all, spending)
	}
}

// enter finds a guest's budgets, and counts its present slots in them. forgetPromises must come before it is entered again.
func (bt *budgetTable) enter(d *demand) {
	party, shape := d.party()
	for _, spending := range bt.all {
		if spending.Covers(party, shape.Owner, d.grant.Organisations) {
			d.budgets = append(d.budgets, spending)
			spending.promise(&d.shape, d.slots+d.pledged)
		}
	}
}

func (bt *budgetTable) forgetPromises() {
	for _, spending := range bt.all {
		spending.Promised = 0
	}
}

// anyRanOut reports whether a budget has been spent since the last call.
func (bt *budgetTable) anyRanOut() bool {
	before := bt.spent
	bt.spent = 0
	for _, spending := range bt.all {
		if spending.Spent >= spending.Hours {
			bt.spent++
		}
	}
	return bt.spent > before
}

func (s *Spending) charge(use Use, hours Hours) {
	if use != UseEvicted {
		s.Spent += s.of(hours)
	}
}

// cost is the most that one task of a shape can be charged.
func (s *Spending) cost(shape *job.Shape) float64 {
	if shape.Reservation != "" { // the budget has been held for the whole reservation
		return 0
	}
	return s.of(hoursOf(shape.Resources, shape.Nodes, shape.Time))
}

func (s *Spending) promise(shape *job.Shape, slots int) { s.Promised += float64(slots) * s.cost(shape) }

// refusalOf refuses a shape that a spent budget would be charged for.
func (s *Spending) refusalOf(shape *job.Shape) refusal {
	if s.Spent < s.Hours || s.cost(shape) == 0 {
		return refusal{}
	}
	return refusalf(CodeBudgetSpent, "its budget for %s, of %g %s a %s, is spent; it renews on %s",
		s.For, s.Hours, s.Unit(), s.Per, s.Renews.Format(time.DateOnly))
}

// noteBudgets has a home told when a budget begins or ceases to keep its request waiting.
func (rt *requestTable) noteBudgets() {
	for _, r := range rt.all {
		if isPromised := len(r.demand.budgets) > 0 && r.demand.slotsInBudgets() <= 0; isPromised != r.budgetIsPromised {
			r.budgetIsPromised = isPromised
			rt.agenda.oweAnswer(r)
		}
	}
}

// dust is what sums of fractions may be off by.
const dust = 1e-9

// slotsInBudgets lets a task start while anything is left of each budget beside what is promised. So a task with a generous
// time limit can use the last of a budget, and only that one task can overrun it.
func (d *demand) slotsInBudgets() int {
	slots := math.MaxInt
	for _, s := range d.budgets {
		if cost := s.cost(&d.shape); cost > 0 {
			slots = min(slots, int(min(math.Ceil((s.Hours-s.Spent-s.Promised-dust)/cost), maxWant)))
		}
	}
	return slots
}

// wholeSlotsInBudgets is for a pledge, which is charged in full and so must fit in full.
func (d *demand) wholeSlotsInBudgets() int {
	slots := math.MaxInt
	for _, s := range d.budgets {
		if cost := s.cost(&d.shape); cost > 0 {
			slots = min(slots, int(min(max((s.Hours-s.Spent-s.Promised+dust)/cost, 0), maxWant)))
		}
	}
	return slots
}

// pledge records that slots have been pledged on a demand's terms, or have been given back if the count is negative.
func (d *demand) pledge(slots int) {
	d.pledged += slots
	for _, budget := range d.budgets {
		budget.promise(&d.shape, slots)
	}
}
