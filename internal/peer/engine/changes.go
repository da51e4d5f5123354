package engine

import (
	"context"
	"time"

	"forage/job"
	"forage/scheduling"
)

// This file has the requests that change a site. Each returns nil only once its change can no longer be lost.

// Submit checks a submission and accepts it. It refuses with one of the errors in submit.go.
func (e *Engine) Submit(ctx context.Context, s *Submission) (warnings []string, err error) {
	err = e.change(ctx, func(c *Core, now scheduling.Time) (_ effect, err error) {
		if warnings, err = c.admit(s); err == nil {
			c.Accept(now, s)
		}
		return inCommit, err
	})
	return warnings, err
}

// Cancel ends a job or some of its tasks, and stops their attempts. It reports false if all of those had ended.
func (e *Engine) Cancel(ctx context.Context, id job.ID, order scheduling.Cancellation) (cancelled bool, err error) {
	err = e.change(ctx, func(c *Core, now scheduling.Time) (_ effect, err error) {
		cancelled, err = c.site.CancelTasks(now, id, order)
		return inCommitIf(cancelled), err
	})
	return cancelled, err
}

// Hold keeps a job's waiting tasks from starting. It does nothing to a job that has ended.
func (e *Engine) Hold(ctx context.Context, id job.ID) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) { return inCommitIf(c.site.Hold(now, id)), nil })
}

// Requeue stops a running task and has it run again, as scheduling.Site.Requeue does.
func (e *Engine) Requeue(ctx context.Context, id job.ID, task int) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		err := c.site.Requeue(now, id, task)
		return inCommitIf(err == nil), err
	})
}

// Amend changes an open job, as scheduling.Site.Amend does. It refuses with a *PlacementError.
func (e *Engine) Amend(ctx context.Context, id job.ID, amendment *job.Amendment, delay time.Duration) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		if err := c.site.Amend(now, id, amendment, delay); err != nil {
			return unchanged, &PlacementError{id, err}
		}
		return inCommit, nil
	})
}

// Release lets the tasks of a held job run. It does nothing to any other job.
func (e *Engine) Release(ctx context.Context, id job.ID) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) { return inCommitIf(c.site.Release(now, id)), nil })
}

func inCommitIf(changed bool) effect {
	if changed {
		return inCommit
	}
	return unchanged
}

// Retry runs unsuccessful tasks again. The rerun has the stored records of their job, and of those
// that were cancelled because of it. Retry refuses with a *StillOpenError or a *HopelessWaitError.
func (e *Engine) Retry(ctx context.Context, rerun *scheduling.Rerun) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) { return inCommit, c.retry(now, rerun) })
}

// GiveUpStopping stops waiting for lenders that are out of reach to confirm that a job's tasks have ended.
func (e *Engine) GiveUpStopping(ctx context.Context, id job.ID) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		return inCommitIf(c.site.GiveUpStopping(now, id)), nil
	})
}

// Drain stops the site from starting tasks, as far as the order says. An empty order resumes.
// It returns what NotLending would say afterwards.
func (e *Engine) Drain(ctx context.Context, order scheduling.Drain) (notLending string, err error) {
	err = e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		err := c.Drain(now, order)
		notLending = c.site.NotLending()
		return complete, err
	})
	return notLending, err
}

// Reconfigure switches the whole site to a new config.
func (e *Engine) Reconfigure(ctx context.Context, r Reconfiguration) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		c.Reconfigure(now, r)
		return complete, nil
	})
}
