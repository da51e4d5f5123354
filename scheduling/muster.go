package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// musterTable sets slots aside for gangs. A gang's ticket is served like any other, but its slots collect in one long offer,
// its muster, until the home has enough from all lenders together.
//
// A muster gives way to the site's own users, and to any senior gang. Seniority is the same at every lender, so two gangs
// cannot each keep half of what both need.
type musterTable struct {
	*core
	agenda   *agenda
	workers  *workerTable
	calendar *calendar
	pilots   *pilotFleet
	requests *requestTable

	lastSeq uint64
}

// muster returns the offer in which a gang's slots collect, or nil.
func (r *request) muster() *offer {
	if r.gang == nil || len(r.offers) == 0 {
		return nil
	}
	return r.offers[0]
}

// add puts slots that the caller has reserved into a request's muster.
func (mt *musterTable) add(r *request, slots []*slot) {
	o := r.muster()
	if o == nil {
		o = &offer{id: OfferID(mt.rand.Uint64()), request: r, madeAt: mt.now}
		o.timer.fire = func() { mt.review(o) }
		mt.requests.offers.byID[o.id], r.offers = o, append(r.offers, o)
	}
	for _, s := range slots {
		s.musteredAt = mt.now
	}
	o.slots, r.offered, r.owedAnswer = append(o.slots, slots...), r.offered+len(slots), false
	mt.tell(o)
	mt.agenda.serveAgain() // a junior gang may have been waiting for this one
}

func (mt *musterTable) tell(o *offer) {
	r := o.request
	mt.lastSeq++
	mt.send(r.home(), Message{Muster: &Muster{
		Ticket: r.id, Offer: o.id, Seq: mt.lastSeq, Slots: len(o.slots), Most: mt.mostFor(r), Starting: r.tellStarting(),
	}})
	mt.timers.set(&o.timer, mt.now+retryWait)
}

// mostFor is how many slots r could have if nothing else ran here.
func (mt *musterTable) mostFor(r *request) (slots int) {
	d := r.demand
	for i, fits := range r.kinds {
		if fits {
			slots += mt.selfFor(d.isGuest()).Kinds[i].slots(&d.shape)
		}
	}
	for _, g := range d.groups {
		slots = min(slots, g.most/g.need(&d.shape))
	}
	return min(slots, job.MaxGangTasks)
}

// review repeats a muster, or ends one that has lasted too long.
func (mt *musterTable) review(o *offer) {
	r := o.request
	lasts := r.gang.Waits
	if !r.demand.borrower.own {
		lasts = tighter(lasts, mt.Policy.MaxGangWait)
	}
	if mt.now >= o.madeAt+lasts {
		refused := refusalf(CodeGangWaitedTooLong, "it has kept slots for the gang for %s, which is its limit",
			job.FormatDuration(lasts))
		mt.requests.dropWith(r, refused.answer(r.id))
		return
	}
	mt.release(o, func(s *slot) bool { return !mt.isStillGood(s) })
	mt.tell(o)
}

// isStillGood reports whether a slot that was offered or set aside could be given now.
func (mt *musterTable) isStillGood(s *slot) bool {
	w, d := s.worker, s.demand
	hasTime := !d.shape.Together || w.pilot == nil || s.pledge != nil || mt.pilots.hasTimeFor(w, d)
	return w.up && !w.outlookFor(d).OwnerPresent && hasTime && mt.calendar.stillAllows(s)
}

// release takes slots out of a muster, and reports whether there were any.
func (mt *musterTable) release(o *offer, mustGo func(*slot) bool) bool {
	before := len(o.slots)
	o.slots = slices.DeleteFunc(o.slots, func(s *slot) bool {
		if !mustGo(s) {
			return false
		}
		mt.bookWait(s, s.musteredAt)
		mt.workers.freeSlot(s)
		o.request.offered--
		return true
	})
	return len(o.slots) < before
}

// giveWay is called after each round of serving. It frees the slots that a request with a better claim could use.
func (mt *musterTable) giveWay() {
	for _, r := range mt.requests.all {
		if o := r.muster(); o != nil && mt.release(o, func(s *slot) bool { return mt.mustYield(r, s.worker) }) {
			mt.tell(o)
		}
	}
}

// mustYield reports whether a gang's request must leave a worker to another that still lacks slots.
func (mt *musterTable) mustYield(r *request, w *worker) bool {
	return slices.ContainsFunc(mt.requests.all, func(other *request) bool {
		d := other.demand
		if other.unoffered() <= 0 || d.shape.Reservation != r.demand.shape.Reservation || !other.kinds[w.kind] ||
			!w.Size.Covers(d.shape.Resources) {
			return false
		} else if other.gang == nil {
			return d.borrower.own && !r.demand.borrower.own
		}
		return other.gang.isSeniorTo(r.gang) && other.offered+len(other.given) < mt.mostFor(other)
	})
}

// bookWait records the time for which a slot has idled for a gang. A pilot or a pledge books its whole time itself.
func (c *core) bookWait(s *slot, since Time) {
	if waited := c.now - since; waited >= time.Second && s.worker.pilot == nil && s.demand.shape.Reservation == "" {
		c.bookLent(s.demand, UseIdle, hoursOf(s.demand.shape.Resources, 1, waited))
	}
}

// onPulse passes a cue on to the workers. It reports only the tasks that it can reach, so the home learns of the others.
func (rn *runner) onPulse(from SiteID, pulse *Pulse) {
	report := &Report{}
	for _, id := range pulse.Attempts {
		loan := rn.loans.findOf(from, id)
		switch {
		case loan == nil || !loan.Shape.Together:
			continue
		case loan.Outcome != nil:
			rn.loans.sendResult(loan)
			continue
		case loan.slot == nil || !loan.slot.worker.up:
			continue
		case loan.stopping:
		case pulse.Cue == CueStop:
			rn.stop(loan, "")
		case pulse.Cue == CueWait || pulse.Cue == CueRun:
			rn.out.Cues = append(rn.out.Cues, WorkerCue{WorkerAttempt{loan.Worker, id}, pulse.Cue == CueRun})
		}
		report.Attempts = append(report.Attempts, loan.progress())
	}
	rn.send(from, Message{Report: report})
}

// Ready says that a task of a gang needs only the word to start.
func (s *Site) Ready(now Time, worker WorkerID, id job.AttemptID) {
	s.core.now = now
	if loan := s.lender.loans.findOn(worker, id); loan != nil && !loan.isReady {
		loan.isReady = true
		s.lender.runner.report(loan)
	}
}
