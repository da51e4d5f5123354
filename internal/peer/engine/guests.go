package engine

import (
	"context"
	"slices"
	"time"

	"forage/scheduling"
)

// This file has what the admin sees of other sites' tasks, and does to them.

// Guest is a task of another site that has a slot here.
type Guest struct {
	scheduling.Guest
	// Held is the time since it got its slot.
	Held time.Duration
}

// Guests lists the other sites' tasks that have slots, the oldest first.
func (e *Engine) Guests(ctx context.Context) ([]Guest, error) {
	return query(ctx, e, func(c *Core, now scheduling.Time) (guests []Guest) {
		for _, guest := range c.site.Guests() {
			guests = append(guests, Guest{guest, now - guest.Since})
		}
		return guests
	})
}

// Bans lists those in force.
func (e *Engine) Bans(ctx context.Context) ([]scheduling.Ban, error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) []scheduling.Ban { return c.sanctions.Bans })
}

// ChangeSanctions has a function edit a copy of the site's sanctions, and then stores and enforces that. If either fails,
// nothing changes.
func (e *Engine) ChangeSanctions(ctx context.Context, edit func(*scheduling.Sanctions) error) error {
	return e.change(ctx, func(c *Core, now scheduling.Time) (effect, error) {
		next := scheduling.Sanctions{
			Bans: slices.Clone(c.sanctions.Bans), Kills: slices.Clone(c.sanctions.Kills),
			Reservations: slices.Clone(c.sanctions.Reservations),
		}
		err := edit(&next)
		if err == nil {
			err = c.effects.Store.SetSanctions(next)
		}
		if err == nil {
			c.sanctions = next
			c.site.Sanction(now, next)
		}
		return complete, err
	})
}
