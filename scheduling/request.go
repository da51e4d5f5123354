package scheduling

import (
	"fmt"
	"slices"
	"time"

	"forage/job"
)

// request is a lender's record of a Ticket that it has accepted.
type request struct {
	id        TicketID
	demand    *demand
	want      Want
	kinds     []bool // which of the site's kinds fit
	noRerun   bool
	renewedAt Time
	// patientUntil is when it stops holding out for a workstation that will last, or 0 once it has.
	patientUntil Time
	// budgetIsPromised is set while running tasks hold the rest of one of its budgets. Its home is told of each change.
	budgetIsPromised bool

	// The stock keeps these.
	files       []*stockFile
	filesToCome int

	// The offerTable keeps these.
	offers  []*offer
	offered int // the tasks that those offers invite

	// toldStarting is how many slots the home believes to be starting. wantsMorePilots says that it counts on more.
	toldStarting    int
	wantsMorePilots bool

	// gang is set if its tasks start together. Its one offer is then its muster.
	gang *GangTerms
	// isStandIn marks a request that no home has sent. It only has pilots launched for a pledge.
	isStandIn bool

	// These belong to fairShare and savings.
	place
	savingTerms

	given      []*slot // by the allocator in this round, and not yet offered
	ahead      []*loan // its tasks that wait in the pipeline, oldest first
	ended      bool
	waitsSince Time // from when the evictor counts the wait
	owedAnswer bool // it is on the agenda
}

func (r *request) home() SiteID { return r.demand.borrower.site }

// unoffered counts the tasks that the request could use slots for now, beyond those on offer. It may be negative.
func (r *request) unoffered() int {
	if r.filesToCome > 0 || r.ended {
		return 0
	}
	return r.want.Tasks - r.offered - len(r.given)
}

// starting counts the slots that pilots should soon bring for r. Requests of one shape share them, in the order of priority.
func (r *request) starting() int {
	slots := r.demand.startingSlots()
	if slots > 0 && r.demand.requests > 1 {
		for _, other := range r.demand.borrower.requests {
			if other.demand == r.demand && compareWaiting(other.want, r.want) < 0 {
				slots -= other.uncovered()
			}
		}
	}
	return min(max(slots, 0), r.uncovered())
}

// uncovered counts the tasks for which this lender may start pilots.
func (r *request) uncovered() int {
	if r.demand.shape.Reservation != "" && !r.isStandIn {
		return 0
	}
	return max(r.unoffered()-r.want.Covered, 0)
}

// tellStarting is starting, for a message to the home.
func (r *request) tellStarting() int {
	r.toldStarting, r.wantsMorePilots = r.starting(), false
	return r.toldStarting
}

// sharesKindWith reports whether two requests compete for some kind of node.
func (r *request) sharesKindWith(other *request) bool {
	for kind, fits := range r.kinds {
		if fits && other.kinds[kind] {
			return true
		}
	}
	return false
}

// requestTable has the tickets that wait at this lender. When one ends, the table releases all that it had.
type requestTable struct {
	*core
	agenda  *agenda
	stock   *stock
	savings *savings
	offers  *offerTable

	all []*request // in the order of the last round of serving, and then the new ones
}

func (rt *requestTable) add(ticket *Ticket, d *demand, kinds []bool) *request {
	r, b := &request{id: ticket.ID, demand: d, kinds: kinds, noRerun: ticket.NoRerun, waitsSince: rt.now}, d.borrower
	r.cameAt, r.servedAt, r.gang = rt.now, rt.now, ticket.Gang
	d.requests++
	b.byID[r.id] = r
	b.requests, rt.all = append(b.requests, r), append(rt.all, r)
	rt.stock.add(r, ticket.Data)
	rt.agenda.oweAnswer(r)
	return r
}

// setWant records how many tasks wait behind a request. With none, the request ends.
func (rt *requestTable) setWant(r *request, want Want) {
	rt.agenda.serveAgain()
	if want.Tasks == 0 {
		rt.drop(r) // its tasks in the pipeline keep the priority that it had
		return
	}
	if r.gang != nil {
		want.Tasks = min(want.Tasks, job.MaxGangTasks)
	}
	r.wantsMorePilots = want.Covered > 0 && want.Tasks-want.Covered > max(r.want.Tasks-r.want.Covered, r.demand.startingSlots())
	r.want, r.renewedAt = want, rt.now
}

