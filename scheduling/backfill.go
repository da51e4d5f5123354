package scheduling

import (
	"cmp"
	"slices"

	"forage/job"
)

// backfill chooses the worker for each slot, and keeps small tasks from starving a large one. In each round of
// serving, the first request that does not fit is the blocked one. Room is saved for it on one standing worker,
// and later requests may take only what will not delay it. This is EASY backfilling.
type backfill struct {
	*core
	agenda  *agenda
	stock   *stock
	workers *workerTable
	pilots  *pilotFleet

	// savingFor is the request that room was last saved for. It keeps its place in the order until it is served or ends.
	savingFor *request
	round     servingRound
}

// servingRound is what backfill knows within one round of serving.
type servingRound struct {
	blocked *request
	// unserved are the requests that got less than they wanted. A pilot leaves its nodes to them rather than run on.
	unserved []*request

	// The plan for the blocked request is worked out only when a later request wants a slot.
	planned bool
	worker  *worker
	startAt Time          // when the blocked request will fit on the worker, going by time limits
	spare   job.Resources // what the worker will still have free then
}

func (bf *backfill) beginRound() { bf.round = servingRound{} }

// noteUnserved records that no worker had a slot for r.
func (bf *backfill) noteUnserved(r *request) {
	round := &bf.round
	if bf.pilots.enabled() {
		round.unserved = append(round.unserved, r)
	}
	if round.blocked == nil && slices.ContainsFunc(bf.workers.all, func(w *worker) bool { return w.couldEverRun(r) }) {
		round.blocked = r
	}
}

// noteServed records that r has been offered a slot.
func (bf *backfill) noteServed(r *request) {
	if bf.savingFor == r {
		bf.savingFor = nil
	}
}

// noteEnded lets others have any room that was being saved for r.
func (bf *backfill) noteEnded(r *request) {
	if bf.savingFor == r {
		bf.savingFor = nil
		bf.agenda.serveAgain()
	}
}

// mayHaveSlot reports whether the caps and the cache allow a demand one more slot.
func (bf *backfill) mayHaveSlot(d *demand) bool {
	return d.slotsUnderCaps(nil) > 0 && bf.stock.slotsInRoom(&d.shape) > 0
}

// takeSlot reserves a slot on a worker of one of the given kinds, or returns nil. The demand must be one that
// mayHaveSlot. It fills the fullest worker first, to keep others whole for large tasks.
func (bf *backfill) takeSlot(d *demand, kinds []bool) *slot {
	round := &bf.round
	var best *worker
	for _, w := range bf.workers.all {
		isBetter := w.up && kinds[w.kind] && w.free.Covers(d.shape.Resources) && (best == nil || w.free.Cores < best.free.Cores)
		if isBetter && (w.pilot == nil || bf.pilots.mayRun(w, d, round.unserved)) && !bf.wouldDelayBlocked(w, &d.shape) {
			best = w
		}
	}
	if best == nil {
		return nil
	}
	if best == round.worker && bf.now+d.shape.Time > round.startAt {
		round.spare = round.spare.Minus(d.shape.Resources)
	}
	return bf.workers.reserveSlot(best, d)
}

// wouldDelayBlocked reports whether a task on w would still be running, in room that the blocked request needs,
// when that request could start.
func (bf *backfill) wouldDelayBlocked(w *worker, shape *job.Shape) bool {
	round := &bf.round
	if round.blocked == nil {
		return false
	}
	if !round.planned {
		bf.planForBlocked()
	}
	return w == round.worker && bf.now+shape.Time > round.startAt && !round.spare.Covers(shape.Resources)
}

// planForBlocked finds the worker where the blocked request fits soonest.
func (bf *backfill) planForBlocked() {
	round := &bf.round
	round.planned, bf.savingFor = true, round.blocked
	need := round.blocked.demand.shape.Resources
	for _, w := range bf.workers.all {
		if !w.couldEverRun(round.blocked) {
			continue
		}
		slices.SortStableFunc(w.slots, func(a, b *slot) int { return cmp.Compare(a.until, b.until) })
		free, at := w.free, bf.now
		for _, s := range w.slots {
			if free.Covers(need) && s.until > at {
				break
			}
			free, at = free.Plus(s.demand.shape.Resources), max(at, s.until)
		}
		if round.worker == nil || at < round.startAt {
			round.worker, round.startAt, round.spare = w, at, free.Minus(need)
		}
	}
}
