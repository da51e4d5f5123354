package scheduling

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"forage/job"
)

// maxRequests bounds one other home's tickets here, with room for withdrawals that are on their way.
const maxRequests = 2 * maxSeats

// maxUndelivered bounds the results that one home can leave here.
const maxUndelivered = 10_000

// lender hands out the site's slots: it holds tickets, offers slots to them in order (serve.go),
// and runs what is bound on its workers (loan.go, worker.go, pilot.go).
type lender struct {
	*core
	borrowers map[SiteID]*borrower
	requests  []*request
	offers    map[OfferID]*offer
	loans     map[job.AttemptID]*loan
	ahead     []*loan // pipelined tasks that wait for a slot
	workers   []*worker
	batch     batch
	stock     stock

	reserved   *request // the blocked request that slots are saved for
	unanswered []*request
	shortUntil Time // until then, some shape's tasks are short enough to pipeline
	changed    bool // serve has work to do

	conditions   Conditions
	closure      closure
	groups       map[string]*group
	leases       map[string]*demand // who last had each account of a pool
	leastCredit  float64            // cores that are owed to the home that has least
	evictTimer   timer
	forgetful    bool // the store may lack loans
	changedLoans []*loan
	discarded    []job.AttemptID // that the store still has
	discardTimer timer
}

// request is a ticket as its lender holds it.
type request struct {
	id         TicketID
	demand     *demand
	want       Want
	kinds      []bool // which of the site's kinds fit
	data       []*wanted
	lacks      int // of those
	offers     []*offer
	offered    int // slots in those offers
	renewedAt  Time
	waitsSince Time    // for eviction
	debt       float64 // of its home, when last sorted
	owesReply  bool
}

// unoffered counts the tasks that the request wants slots for, beyond those on offer.
func (r *request) unoffered() int {
	if r.lacks > 0 {
		return 0
	}
	return r.want.Tasks - r.offered
}

func newLender(c *core) *lender {
	l := &lender{core: c, borrowers: map[SiteID]*borrower{}, offers: map[OfferID]*offer{}, loans: map[job.AttemptID]*loan{}}
	l.groups, l.leases, l.stock = map[string]*group{}, map[string]*demand{}, newStock()
	l.evictTimer.fire = func() { l.changed = true }
	l.discardTimer.fire = func() {}
	l.batch.init(l)
	return l
}

// admit decides whether to hold a ticket. It returns the kinds that fit, or the reason to refuse.
func (l *lender) admit(d *demand) (kinds []bool, refused refusal) {
	b := d.borrower
	if b.undelivered >= maxUndelivered {
		return nil, refusal{CodeTooManyResults, fmt.Sprintf("it holds %d results that this site has not collected", b.undelivered)}
	}
	if !b.own && len(b.requests) >= maxRequests {
		return nil, refusal{CodeTooManyTickets, fmt.Sprintf("it already holds %d tickets from this site", maxRequests)}
	}
	if refused = l.refusal(d); refused.refuses() {
		return nil, refused
	}
	if kinds = l.fittingKinds(&d.shape); !slices.Contains(kinds, true) {
		nearest, _ := l.matcher.nearestMiss(&d.shape, l.self)
		return nil, nearest.refusal
	}
	return kinds, l.Pilots.refusal(&d.shape, b.own || len(d.grant.Accounts) > 0)
}

func (l *lender) onTicket(from SiteID, ticket *Ticket) {
	b := l.borrower(from)
	r := b.byID[ticket.ID]
	if r == nil {
		d := l.demand(b, ticket.Shape)
		kinds, refused := l.admit(d)
		if !refused.refuses() && !ticket.Fetch && l.lacksAny(ticket.Data) {
			l.send(from, Message{Answer: &Answer{Ticket: ticket.ID, Standing: Lacking}})
			return
		}
		if first := cmp.Or(refused, l.roomRefusal(ticket)); first.refuses() {
			answer := first.answer(ticket.ID)
			answer.Passing = !refused.refuses()
			l.send(from, Message{Answer: answer})
			return
		}
		r = &request{id: ticket.ID, demand: d, kinds: kinds, waitsSince: l.now}
		d.requests++
		b.byID[r.id] = r
		b.requests, l.requests = append(b.requests, r), append(l.requests, r)
		l.want(r, ticket.Data)
		l.oweReply(r)
	}
	l.setWant(r, ticket.Want)
}

