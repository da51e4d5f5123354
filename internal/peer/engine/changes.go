package engine

import (
	"context"

	"forage/job"
	"forage/scheduling"
)

// This file has the requests that change a site. Each returns nil only once its change is stored.

// Submit checks a submission and accepts it. It refuses with one of the errors in submit.go.
func (e *Engine) Submit(ctx context.Context, s *Submission) (warnings []string, err error) {
	return call(ctx, e, true, func(c *Core, now scheduling.Time) ([]string, error) {
		warnings, err := c.admit(s)
		if err == nil {
			c.Accept(now, s)
		}
		return warnings, err
	})
}

// Cancel ends a job and stops its attempts. It does nothing to a job that has ended.
func (e *Engine) Cancel(ctx context.Context, id job.ID) error {
	return change(ctx, e, func(c *Core, now scheduling.Time) error {
		c.Cancel(now, id)
		return nil
	})
}

// Release lets the tasks of a held job run. It does nothing to any other job.
func (e *Engine) Release(ctx context.Context, id job.ID) error {
	return change(ctx, e, func(c *Core, now scheduling.Time) error {
		c.site.Release(now, id)
		return nil
	})
}

// Retry runs the unsuccessful tasks of an ended job again. The rerun has the stored records of that job, and of those
// that were cancelled because of it. Retry refuses with a *StillOpenError or a *HopelessWaitError.
func (e *Engine) Retry(ctx context.Context, id job.ID, rerun *scheduling.Rerun) error {
	return change(ctx, e, func(c *Core, now scheduling.Time) error { return c.retry(now, id, rerun) })
}

// Drain stops the site from starting tasks, as far as the order says. An empty order resumes.
func (e *Engine) Drain(ctx context.Context, order scheduling.Drain) error {
	return change(ctx, e, func(c *Core, now scheduling.Time) error { return c.Drain(now, order) })
}

// Reconfigure switches the whole site to a new config.
func (e *Engine) Reconfigure(ctx context.Context, r Reconfiguration) error {
	return change(ctx, e, func(c *Core, now scheduling.Time) error {
		c.Reconfigure(now, r)
		return nil
	})
}
