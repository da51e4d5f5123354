package scheduling

import "slices"

// allocator gives out the free slots, in fair share's order: to tasks that wait in the pipeline, and as offers.
type allocator struct {
	*core
	workers   *workerTable
	pilots    *pilotFleet
	fairShare *fairShare
	savings   *savings
	backfill  *backfill
	musters   *musterTable
	offers    *offerTable
	pipeline  *pipeline
	runner    *runner

	given []*request // have slots in this round that have yet to be offered
}

// fillSlots is one round of serving.
func (al *allocator) fillSlots(requests []*request) {
	al.backfill.beginRound()
	// With a batch system, even a request that gets no slot may need room saved for its pilot.
	done := func() bool { return !al.workers.hasFreeCore() && !al.pilots.enabled() }
	al.fairShare.deal(al.pipeline.withEndedRequests(requests), al.give, done)
	for _, r := range al.given {
		given := r.given
		r.given = nil
		if r.gang != nil {
			al.musters.add(r, given)
			continue
		}
		for slots := range slices.Chunk(given, maxOfferSlots) {
			al.offers.open(r, slots, 0)
		}
	}
	clear(al.given)
	al.given = al.given[:0]
}

// give finds r up to so many slots. Its tasks that wait in the pipeline have the first.
func (al *allocator) give(r *request, most int) (given int) {
	for ; given < most && (len(r.ahead) > 0 || r.unoffered() > 0); given++ {
		s := al.backfill.takeSlot(r)
		switch {
		case s == nil && given == 0:
			al.backfill.noteUnserved(r)
			return 0
		case s == nil:
			return given
		case len(r.ahead) > 0:
			al.runner.start(al.pipeline.takeFirst(r), s)
		default:
			if len(r.given) == 0 {
				al.given = append(al.given, r)
			}
			r.given = append(r.given, s)
		}
		al.fairShare.served(r)
		al.savings.noteServed(r)
	}
	return given
}

// offerAhead invites short tasks into the pipeline, unless they would wait there in vain behind a better claim.
func (al *allocator) offerAhead(requests []*request) {
	if !al.pipeline.hasShortTasks() {
		return
	}
	al.fairShare.sort(requests)
	for i, r := range requests {
		d := r.demand
		limit := d.aheadLimit()
		spare := limit - d.ahead
		// Waiting until a quarter of the limit is spare lets one message carry many tasks.
		if spare > 0 && spare >= limit/4 && r.unoffered() > 0 && !slices.ContainsFunc(requests[:i], r.yieldsTo) {
			al.offers.open(r, nil, min(spare, r.unoffered(), maxOfferSlots))
		}
	}
}

// yieldsTo reports whether a request that comes earlier in the order would take the slots that r's tasks give back.
// Those lower the count of r's user and home, so a rival that has as many cores is then behind.
func (r *request) yieldsTo(earlier *request) bool {
	d, rival := r.demand, earlier.demand
	switch {
	case earlier.unoffered() <= 0 || rival.slotsUnderCaps(nil) == 0 || !earlier.sharesKindWith(r):
		return false
	case rival.owner == d.owner:
		return earlier.want.Priority > r.want.Priority
	case rival.borrower == d.borrower:
		return rival.owner.cores < d.owner.cores
	}
	return rival.borrower.own || rival.borrower.cores < d.borrower.cores
}
