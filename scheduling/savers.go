package scheduling

import (
	"cmp"
	"slices"
)

// saverChoice decides which lenders may let cores idle for a blocked queue. Each lender that begins to save room says
// when it expects to start a task. The soonest go on, and the others are told the time that they would have to beat.
//
// A lender saves unless it is told not to, and is told so only while another has promised an earlier start. So a lost
// message or a lender that breaks its promise can idle cores for a while, but cannot starve the job.
type saverChoice struct {
	*core
	tickets *ticketSender
}

// mostSavers is how many lenders may save room for q: one for each job, and two for an array.
func (q *queue) mostSavers() int { return min(q.waiting, max(len(q.lots), 2)) }

// review has the lenders give way that are not among the soonest, or lets all save again if too few are left.
func (sc *saverChoice) review(q *queue) {
	var savers []*ticket
	for _, t := range q.tickets {
		if t.savesUntil > sc.now {
			savers = append(savers, t)
		}
	}
	if len(savers) < q.mostSavers() {
		sc.letAllSave(q)
		return
	}
	slices.SortStableFunc(savers, func(a, b *ticket) int { return cmp.Compare(a.savesUntil, b.savesUntil) })
	q.savedUntil = savers[q.mostSavers()-1].savesUntil
	for _, t := range savers[q.mostSavers():] {
		if !t.own { // the site's own users come first there, whatever other lenders promise
			t.savesUntil = 0
			sc.tickets.tell(t, sc.tickets.wantOf(t))
		}
	}
}

// letAllSave tells the lenders that gave way that they may save room for q again.
func (sc *saverChoice) letAllSave(q *queue) {
	if q.savedUntil <= sc.now {
		return
	}
	q.savedUntil = 0
	for _, t := range q.tickets {
		if t.givesWayUntil > sc.now {
			sc.tickets.tell(t, sc.tickets.wantOf(t))
		}
	}
}
