package scheduling

import (
	"fmt"
	"slices"

	"forage/job"
)

// watchdog makes up for lost messages and lost lenders. It repeats what a lender has not answered,
// sends the renewals, and ends the attempts at a lender that has been silent too long.
type watchdog struct {
	*core
	contacts *contactTable
	queues   *queueTable
	tickets  *ticketSender
	seats    *seatTable
	attempts *attemptTracker
}

func (w *watchdog) connected(site SiteID) {
	c := w.contacts.bySite[site]
	if c == nil {
		return
	}
	w.contacts.renewNow(c)
	if c.awayUntil != 0 {
		c.awayUntil = 0
		w.seats.reconsider()
	}
}

func (w *watchdog) disconnected(site SiteID) {
	c := w.contacts.findOrAdd(site)
	c.awayUntil = w.now + awayFor
	for len(c.tickets) > 0 {
		w.tickets.replace(c.tickets[0])
	}
}

// expel ends the tickets and attempts at a lender that is no longer a member.
func (w *watchdog) expel(site SiteID) {
	c := w.contacts.bySite[site]
	if c == nil {
		return
	}
	w.disconnected(site)
	for _, a := range slices.Clone(c.attempts) {
		w.attempts.end(a, job.Outcome{Cause: job.CauseEvicted, Started: true, Reason: "the lender is no longer a member"})
	}
}

// takeBack ends the attempts at a lender without waiting for its word.
func (w *watchdog) takeBack(site SiteID) {
	const reason = "this site's admin has withdrawn the lender's approval"
	if c := w.contacts.bySite[site]; c != nil {
		for _, a := range slices.Clone(c.attempts) {
			w.send(site, Message{Stop: &Stop{Attempt: a.ID}})
			w.attempts.end(a, job.Outcome{Cause: job.CauseEvicted, Started: true, Reason: reason})
		}
	}
}

// followUp deals with whatever a lender has not answered, and sends a Renewal when one is due. It forgets
// a lender of which there is nothing more to remember.
func (w *watchdog) followUp(c *contact) {
	// A late timer means that this site was paused, which does not count as the lender's silence.
	c.silence += max(min(w.now, c.timer.at)-c.countedTo, 0)
	c.countedTo = w.now
	if c.silence >= w.LostAfter && c.site != w.Site {
		w.giveUpOn(c)
	}
	awaitsAnswer := w.withdrawUnanswered(c)
	overdue := false
	for _, a := range c.attempts {
		if a.isToStop() || a.Phase == job.PhaseBound {
			awaitsAnswer = true
			overdue = w.chase(a) || overdue
		}
	}
	if len(c.tickets)+len(c.attempts) == 0 {
		if w.now >= max(c.renewAt, c.awayUntil) && c.distrust.failures == 0 {
			w.contacts.remove(c)
			return
		}
	} else if overdue || w.now >= c.renewAt {
		w.sendRenewal(c)
		awaitsAnswer = true
	}
	if w.now >= c.renewAt {
		c.renewAt = w.now + w.contacts.renewPeriod()
	}
	next := c.renewAt
	if awaitsAnswer && (overdue || c.silence < retryWait) {
		next = min(next, w.now+max(retryWait, c.silence)) // the pauses double while the silence lasts
	}
	w.timers.set(&c.timer, next)
}

// withdrawUnanswered gives up the tickets whose answers are overdue. It reports whether others still await theirs.
func (w *watchdog) withdrawUnanswered(c *contact) (awaitsAnswer bool) {
	for i := len(c.tickets) - 1; i >= 0; i-- {
		t := c.tickets[i]
		switch {
		case t.answered:
		case w.now < t.sentAt+retryWait:
			awaitsAnswer = true
		default:
			c.awayUntil = w.now + awayFor
			w.tickets.withdraw(t)
			w.queues.searchAgain(t.queue)
		}
	}
	return awaitsAnswer
}

// chase repeats a Stop, or recalls a task that has not got under way. It reports whether the
// lender's answer is overdue.
func (w *watchdog) chase(a *attempt) bool {
	if a.isToStop() || w.now >= a.boundAt+recallAfter {
		w.send(a.Lender, Message{Stop: &Stop{Attempt: a.ID, Recall: !a.isToStop(), Salvage: a.Salvaged}})
	}
	return a.isToStop() || w.now >= a.boundAt+retryWait
}

func (w *watchdog) sendRenewal(c *contact) {
	renewal := &Renewal{Tickets: make([]TicketID, len(c.tickets)), Attempts: make([]OpenAttempt, len(c.attempts))}
	for i, t := range c.tickets {
		renewal.Tickets[i] = t.queue.id
	}
	for i, a := range c.attempts {
		renewal.Attempts[i] = OpenAttempt{Attempt: a.ID, Offer: a.Offer, Phase: a.Phase}
	}
	w.send(c.site, Message{Renewal: renewal})
}

// giveUpOn ends the attempts at a lender that has been silent too long.
func (w *watchdog) giveUpOn(c *contact) {
	for _, a := range slices.Clone(c.attempts) {
		a.Lost = true
		w.attempts.end(a, job.Outcome{
			Cause: job.CauseSite, Started: true,
			Reason: fmt.Sprintf("the lender was silent for %s", job.FormatDuration(w.LostAfter)),
		})
	}
}
