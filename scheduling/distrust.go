package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// provenAfter is how long a task must last at a distrusted lender before more may follow it.
const provenAfter = time.Minute

// distrustJudge keeps tasks from a lender that fails them for reasons of its own, such as a full disk. A broken
// site looks idle, so it would otherwise draw every task. After a failure the lender rests, for a time that doubles
// with each further failure. Then it gets one task at a time, until a command runs to its end there.
type distrustJudge struct {
	*core
	queues  *queueTable
	tickets *ticketSender
	seats   *seatTable
}

// distrust is what the distrustJudge knows of one lender.
type distrust struct {
	failures  int    // since a command last ran to its end there
	reason    string // of the last failure that was counted
	restUntil Time
	restTimer timer
	// owner is set while only one user's tasks have failed. The fault may then be theirs, so the
	// lender stays open to everyone else.
	owner string
}

// isDistrustedFor reports whether the lender's failures count against it for an owner's tasks. The contact may be nil.
func (c *contact) isDistrustedFor(owner string) bool {
	return c != nil && c.distrust.failures > 0 && (c.distrust.owner == "" || c.distrust.owner == owner)
}

// allowance is how many more of an owner's tasks may be bound to the lender now. It may be negative.
func (c *contact) allowance(owner string, now Time) int {
	if !c.isDistrustedFor(owner) {
		return maxOfferSlots
	}
	if now < c.distrust.restUntil {
		return 0
	}
	tasks := 1
	for _, a := range c.attempts {
		if now >= a.boundAt+provenAfter {
			tasks++
		} else if c.isDistrustedFor(a.task.job.Shape.Owner) {
			tasks--
		}
	}
	return tasks
}

// attemptEnded keeps a lender's record. Failures that come during one rest count once.
func (dj *distrustJudge) attemptEnded(c *contact, a *attempt) {
	record, owner := &c.distrust, a.task.job.Shape.Owner
	switch {
	case a.Outcome.Cause == job.CauseJob:
		if c.isDistrustedFor(owner) {
			record.failures, record.restUntil = 0, 0
			dj.seats.reconsider()
		}
		return
	case a.Outcome.Cause != job.CauseSite && !a.task.bouncesAt(c.site):
		return
	case record.failures == 0 && !a.Lost:
		record.owner = owner
	case record.owner != owner || a.Lost: // a lender's silence cannot be one user's fault
		record.owner = ""
	}
	if dj.now >= record.restUntil {
		record.failures++
		record.reason, record.restUntil = a.Outcome.Reason, dj.now+backoff(record.failures)
		record.restTimer.fire = dj.seats.reconsider
		dj.timers.set(&record.restTimer, record.restUntil)
	}
	for _, t := range slices.Clone(c.tickets) {
		if c.isDistrustedFor(t.queue.shape.Owner) {
			dj.tickets.withdraw(t)
			dj.queues.searchAgain(t.queue)
		}
	}
}

// bouncesAt reports whether a lender keeps taking a task and giving it back unstarted. An eviction does not
// count, since a lender that tries a broken machine again keeps its own pauses.
func (t *task) bouncesAt(site SiteID) bool {
	const inARow = 4
	if t.ended || len(t.attempts) < inARow || t.job.gang != nil {
		return false
	}
	return !slices.ContainsFunc(t.attempts[len(t.attempts)-inARow:], func(a *attempt) bool {
		return a.Lender != site || a.Outcome == nil || a.Outcome.Started || a.Outcome.Cause == job.CauseEvicted
	})
}

// wasFailedBy reports whether a site, and not the command, has been the cause of a failure of the task.
func (t *task) wasFailedBy(site SiteID) bool {
	return t.bouncesAt(site) || slices.ContainsFunc(t.attempts, func(a *attempt) bool {
		return a.Lender == site && a.Outcome != nil && a.Outcome.Cause == job.CauseSite
	})
}
