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

// reservationKeeper watches the lenders of each reservation, has a lost one replaced, and ends the reservation.
type reservationKeeper struct {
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
	return s.home.keeper.reserve(record)
}

// CancelReservation gives a reservation up, and reports whether it was open. Its jobs go on without it.
func (s *Site) CancelReservation(now Time, id job.ID) bool {
	s.core.now = now
	r := s.home.reservations.byID[id]
	if r != nil {
		r.Cancelled = true
		s.home.keeper.end(r)
	}
	return r != nil
}

func (rk *reservationKeeper) reserve(record Reservation) error {
	if err := (&Plan{Shape: record.Shape, Slots: record.Slots, In: record.BeginsIn}).validate(); err != nil {
		return err
	} else if rk.reservations.byID[record.ID()] != nil {
		return errors.New("there is such a reservation already")
	}
	owned := 0
	for _, r := range rk.reservations.byID {
		if r.Shape.Owner == record.Shape.Owner {
			owned++
		}
	}
	if owned >= MaxOpenReservations {
		return ErrTooManyReservations
	}
	if _, err := rk.matcher.condition(record.Shape.Require); record.Shape.Require != "" && err != nil {
		return fmt.Errorf("bad requirement: %w", err)
	} else if err := rk.members.checkSites(record.Sites); err != nil {
		return err
	} else if err := rk.members.checkShape(record.slotShape(), record.Sites); err != nil {
		return err
	}
	rk.search.begin(rk.add(record), 0)
	return nil
}

func (rk *reservationKeeper) add(record Reservation) *reservation {
	r := rk.reservations.add(record)
	r.timer.fire = func() { rk.review(r) }
	return r
}

// restore counts the lenders' silence afresh, since the site's own downtime says nothing of them.
func (rk *reservationKeeper) restore(records []Reservation) {
	for _, record := range records {
		r := rk.add(record)
		r.isMade = true
		for _, part := range r.Parts {
			r.heardAt[part.ID] = rk.now
		}
		rk.timers.set(&r.timer, rk.now)
	}
}

func (rk *reservationKeeper) onPledged(from SiteID, pledged *Pledged) {
	r, i := rk.reservations.byID[pledged.Reservation], -1
	if r != nil {
		if rk.search.onPledged(r, from, pledged) {
			return
		}
		i = slices.IndexFunc(r.Parts, func(part Part) bool { return part.ID == pledged.ID && part.Lender == from })
	}
	switch {
	case i < 0 && pledged.Slots > 0:
		rk.search.release(from, pledged.Reservation, pledged.ID)
	case i < 0:
	case pledged.Slots < r.Parts[i].Slots && rk.now+searchWait < r.until: // a lender's clock may run a little ahead
		rk.lose(r, i, pledged.Slots, pledged.Reason)
	case r.Parts[i].Silent && r.search == nil && r.Parts[i].Slots <= r.Missing():
		r.Parts[i].Silent, r.heardAt[pledged.ID] = false, rk.now
		rk.reservations.note(r, "%s is back, and has kept its part", rk.members.nameOf(from))
	case r.Parts[i].Silent && r.search == nil: // some of it has been replaced, and the rest can be had anew
		rk.drop(r, i)
		rk.reservations.store(r)
		r.searchAt = rk.now
		rk.timers.set(&r.timer, rk.now)
	default:
		r.heardAt[pledged.ID] = rk.now
	}
}

// lose cuts a part down to the slots that its lender still has, and has the others replaced.
func (rk *reservationKeeper) lose(r *reservation, i, left int, reason string) {
	part := &r.Parts[i]
	lost, name := words.Count((part.Slots-left)*r.Shape.Cores, "core"), rk.members.nameOf(part.Lender)
	if left > 0 {
		part.Slots, part.Widest = left, min(part.Widest, left)
	} else {
		rk.drop(r, i)
	}
	rk.reservations.note(r, "it has lost %s at %s, since %s", lost, name, cmp.Or(reason, "that site has given them up"))
	r.searchAt = rk.now
	rk.timers.set(&r.timer, rk.now)
}

