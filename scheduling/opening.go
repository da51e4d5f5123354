package scheduling

import (
	"cmp"
	"slices"
	"time"

	"forage/job"
)

const (
	// maxPledges bounds those at one lender, and maxPledgesPerHome those of one other site.
	maxPledges, maxPledgesPerHome = 128, 32
	// pilotsAhead is how long before a pledge its pilots are submitted. In a reservation of the batch system's own
	// they do not queue, and need only reservedPilotsAhead.
	pilotsAhead, reservedPilotsAhead = 10 * time.Minute, 2 * time.Minute
)

// openingFinder works out what the site could pledge, and when. It changes nothing.
type openingFinder struct {
	*core
	workers   *workerTable
	calendar  *calendar
	closure   *closureWatch
	gate      *gate
	borrowers *borrowerTable
	admission *admission
}

// bid is a plan that the policy allows.
type bid struct {
	*Plan
	terms *demand
	// standing says which kinds fit, and onBatch is how many slots the batch system could give on its own.
	standing []bool
	onBatch  int
	// takesSetAside accepts a machine that has lately failed the owner.
	takesSetAside bool
}

// termsOf returns the demand under which a pledge of a shape is judged. Only Policy.MaxReservation bounds its time.
func (of *openingFinder) termsOf(home SiteID, shape job.Shape) *demand {
	shape.Reservation, shape.Divisible, shape.Route = "", true, job.Route{}
	return of.borrowers.demandFor(of.borrowers.findOrAdd(home), shape)
}

// pilotDemandOf returns the demand for which the pilots of a pledge are launched.
func (of *openingFinder) pilotDemandOf(home SiteID, shape job.Shape) *demand {
	shape.Time, shape.Route = shape.Time+of.pilotsAhead(), job.Route{}
	return of.borrowers.demandFor(of.borrowers.findOrAdd(home), shape)
}

func (of *openingFinder) pilotsAhead() time.Duration {
	if of.Pilots.ReservedCores > 0 {
		return reservedPilotsAhead
	}
	return pilotsAhead
}

// judge holds a plan against the policy and the kinds of node.
func (of *openingFinder) judge(home SiteID, plan *Plan) (*bid, string) {
	b := &bid{Plan: plan, terms: of.termsOf(home, plan.Shape)}
	ofHome := 0
	for _, p := range of.calendar.all {
		if p.Home == home {
			ofHome++
		}
	}
	switch most, isOwn := of.Policy.MaxReservation, home == of.Site; {
	case of.gate.sanctions.cancelled[plan.Shape.Reservation]:
		return nil, cancelledByAdmin
	case !isOwn && most == 0:
		return nil, takesNoReservations
	case !isOwn && plan.Shape.Time > most:
		return nil, "it takes reservations of at most " + job.FormatDuration(most)
	case len(of.calendar.all) >= maxPledges || !isOwn && ofHome >= maxPledgesPerHome:
		return nil, "it has as many reservations as it takes"
	}
	if refused := of.gate.admitLater(b.terms); refused.refuses() {
		return nil, refused.reason
	}
	var refused refusal
	b.standing, refused = of.admission.judgeFit(b.terms)
	if refused.refuses() {
		return nil, refused.reason
	}
	b.onBatch = of.slotsOfBatch(of.pilotDemandOf(home, plan.Shape))
	if b.onBatch == 0 && !slices.ContainsFunc(of.workers.all, b.suits) {
		return nil, "it has no machine that is certain to be there for so long, as a workstation is not"
	}
	return b, ""
}

const (
	takesNoReservations = "it takes no reservations from other sites; its admin can set lending.max_reservation"
	cancelledByAdmin    = "its admin has cancelled the reservation"
)

// suits reports whether Forage owns a worker's cores, and a slot fits there.
func (b *bid) suits(w *worker) bool {
	return w.standsFor(b.terms, b.standing) && (b.takesSetAside || !w.isSetAsideFor(b.terms)) && !w.outlookFor(b.terms).IsWatched
}

func (of *openingFinder) slotsOfBatch(d *demand) (slots int) {
	isCounted := make([]bool, len(of.Kinds))
	for _, route := range of.routesOf(d) {
		if !isCounted[route.kind] {
			slots, isCounted[route.kind] = slots+of.selfFor(d.isGuest()).Kinds[route.kind].slots(&d.shape), true
		}
	}
	if cores := cmp.Or(of.Pilots.ReservedCores, of.Pilots.MaxCores); cores > 0 {
		return min(slots, cores/d.shape.Cores)
	}
	return slots
}

