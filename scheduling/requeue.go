package scheduling

import (
	"errors"
	"slices"

	"forage/job"
)

// This file lets an owner stop a running task and have it run again with the files that it has written. Such an attempt is
// Salvaged although its task has not ended.

// ErrCannotRequeue refuses to requeue a task.
var ErrCannotRequeue = errors.New("the task is not running, is marked no-rerun, is of a gang, or has run too often")

// Requeue stops a running task, which waits again once its files are home.
func (s *Site) Requeue(now Time, id job.ID, index int) error {
	s.core.now = now
	jobs := s.home.jobs
	j := jobs.findOpen(id)
	if j == nil || j.tasks[index] == nil || j.Spec.NoRerun || j.Spec.NoRerunInPlace || j.gang != nil {
		return ErrCannotRequeue
	}
	t := j.tasks[index]
	if t.ended || len(t.attempts) >= maxBindings || !t.attempts[len(t.attempts)-1].open() {
		return ErrCannotRequeue
	}
	a := t.attempts[len(t.attempts)-1]
	a.Salvaged = true
	jobs.attemptChanged(a)
	jobs.send(a.Lender, Message{Stop: &Stop{Attempt: a.ID, Salvage: true}})
	jobs.contacts.expectAnswer(a.contact)
	return nil
}

// endRequeued reports whether an attempt that has just ended was requeued, and then deals with its task. The command may have
// exited before the order reached it, and that is no result.
func (at *attemptTracker) endRequeued(a *attempt) bool {
	t, o := a.task, a.Outcome
	if t.ended || !a.Salvaged {
		return false
	}
	a.Salvaged = false
	if o.Cause != job.CauseJob && o.Cause != job.CauseRecalled || t.hasOpenAttempt() {
		return false
	}
	o.Cause, o.Reason = job.CauseRecalled, "stopped in order to run again"
	at.results.bringBack(a)
	t.job.Running--
	at.jobs.waitAgainIfDelivered(t)
	return true
}

// waitAgainIfDelivered puts a task that has no attempt back in its queue, unless the next would miss the files of the last.
func (jt *jobTable) waitAgainIfDelivered(t *task) {
	if !t.ended && !t.hasOpenAttempt() && !t.isDelivering() && !slices.Contains(t.lot.again, t) {
		t.lot.again = append(t.lot.again, t)
	}
	jt.changed(t.job)
}

func (t *task) isDelivering() bool {
	return slices.ContainsFunc(t.attempts, func(a *attempt) bool { return a.Undelivered })
}
