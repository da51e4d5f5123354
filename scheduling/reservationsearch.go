package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/internal/words"
	"forage/job"
)

const (
	// searchWait is how long each step of a search waits for its answers.
	searchWait = 3 * time.Second
	// searchTries allows for lost messages, and for a lender whose slots go to another between the two steps.
	searchTries = 3
	// maxParts bounds the lenders that one reservation is split over, and so those that are asked.
	maxParts = 64
)

// RefusedReservation says that a reservation cannot be had. Nothing of it is kept at any site.
type RefusedReservation struct {
	ID     job.ID
	Reason string
	// Earliest, if above 0, is the time until the first beginning at which it could be had.
	Earliest time.Duration
}

// search is one attempt to find lenders for the missing slots of a reservation.
type search struct {
	number uint64
	tries  int
	timer  timer
	// from is the beginning that the lenders were asked about. answers has an entry for each, which is nil until it answers.
	from    Time
	asked   []SiteID
	answers map[SiteID]*Openings
	// wanted are the parts that have been asked for, and pledged those that have been given.
	wanted, pledged []Part
}

// reservationSearch finds the lenders of a new reservation, all or nothing, and those that replace a lost one.
type reservationSearch struct {
	*core
	members      *members
	reservations *reservationTable
}

// begin asks the lenders about a reservation's missing slots. Its timer fires once the search has ended.
func (rs *reservationSearch) begin(r *reservation, tries int) {
	rs.abandon(r)
	s := &search{number: rs.rand.Uint64(), tries: tries + 1, from: max(r.from, rs.now), answers: map[SiteID]*Openings{}}
	s.timer.fire = func() { rs.timedOut(r) }
	r.search, s.asked = s, rs.lendersFor(r)
	for _, site := range s.asked {
		s.answers[site] = nil
		rs.send(site, Message{Inquiry: &Inquiry{Number: s.number, Plan: *rs.planFor(r, r.Missing())}})
	}
	rs.timers.set(&s.timer, rs.now+searchWait)
	if len(s.asked) == 0 {
		rs.choose(r)
	}
}

func (rs *reservationSearch) planFor(r *reservation, slots int) *Plan {
	plan := &Plan{Shape: r.Shape, Slots: slots, In: max(r.from-rs.now, 0)}
	plan.Shape.Time = max(r.until-max(r.from, rs.now), 1)
	return plan
}

// lendersFor lists the sites that might serve: this one first, and then the others in a random order.
func (rs *reservationSearch) lendersFor(r *reservation) (lenders []SiteID) {
	shape := r.slotShape()
	for _, entry := range rs.members.view.entries {
		isSilent := slices.ContainsFunc(r.Parts, func(part Part) bool { return part.Silent && part.Lender == entry.Site })
		if entry.Site != rs.Site && rs.members.view.online(entry, rs.now) && !isSilent &&
			rs.members.permitsNow(r.Sites, entry.Summary) && rs.matcher.fitsSite(&shape, entry.Summary) {
			lenders = append(lenders, entry.Site)
		}
	}
	rs.rand.Shuffle(len(lenders), func(i, j int) { lenders[i], lenders[j] = lenders[j], lenders[i] })
	if allowed(r.Sites, rs.self) && rs.matcher.fitsSite(&shape, rs.self) {
		lenders = slices.Insert(lenders, 0, rs.Site)
	}
	return lenders[:min(len(lenders), maxParts)]
}

// slotShape is what a site must fit to be worth asking. Each lender has its own limit on the time.
func (r *Reservation) slotShape() job.Shape {
	shape := r.Shape
	shape.Divisible, shape.Capabilities = true, job.NewCapabilities(string(shape.Capabilities), string(MakesPledges))
	return shape
}

func (rs *reservationSearch) onOpenings(from SiteID, openings *Openings) {
	for _, r := range rs.reservations.byID {
		s := r.search
		if s == nil || s.number != openings.Number || s.wanted != nil || !slices.Contains(s.asked, from) {
			continue
		}
		s.answers[from] = openings
		own := s.openingAt(rs.Site, 0)
		if own.Slots >= r.Missing() && !own.BestEffort || !s.awaitsAnswers() {
			rs.choose(r)
		}
		return
	}
}

func (s *search) awaitsAnswers() bool {
	return slices.ContainsFunc(s.asked, func(site SiteID) bool { return s.answers[site] == nil })
}

// openingAt returns what a lender could pledge if the reservation began so much later.
func (s *search) openingAt(site SiteID, later time.Duration) (opening Opening) {
	for _, step := range cmp.Or(s.answers[site], &Openings{}).Steps {
		if step.Later <= later {
			opening = step
		}
	}
	return opening
}

func (s *search) slotsAt(later time.Duration) (slots int) {
	for _, site := range s.asked {
		slots += s.openingAt(site, later).Slots
	}
	return slots
}

func (rs *reservationSearch) timedOut(r *reservation) {
	if r.search.wanted == nil {
		rs.choose(r)
	} else {
		rs.tryAgain(r, "a lender did not answer in time")
	}
}

