package scheduling

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/internal/words"
	"forage/job"
)

const (
	// MaxOpenReservations bounds those of one user.
	MaxOpenReservations = 20
	// leastSilence is how long a lender may be silent, however near the beginning is, before its part is replaced.
	leastSilence = 30 * time.Second
)

// ErrTooManyReservations refuses a reservation of a user who has MaxOpenReservations.
var ErrTooManyReservations = fmt.Errorf("you have %d open reservations, which is the limit; cancel one", MaxOpenReservations)

// reservationTracker watches the lenders of each reservation, has a lost one replaced, and ends the reservation.
type reservationTracker struct {
	*core
	members      *members
	reservations *reservationTable
	search       *reservationSearch
	queues       *queueTable
	jobs         *jobTable
}

// Reserve begins to make a reservation, of which Parts must be empty. The answer comes within seconds, in Output: either
// as its record among the Changes, or in Refused. Reserve itself refuses one that no known member could ever serve.
func (s *Site) Reserve(now Time, record Reservation) error {
	s.core.now = now
	return s.home.reserved.reserve(record)
}

// CancelReservation gives a reservation up, and reports whether it was open. Its jobs go on without it.
func (s *Site) CancelReservation(now Time, id job.ID) bool {
	s.core.now = now
	r := s.home.reservations.byID[id]
	if r != nil {
		r.Cancelled = true
		s.home.reserved.end(r)
	}
	return r != nil
}

func (rt *reservationTracker) reserve(record Reservation) error {
	if err := (&Plan{Shape: record.Shape, Slots: record.Slots, In: record.BeginsIn}).validate(); err != nil {
		return err
	} else if rt.reservations.byID[record.ID()] != nil {
		return errors.New("there is such a reservation already")
	}
	owned := 0
	for _, r := range rt.reservations.byID {
		if r.Shape.Owner == record.Shape.Owner {
			owned++
		}
	}
	if owned >= MaxOpenReservations {
		return ErrTooManyReservations
	}
	if _, err := rt.matcher.condition(record.Shape.Require); record.Shape.Require != "" && err != nil {
		return fmt.Errorf("bad requirement: %w", err)
	} else if err := rt.members.checkSites(record.Sites); err != nil {
		return err
	} else if err := rt.members.checkShape(record.slotShape(), record.Sites); err != nil {
		return err
	}
	rt.search.begin(rt.add(record), 0)
	return nil
}

func (rt *reservationTracker) add(record Reservation) *reservation {
	r := rt.reservations.add(record)
	r.timer.fire = func() { rt.review(r) }
	return r
}

// restore counts the lenders' silence afresh, since the site's own downtime says nothing of them.
func (rt *reservationTracker) restore(records []Reservation) {
	for _, record := range records {
		r := rt.add(record)
		r.isMade = true
		for _, part := range r.Parts {
			r.heardAt[part.ID] = rt.now
		}
		rt.timers.set(&r.timer, rt.now)
	}
}

func (rt *reservationTracker) onPledged(from SiteID, pledged *Pledged) {
	r, i := rt.reservations.byID[pledged.Reservation], -1
	if r != nil {
		if rt.search.onPledged(r, from, pledged) {
			return
		}
		i = slices.IndexFunc(r.Parts, func(part Part) bool { return part.ID == pledged.ID && part.Lender == from })
	}
	switch {
	case i < 0 && pledged.Slots > 0:
		rt.search.release(from, pledged.Reservation, pledged.ID)
	case i < 0:
	case pledged.Slots < r.Parts[i].Slots && rt.now+searchWait < r.until: // a lender's clock may run a little ahead
		rt.lose(r, i, pledged.Slots, pledged.Reason)
	case r.Parts[i].Silent && r.search == nil && r.Parts[i].Slots <= r.Missing():
		r.Parts[i].Silent, r.heardAt[pledged.ID] = false, rt.now
		rt.reservations.note(r, "%s is back, and has kept its part", rt.members.nameOf(from))
	case r.Parts[i].Silent && r.search == nil: // some of it has been replaced, and the rest can be had anew
		rt.drop(r, i)
		rt.reservations.store(r)
		r.searchAt = rt.now
		rt.timers.set(&r.timer, rt.now)
	default:
		r.heardAt[pledged.ID] = rt.now
	}
}

// lose cuts a part down to the slots that its lender still has, and has the others replaced.
func (rt *reservationTracker) lose(r *reservation, i, left int, reason string) {
	part := &r.Parts[i]
	lost, name := words.Count((part.Slots-left)*r.Shape.Cores, "core"), rt.members.nameOf(part.Lender)
	if left > 0 {
		part.Slots, part.Widest = left, min(part.Widest, left)
	} else {
		rt.drop(r, i)
	}
	rt.reservations.note(r, "it has lost %s at %s, since %s", lost, name, cmp.Or(reason, "that site has given them up"))
	r.searchAt = rt.now
	rt.timers.set(&r.timer, rt.now)
}

