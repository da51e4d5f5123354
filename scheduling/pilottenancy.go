package scheduling

import (
	"slices"
	"time"
)

const (
	// thinPatience is how long a pilot on shared nodes may be half empty, and still take tasks that do not fill it.
	thinPatience = time.Minute
	// leastTenure is how long a pilot of several slots keeps its nodes from an equal rival. Without that, two users with
	// short tasks would each get one task's time of a node in turn, at the cost of a batch job each.
	leastTenure = time.Minute
)

// tenancy is what decides which tasks a connected pilot takes.
type tenancy struct {
	since     Time // when it connected
	freshTill Time // until when it is given its first tasks
	busyAt    Time // when over half of its cores were last in use
	hasFailed bool // it has failed a task for a reason of its node's, and so gets no other
	// yieldsTo is the request for which it empties, if there is one.
	yieldsTo *request
}

func (t *tenancy) begin(w *worker, now Time) {
	if !w.used {
		t.since, t.freshTill, t.busyAt = now, now+startingWait, now
	}
}

// noteUse is called before a slot of a pilot's worker is freed.
func (t *tenancy) noteUse(w *worker, now Time) {
	if 2*w.free.Cores < w.Size.Cores {
		t.busyAt = now
	}
}

// serves reports whether a pilot is of the right account and route for a demand. Guests share pilots as they share an
// account. A pilot of several nodes stays with one owner, since its tasks are not confined.
func (pf *pilotFleet) serves(p *pilot, d *demand) bool {
	if p.submitter() != d.submitter() || p.Shape.Nodes != d.shape.Nodes || (d.shape.Nodes > 1 && p.demand.owner != d.owner) {
		return false
	}
	if p.Shape.Reservation != d.shape.Reservation {
		return false
	}
	isOnRoute := func(r kindRoute) bool {
		return (r.id == p.route() || (r.id.kind == p.Kind && p.Size.Cores == 0)) && pf.Kinds[r.kind].Edition == p.Edition
	}
	return slices.ContainsFunc(pf.routesOf(d), isOnRoute)
}

// isOpen reports whether a pilot's worker takes further tasks at all.
func (pf *pilotFleet) isOpen(w *worker) bool {
	p := w.pilot
	if pf.Pilots.SingleUse || p.Shape.Nodes > 1 {
		if len(w.slots) > 0 || (pf.Pilots.SingleUse && w.used) {
			return false
		}
	}
	return !p.tenancy.hasFailed && (w.kind < 0 || pf.Kinds[w.kind].Edition == p.Edition)
}

// mayRun reports whether a pilot's worker, which has room, may take a task of r. The unserved requests are those that come
// earlier in the order, and that have got no slot.
func (pf *pilotFleet) mayRun(w *worker, r *request, unserved []*request) bool {
	p, d := w.pilot, r.demand
	if d.shape.Reservation != "" { // the calendar has chosen the pilot
		return pf.isOpen(w)
	}
	if !pf.isOpen(w) || !pf.serves(p, d) || !pf.hasTimeFor(w, d) || !pf.isWorthKeepingFor(w, r) {
		return false
	}
	return !w.used || (!w.isSetAsideFor(d) && !pf.yields(w, r, unserved))
}

func (pf *pilotFleet) hasTimeFor(w *worker, d *demand) bool {
	p, needs := w.pilot, d.shape.Time
	if d.shape.Divisible { // it can run for less than its limit, but a short stretch is not worth bringing its state for
		needs = min(needs, p.Time/2)
	}
	// A pilot may have less time than was asked for. Its first tasks still get what there is.
	isFresh := !w.used || (len(w.slots) > 0 && pf.now < p.tenancy.freshTill)
	return pf.now+needs <= w.deadline || (isFresh && needs <= min(p.Time, p.Shape.Time))
}

// isWorthKeepingFor reports whether r's tasks make good use of a pilot. If none do, it empties and gives its nodes back.
func (pf *pilotFleet) isWorthKeepingFor(w *worker, r *request) bool {
	p, shape := w.pilot, &r.demand.shape
	if p.WholeNodes { // another pilot would cost as much
		return true
	}
	if p.Shape.GPUs > 0 && shape.GPUs == 0 {
		return false
	}
	if !w.used && p.demand.requests > 0 && 2*shape.Cores <= p.Shape.Cores { // the task that it was made for would starve
		return false
	}
	tasks := min(max(r.unoffered(), 0)+len(r.ahead), w.free.Slots(shape.Resources))
	wouldFill := 2*(w.free.Cores-tasks*shape.Cores) < w.Size.Cores
	isAsMade := 2*shape.Cores > p.Shape.Cores && (!w.used || p.Slots == 1)
	return wouldFill || isAsMade || (len(w.slots) > 0 && pf.now < p.tenancy.busyAt+thinPatience)
}

// yields reports whether a pilot is to empty for a request that has a better claim to its nodes than r has. Only as many
// pilots empty as that request can use, since the cores of each idle until its last task has ended.
func (pf *pilotFleet) yields(w *worker, r *request, unserved []*request) bool {
	t, d := &w.pilot.tenancy, r.demand
	if rival := t.yieldsTo; rival != nil && rival != r && pf.needsEmptying(w, rival) {
		return true
	}
	t.yieldsTo = nil
	isBundle := w.Size.Slots(d.shape.Resources) > 1
	for _, earlier := range unserved {
		rival := earlier.demand
		isEqual := rival.borrower.own == d.borrower.own && rival.owner != d.owner && earlier.favour == 0
		isBetter := rival.owner != d.owner || earlier.want.Priority > r.want.Priority || earlier.favour != 0
		if !isBetter || !pf.needsEmptying(w, earlier) {
			continue
		}
		if !isBundle {
			return true
		}
		cores := pf.coresEmptyingFor(earlier)
		isFair := pf.now >= t.since+leastTenure && rival.owner.cores+cores < d.owner.cores+w.free.Cores
		if cores < earlier.lacksSlots()*rival.shape.TotalCores() && (!isEqual || isFair) {
			t.yieldsTo = earlier
			return true
		}
	}
	return false
}

// needsEmptying reports whether r has tasks that could have a pilot's nodes, but not beside those that run there now.
func (pf *pilotFleet) needsEmptying(w *worker, r *request) bool {
	d := r.demand
	if !r.kinds[w.kind] || r.lacksSlots() <= 0 || pf.trouble.holdsBack(d) {
		return false
	}
	return !w.hasRoomFor(r) || !pf.serves(w.pilot, d) || !pf.hasTimeFor(w, d) || !pf.isWorthKeepingFor(w, r)
}

// lacksSlots counts the tasks of r that could start, and that no starting pilot is for.
func (r *request) lacksSlots() int {
	return min(r.unoffered(), r.demand.slotsUnderCaps(nil)) - r.starting()
}

func (pf *pilotFleet) coresEmptyingFor(r *request) (cores int) {
	for _, w := range pf.workers.all {
		if w.pilot != nil && w.pilot.tenancy.yieldsTo == r {
			cores += w.Size.Cores
		}
	}
	return cores
}
