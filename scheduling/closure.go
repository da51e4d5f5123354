package scheduling

import (
	"cmp"
	"slices"
	"time"
)

// Conditions are the changing facts that decide whether a site lends just now.
type Conditions struct {
	// Week is the time since Monday's midnight on the site's clock.
	Week time.Duration
	// OwnerIdle is how long ago the machine's owner last used it.
	OwnerIdle time.Duration
	// LikelyFreeFor is how long the owner will probably stay away, or 0 if there is no forecast.
	LikelyFreeFor time.Duration
	DiskFull      bool
	Drain         Drain
}

// Drain is an admin's order to start no more tasks.
type Drain struct {
	On bool `cbor:"1,keyasint,omitempty"`
	// Own extends the order to the site's own tasks.
	Own bool `cbor:"2,keyasint,omitempty"`
	// Evict also sends other sites' running tasks home.
	Evict bool `cbor:"3,keyasint,omitempty"`
	// Reason is what the owners of refused and evicted tasks are told. It may be empty.
	Reason string `cbor:"4,keyasint,omitempty"`
}

const wholeWeek = 7 * 24 * time.Hour

// Window is a stretch of the week, counted from Monday's midnight. It may run on into the next week.
type Window struct{ From, Until time.Duration }

func (w Window) contains(week time.Duration) bool {
	return (w.From <= week && week < w.Until) || week+wholeWeek < w.Until
}

// Observe gives the site its present conditions. Call it when they change, or every few seconds.
func (s *Site) Observe(now Time, conditions Conditions) {
	s.core.now, s.lender.closure.conditions, s.lender.closure.weekBegan = now, conditions, now-conditions.Week
	s.reviewClosure()
}

// NotLending says why the site starts no task of another site just now, or "" if it does start them.
func (s *Site) NotLending() string { return s.lender.closure.current.reason }

const ownerIsUsingIt = "its owner is using it"

// closure says that a site is closed to all guests for the time being, and why. The zero value is an open site.
type closure struct {
	refusal
	own    bool // the site's own tasks may not start either
	vacate bool // guests that are running must go
}

// closureWatch works out from the conditions and the policy whether the site is closed.
type closureWatch struct {
	*core
	workers    *workerTable
	conditions Conditions
	weekBegan  Time
	current    closure
}

// update reports whether the closure has changed. Of several causes, the first gives the reason, and all have their effect.
func (cw *closureWatch) update() (changed bool) {
	var next closure
	closeIf := func(applies bool, cause closure) {
		if applies {
			next = closure{cmp.Or(next.refusal, cause.refusal), next.own || cause.own, next.vacate || cause.vacate}
		}
	}
	now, drain, hours := &cw.conditions, cw.conditions.Drain, cw.Policy.Hours
	inHours := len(hours) == 0 || slices.ContainsFunc(hours, func(w Window) bool { return w.contains(now.Week) })
	closeIf(now.DiskFull, closure{refusal: refusal{CodeDiskFull, "its disk is full"}, own: true})
	draining := refusal{CodeDraining, withReason("its admin is draining it", drain.Reason)}
	closeIf(drain.On, closure{refusal: draining, own: drain.Own, vacate: drain.Evict})
	closeIf(cw.Closed != "", closure{refusal: refusal{CodeNotLending, cw.Closed}})
	closeIf(cw.confinesNowhere() != "", closure{refusal: refusal{CodeCannotConfine, cw.confinesNowhere()}})
	// Workstations that watch their own owners keep the site open, unless it has pilots, which only a closure holds back.
	hasBatch := slices.ContainsFunc(cw.Kinds, func(k Kind) bool { return k.Batch })
	isInUse := now.OwnerIdle < cw.Policy.IdleAfter && (hasBatch || !cw.workers.anyWatchesItsOwner())
	closeIf(isInUse, closure{refusal: refusal{CodeOwnerPresent, ownerIsUsingIt}, vacate: true})
	closeIf(!inHours, closure{refusal: refusal{CodeOutsideHours, "it does not lend at this hour"}})
	changed = next != cw.current
	cw.current = next
	return changed
}

// hoursAround lists the site's lending hours in the week of some time, and in the weeks before and after.
func (cw *closureWatch) hoursAround(at Time) (hours []span) {
	week := at - (at-cw.weekBegan)%wholeWeek
	for _, began := range [...]Time{week - wholeWeek, week, week + wholeWeek} {
		for _, w := range cw.Policy.Hours {
			hours = append(hours, span{began + w.From, began + w.Until})
		}
	}
	return hours
}

// lendsThroughout reports whether all of a span lies in the site's lending hours.
func (cw *closureWatch) lendsThroughout(in span) bool {
	for at := in.from; at < in.until && len(cw.Policy.Hours) > 0; {
		hours := cw.hoursAround(at)
		i := slices.IndexFunc(hours, func(h span) bool { return h.from <= at && at < h.until })
		if i < 0 {
			return false
		}
		at = hours[i].until
	}
	return true
}
