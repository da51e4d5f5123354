package scheduling

import (
	"cmp"
	"slices"
)

const evictedForOwn = "the lender's own users needed the cores"

// evictor chooses the guests to stop when the site needs its cores back.
type evictor struct {
	*core
	sanctions *sanctionTable
	calendar  *calendar
	workers   *workerTable
	runner    *runner

	timer timer // causes a round of serving when an own request will have waited long enough
}

// hasGuest reports whether another site's task is in the slot, and has not been told to stop.
func (s *slot) hasGuest() bool { return s.loan != nil && !s.demand.borrower.own && !s.loan.stopping }

func (e *evictor) evictAllGuests(reason string) {
	for _, w := range e.workers.all {
		for _, s := range w.slots {
			if s.hasGuest() {
				e.runner.stop(s.loan, reason)
			}
		}
	}
}

// vacateForOwner evicts the guests from the machines that go by the owner of the peer's own, while other machines lend on.
func (e *evictor) vacateForOwner() {
	for _, w := range e.workers.all {
		if w.forGuests.OwnerPresent && !w.IsWatched {
			for _, s := range guestsYoungestFirst(w.slots) {
				e.runner.stop(s.loan, ownerIsUsingIt)
			}
		}
	}
}

// enforceSanctions stops the guests that are banned or killed, and gives them no time to save their state.
func (e *evictor) enforceSanctions() {
	for _, w := range e.workers.all {
		for _, s := range w.slots {
			if s.loan == nil || s.loan.isSanctioned {
				continue
			}
			_, killed := e.sanctions.outcomeIfKilled(s.loan.Home, s.loan.Attempt)
			if banned := e.sanctions.refusalOf(s.demand); killed || banned.refuses() {
				s.loan.isSanctioned, s.loan.salvages = true, false
				e.runner.stop(s.loan, cmp.Or(banned.reason, "its admin has killed the task"))
			}
		}
	}
}

// evictForOwn makes room for the site's own tasks that have waited for Policy.EvictAfter. The wait gives other
// sites the chance to take them, which wastes no one's work.
func (e *evictor) evictForOwn(requests []*request) {
	if e.Policy.EvictAfter <= 0 {
		return
	}
	for _, r := range requests {
		if !r.demand.borrower.own || r.unoffered() <= 0 || r.demand.shape.Reservation != "" {
			continue
		}
		if e.now >= r.waitsSince+e.Policy.EvictAfter {
			r.waitsSince = e.now
			e.makeRoom(r, r.unoffered()-r.demand.startingSlots())
		}
		e.timers.setBy(&e.timer, r.waitsSince+e.Policy.EvictAfter)
	}
}

// makeRoom evicts for so many tasks of r: from standing workers first, and then from pilots.
func (e *evictor) makeRoom(r *request, tasks int) {
	var pilots []*worker
	for _, w := range e.workers.all {
		if w.pilot != nil && w.pilot.Shape.Reservation == "" && w.up && r.kinds[w.kind] &&
			slices.ContainsFunc(w.slots, (*slot).hasGuest) {
			pilots = append(pilots, w)
		}
		if w.couldEverRun(r) && e.calendar.wouldAllowOn(w, r.demand) {
			tasks -= e.makeRoomOn(w, r, tasks)
		}
	}
	// A batch system places pilots itself, so there only the count of cores can be matched. Only an empty pilot frees any.
	waiting := 0
	for _, p := range r.demand.pilots {
		waiting += p.Slots
	}
	cores := min(tasks, waiting) * r.demand.shape.TotalCores()
	slices.SortStableFunc(pilots, func(a, b *worker) int { return cmp.Compare(workAtStake(a, e.now), workAtStake(b, e.now)) })
	for i := 0; i < len(pilots) && cores > 0; i++ {
		w := pilots[i]
		cores -= w.pilot.allocatedCores()
		w.pilot.tenancy.yieldsTo = r
		for _, s := range guestsYoungestFirst(w.slots) {
			e.runner.stop(s.loan, evictedForOwn)
		}
	}
}

// workAtStake is the time that the guests on a worker have run, for each of its cores.
func workAtStake(w *worker, now Time) (seconds float64) {
	for _, s := range w.slots {
		if s.hasGuest() {
			seconds += (now - s.loan.since).Seconds() * float64(s.demand.shape.Cores)
		}
	}
	return seconds / float64(max(w.Size.Cores, 1))
}

// makeRoomOn evicts guests from one standing worker, but only as far as that makes room for a whole task of r.
// It returns how many of the tasks will fit there.
func (e *evictor) makeRoomOn(w *worker, r *request, tasks int) (fitted int) {
	need, free, guests := r.demand.shape.Resources, w.free, guestsYoungestFirst(w.slots)
	for _, s := range w.slots {
		if s.loan != nil && s.loan.stopping {
			free = free.Plus(s.demand.shape.Resources)
		}
	}
	for _, p := range e.calendar.all {
		if p.covers(e.now) {
			free = free.Minus(p.unusedOn(w))
		}
	}
	for ; fitted < tasks; fitted++ {
		n := 0
		for ; !free.Covers(need) && n < len(guests); n++ {
			free = free.Plus(guests[n].demand.shape.Resources)
		}
		if !free.Covers(need) {
			break
		}
		for _, s := range guests[:n] {
			e.runner.stop(s.loan, evictedForOwn)
		}
		free, guests = free.Minus(need), guests[n:]
	}
	return fitted
}

// guestsYoungestFirst lists the slots that have guests outside any pledge.
// The youngest come first, because they lose the least work.
func guestsYoungestFirst(slots []*slot) []*slot {
	guests := slices.DeleteFunc(slices.Clone(slots), func(s *slot) bool { return !s.hasGuest() || s.pledge != nil })
	slices.SortStableFunc(guests, func(a, b *slot) int { return cmp.Compare(b.loan.since, a.loan.since) })
	return guests
}
