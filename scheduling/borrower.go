package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"forage/job"
)

// borrower is a lender's record of one home, which may be the site itself.
type borrower struct {
	// site gets the messages, and party is judged and charged. They differ for the jobs that this site keeps for another.
	party    SiteID
	site     SiteID
	own      bool
	expelled bool
	demands  map[job.Shape]*demand
	timer    timer // runs the reporter's followUp

	// The requestTable keeps these.
	requests []*request
	byID     map[TicketID]*request

	// The loanTable keeps these.
	loans          []*loan // in the order of binding
	unacknowledged int     // how many of the loans have an outcome

	// Fair share goes by these.
	portion
	owners  map[string]*portion
	balance *balance
	weight  float64

	roundTrip time.Duration // the average time from offer to bind, by which the pipeline is sized

	// The reporter keeps these.
	reportedAt Time
	repeats    int // how often results have been repeated since the last acknowledgement
}

// demand is all that a lender has of one shape from one home: its tickets, tasks and pilots, and the policy's
// decision on it. It outlasts a ticket, because tasks that trickle in open and close tickets all the time.
type demand struct {
	borrower *borrower
	owner    *portion // is shared by all demands of one user, so it also identifies the user
	shape    job.Shape

	// The gate keeps these.
	grant   Grant
	groups  []*capGroup
	budgets []*Spending
	account string

	requests    int
	loans       int
	pledged     int           // the slots of the pledges that were made on its terms
	slots       int           // in use or on offer
	ahead       int           // tasks that are taken or invited without a slot
	runTime     time.Duration // the average time for which a task keeps its slot; 0 until one has succeeded
	pilots      []*pilot      // those that have not connected yet
	launched    int           // counts its pilots, whether they have connected or not
	extraSlots  int           // that starting pilots have for it, beyond those that they were launched with
	pausedUntil Time          // before which it gets no new pilot

	// routes are those that suit it, as long as the site is what routesFrom describes.
	routes     []kindRoute
	routesFrom *Summary
	refusals   map[routeID]routeRefusals // the pilotTrouble keeps these
}

// forgetUnused drops the demands that nothing refers to, and the owners who then have none.
func (b *borrower) forgetUnused() {
	maps.DeleteFunc(b.demands, func(_ job.Shape, d *demand) bool { return d.requests+d.loans+d.launched+d.pledged == 0 })
	clear(b.owners)
	for shape, d := range b.demands {
		b.owners[shape.Owner] = d.owner
	}
}

// borrowerKey names a borrower by its site and its party.
type borrowerKey struct{ site, party SiteID }

// borrowerTable has a borrower for each home that the lender deals with, and their demands.
type borrowerTable struct {
	*core
	gate *gate

	byKey map[borrowerKey]*borrower
	// ownTickets is the byID of every borrower whose site is this one, since the home withdraws and renews them as one.
	ownTickets map[TicketID]*request
	onDue      func(*borrower) // is called when a borrower's timer fires
}

// find returns a home's borrower, or nil.
func (bt *borrowerTable) find(site SiteID) *borrower { return bt.byKey[borrowerKey{site, site}] }

func (bt *borrowerTable) findOrAdd(site SiteID) *borrower { return bt.ofKey(borrowerKey{site, site}) }

// of finds or adds the borrower of a home's shape. A job that this site keeps for another runs here as that site's guest.
func (bt *borrowerTable) of(home SiteID, shape *job.Shape) *borrower {
	if home == bt.Site && shape.KeptFor != "" {
		return bt.ofKey(borrowerKey{home, SiteID(shape.KeptFor)})
	}
	return bt.findOrAdd(home)
}

func (bt *borrowerTable) ofKey(key borrowerKey) *borrower {
	b := bt.byKey[key]
	if b == nil {
		b = &borrower{
			site: key.site, party: key.party, own: key.party == bt.Site, reportedAt: bt.now,
			balance: bt.ledger.findOrAdd(key.party, bt.now), weight: bt.weightOf(key.party),
			byID: map[TicketID]*request{}, demands: map[job.Shape]*demand{}, owners: map[string]*portion{},
		}
		if key.site == bt.Site {
			b.byID = bt.ownTickets
		}
		b.timer.fire = func() { bt.onDue(b) }
		bt.byKey[key] = b
		bt.timers.set(&b.timer, bt.now+ticketLease)
	}
	return b
}

// removeIfUnused forgets a home that has had nothing here for a while, and reports whether it did.
func (bt *borrowerTable) removeIfUnused(b *borrower) bool {
	if len(b.requests)+len(b.loans) > 0 || bt.now < b.servedAt+ticketLease {
		return false
	}
	b.forgetUnused()
	if len(b.demands) > 0 { // they have pilots or pledges
		return false
	}
	delete(bt.byKey, borrowerKey{b.site, b.party})
	return true
}

func (bt *borrowerTable) weightOf(site SiteID) float64 {
	if bt.Policy.Share == nil || site == bt.Site {
		return 1
	}
	return bt.Policy.Share(site)
}

// demandFor finds or adds a demand.
func (bt *borrowerTable) demandFor(b *borrower, shape job.Shape) *demand {
	d := b.demands[shape]
	if d == nil {
		bt.prune(b)
		if b.owners[shape.Owner] == nil {
			b.owners[shape.Owner] = &portion{}
		}
		d = &demand{borrower: b, owner: b.owners[shape.Owner], shape: shape}
		b.demands[shape] = d
		bt.gate.grant(d)
	}
	return d
}

// prune drops unused demands and groups once they far outnumber the work in hand. Otherwise a home could fill
// the lender's memory by sending ever new shapes.
func (bt *borrowerTable) prune(b *borrower) {
	if len(b.demands) > 2*(len(b.requests)+len(b.loans)+maxSeats) {
		b.forgetUnused()
	}
	excess := len(bt.gate.groups) - maxMemoized
	if excess <= 0 {
		return
	}
	for _, other := range bt.byKey {
		excess -= 4 * (len(other.requests) + len(other.loans))
	}
	if excess > 0 {
		for _, other := range bt.byKey {
			other.forgetUnused()
		}
		bt.regrant()
	}
}

// regrant works out every weight, grant and group again from the policy.
func (bt *borrowerTable) regrant() {
	bt.gate.forgetGroups()
	byParty := func(a, b *borrower) int { return cmp.Or(cmp.Compare(a.party, b.party), cmp.Compare(a.site, b.site)) }
	for _, b := range slices.SortedFunc(maps.Values(bt.byKey), byParty) {
		b.weight = bt.weightOf(b.party)
		for _, d := range b.demands {
			bt.gate.grant(d)
		}
	}
}
