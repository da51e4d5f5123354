package scheduling

import (
	"cmp"
	"slices"
	"time"
)

// Conditions are the passing facts that decide whether a site lends just now.
type Conditions struct {
	// Week is the time since Monday's midnight on the site's clock.
	Week time.Duration
	// OwnerIdle is how long ago the machine's owner last used it.
	OwnerIdle time.Duration
	DiskFull  bool
	Drain     Drain
}

// Drain is an admin's order to start no more tasks.
type Drain struct {
	On bool `cbor:"1,keyasint,omitempty"`
	// Own includes the site's own tasks, and Evict sends other sites' running tasks home.
	Own   bool `cbor:"2,keyasint,omitempty"`
	Evict bool `cbor:"3,keyasint,omitempty"`
}

// Window is a stretch of the week, counted from Monday's midnight. It may run on into the next week.
type Window struct{ From, Until time.Duration }

func (w Window) holds(week time.Duration) bool {
	const wholeWeek = 7 * 24 * time.Hour
	return (w.From <= week && week < w.Until) || week+wholeWeek < w.Until
}

// closure is why other sites' tasks may not start, if they may not.
type closure struct {
	refusal
	own    bool // nor may the site's own
	vacate bool // and other sites' running ones must go
}

// Observe gives the site its present conditions. Call it when they change, or every few seconds.
func (s *Site) Observe(now Time, conditions Conditions) {
	s.core.now, s.lender.conditions = now, conditions
	was := s.lender.closure
	if s.lender.applyClosure(); s.lender.closure != was {
		s.home.reconsider()
		s.announceSoon()
	}
}

// NotLending says why the site starts no task of another's just now, or "" if it does.
func (s *Site) NotLending() string { return s.lender.closure.reason }

func (l *lender) decideClosure() (c closure) {
	p, now := &l.Policy, &l.conditions
	note := func(holds bool, code Code, reason string, own, vacate bool) {
		if holds {
			c = closure{cmp.Or(c.refusal, refusal{code, reason}), c.own || own, c.vacate || vacate}
		}
	}
	note(now.DiskFull, CodeDiskFull, "its disk is full", true, false)
	note(now.Drain.On, CodeDraining, "its admin is draining it", now.Drain.Own, now.Drain.Evict)
	note(l.Closed != "", CodeNotLending, l.Closed, false, false)
	note(now.OwnerIdle < p.IdleAfter, CodeOwnerPresent, "its owner is using it", false, true)
	note(len(p.Hours) > 0 && !slices.ContainsFunc(p.Hours, func(w Window) bool { return w.holds(now.Week) }),
		CodeOutsideHours, "it does not lend at this hour", false, false)
	return c
}

func (l *lender) applyClosure() {
	was := l.closure
	if l.closure = l.decideClosure(); l.closure == was || l.closure.reason == "" {
		return
	}
	l.regrant()
	for _, w := range l.workers {
		for _, s := range w.slots {
			if l.closure.vacate && s.lent() {
				l.evict(s.loan, l.closure.reason)
			}
		}
	}
}
