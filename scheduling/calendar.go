package scheduling

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"forage/job"
)

// clearance is how long before a pledge begins another task must reach its time limit. It allows for the answer to an
// offer, and for the task's processes to end.
const clearance = 10 * time.Second

// gambleMargin is how many times its usual run must fit before a pledge, for a guest to gamble.
const gambleMargin = 2

// Pledge is a lender's record of its part of a reservation. It is stored before the home hears of it.
type Pledge struct {
	ID   PledgeID `cbor:"1,keyasint"`
	Home SiteID   `cbor:"2,keyasint"`
	// Shape is as in a Plan.
	Shape job.Shape `cbor:"3,keyasint"`
	Slots int       `cbor:"4,keyasint"`
	// Berths say which standing workers have the slots. With none, pilots bring them.
	Berths []Berth `cbor:"5,keyasint,omitempty"`
	// Account, if set, is the one that a rule gave the owner.
	Account string `cbor:"6,keyasint,omitempty"`
	// BeginsIn counts from the commit, or from the load. The store turns it into a date and back.
	BeginsIn time.Duration `cbor:"-"`
}

// Widest is the most of the slots that one task can have. A pilot is certain to bring only one.
func (p *Pledge) Widest() int {
	widest := 1
	for _, berth := range p.Berths {
		widest = max(widest, berth.Slots)
	}
	return widest
}

// Berth is those slots of a pledge that are on one worker.
type Berth struct {
	Worker WorkerID `cbor:"1,keyasint"`
	Slots  int      `cbor:"2,keyasint"`
}

// pledge is the live record of a Pledge.
type pledge struct {
	Pledge
	from, until Time
	// terms is the demand under which the policy judges, caps and charges the whole pledge.
	terms *demand
	// taken are the slots that its tasks have, or are offered.
	taken []*slot

	// The pledgeTracker keeps these.
	timer         timer
	tellAt        Time
	told          int
	homelessSince Time     // when a worker of its berths was first missed, or never
	standIn       *request // asks the pilotPlanner for the slots
}

func (p *pledge) isOnBatch() bool { return len(p.Berths) == 0 }

// covers reports whether a pledge's slots cannot be pledged to another at some time.
func (p *pledge) covers(at Time) bool { return p.from <= at && at < p.until+clearance }

func (p *pledge) isFor(d *demand) bool {
	return p.Shape.Reservation == d.shape.Reservation && p.Home == d.borrower.site && p.Shape.Owner == d.shape.Owner
}

// sizeOn is what a pledge has of a standing worker.
func (p *pledge) sizeOn(w *worker) (size job.Resources) {
	for _, berth := range p.Berths {
		if berth.Worker == w.ID {
			size = size.Plus(p.Shape.Times(berth.Slots))
		}
	}
	return size
}

// unusedOn is what a pledge's tasks could still have of a worker.
func (p *pledge) unusedOn(w *worker) job.Resources {
	unused := p.sizeOn(w)
	if p.isOnBatch() && w.pilot != nil && p.isFor(w.pilot.demand) {
		unused = p.Shape.Times(p.Slots)
	}
	for _, s := range p.taken {
		if s.worker == w || p.isOnBatch() {
			unused = unused.Minus(s.demand.shape.Resources)
		}
	}
	return unused
}

// calendar has the site's pledges, and says what they leave of a worker or a cap at any time. Other tasks are backfilled up
// to a pledge by their time limits. The pledgeTracker decides what is in it.
type calendar struct {
	*core
	workers *workerTable

	all []*pledge
}

// span is a stretch of time.
type span struct{ from, until Time }

// spanOf is the time for which a task that started now would keep a pledge from its slot.
func (c *calendar) spanOf(d *demand) span { return span{c.now, c.now + d.shape.Time + clearance} }

// moments yields the times in a span at which the least may be free.
func (c *calendar) moments(in span) iter.Seq[Time] {
	return func(yield func(Time) bool) {
		more := yield(in.from)
		for i := 0; more && i < len(c.all); i++ {
			if p := c.all[i]; in.from < p.from && p.from < in.until {
				more = yield(p.from)
			}
		}
	}
}

