package scheduling

// offer is a lender's record of an Offer. It reserves slots for one request until the home answers.
type offer struct {
	id      OfferID
	request *request
	slots   []*slot
	ahead   int // further tasks that are invited although no slot is free for them yet
	madeAt  Time
	timer   timer
}

// offerTable has the open offers. They are never stored, so a restart ends them all.
type offerTable struct {
	*core
	agenda  *agenda
	workers *workerTable

	byID map[OfferID]*offer
	// onLapse is called when a home has not answered an offer in time. It must close that offer.
	onLapse func(*borrower)
}

// open sends an offer of slots that the caller has reserved.
func (ot *offerTable) open(r *request, slots []*slot, ahead int) {
	o := &offer{id: OfferID(ot.rand.Uint64()), request: r, slots: slots, ahead: ahead, madeAt: ot.now}
	tasks := len(slots) + ahead
	ot.byID[o.id], r.offers = o, append(r.offers, o)
	r.offered += tasks
	r.demand.ahead += ahead
	r.owedAnswer = false
	o.timer.fire = func() { ot.onLapse(r.demand.borrower) }
	ot.timers.set(&o.timer, ot.now+offerLasts)
	ot.send(r.home(), Message{Offer: &Offer{ID: o.id, Ticket: r.id, Slots: tasks, Starting: r.tellStarting()}})
}

// find returns an open offer if it was made to the given home.
func (ot *offerTable) find(home SiteID, id OfferID) *offer {
	if o := ot.byID[id]; o != nil && o.request.home() == home {
		return o
	}
	return nil
}

// close ends an offer and frees its slots.
func (ot *offerTable) close(o *offer) {
	for _, s := range ot.take(o) {
		ot.workers.freeSlot(s)
	}
}

// take ends an offer and hands its slots to the caller, who must use or free each one.
func (ot *offerTable) take(o *offer) []*slot {
	r := o.request
	if r.gang != nil {
		for _, s := range o.slots {
			ot.bookWait(s, s.musteredAt)
		}
	}
	delete(ot.byID, o.id)
	ot.timers.stop(&o.timer)
	r.offers = without(r.offers, o)
	r.offered -= len(o.slots) + o.ahead
	r.demand.ahead -= o.ahead
	ot.agenda.serveAgain()
	return o.slots
}