// room is what could be pledged from some time on.
type room struct {
	slots  int
	berths []Berth // none if pilots would bring the slots
}

// roomAt prefers standing workers, whose time is certain, unless the batch system has more of what is wanted.
func (of *openingFinder) roomAt(b *bid, from Time) room {
	in := span{from, from + b.Shape.Time + clearance}
	if !b.terms.borrower.own && !of.closure.lendsThroughout(span{from, from + b.Shape.Time}) {
		return room{}
	}
	most := min(b.Slots, of.calendar.slotsUnder(b.terms, in), b.terms.wholeSlotsInBudgets())
	standing, onBatch := of.berthsFor(b, most, in), b.onBatch
	for _, p := range of.calendar.all {
		if p.isOnBatch() && p.from-of.pilotsAhead() < in.until && in.from-of.pilotsAhead() < p.until {
			onBatch -= roundUp(p.Slots*p.Shape.Cores, b.Shape.Cores) / b.Shape.Cores
		}
	}
	onBatch = min(onBatch, most)
	if onBatch > standing.slots {
		return room{slots: onBatch}
	}
	return standing
}

// berthsFor puts up to so many slots on as few workers as it can, so that wide tasks fit.
func (of *openingFinder) berthsFor(b *bid, slots int, in span) (found room) {
	var free []Berth
	for _, w := range of.workers.all {
		if b.suits(w) {
			free = append(free, Berth{w.ID, min(of.calendar.slotsOn(w, b.Shape.Resources, in), slots)})
		}
	}
	slices.SortStableFunc(free, func(a, b Berth) int { return b.Slots - a.Slots })
	for _, berth := range free {
		berth.Slots = min(berth.Slots, slots-found.slots)
		if berth.Slots > 0 {
			found = room{found.slots + berth.Slots, append(found.berths, berth)}
		}
	}
	return found
}

func (of *openingFinder) isBestEffort(onBatch bool) bool {
	return onBatch && of.Pilots.ReservedCores == 0
}

func (of *openingFinder) onInquiry(from SiteID, inquiry *Inquiry) {
	answer := &Openings{Number: inquiry.Number}
	b, reason := of.judge(from, &inquiry.Plan)
	if b != nil {
		answer.Steps = of.steps(b)
	}
	if b != nil && b.terms.wholeSlotsInBudgets() == 0 {
		answer.Steps, reason = nil, "too little is left of its budget for this user"
	}
	answer.Reason = brief(reason)
	of.send(from, Message{Openings: answer})
}

func (of *openingFinder) steps(b *bid) (steps []Opening) {
	wanted := of.now + b.In
	for _, at := range of.turningPoints(b, wanted) {
		found := of.roomAt(b, at)
		next := Opening{at - wanted, found.slots, of.isBestEffort(found.slots > 0 && found.berths == nil)}
		if last := len(steps) - 1; last < 0 || steps[last].Slots != next.Slots || steps[last].BestEffort != next.BestEffort {
			steps = append(steps, next)
		}
		if len(steps) == maxOpenings { // nothing is known of later times
			steps[maxOpenings-1].Slots = 0
			break
		}
	}
	return steps
}

// turningPoints lists the times, from the wanted one on, at which the room for a plan may change. Of the ends of many tasks it
// takes only some, which can make the earliest time a little late but never too early.
func (of *openingFinder) turningPoints(b *bid, wanted Time) []Time {
	const mostEnds = maxOpenings / 2
	var ends []Time
	for _, w := range of.workers.all {
		for _, s := range w.slots {
			ends = append(ends, max(of.calendar.clearAt(s), of.now+1))
		}
	}
	slices.Sort(ends)
	points := []Time{wanted}
	for i := len(ends) - 1; i >= 0; i -= 1 + len(ends)/mostEnds {
		points = append(points, ends[i])
	}
	for _, p := range of.calendar.all {
		points = append(points, p.from-b.Shape.Time-clearance+1, p.until+clearance)
		if p.isOnBatch() {
			points = append(points, p.from-b.Shape.Time-clearance-of.pilotsAhead()+1, p.until+of.pilotsAhead())
		}
	}
	for _, hours := range of.closure.hoursAround(wanted) {
		points = append(points, hours.from, hours.until-b.Shape.Time+1)
	}
	points = slices.DeleteFunc(points, func(at Time) bool { return at < wanted || at > of.now+MaxReservationAhead })
	slices.Sort(points)
	return slices.Compact(points)
}
