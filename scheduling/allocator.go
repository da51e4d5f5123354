package scheduling

// allocator makes the offers. It goes through the requests in serving order and gives each what is free.
type allocator struct {
	*core
	agenda    *agenda
	workers   *workerTable
	fairShare *fairShare
	backfill  *backfill
	offers    *offerTable
	pipeline  *pipeline
	runner    *runner
}

// fillSlots serves the site's own users, then the tasks that wait in the pipeline, and then other homes.
func (al *allocator) fillSlots(requests []*request) {
	own := 0
	for own < len(requests) && requests[own].demand.borrower.own {
		own++
	}
	al.backfill.beginRound()
	al.offerSlots(requests[:own])
	al.pipeline.startEach(al.startIfSlotIsFree)
	al.offerSlots(requests[own:])
}

func (al *allocator) offerSlots(requests []*request) {
	for _, r := range requests {
		if !al.workers.hasFreeCore() {
			return
		}
		var slots []*slot
		for len(slots) < min(r.unoffered(), maxOfferSlots) && al.backfill.mayHaveSlot(r.demand) {
			s := al.backfill.takeSlot(r.demand, r.kinds)
			if s == nil {
				al.backfill.noteUnserved(r)
				break
			}
			slots = append(slots, s)
		}
		if len(slots) > 0 {
			al.fairShare.served(r.demand, len(slots))
			al.backfill.noteServed(r)
			al.offers.open(r, slots, 0)
		}
		if len(slots) == maxOfferSlots {
			al.agenda.serveAgain() // the request may be due more than fits in one offer, before anyone else is served
			return
		}
	}
}

// startIfSlotIsFree starts a task from the pipeline, and reports whether it could.
func (al *allocator) startIfSlotIsFree(loan *loan) bool {
	if !al.workers.hasFreeCore() || !al.backfill.mayHaveSlot(loan.demand) {
		return false
	}
	s := al.backfill.takeSlot(loan.demand, loan.kinds)
	if s != nil {
		al.runner.start(loan, s)
	}
	return s != nil
}

// offerAhead invites short tasks into the pipeline, unless that would keep the slots from someone with a better claim.
func (al *allocator) offerAhead(requests []*request) {
	if !al.pipeline.hasShortTasks() {
		return
	}
	for _, r := range requests {
		d := r.demand
		limit := d.aheadLimit()
		spare := limit - d.ahead
		// Waiting until a quarter of the limit is spare lets one message carry many tasks.
		if spare > 0 && spare >= limit/4 && r.unoffered() > 0 && !d.hasNeedierRival(requests) {
			tasks := min(spare, r.unoffered(), maxOfferSlots)
			al.fairShare.served(d, tasks)
			al.offers.open(r, nil, tasks)
		}
	}
}