// clearAt is when a slot will certainly be free. A task's time limit counts only from the start of its command.
func (c *calendar) clearAt(s *slot) Time {
	if s.loan == nil {
		return c.now + s.demand.shape.Time + clearance
	} else if s.loan.phase < job.PhaseRunning && s.loan.Ran == 0 {
		return c.now + s.loan.Task.Time + clearance
	}
	return s.until + s.loan.stagedIn + clearance
}

// isInTheWay reports whether a slot outside all pledges may still be in use at some time.
func (c *calendar) isInTheWay(s *slot, at Time) bool {
	return s.pledge == nil && (at <= c.now || at < c.clearAt(s))
}

// unpledged is what the pledges alone leave of a worker at some time.
func (c *calendar) unpledged(w *worker, at Time) job.Resources {
	free := w.Size
	for _, p := range c.all {
		if p.covers(at) {
			free = free.Minus(p.sizeOn(w))
		}
	}
	return free
}

// freeOn is what neither a pledge nor a task has of a worker at some time.
func (c *calendar) freeOn(w *worker, at Time) job.Resources {
	free := c.unpledged(w, at)
	for _, s := range w.slots {
		if c.isInTheWay(s, at) {
			free = free.Minus(s.demand.shape.Resources)
		}
	}
	return free
}

// slotsOn is how many slots of a size a worker has free throughout a span.
func (c *calendar) slotsOn(w *worker, size job.Resources, in span) int {
	slots := math.MaxInt
	for at := range c.moments(in) {
		slots = min(slots, slotsIn(c.freeOn(w, at), size))
	}
	return slots
}

func slotsIn(free, size job.Resources) int {
	if !free.Covers(size) {
		return 0
	}
	return free.Slots(size)
}

// slotsUnder is how many slots a demand's caps leave throughout a span.
func (c *calendar) slotsUnder(d *demand, in span) int {
	slots := math.MaxInt
	for _, g := range d.groups {
		for at := range c.moments(in) {
			slots = min(slots, max(c.spareUnder(g, at), 0)/g.need(&d.shape))
		}
	}
	return slots
}

func (c *calendar) spareUnder(g *capGroup, at Time) int {
	spare := g.spare()
	for _, p := range c.all {
		if p.covers(at) && slices.Contains(p.terms.groups, g) {
			spare -= p.Slots * g.need(&p.Shape)
		}
	}
	for i := 0; at > c.now && i < len(c.workers.all); i++ {
		for _, s := range c.workers.all[i].slots {
			if slices.Contains(s.demand.groups, g) && !c.isInTheWay(s, at) {
				spare += g.need(&s.demand.shape)
			}
		}
	}
	return spare
}

// allowsUnderCaps reports whether one more task of a demand would leave the pledges their room under its caps.
func (c *calendar) allowsUnderCaps(d *demand) bool {
	return len(c.all) == 0 || c.slotsUnder(d, c.spanOf(d)) > 0
}

// allowsOn reports whether one more task of a demand would leave the pledges their room on a worker.
func (c *calendar) allowsOn(w *worker, d *demand) bool {
	return c.allowsThrough(w, d.shape.Resources, c.spanOf(d))
}

// allowsThrough leaves out the gambles, which are stopped before a pledge begins.
func (c *calendar) allowsThrough(w *worker, need job.Resources, in span) bool {
	if !c.hasBerthOn(w) {
		return true
	}
	for at := range c.moments(in) {
		free := c.freeOn(w, at)
		for _, s := range w.slots {
			if s.isGamble && at > c.now && c.isInTheWay(s, at) {
				free = free.Plus(s.demand.shape.Resources)
			}
		}
		if !free.Covers(need) {
			return false
		}
	}
	return true
}

// allowsGambleOn reports whether a guest will probably have ended before a pledge needs its slot, although its time limit says
// otherwise. People ask for many times what they need, so by limits alone a pledge would idle its cores for far longer than it
// lasts. A guest that is still there is evicted. The site's own tasks never are, and so they do not gamble.
func (c *calendar) allowsGambleOn(w *worker, r *request) bool {
	d, expected := r.demand, cmp.Or(r.demand.runTime, min(r.want.Expects, r.demand.shape.Time))
	return !d.borrower.own && !r.noRerun && r.gang == nil && expected > 0 &&
		c.allowsThrough(w, d.shape.Resources, span{c.now, c.now + gambleMargin*expected + clearance})
}

