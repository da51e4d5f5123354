package engine

import (
	"context"
	"time"

	"forage/job"
	"forage/scheduling"
)

// Reserve begins to make a reservation, as scheduling.Site.Reserve does. Observers see the answer.
func (c *Core) Reserve(now scheduling.Time, record scheduling.Reservation) error {
	return c.site.Reserve(now, record)
}

// CancelReservation gives a reservation up, and reports whether it was open.
func (c *Core) CancelReservation(now scheduling.Time, id job.ID) bool {
	return c.site.CancelReservation(now, id)
}

// Reserve is Core.Reserve. It refuses with a *PlacementError.
func (e *Engine) Reserve(ctx context.Context, record scheduling.Reservation) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		if err := c.Reserve(now, record); err != nil {
			return unchanged, &PlacementError{record.ID(), err}
		}
		return inCommit, nil
	})
}

// CancelReservation is Core.CancelReservation.
func (e *Engine) CancelReservation(ctx context.Context, id job.ID) (wasOpen bool, err error) {
	err = e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		wasOpen = c.CancelReservation(now, id)
		return inCommitIf(wasOpen), nil
	})
	return wasOpen, err
}

// Pledges lists the parts of reservations that are at this site.
func (e *Engine) Pledges(ctx context.Context) ([]scheduling.Pledge, error) {
	return query(ctx, e, func(c *Core, now scheduling.Time) []scheduling.Pledge { return c.site.Pledges(now) })
}

// dater keeps a late commit, as after a stall, from postponing a reservation. The store counts each beginning from the commit.
type dater struct {
	// clock is nil in the simulator, where a step takes no time.
	clock       func() scheduling.Time
	countedFrom scheduling.Time
}

// recount makes the beginnings in some changes count from now.
func (d *dater) recount(changes *scheduling.Changes) {
	if d.clock == nil {
		return
	}
	passed := d.clock() - d.countedFrom
	d.countedFrom += passed
	bringNearer(changes.Pledges, changes.Reservations, passed)
}

// bringNearer takes time that has passed off the wait for each beginning.
func bringNearer(pledges []scheduling.Pledge, reservations []scheduling.Reservation, passed time.Duration) {
	for i := range pledges {
		pledges[i].BeginsIn -= passed
	}
	for i := range reservations {
		reservations[i].BeginsIn -= passed
	}
}