// choose asks for the slots at as few lenders as it can, and first at those whose time is certain. A new reservation needs
// all of its slots, and one that has lost a lender takes what it can get.
func (rs *reservationSearch) choose(r *reservation) {
	s, missing := r.search, r.Missing()
	if found := s.slotsAt(0); found == 0 || found < missing && !r.isMade {
		if s.awaitsAnswers() && s.tries < searchTries-1 {
			rs.begin(r, s.tries)
		} else {
			rs.fail(r, rs.explain(r), s.earliest(missing, rs.now))
		}
		return
	}
	lenders := slices.Clone(s.asked)
	slices.SortStableFunc(lenders, func(a, b SiteID) int {
		if x, y := s.openingAt(a, 0), s.openingAt(b, 0); x.BestEffort == y.BestEffort {
			return y.Slots - x.Slots
		}
		return firstIf(s.openingAt(b, 0).BestEffort)
	})
	for _, site := range lenders {
		if slots := min(s.openingAt(site, 0).Slots, missing); slots > 0 && len(r.Parts)+len(s.wanted) < 2*maxParts {
			part := Part{ID: PledgeID(rs.rand.Uint64() | 1), Lender: site, Slots: slots, Late: max(rs.now-r.from, 0)}
			s.wanted, missing = append(s.wanted, part), missing-slots
			rs.send(site, Message{Reserve: &Reserve{ID: part.ID, Reservation: r.ID(), Plan: rs.planFor(r, slots)}})
		}
	}
	if s.wanted == nil {
		rs.end(r)
		return
	}
	rs.timers.set(&s.timer, rs.now+searchWait)
}

// earliest returns the time until the first beginning at which the lenders have so many slots together, or 0.
func (s *search) earliest(slots int, now Time) time.Duration {
	first := never
	for _, site := range s.asked {
		for _, step := range cmp.Or(s.answers[site], &Openings{}).Steps {
			if step.Later < first && s.slotsAt(step.Later) >= slots {
				first = step.Later
			}
		}
	}
	if first == never {
		return 0
	}
	// A lender has counted from its receipt of the inquiry, which was before now.
	return max(s.from+first-now, 0) + searchWait
}

// explain says what each of the first few lenders has, in cores.
func (rs *reservationSearch) explain(r *reservation) string {
	const mostNamed = 5
	s, cores := r.search, r.Shape.Cores
	if len(s.asked) == 0 {
		return "no site that fits it is online"
	}
	var each []string
	for _, site := range s.asked[:min(len(s.asked), mostNamed)] {
		name := rs.members.nameOf(site)
		switch answer := s.answers[site]; {
		case answer == nil:
			each = append(each, name+" did not answer")
		case answer.Reason != "":
			each = append(each, name+" has none, since "+answer.Reason)
		default:
			each = append(each, fmt.Sprintf("%s has %d", name, s.openingAt(site, 0).Slots*cores))
		}
	}
	return fmt.Sprintf("only %d of the %d cores can be had at that time (%s)", s.slotsAt(0)*cores, r.Slots*cores,
		strings.Join(each, "; "))
}

// onPledged takes the answer for a part that a search has asked for, and reports whether it was one.
func (rs *reservationSearch) onPledged(r *reservation, from SiteID, pledged *Pledged) bool {
	s, isIt := r.search, func(part Part) bool { return part.ID == pledged.ID && part.Lender == from }
	if s == nil || !slices.ContainsFunc(s.wanted, isIt) {
		return false
	}
	part := s.wanted[slices.IndexFunc(s.wanted, isIt)]
	if pledged.Slots != part.Slots {
		rs.tryAgain(r, rs.members.nameOf(from)+" has refused its part, since "+pledged.Reason)
		return true
	}
	if !slices.ContainsFunc(s.pledged, isIt) {
		part.Widest, part.OnBatch, part.BestEffort = min(max(pledged.Widest, 1), part.Slots), pledged.OnBatch, pledged.BestEffort
		s.pledged = append(s.pledged, part)
	}
	if len(s.pledged) == len(s.wanted) {
		rs.succeed(r)
	}
	return true
}

func (rs *reservationSearch) succeed(r *reservation) {
	var names []string
	for _, part := range r.search.pledged {
		r.Parts, r.heardAt[part.ID] = append(r.Parts, part), rs.now
		names = append(names, fmt.Sprintf("%s at %s", words.Count(part.Slots*r.Shape.Cores, "core"), rs.members.nameOf(part.Lender)))
	}
	if r.isMade {
		rs.reservations.note(r, "it now has %s instead", strings.Join(names, " and "))
	} else {
		r.isMade = true
		rs.reservations.store(r)
	}
	r.search.wanted = nil
	rs.end(r)
}

func (rs *reservationSearch) tryAgain(r *reservation, reason string) {
	if r.search.tries < searchTries {
		rs.begin(r, r.search.tries)
	} else {
		rs.fail(r, reason+"; try again", 0)
	}
}

func (rs *reservationSearch) fail(r *reservation, reason string, earliest time.Duration) {
	rs.end(r)
	if !r.isMade {
		rs.timers.stop(&r.timer)
		delete(rs.reservations.byID, r.ID())
		rs.out.Refused = append(rs.out.Refused, RefusedReservation{r.ID(), reason, earliest})
	}
}

func (rs *reservationSearch) end(r *reservation) {
	rs.abandon(r)
	rs.timers.set(&r.timer, rs.now)
}

// abandon ends a reservation's search, if it has one, and releases what that has asked for.
func (rs *reservationSearch) abandon(r *reservation) {
	if s := r.search; s != nil {
		for _, part := range s.wanted {
			rs.release(part.Lender, r.ID(), part.ID)
		}
		rs.timers.stop(&s.timer)
		r.search = nil
	}
}

func (rs *reservationSearch) release(lender SiteID, reservation job.ID, id PledgeID) {
	rs.send(lender, Message{Reserve: &Reserve{ID: id, Reservation: reservation, Release: true}})
}