func (l *lender) oweReply(r *request) {
	if !r.owesReply {
		r.owesReply = true
		l.unanswered = append(l.unanswered, r)
	}
}

func (l *lender) setWant(r *request, want Want) {
	r.want, r.renewedAt, l.changed = want, l.now, true
	if want.Tasks == 0 {
		l.dropRequest(r)
	}
}

func (l *lender) onWithdrawal(from SiteID, withdrawal *Withdrawal) {
	if b := l.borrowers[from]; b != nil {
		if r := b.byID[withdrawal.Ticket]; r != nil {
			l.dropRequest(r)
		}
	}
}

func (l *lender) dropRequest(r *request) {
	for len(r.offers) > 0 {
		l.closeOffer(r.offers[0])
	}
	b := r.demand.borrower
	b.requests, l.requests = without(b.requests, r), without(l.requests, r)
	delete(b.byID, r.id)
	l.unwant(r)
	r.demand.requests--
	r.owesReply = false
	if l.reserved == r {
		l.reserved, l.changed = nil, true
	}
	l.changed = l.changed || len(r.demand.pilots) > 0
}

// dropRequests lets go of all a home's tickets, and says so in case the home is listening.
func (l *lender) dropRequests(b *borrower, tell bool) {
	for len(b.requests) > 0 {
		r := b.requests[0]
		l.dropRequest(r)
		if tell {
			l.send(b.site, Message{Answer: &Answer{Ticket: r.id, Standing: Dropped}})
		}
	}
}

func (l *lender) connected(site SiteID) {
	if b := l.borrowers[site]; b != nil && len(b.loans) > 0 {
		b.retries = 0
		l.report(b)
	}
}

func (l *lender) disconnected(site SiteID) {
	if b := l.borrowers[site]; b != nil {
		l.dropRequests(b, false)
	}
}

// lendable is what other sites could have of what is free.
func (l *lender) lendable() []job.Resources {
	free, cores := l.free(), math.MaxInt
	if l.closure.reason != "" {
		cores = 0
	} else if all := l.groups[allOthers]; all != nil {
		cores = max(all.Cores-all.used, 0)
	} else if l.Policy.MaxCores > 0 {
		cores = l.Policy.MaxCores
	}
	for i := range free {
		free[i].Cores = min(free[i].Cores, cores)
		cores -= free[i].Cores
	}
	return free
}

// free is what the site's own users could have.
func (l *lender) free() []job.Resources {
	free := make([]job.Resources, len(l.Kinds))
	if l.closure.own {
		return free
	}
	for _, w := range l.workers {
		if w.up && w.pilot == nil && w.free.Covers(job.Resources{}) {
			free[w.kind] = free[w.kind].Plus(w.free)
		}
	}
	spare := l.spareCores()
	for kind, nodes := range l.batch.idle {
		for _, node := range nodes {
			node.Cores = min(node.Cores, spare)
			spare -= node.Cores
			free[kind] = free[kind].Plus(node)
		}
	}
	return free
}

func (l *lender) restore(saved *Saved) {
	l.forgetful = saved.FromCopy
	for _, record := range saved.Pilots {
		l.restorePilot(record)
	}
	for _, record := range saved.Loans {
		l.restoreLoan(record)
	}
}

func (l *lender) idle() bool {
	return len(l.requests)+len(l.offers)+len(l.loans)+len(l.discarded)+len(l.batch.pilots) == 0
}
