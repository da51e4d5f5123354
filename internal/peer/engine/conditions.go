package engine

import (
	"time"

	"forage/scheduling"
)

// Sensed brings the facts about the peer's machine that decide whether the site lends just now.
type Sensed struct {
	DiskFull bool
	// Week is the local time since the week began.
	Week time.Duration
	// Today is the last local midnight.
	Today time.Time
	// OwnerIdle is how long the machine's owner has been away.
	OwnerIdle time.Duration
	// LikelyFreeFor is how long the owner will probably stay away, or 0.
	LikelyFreeFor time.Duration
}

// Conditions joins what was sensed with the admin's order to drain.
func (e Sensed) Conditions(drain scheduling.Drain) scheduling.Conditions {
	return scheduling.Conditions{
		Drain: drain, DiskFull: e.DiskFull, Week: e.Week, OwnerIdle: e.OwnerIdle,
		LikelyFreeFor: e.LikelyFreeFor,
	}
}

func (e Sensed) apply(c *Core, now scheduling.Time) {
	c.bookkeeper.setDate(e.Today)
	c.conditions = e.Conditions(c.conditions.Drain)
	c.site.Observe(now, c.conditions)
}

// Drain stores the admin's order to drain, or to resume, and obeys it. If the order cannot be stored, nothing changes.
func (c *Core) Drain(now scheduling.Time, order scheduling.Drain) error {
	if err := c.effects.Store.SetDrain(order); err != nil {
		return err
	}
	c.conditions.Drain = order
	c.site.Observe(now, c.conditions)
	return nil
}

// Reconfiguration is a config that has been read again.
type Reconfiguration struct {
	Config scheduling.Config
	// Sensed was read under the new config, which may sense the machine's owner in another way.
	Sensed Sensed
	// Adopt switches the rest of the peer to the new config. It is called on the loop, so no task can be admitted
	// under one config and confined under another. It is not called if the request fails.
	Adopt func()
}

// Reconfigure switches the whole site to a new config.
func (c *Core) Reconfigure(now scheduling.Time, change Reconfiguration) {
	change.Adopt()
	change.Sensed.apply(c, now)
	c.site.Reconfigure(now, change.Config)
	c.bookkeeper.setBudgets(change.Config.Policy.Budgets)
}