// drop releases a part, and books the time for which it has lasted.
func (rk *reservationKeeper) drop(r *reservation, i int) {
	part := r.Parts[i]
	if lasted := min(rk.now, r.until) - r.from - part.Late; lasted > 0 && !part.OnBatch {
		shape := r.Shape
		shape.Nodes = part.Slots
		rk.bookBorrowed(part.Lender, &shape, UseReserved, lasted)
	}
	if rk.now < r.until { // otherwise the lender's own time is about to end it
		rk.search.release(part.Lender, r.ID(), part.ID)
	}
	delete(r.heardAt, part.ID)
	r.Parts = slices.Delete(slices.Clone(r.Parts), i, i+1)
}

// reviewAll has each reservation looked at within this flush, after a change of the members or the policy.
func (rk *reservationKeeper) reviewAll() {
	for _, r := range rk.reservations.inOrder() {
		if r.isMade {
			rk.timers.set(&r.timer, rk.now)
		}
	}
}

// review does whatever is due for a reservation that has been made, and sets its timer for the next such time.
func (rk *reservationKeeper) review(r *reservation) {
	if rk.now >= r.until {
		rk.end(r)
		return
	}
	// The nearer the beginning, the less time there is to wait for a silent lender.
	patience := min(max((r.from-rk.now)/2, leastSilence), rk.LostAfter)
	rk.judgeParts(r, patience)
	if rk.now >= r.checkAt {
		r.checkAt = rk.now + patience/4
		for _, part := range r.Parts {
			rk.send(part.Lender, Message{Reserve: &Reserve{ID: part.ID, Reservation: r.ID()}})
		}
	}
	if r.Missing() > 0 && r.search == nil && rk.now >= r.searchAt {
		r.searchAt = rk.now + patience
		rk.search.begin(r, 0)
	}
	rk.timers.set(&r.timer, min(r.until, r.checkAt))
}

// judgeParts finds the lenders that are silent or no longer allowed, and drops the silent ones that have been replaced.
func (rk *reservationKeeper) judgeParts(r *reservation, patience time.Duration) {
	for i := len(r.Parts) - 1; i >= 0; i-- {
		part := &r.Parts[i]
		switch summary := rk.members.summaryOf(part.Lender); {
		case summary != nil && !rk.members.permitsNow(r.Sites, summary):
			rk.lose(r, i, 0, "this site's jobs may no longer go there")
		case part.Silent && r.Missing() == 0:
			rk.drop(r, i)
			rk.reservations.store(r)
		case !part.Silent && r.checkAt != 0 && r.checkAt+patience/4 >= rk.now && rk.now >= r.heardAt[part.ID]+patience:
			part.Silent = true
			rk.reservations.note(r, "%s has stopped answering, so its %s will be replaced if that is possible",
				rk.members.nameOf(part.Lender), words.Count(part.Slots*r.Shape.Cores, "core"))
		case rk.now > r.checkAt+patience/4: // this site was paused, and has not asked
			r.heardAt[part.ID] = rk.now
		}
	}
}

// expel drops the parts at a site that is no longer a member.
func (rk *reservationKeeper) expel(site SiteID) {
	for _, r := range rk.reservations.inOrder() {
		for i := len(r.Parts) - 1; i >= 0; i-- {
			if r.Parts[i].Lender == site {
				rk.lose(r, i, 0, "that site is no longer a member")
			}
		}
	}
}

// end releases all parts. The record keeps them, to show where the reservation was.
func (rk *reservationKeeper) end(r *reservation) {
	parts := r.Parts
	for len(r.Parts) > 0 {
		rk.drop(r, 0)
	}
	rk.search.abandon(r)
	rk.timers.stop(&r.timer)
	delete(rk.reservations.byID, r.ID())
	if r.isMade {
		r.Parts, r.Ended = parts, true
		rk.reservations.store(r)
	}
	rk.queues.reviewReserved(r.ID())
}

// freeIfEnded lets the jobs of a queue wait like any other, if their reservation has ended.
func (rk *reservationKeeper) freeIfEnded(q *queue) {
	id := q.shape.Reservation
	if id == "" || rk.reservations.findMade(id) != nil {
		return
	}
	for _, l := range slices.Clone(q.lots) {
		spec := l.job.Spec
		spec.Reservation = ""
		l.job.warn("the reservation " + string(id) + " ended before the job did, so its other tasks have waited like any other")
		rk.jobs.revise(l.job, &spec)
	}
}