// drop releases a part, and books the time for which it has lasted.
func (rt *reservationTracker) drop(r *reservation, i int) {
	part := r.Parts[i]
	if lasted := min(rt.now, r.until) - r.from - part.Late; lasted > 0 && !part.OnBatch {
		shape := r.Shape
		shape.Nodes = part.Slots
		rt.bookBorrowed(part.Lender, &shape, UseReserved, lasted)
	}
	if rt.now < r.until { // otherwise the lender's own time is about to end it
		rt.search.release(part.Lender, r.ID(), part.ID)
	}
	delete(r.heardAt, part.ID)
	r.Parts = slices.Delete(slices.Clone(r.Parts), i, i+1)
}

// reviewAll has each reservation looked at within this flush, after a change of the members or the policy.
func (rt *reservationTracker) reviewAll() {
	for _, r := range rt.reservations.inOrder() {
		if r.isMade {
			rt.timers.set(&r.timer, rt.now)
		}
	}
}

// review does whatever is due for a reservation that has been made, and sets its timer for the next such time.
func (rt *reservationTracker) review(r *reservation) {
	if rt.now >= r.until {
		rt.end(r)
		return
	}
	// The nearer the beginning, the less time there is to wait for a silent lender.
	patience := min(max((r.from-rt.now)/2, leastSilence), rt.LostAfter)
	rt.judgeParts(r, patience)
	if rt.now >= r.checkAt {
		r.checkAt = rt.now + patience/4
		for _, part := range r.Parts {
			rt.send(part.Lender, Message{Reserve: &Reserve{ID: part.ID, Reservation: r.ID()}})
		}
	}
	if r.Missing() > 0 && r.search == nil && rt.now >= r.searchAt {
		r.searchAt = rt.now + patience
		rt.search.begin(r, 0)
	}
	rt.timers.set(&r.timer, min(r.until, r.checkAt))
}

// judgeParts finds the lenders that are silent or no longer allowed, and drops the silent ones that have been replaced.
func (rt *reservationTracker) judgeParts(r *reservation, patience time.Duration) {
	for i := len(r.Parts) - 1; i >= 0; i-- {
		part := &r.Parts[i]
		switch summary := rt.members.summaryOf(part.Lender); {
		case summary != nil && !rt.members.permitsNow(r.Sites, summary):
			rt.lose(r, i, 0, "this site's jobs may no longer go there")
		case part.Silent && r.Missing() == 0:
			rt.drop(r, i)
			rt.reservations.store(r)
		case !part.Silent && r.checkAt != 0 && r.checkAt+patience/4 >= rt.now && rt.now >= r.heardAt[part.ID]+patience:
			part.Silent = true
			rt.reservations.note(r, "%s has stopped answering, so its %s will be replaced if that is possible",
				rt.members.nameOf(part.Lender), words.Count(part.Slots*r.Shape.Cores, "core"))
		case rt.now > r.checkAt+patience/4: // this site was paused, and has not asked
			r.heardAt[part.ID] = rt.now
		}
	}
}

// expel drops the parts at a site that is no longer a member.
func (rt *reservationTracker) expel(site SiteID) {
	for _, r := range rt.reservations.inOrder() {
		for i := len(r.Parts) - 1; i >= 0; i-- {
			if r.Parts[i].Lender == site {
				rt.lose(r, i, 0, "that site is no longer a member")
			}
		}
	}
}

// end releases all parts. The record keeps them, to show where the reservation was.
func (rt *reservationTracker) end(r *reservation) {
	parts := r.Parts
	for len(r.Parts) > 0 {
		rt.drop(r, 0)
	}
	rt.search.abandon(r)
	rt.timers.stop(&r.timer)
	delete(rt.reservations.byID, r.ID())
	if r.isMade {
		r.Parts, r.Ended = parts, true
		rt.reservations.store(r)
	}
	rt.queues.reviewReserved(r.ID())
}

// freeIfEnded lets the jobs of a queue wait like any other, if their reservation has ended.
func (rt *reservationTracker) freeIfEnded(q *queue) {
	id := q.shape.Reservation
	if id == "" || rt.reservations.findMade(id) != nil {
		return
	}
	for _, l := range slices.Clone(q.lots) {
		spec := l.job.Spec
		spec.Reservation = ""
		l.job.warn("the reservation " + string(id) + " ended before the job did, so its other tasks have waited like any other")
		rt.jobs.revise(l.job, &spec)
	}
}
