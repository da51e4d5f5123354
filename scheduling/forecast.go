package scheduling

import (
	"cmp"
	"math"
	"slices"

	"forage/job"
)

// shortage is what keeps a request from starting. The zero value is a lack of room on the workers.
type shortage struct {
	group         *capGroup
	cache, budget bool
}

// saving is the room that is kept for one task of a blocked request.
type saving struct {
	request *request
	lacks   shortage
	startAt Time    // when the task will fit, going by time limits
	worker  *worker // nil if a pilot will run it

	// These are what will be left at startAt, beside the task: on the worker, in each of its groups, and in the cache.
	spare          job.Resources
	groups         []*capGroup
	spareUnderCaps []int
	spareRoom      int64
}

func (s *saving) lacksTheSameAs(r *request, lacks shortage) bool {
	return s.lacks == lacks && (lacks != shortage{} || (s.worker != nil && s.request.sharesKindWith(r)))
}

// spareSlots is how many tasks of a demand may outlast startAt on a worker, which may be nil.
func (s *saving) spareSlots(d *demand, w *worker) int {
	slots := math.MaxInt
	if w != nil && w == s.worker {
		slots = s.spare.Slots(d.shape.Resources)
	}
	for i, g := range s.groups {
		if slices.Contains(d.groups, g) {
			slots = min(slots, s.spareUnderCaps[i]/g.need(&d.shape))
		}
	}
	if d.shape.Room > 0 && s.request.demand.shape.Room > 0 {
		slots = min(slots, int(min(s.spareRoom/d.shape.Room, maxWant)))
	}
	return max(slots, 0)
}

// take records that a task of a demand will outlast startAt on a worker.
func (s *saving) take(d *demand, w *worker) {
	if w == s.worker {
		s.spare = s.spare.Minus(d.shape.Resources)
	}
	for i, g := range s.groups {
		if slices.Contains(d.groups, g) {
			s.spareUnderCaps[i] -= g.need(&d.shape)
		}
	}
	s.spareRoom -= d.shape.Room
}

// idleCores is how many of the cores that are free for guests the saving keeps from a long task.
func (s *saving) idleCores(free int) (cores int) {
	if s.worker != nil {
		cores = s.worker.free.Cores - s.spare.Cores
	}
	for i, g := range s.groups {
		if g.capKey == allGuests {
			cores = max(cores, free-s.spareUnderCaps[i])
		}
	}
	return min(max(cores, 0), free)
}

// forecaster works out from the time limits of running tasks when a blocked request will fit.
type forecaster struct {
	*core
	stock    *stock
	calendar *calendar
	workers  *workerTable
}

// shortageOf says what r lacks. It reports false if saving room would not help r.
func (f forecaster) shortageOf(r *request) (shortage, bool) {
	d := r.demand
	if d.slotsInBudgets() <= 0 {
		return shortage{budget: true}, false
	}
	for _, g := range d.groups {
		if g.need(&d.shape) > g.spare() {
			// The first core that frees under the cap is enough for a task of one core, unless it has lacked more before.
			return shortage{group: g}, g.need(&d.shape) > 1 || r.forecastAt != 0
		}
	}
	if f.stock.slotsInRoom(&d.shape) == 0 {
		return shortage{cache: true}, true
	}
	canWait := false
	for _, w := range f.workers.all {
		if w.couldEverRun(r) && w.hasRoomFor(r) && (f.calendar.allowsOn(w, d) || f.calendar.allowsGambleOn(w, r)) {
			return shortage{}, false // only another saving is in its way
		}
		canWait = canWait || w.couldEverRun(r)
	}
	// What has been saved under a cap must stay so while the task's pilot starts.
	return shortage{}, canWait || (r.forecastAt != 0 && len(d.pilots) > 0)
}

// plan finds the earliest time at which all that r needs is free at once.
func (f forecaster) plan(r *request, lacks shortage) *saving {
	d, s := r.demand, &saving{request: r, lacks: lacks, groups: r.demand.groups, startAt: f.now}
	if w, at := f.soonestWorker(r); w != nil {
		s.worker, s.startAt = w, at
	}
	for _, g := range d.groups {
		s.spareUnderCaps = append(s.spareUnderCaps, g.spare()-g.need(&d.shape))
	}
	s.spareRoom = f.stock.spare() - d.shape.Room
	if len(d.groups) > 0 || d.shape.Room > 0 {
		f.awaitCapsAndCache(s)
	}
	if s.worker != nil {
		s.spare = s.worker.free.Minus(d.shape.Resources)
		for _, held := range s.worker.slots {
			if held.until <= s.startAt {
				s.spare = s.spare.Plus(held.demand.shape.Resources)
			}
		}
	}
	return s
}

func byUntil(a, b *slot) int { return cmp.Compare(a.until, b.until) }

// soonestWorker returns the standing worker on which r will fit first, and when. It returns nil if there is none.
func (f forecaster) soonestWorker(r *request) (soonest *worker, soonestAt Time) {
	need := r.demand.shape.Resources
	for _, w := range f.workers.all {
		if !w.couldEverRun(r) {
			continue
		}
		slices.SortStableFunc(w.slots, byUntil)
		free, at := w.free, f.now
		for i := 0; i < len(w.slots) && !free.Covers(need); i++ {
			free, at = free.Plus(w.slots[i].demand.shape.Resources), max(at, w.slots[i].until)
		}
		at = f.calendar.firstGapOn(w, r.demand, at)
		if soonest == nil || at < soonestAt {
			soonest, soonestAt = w, at
		}
	}
	return soonest, soonestAt
}

// awaitCapsAndCache counts in the slots that end by a saving's start, and puts that off until enough have ended.
func (f forecaster) awaitCapsAndCache(s *saving) {
	var slots []*slot
	for _, w := range f.workers.all {
		slots = append(slots, w.slots...)
	}
	slices.SortStableFunc(slots, byUntil)
	for _, held := range slots {
		isShort := s.spareRoom < 0 || slices.ContainsFunc(s.spareUnderCaps, func(spare int) bool { return spare < 0 })
		if !isShort && held.until > s.startAt {
			return
		}
		s.startAt, s.spareRoom = max(s.startAt, held.until), s.spareRoom+held.demand.shape.Room
		for i, g := range s.groups {
			if slices.Contains(held.demand.groups, g) {
				s.spareUnderCaps[i] += g.need(&held.demand.shape)
			}
		}
	}
}