// pledgedIn is how long the free slots that a request could have stay unpledged, if that is too short for it. Otherwise it is 0.
func (c *calendar) pledgedIn(r *request) (longest time.Duration) {
	d := r.demand
	if len(c.all) == 0 || d.shape.Reservation != "" || d.slotsUnderCaps(nil) == 0 {
		return 0
	}
	for _, w := range c.workers.all {
		soonest := never
		if !w.hasRoomFor(r) {
			continue
		}
		for at := range c.moments(c.spanOf(d)) {
			if !c.allowsThrough(w, d.shape.Resources, span{at, at}) || c.slotsUnder(d, span{at, at}) == 0 {
				soonest = min(soonest, at)
			}
		}
		if soonest == never {
			return 0
		}
		longest = max(longest, soonest-c.now, time.Nanosecond)
	}
	return longest
}

// wouldAllowOn is allowsOn for a worker without any task.
func (c *calendar) wouldAllowOn(w *worker, d *demand) bool { return c.firstGapOn(w, d, c.now) == c.now }

// firstGapOn is the first time, from a given one on, at which the pledges alone leave room on a worker for a whole task.
func (c *calendar) firstGapOn(w *worker, d *demand, from Time) Time {
	for isClear := !c.hasBerthOn(w); !isClear; {
		isClear = true
		for at := range c.moments(span{from, from + d.shape.Time + clearance}) {
			if next := c.nextEnd(at); next != never && !c.unpledged(w, at).Covers(d.shape.Resources) {
				from, isClear = next, false
				break
			}
		}
	}
	return from
}

// nextEnd is when the first of the pledges that cover some time ends, or never.
func (c *calendar) nextEnd(at Time) Time {
	next := never
	for _, p := range c.all {
		if p.covers(at) {
			next = min(next, p.until+clearance)
		}
	}
	return next
}

// stillAllows reports whether a slot that was set aside some time ago could be given now.
func (c *calendar) stillAllows(s *slot) bool {
	if s.demand.shape.Reservation != "" {
		return s.pledge != nil && c.now < s.pledge.until // after a pause, a Bind can come before the timer that ends the pledge
	}
	lasts := s.demand.shape.Time
	if s.isGamble {
		lasts = 0
	}
	return c.allowsThrough(s.worker, job.Resources{}, span{c.now, c.now + lasts + clearance - offerLasts})
}

func (c *calendar) hasBerthOn(w *worker) bool {
	for _, p := range c.all {
		if p.sizeOn(w).Cores > 0 {
			return true
		}
	}
	return false
}

func (c *calendar) hasPledgeFor(d *demand) bool {
	return slices.ContainsFunc(c.all, func(p *pledge) bool { return p.isFor(d) })
}

// pledgeWithRoom returns a pledge that has begun, and has room on a worker for a task of a demand. It may return nil.
func (c *calendar) pledgeWithRoom(w *worker, d *demand) *pledge {
	for _, p := range c.all {
		if p.isFor(d) && p.from <= c.now && p.unusedOn(w).Covers(d.shape.Resources) {
			return p
		}
	}
	return nil
}

// withhold takes what the pledges that have begun leave unused out of the sums of what is free.
func (c *calendar) withhold(byKind []job.Resources, guests bool) {
	for _, p := range c.all {
		for i := 0; p.from <= c.now && i < len(p.Berths); i++ {
			w := c.workers.find(p.Berths[i].Worker)
			if w != nil && w.isFreeFor(guests) && byKind[w.kind].Covers(p.unusedOn(w)) {
				byKind[w.kind] = byKind[w.kind].Minus(p.unusedOn(w))
			}
		}
	}
}

// restore puts a stored loan's slot back into its pledge, if that is still there.
func (c *calendar) restore(s *slot, id PledgeID) {
	if p := c.find(s.demand.borrower.site, id); p != nil {
		p.take(s)
	}
}

func (c *calendar) find(home SiteID, id PledgeID) *pledge {
	if i := slices.IndexFunc(c.all, func(p *pledge) bool { return p.ID == id && p.Home == home }); i >= 0 {
		return c.all[i]
	}
	return nil
}

func (p *pledge) take(s *slot) { s.pledge, p.taken = p, append(p.taken, s) }
