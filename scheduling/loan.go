package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// loan is a lender's live record of an attempt. It waits in the pipeline if it has neither a slot nor an outcome.
type loan struct {
	Loan
	demand *demand
	// changed says that it is listed in loanTable.changed, and forgotten that it must not be stored after all.
	changed, forgotten bool

	// The runner keeps these.
	slot         *slot // from its start to its outcome
	phase        job.Phase
	since        Time          // when it started, and later when it got its outcome
	stagedIn     time.Duration // how long its command took to start
	stopping     bool          // its worker has been told to stop it
	salvages     bool          // its home wants its files all the same
	isReady      bool          // it is of a gang, and needs only the word to start
	isSanctioned bool          // it is banned or killed
	evictedFor   string        // the reason, if that was this lender's idea

	// The pipeline keeps these.
	request *request // which it came by, and whose turn it waits for
	timer   *timer

	homeIsUpToDate bool // the Renewal in hand shows that the home needs no report of it
}

func (l *loan) progress() Progress { return Progress{l.Attempt, l.phase, l.Checkpoint, l.isReady} }

// loanTable has the loans from their binding until their homes acknowledge the results, and has them stored.
type loanTable struct {
	*core
	borrowers *borrowerTable

	byAttempt    map[job.AttemptID]*loan
	changed      []*loan
	discarded    []job.AttemptID // have yet to be deleted from the store
	discardTimer timer
}

// add makes a loan in memory. It is stored only once it is marked as changed.
func (lt *loanTable) add(record Loan) *loan {
	b := lt.borrowers.of(record.Home, &record.Shape)
	loan := &loan{Loan: record, demand: lt.borrowers.demandFor(b, record.Shape), phase: job.PhaseBound, since: lt.now}
	loan.demand.loans++
	lt.byAttempt[record.Attempt], b.loans = loan, append(b.loans, loan)
	return loan
}

// restore adds a stored loan, and repeats its result if it has one.
func (lt *loanTable) restore(record Loan) *loan {
	loan := lt.add(record)
	if loan.Outcome != nil {
		loan.demand.borrower.unacknowledged++
		lt.sendResult(loan)
	}
	return loan
}

// findOf returns a loan if it is the given home's, so that no site can speak for another's task.
func (lt *loanTable) findOf(home SiteID, id job.AttemptID) *loan {
	if loan := lt.byAttempt[id]; loan != nil && loan.Home == home {
		return loan
	}
	return nil
}

// findOn returns a loan if it is running on the given worker.
func (lt *loanTable) findOn(worker WorkerID, id job.AttemptID) *loan {
	if loan := lt.byAttempt[id]; loan != nil && loan.Worker == worker && loan.Outcome == nil {
		return loan
	}
	return nil
}

// anyReads reports whether an unfinished task has a file among its inputs.
func (lt *loanTable) anyReads(cid string) bool {
	for _, loan := range lt.byAttempt {
		if loan.Outcome == nil && slices.ContainsFunc(loan.Task.Inputs, func(input job.Input) bool { return input.CID == cid }) {
			return true
		}
	}
	return false
}

// setOutcome has a loan's outcome stored and sent to its home.
func (lt *loanTable) setOutcome(loan *loan, outcome job.Outcome) {
	loan.Outcome = &outcome
	loan.demand.borrower.unacknowledged++
	lt.markChanged(loan)
	lt.sendResult(loan)
}

func (lt *loanTable) sendResult(loan *loan) {
	lt.send(loan.Home, Message{Result: &Result{Attempt: loan.Attempt, Outcome: *loan.Outcome}})
	if b := loan.demand.borrower; !b.own {
		lt.expectAck(b)
	}
}

// sendUnrecorded sends the result of a task that has no loan here and never can have. If the message is lost,
// the home's next Renewal gets an answer in its place.
func (lt *loanTable) sendUnrecorded(home SiteID, id job.AttemptID, outcome job.Outcome) {
	lt.send(home, Message{Result: &Result{Attempt: id, Outcome: outcome}})
}

// expectAck has the reporter repeat a home's results if they are not acknowledged soon.
func (lt *loanTable) expectAck(b *borrower) {
	lt.timers.setBy(&b.timer, lt.now+retryWait+backoff(b.repeats))
}

func (lt *loanTable) onAck(from SiteID, ack *Ack) {
	if loan := lt.findOf(from, ack.Attempt); loan != nil && loan.Outcome != nil {
		loan.demand.borrower.repeats = 0
		lt.discard(loan)
	}
}

// discard deletes a loan that has its outcome, from memory and soon from the store.
func (lt *loanTable) discard(loan *loan) {
	loan.demand.borrower.unacknowledged--
	lt.forget(loan)
	lt.discarded = append(lt.discarded, loan.Attempt)
	lt.timers.setBy(&lt.discardTimer, lt.now+discardWait)
}

// forget deletes a loan from memory.
func (lt *loanTable) forget(loan *loan) {
	b := loan.demand.borrower
	delete(lt.byAttempt, loan.Attempt)
	b.loans = without(b.loans, loan)
	loan.demand.loans--
	loan.forgotten = true
}

func (lt *loanTable) markChanged(loan *loan) {
	if !loan.changed {
		loan.changed = true
		lt.changed = append(lt.changed, loan)
	}
}

func (lt *loanTable) collectChanges(changes *Changes) {
	for _, loan := range lt.changed {
		loan.changed = false
		if !loan.forgotten {
			changes.Loans = append(changes.Loans, loan.Loan)
		}
	}
	clear(lt.changed)
	lt.changed = lt.changed[:0]
	// A deletion waits a little for a commit to join. If a crash loses it, the result is only repeated.
	if len(lt.discarded) > 0 && (!changes.Empty() || lt.now >= lt.discardTimer.at) {
		changes.LoansDone, lt.discarded = append(changes.LoansDone, lt.discarded...), lt.discarded[:0]
		lt.timers.stop(&lt.discardTimer)
	}
}
