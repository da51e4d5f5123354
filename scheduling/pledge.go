package scheduling

import (
	"cmp"
	"slices"
	"time"
)

const (
	// clearingAhead is how long before a pledge begins the tasks that have overstayed are stopped.
	clearingAhead = clearance / 2
	// homelessFor is how long a pledge waits for a worker that has gone, before it gives those slots up.
	homelessFor = 2 * time.Minute
	// closedAhead is how long before its beginning a pledge is given up if the site is closed, so that its home can replace it.
	closedAhead = 10 * time.Minute
)

// evictedForPledge gives a task no time to save its state, since the pledge must begin on time.
const evictedForPledge = "its cores were reserved for another job"

// pledgeTracker makes pledges, keeps them through the loss of a worker, and ends them.
type pledgeTracker struct {
	*core
	agenda   *agenda
	workers  *workerTable
	calendar *calendar
	gate     *gate
	pilots   *pilotFleet
	openings *openingFinder
	runner   *runner
}

// Pledges lists the site's parts of reservations, its own users' among them.
func (s *Site) Pledges(now Time) (pledges []Pledge) {
	s.core.now = now
	for _, p := range s.lender.calendar.all {
		pledges = append(pledges, s.lender.pledges.recordOf(p))
	}
	return pledges
}

func (pt *pledgeTracker) onReserve(from SiteID, reserve *Reserve) {
	p, reason := pt.calendar.find(from, reserve.ID), "it no longer has the reservation"
	if p == nil && reserve.Plan != nil {
		p, reason = pt.make(from, reserve.ID, reserve.Plan)
	}
	switch {
	case p != nil && reserve.Release:
		pt.end(p, "its reservation was cancelled")
	case p != nil:
		pt.tell(p, "")
	case !reserve.Release:
		pt.send(from, Message{Pledged: &Pledged{ID: reserve.ID, Reservation: reserve.Reservation, Reason: brief(reason)}})
	}
}

// make returns nil and a reason if it cannot pledge all of a plan.
func (pt *pledgeTracker) make(home SiteID, id PledgeID, plan *Plan) (*pledge, string) {
	b, reason := pt.openings.judge(home, plan)
	if b == nil {
		return nil, reason
	}
	found := pt.openings.roomAt(b, pt.now+plan.In)
	if found.slots < plan.Slots {
		return nil, "the slots have just been taken"
	}
	p := pt.add(Pledge{
		ID: id, Home: home, Shape: plan.Shape, Slots: plan.Slots, Berths: found.berths, Account: b.terms.account, BeginsIn: plan.In,
	})
	pt.store(p)
	return p, ""
}

func (pt *pledgeTracker) add(record Pledge) *pledge {
	p := &pledge{Pledge: record, from: pt.now + record.BeginsIn, tellAt: pt.now, homelessSince: never}
	p.until, p.terms = p.from+record.Shape.Time, pt.openings.termsOf(record.Home, record.Shape)
	p.terms.pledge(p.Slots)
	pt.gate.accounts.restore(record.Account, p.terms)
	p.timer.fire = func() { pt.review(p) }
	pt.timers.set(&p.timer, pt.now)
	pt.calendar.all = append(pt.calendar.all, p)
	return p
}

func (pt *pledgeTracker) recordOf(p *pledge) Pledge {
	record := p.Pledge
	record.BeginsIn, record.Berths = p.from-pt.now, slices.Clone(p.Berths)
	return record
}

func (pt *pledgeTracker) store(p *pledge) {
	pt.out.Changes.Pledges = append(pt.out.Changes.Pledges, pt.recordOf(p))
}

// tell sends a Pledged. It is repeated at growing intervals, since only the answer to it ends a pledge that its home never
// came to know of.
func (pt *pledgeTracker) tell(p *pledge, reason string) {
	told := &Pledged{ID: p.ID, Reservation: p.Shape.Reservation, Slots: p.Slots, Widest: p.Widest(), Reason: brief(reason)}
	told.OnBatch, told.BestEffort = p.isOnBatch(), pt.openings.isBestEffort(p.isOnBatch())
	pt.send(p.Home, Message{Pledged: told})
	p.told++
	p.tellAt = pt.now + retryWait + backoff(p.told)
}

