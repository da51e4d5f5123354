package engine

import (
	"time"

	"forage/job"
	"forage/scheduling"
)

// KeptBytes says how much the site stores for each site whose jobs it keeps.
type KeptBytes map[scheduling.SiteID]int64

func (e KeptBytes) apply(c *Core, now scheduling.Time) { c.site.KeptBytes(now, e) }

// RanElsewhere says that a task has ended of a job that another site keeps for this one.
type RanElsewhere struct {
	Keeper scheduling.SiteID
	Shape  job.Shape
	Took   time.Duration
}

func (e RanElsewhere) apply(c *Core, now scheduling.Time) {
	c.site.Borrowed(now, e.Keeper, e.Shape, e.Took)
}
