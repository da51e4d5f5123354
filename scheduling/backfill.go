package scheduling

import "cmp"

// backfill chooses the worker for each slot. A request may take only what will not delay the earlier ones that room is
// saved for. This is EASY backfilling.
type backfill struct {
	*core
	stock    *stock
	calendar *calendar
	musters  *musterTable
	workers  *workerTable
	health   *machineHealth
	savings  *savings
	pilots   *pilotFleet

	// unserved are the requests that got less than they wanted in this round. A pilot may leave its nodes to them.
	unserved []*request
}

func (bf *backfill) beginRound() {
	bf.unserved = bf.unserved[:0]
	bf.savings.beginRound()
}

// noteUnserved records that there was no slot for r.
func (bf *backfill) noteUnserved(r *request) {
	if r.unoffered() <= 0 || r.demand.shape.Reservation != "" {
		return
	}
	if bf.pilots.enabled() {
		bf.unserved = append(bf.unserved, r)
	}
	bf.savings.noteBlocked(r)
}

// takeSlot reserves a slot for r, or returns nil.
func (bf *backfill) takeSlot(r *request) *slot {
	d := r.demand
	if d.slotsUnderCaps(nil) == 0 || bf.stock.slotsInRoom(&d.shape) == 0 || !bf.calendar.allowsUnderCaps(d) {
		return nil
	} else if d.shape.Reservation != "" {
		return bf.takePledgedSlot(r)
	}
	var best *worker
	for _, w := range bf.workers.all {
		if w.hasRoomFor(r) && w.lastsFor(r) && w.isBetterThan(best, r) && bf.mayRun(w, r) &&
			(bf.calendar.allowsOn(w, d) || bf.calendar.allowsGambleOn(w, r)) &&
			bf.savings.spareSlots(r, w) > 0 {
			best = w
		}
	}
	if best == nil {
		return nil
	}
	bf.savings.take(r, best)
	bf.health.noteSlot(best, d)
	isGamble := !bf.calendar.allowsOn(best, d)
	s := bf.workers.reserveSlot(best, d)
	s.isGamble = isGamble
	return s
}

// takePledgedSlot reserves a slot in one of the pledges of r's reservation, or returns nil.
func (bf *backfill) takePledgedSlot(r *request) *slot {
	for _, w := range bf.workers.all {
		if p := bf.calendar.pledgeWithRoom(w, r.demand); p != nil && w.hasRoomFor(r) && bf.mayRun(w, r) {
			s := bf.workers.reserveSlot(w, r.demand)
			bf.health.noteSlot(w, r.demand)
			p.take(s)
			return s
		}
	}
	return nil
}

// isBetterThan puts a machine that is due for a trial first, or it might stay set aside while others have room.
// Then forecasts decide. Otherwise the fullest worker is better, which keeps others whole for large tasks.
func (w *worker) isBetterThan(best *worker, r *request) bool {
	switch d := r.demand; {
	case best == nil:
		return true
	case w.isSetAsideFor(d) != best.isSetAsideFor(d):
		return w.isSetAsideFor(d)
	}
	return cmp.Or(compareOutlooks(w, best, r), w.free.Cores-best.free.Cores) < 0
}

func (bf *backfill) mayRun(w *worker, r *request) bool {
	if r.gang != nil && bf.musters.mustYield(r, w) {
		return false
	}
	if w.pilot != nil {
		return bf.pilots.mayRun(w, r, bf.unserved)
	}
	return bf.health.mayRun(w, r)
}