// reviewAll has each pledge looked at within this flush, after a change of the workers or the policy.
func (pt *pledgeTracker) reviewAll() {
	for _, p := range pt.calendar.all {
		pt.timers.set(&p.timer, pt.now)
	}
}

func (pt *pledgeTracker) connected(home SiteID) {
	for _, p := range pt.calendar.all {
		if p.Home == home {
			pt.tell(p, "")
		}
	}
}

func (pt *pledgeTracker) expel(home SiteID) {
	for _, p := range slices.Clone(pt.calendar.all) {
		if p.Home == home {
			pt.end(p, "its home is no longer a member")
		}
	}
}

// review does whatever is due for a pledge, and sets its timer for the next such time.
func (pt *pledgeTracker) review(p *pledge) {
	if pt.now >= p.until {
		pt.end(p, "its reservation has ended")
		return
	}
	if reason := cmp.Or(pt.whyForbidden(p), pt.rehouse(p)); reason != "" {
		pt.giveUp(p, reason)
		return
	}
	if pt.now >= p.tellAt {
		pt.tell(p, "")
	}
	if pt.now >= p.from-clearingAhead {
		pt.clear(p)
	}
	pt.agenda.serveAgain()
	next := min(p.until, p.tellAt)
	times := []Time{p.from - closedAhead, p.from - pt.openings.pilotsAhead(), p.from - clearingAhead, p.from}
	if p.homelessSince != never {
		times = append(times, p.homelessSince+homelessFor, pt.now+retryWait)
	}
	for _, at := range times {
		if at > pt.now {
			next = min(next, at)
		}
	}
	pt.timers.set(&p.timer, next)
}

// whyForbidden says why the site will not honour a pledge after all, or returns "". As after any change of the policy, tasks
// that run carry on, and their pledge with them.
func (pt *pledgeTracker) whyForbidden(p *pledge) string {
	closed, isOwn := pt.gate.closure.current, p.terms.borrower.own
	switch banned := pt.gate.sanctions.refusalOf(p.terms); {
	case banned.refuses():
		return banned.reason
	case pt.gate.sanctions.cancelled[p.Shape.Reservation]:
		return cancelledByAdmin
	case len(p.taken) > 0:
		return ""
	case !isOwn && pt.Policy.MaxReservation == 0:
		return takesNoReservations
	case closed.refuses() && (closed.own || !isOwn) && closed.code != CodeOutsideHours && pt.now >= p.from-closedAhead:
		return closed.reason
	}
	return p.terms.grant.Refusal
}

// isHomeless reports whether a berth's worker has gone, or keeps failing the pledge's owner while the pledge has no task.
func (pt *pledgeTracker) isHomeless(p *pledge, berth Berth) bool {
	w := pt.workers.find(berth.Worker)
	return w == nil || len(p.taken) == 0 && w.isBrokenFor(p.terms)
}

// rehouse moves the homeless berths. It gives up those that find no place in time, and returns a reason if that
// leaves none.
func (pt *pledgeTracker) rehouse(p *pledge) (reason string) {
	const lost = "a machine that it had pledged has gone or broken"
	isHomeless := func(berth Berth) bool { return pt.isHomeless(p, berth) }
	// A machine whose worker has crashed is set aside when it comes back, and other users' tasks would fill it meanwhile.
	for _, takesSetAside := range [...]bool{false, true} {
		b := &bid{Plan: &Plan{Shape: p.Shape}, terms: p.terms, standing: pt.fittingKinds(p.terms), takesSetAside: takesSetAside}
		for i, berth := range p.Berths {
			if !isHomeless(berth) {
				continue
			}
			// A berth moves whole, since its owner may count on tasks that are as wide.
			found := pt.openings.berthsFor(b, berth.Slots, span{max(p.from, pt.now), p.until + clearance})
			if len(found.berths) == 1 && found.slots == berth.Slots && !isHomeless(found.berths[0]) {
				p.Berths[i] = found.berths[0]
				pt.store(p)
			}
		}
	}
	if !slices.ContainsFunc(p.Berths, isHomeless) {
		p.homelessSince = never
		return ""
	}
	p.homelessSince = min(p.homelessSince, pt.now)
	if pt.now < p.homelessSince+homelessFor {
		return ""
	}
	housed := slices.DeleteFunc(slices.Clone(p.Berths), isHomeless)
	if len(housed) == 0 {
		return lost
	}
	p.terms.pledge(-p.Slots)
	p.Berths, p.Slots, p.homelessSince = housed, 0, never
	for _, berth := range housed {
		p.Slots += berth.Slots
	}
	p.terms.pledge(p.Slots)
	pt.store(p)
	pt.tell(p, lost)
	return ""
}

