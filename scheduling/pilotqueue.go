package scheduling

import "slices"

// This file keeps a few pilots in the queue of a busy cluster, so that the site gets nodes to lend in its turn.

// queuedPilots counts a demand's awaited pilots that have no idle nodes to start on.
func (d *demand) queuedPilots() (count int) {
	for _, p := range d.pilots {
		if !p.starting {
			count++
		}
	}
	return count
}

// trimQueue keeps to MaxQueued once pilots that were to start have turned out to wait.
func (pp *pilotPlanner) trimQueue(round *pilotRound) {
	for round.queued > pp.Pilots.MaxQueued {
		if !pp.withdrawFromQueue(round, 1) {
			return
		}
	}
}

// withdrawFromQueue withdraws the newest queued pilot of the demand that has most, if that has at least so many.
func (pp *pilotPlanner) withdrawFromQueue(round *pilotRound, least int) bool {
	var chosen *pilot
	for _, p := range slices.Backward(pp.fleet.awaited) {
		if count := p.demand.queuedPilots(); !p.starting && count >= least && pp.now >= p.keepUntil {
			chosen, least = p, count+1
		}
	}
	if chosen != nil {
		round.count(chosen, -1)
		pp.withdraw(chosen, round)
	}
	return chosen != nil
}

// fillQueue gives each request one pilot in turn, so that the first does not take the whole of MaxQueued.
func (pp *pilotPlanner) fillQueue(round *pilotRound) {
	for more := true; more; {
		more = false
		for _, r := range round.requests {
			d := r.demand
			queued := d.queuedPilots()
			isFull := round.queued >= pp.Pilots.MaxQueued
			// While the starting pilots may yet turn out to wait, they count as queued too.
			isInDoubt := pp.Pilots.BundleCores > 0 && round.queued+round.starting >= pp.Pilots.MaxQueued+pp.fleet.proven
			if round.uncovered[d] <= 0 || queued >= round.mayQueue[d] || (isFull && queued > 0) || (!isFull && isInDoubt) {
				continue
			}
			// In a full queue, a demand that has no place gets one from a demand that has several.
			if order := pp.findBusyNodes(d, round); order != nil && (!isFull || pp.withdrawFromQueue(round, 2)) {
				pp.launch(order, round)
				more = true
			} else if order != nil {
				return
			}
		}
	}
}

// findBusyNodes returns the order for a pilot that is to wait in the batch queue, or nil. A demand's pilots are spread over
// the kinds, since any may come free first. None waits for nodes that the demand has already.
func (pp *pilotPlanner) findBusyNodes(d *demand, round *pilotRound) *pilotOrder {
	var held []int
	return pp.bestOrder(d, round.uncovered[d], round.wanted[d], func(o *pilotOrder) (rank int, isPossible bool) {
		if held == nil {
			held = pp.slotsHeldFor(d)
		}
		for _, w := range pp.fleet.workers.all {
			if w.pilot != nil && w.pilot.demand == d && w.pilot.route() == o.route.id && pp.fleet.trouble.findStall(d, o.route.id) == nil {
				o.precedent = max(o.precedent, w.pilot.Slots)
			}
		}
		for _, p := range d.pilots {
			if !p.starting && p.kind == o.route.kind {
				rank++
			}
		}
		return rank, held[o.route.kind] < pp.Kinds[o.route.kind].slots(&d.shape)
	})
}

// slotsHeldFor counts by kind the slots of the pilots that wait for a demand, or that will take its tasks for a while yet.
func (pp *pilotPlanner) slotsHeldFor(d *demand) []int {
	slots := make([]int, len(pp.Kinds))
	add := func(p *pilot, kind int) { slots[kind] += p.Room().Slots(d.shape.Resources) }
	for _, p := range pp.fleet.awaited {
		if p.kind >= 0 && (p.demand == d || p.WholeNodes) && pp.fleet.serves(p, d) {
			add(p, p.kind)
		}
	}
	for _, w := range pp.fleet.workers.all {
		p := w.pilot
		isLasting := p != nil && w.up && !pp.Pilots.SingleUse && !p.tenancy.hasFailed && p.tenancy.yieldsTo == nil &&
			pp.now+leastTime(&d.shape)+pilotSlack/5 <= w.deadline
		if isLasting && pp.fleet.serves(p, d) {
			add(p, w.kind)
		}
	}
	return slots
}
