package scheduling

import (
	"cmp"
	"slices"

	"forage/job"
)

const (
	// maxRequests bounds one other home's tickets here. It is above maxSeats and maxScouted together, to allow for
	// withdrawals that are on their way.
	maxRequests = 2 * maxSeats
	// maxUnacknowledged bounds the results that can wait here for one home.
	maxUnacknowledged = 10_000
)

// admission decides which tickets the lender accepts.
type admission struct {
	*core
	calendar  *calendar
	stock     *stock
	gate      *gate
	borrowers *borrowerTable
	savings   *savings
	pilots    *pilotFleet
	requests  *requestTable
}

// onTicket accepts or turns down a new ticket, or updates one that is here.
func (ad *admission) onTicket(from SiteID, ticket *Ticket) {
	b := ad.borrowers.of(from, &ticket.Shape)
	r := b.byID[ticket.ID]
	if r == nil {
		shape := ticket.Shape
		if !b.own || shape.Confined {
			shape.Route = job.Route{} // a guest does not choose its partition or account
		}
		d := ad.borrowers.demandFor(b, shape)
		kinds, refused := ad.judgeShape(d)
		answer := ad.judgeData(ticket)
		if refused.refuses() {
			answer = refused.answer(ticket.ID)
		}
		if answer != nil {
			ad.send(from, Message{Answer: answer})
			return
		}
		r = ad.requests.add(ticket, d, kinds)
	}
	ad.requests.setPatience(r, ticket.Patience)
	ad.savings.setElsewhere(r, ticket.Elsewhere)
	ad.requests.setWant(r, ticket.Want)
}

// judgeShape returns the kinds that fit a demand, or the reason to refuse it.
func (ad *admission) judgeShape(d *demand) (kinds []bool, refused refusal) {
	b := d.borrower
	if b.unacknowledged >= maxUnacknowledged {
		return nil, refusalf(CodeTooManyResults, "it holds %d results that this site has not collected", b.unacknowledged)
	}
	if !b.own && len(b.requests) >= maxRequests {
		return nil, refusalf(CodeTooManyTickets, "it already has %d groups of this site's jobs in its queue", maxRequests)
	}
	refused = ad.gate.admit(d)
	if refused.refuses() {
		return nil, refused
	}
	if d.shape.Reservation != "" && !ad.calendar.hasPledgeFor(d) {
		return nil, refusal{CodeNotPledged, "it has no part of the job's reservation"}
	}
	return ad.judgeFit(d)
}

// judgeFit returns the kinds that fit a demand, or the reason why none can be had.
func (ad *admission) judgeFit(d *demand) (kinds []bool, refused refusal) {
	kinds = ad.fittingKinds(d)
	if !slices.Contains(kinds, true) {
		nearest, _ := ad.matcher.nearestMiss(&d.shape, ad.selfFor(d.isGuest()))
		return nil, cmp.Or(ad.confinementRefusal(d), nearest.refusal, refusal{CodeNoRoute, "the job's partition has no nodes that fit"})
	}
	return kinds, ad.pilots.check(d, kinds)
}

// judgeData returns the answer to a ticket whose data the lender lacks and may not fetch, or has no room for.
// Otherwise it returns nil.
func (ad *admission) judgeData(ticket *Ticket) *Answer {
	if !ticket.Fetch && ad.stock.lacksAny(ticket.Data) {
		return &Answer{Ticket: ticket.ID, Standing: Lacking}
	}
	if refused := ad.stock.checkRoom(ticket); refused.refuses() {
		answer := refused.answer(ticket.ID)
		answer.Passing = true
		return answer
	}
	return nil
}

func (ad *admission) onWithdrawal(from SiteID, withdrawal *Withdrawal) {
	if r := ad.borrowers.findOrAdd(from).byID[withdrawal.Ticket]; r != nil {
		ad.requests.drop(r)
	}
}

// refuseForbidden ends the requests that the policy would not admit now.
func (ad *admission) refuseForbidden() {
	for _, r := range slices.Clone(ad.requests.all) {
		refused := ad.gate.admit(r.demand)
		if refused.refuses() {
			ad.requests.dropWith(r, refused.answer(r.id))
		}
	}
}