// clear stops the tasks that are still in a pledge's way, the youngest first. Those are gambles, and after them any
// whose inputs were so slow to come that they have overstayed.
func (pt *pledgeTracker) clear(p *pledge) {
	for _, berth := range p.Berths {
		w := pt.workers.find(berth.Worker)
		if w == nil || !w.up {
			continue
		}
		free := pt.calendar.unpledged(w, max(p.from, pt.now))
		others := slices.DeleteFunc(slices.Clone(w.slots), func(s *slot) bool {
			return s.pledge != nil || s.loan == nil || s.loan.stopping
		})
		slices.SortStableFunc(others, func(a, b *slot) int {
			if a.isGamble != b.isGamble {
				return firstIf(b.isGamble)
			}
			return cmp.Compare(a.loan.since, b.loan.since)
		})
		for _, s := range others {
			if free.Covers(s.demand.shape.Resources) {
				free = free.Minus(s.demand.shape.Resources)
			} else {
				pt.runner.stop(s.loan, evictedForPledge)
			}
		}
	}
}

// giveUp ends a pledge before its time, and tells its home why.
func (pt *pledgeTracker) giveUp(p *pledge, reason string) {
	pt.end(p, reason)
	pt.send(p.Home, Message{Pledged: &Pledged{ID: p.ID, Reservation: p.Shape.Reservation, Reason: brief(reason)}})
}

// end books the time that a pledge has lasted, and evicts its tasks. Pilots book their own time.
func (pt *pledgeTracker) end(p *pledge, reason string) {
	if lasted := min(pt.now, p.until) - p.from; lasted > 0 && !p.isOnBatch() {
		pt.bookLent(p.terms, UseReserved, hoursOf(p.Shape.Resources, p.Slots, lasted))
	}
	for _, s := range p.taken {
		s.pledge, s.until = nil, pt.now
		if s.loan != nil && !s.loan.stopping {
			pt.runner.stop(s.loan, reason)
		}
	}
	p.terms.pledge(-p.Slots)
	pt.timers.stop(&p.timer)
	pt.calendar.all = without(pt.calendar.all, p)
	pt.out.Changes.PledgesDone = append(pt.out.Changes.PledgesDone, p.Pledge)
	if p.standIn != nil {
		p.standIn.demand.requests--
	}
	pt.pilots.retireIdleOf(p)
	// The slots can be pledged again only after the clearance, but they can be lent at once.
	pt.agenda.serveAgain()
}

// standIns returns a request for each pledge whose pilots are due. It wants the slots that no pilot has brought yet.
func (pt *pledgeTracker) standIns() (requests []*request) {
	for _, p := range pt.calendar.all {
		if !p.isOnBatch() || pt.now < p.from-pt.openings.pilotsAhead() {
			continue
		}
		if p.standIn == nil {
			p.standIn = &request{demand: pt.openings.pilotDemandOf(p.Home, p.Shape), isStandIn: true}
			p.standIn.demand.requests++
			p.standIn.demand.account = p.Account
		}
		r, missing := p.standIn, p.Slots
		for _, w := range pt.workers.all {
			if w.pilot != nil && w.pilot.demand == r.demand && !w.pilot.retired {
				missing -= w.pilot.Room().Slots(p.Shape.Resources)
			}
		}
		r.kinds, r.want = pt.fittingKinds(r.demand), Want{Tasks: max(missing, 0), Pilots: max(missing, 0)}
		requests = append(requests, r)
	}
	return requests
}
