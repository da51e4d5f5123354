package scheduling

import (
	"slices"

	"forage/job"
)

// reporter makes up for lost messages on the lender's side, as the watchdog does on the home's. It answers
// renewals, repeats results, and clears away what a home has stopped caring about.
type reporter struct {
	*core
	borrowers *borrowerTable
	offers    *offerTable
	requests  *requestTable
	loans     *loanTable

	// mayLackLoans says that the store was put back from a copy, so a task without a loan may have run all the same.
	mayLackLoans bool
}

func (rp *reporter) connected(site SiteID) {
	if b := rp.borrowers.find(site); b != nil && len(b.loans) > 0 {
		b.repeats = 0
		rp.report(b)
	}
}

// onRenewal brings the two sides' lists of tickets and attempts into line.
func (rp *reporter) onRenewal(from SiteID, renewal *Renewal) {
	b := rp.borrowers.findOrAdd(from)
	rp.requests.renew(b, renewal.Tickets)
	for i, open := range renewal.Attempts {
		// Both sides keep attempts in the order of binding, which mostly saves the look-up.
		var loan *loan
		if i < len(b.loans) && b.loans[i].Attempt == open.Attempt {
			loan = b.loans[i]
		} else {
			loan = rp.loans.findOf(from, open.Attempt)
		}
		if loan != nil {
			loan.homeIsUpToDate = open.Phase >= loan.phase && loan.Checkpoint.CID == ""
		} else {
			rp.disown(from, open)
		}
	}
	rp.report(b)
}

// disown answers for an attempt that the lender does not have.
func (rp *reporter) disown(home SiteID, open OpenAttempt) {
	if o := rp.offers.find(home, open.Offer); o != nil {
		rp.offers.close(o) // so that the Bind cannot start the task, should it still come
	}
	outcome := job.Outcome{Cause: job.CauseRecalled, Reason: "the lender does not have the task"}
	if rp.mayLackLoans {
		outcome.Started, outcome.Reason = true, "the lender was restored from a copy that lacks the task"
	}
	rp.loans.sendUnrecorded(home, open.Attempt, outcome)
}

// report tells a home of all its attempts here, except those that it has just shown to be up to date on.
func (rp *reporter) report(b *borrower) {
	report := &Report{}
	for _, loan := range b.loans {
		if loan.Outcome != nil {
			rp.loans.sendResult(loan)
		} else if !loan.homeIsUpToDate {
			report.Attempts = append(report.Attempts, loan.progress())
		}
		loan.homeIsUpToDate = false
	}
	b.reportedAt = rp.now
	rp.send(b.site, Message{Report: report})
}

// followUp ends a home's lapsed tickets and repeats its results. It also reports to a home that has stopped
// sending renewals, since that home may have given the attempts up for lost.
func (rp *reporter) followUp(b *borrower) {
	rp.requests.dropLapsed(b)
	for i := len(b.loans) - 1; i >= 0 && b.unacknowledged > 0; i-- {
		if loan := b.loans[i]; loan.Outcome != nil && rp.now >= loan.since+resultKept {
			rp.loans.discard(loan)
		}
	}
	ackIsOverdue := slices.ContainsFunc(b.loans, func(loan *loan) bool {
		return loan.Outcome != nil && rp.now >= loan.since+retryWait
	})
	if ackIsOverdue {
		b.repeats++
	}
	if ackIsOverdue || (len(b.loans) > 0 && rp.now >= b.reportedAt+ticketLease) {
		rp.report(b)
	}
	removed := rp.borrowers.removeIfUnused(b)
	if removed {
		return
	}
	if b.unacknowledged > 0 {
		rp.loans.expectAck(b)
	}
	rp.timers.setBy(&b.timer, rp.now+ticketLease)
}