// holdups are what other parts of a lender know of why a request waits. Answer explains the fields.
type holdups struct {
	failure, batchReason string
	ownersAreDue         bool
	pledgedIn            time.Duration
}

// answerWaiting tells a home what its request waits for.
func (rt *requestTable) answerWaiting(r *request, h holdups) {
	answer := &Answer{Ticket: r.id, Standing: Queued}
	if r.forecastAt > rt.now {
		answer.Saves = r.forecastAt - rt.now
	}
	starting := r.tellStarting()
	switch {
	case r.filesToCome > 0:
		answer.Standing = Fetching
	case h.failure != "":
		answer.Reason = h.failure // and no workers, since the home must not count on them
	case starting > 0:
		answer.Standing, answer.Workers = Starting, starting
	default:
		answer.BatchReason, answer.OwnersAreDue, answer.PledgedIn = h.batchReason, h.ownersAreDue, h.pledgedIn
		answer.BudgetIsPromised = r.budgetIsPromised && len(r.demand.budgets) > 0
	}
	rt.send(r.home(), Message{Answer: answer})
}

// drop ends a request without a word to its home.
func (rt *requestTable) drop(r *request) {
	for len(r.offers) > 0 {
		rt.offers.close(r.offers[0])
	}
	b := r.demand.borrower
	b.requests, rt.all = without(b.requests, r), without(rt.all, r)
	delete(b.byID, r.id)
	rt.stock.remove(r)
	r.demand.requests--
	r.owedAnswer, r.ended = false, true
	rt.savings.forget(r)
	rt.agenda.serveAgain() // to withdraw its pilots, and to let others have what was kept for it
}

// dropWith ends a request and sends its home an answer that says why.
func (rt *requestTable) dropWith(r *request, answer *Answer) {
	rt.drop(r)
	rt.send(r.home(), Message{Answer: answer})
}

// dropAll ends the requests of a home that would not hear of it.
func (rt *requestTable) dropAll(b *borrower) {
	for len(b.requests) > 0 {
		rt.drop(b.requests[0])
	}
}

// handBackAll ends a home's requests and tells it so, so that it must ask afresh. That suits a home that has let
// an offer lapse, since it would probably let the next one lapse too.
func (rt *requestTable) handBackAll(b *borrower) {
	for len(b.requests) > 0 {
		r := b.requests[0]
		rt.dropWith(r, &Answer{Ticket: r.id, Standing: Dropped})
	}
}

// renew extends the leases of a home's tickets, and tells it of those that are not here.
func (rt *requestTable) renew(b *borrower, tickets []TicketID) {
	rt.savings.repeatTo(b)
	for _, id := range tickets {
		if r := b.byID[id]; r != nil {
			r.renewedAt = rt.now
		} else {
			rt.send(b.site, Message{Answer: &Answer{Ticket: id, Standing: Dropped}})
		}
	}
}

// dropLapsed ends the requests that another site has stopped renewing.
func (rt *requestTable) dropLapsed(b *borrower) {
	for i := len(b.requests) - 1; i >= 0 && b.site != rt.Site; i-- {
		if r := b.requests[i]; rt.now >= r.renewedAt+ticketLease {
			rt.drop(r)
		}
	}
}

// fileGone ends the requests that counted on a file being in the cache.
func (rt *requestTable) fileGone(cid string) {
	if f := rt.stock.files[cid]; f != nil && !f.fetching {
		for _, r := range slices.Clone(f.requests) {
			rt.dropWith(r, &Answer{Ticket: r.id, Standing: Lacking})
		}
	}
}

// fetchFailed ends the requests of the home for which a file was being fetched. Other homes get their own try.
func (rt *requestTable) fetchFailed(cid, reason string) {
	f := rt.stock.files[cid]
	if f == nil || !f.fetching {
		return
	}
	home := f.from // dropping the requests changes it
	reason = fmt.Sprintf("it could not fetch the input %s: %.1000s", cid, reason)
	for _, r := range slices.Clone(f.requests) {
		if r.home() == home {
			rt.dropWith(r, &Answer{Ticket: r.id, Standing: Lacking, Code: CodeFetchFailed, Reason: reason})
		}
	}
}

// kindsChanged ends the requests that no kind fits any more.
func (rt *requestTable) kindsChanged() {
	for _, r := range slices.Clone(rt.all) {
		r.kinds = rt.fittingKinds(r.demand)
		if !slices.Contains(r.kinds, true) {
			rt.dropWith(r, &Answer{Ticket: r.id, Standing: Dropped})
		}
	}
}
