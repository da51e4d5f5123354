package scheduling

import (
	"math/rand/v2"
	"time"
)

// core is the surroundings that every part of a site works in: the settings, the time, the random
// numbers and the output. Each part embeds it. It leads to no part, so it gives them no way to each other.
type core struct {
	Config
	// self describes this site to its own users, and lent to guests. Neither has a load, and both have all kinds in order.
	self, lent *Summary
	now        Time
	rand       *rand.Rand

	// shortcomings are those of the site's kinds, by name.
	shortcomings map[string]Shortcoming

	timers  timers
	matcher matcher
	ledger  ledger

	out Output
	// loopback has the messages between this site's own home and lender. They are delivered within the flush.
	loopback []Message

	// cached has the CIDs of the files here that are large enough to count in placement.
	cached map[string]bool
	// rate is the speed of this site's recent transfers in bytes a second, or 0.
	rate float64
	// batchDelay is how long this site's batch system has lately taken to start a worker on idle nodes, or 0.
	batchDelay time.Duration
}

// describeSelf makes a new summary, because the last one may be shared and must not change.
func (c *core) describeSelf() {
	c.self = &Summary{Site: c.Site, Name: c.Name, Kinds: c.kindsSeenBy(false), Capabilities: c.Capabilities}
	c.lent = &Summary{Site: c.Site, Name: c.Name, Kinds: c.kindsSeenBy(true), Capabilities: c.Capabilities}
	for i := range c.Kinds {
		if len(c.Kinds[i].Routes) > 0 {
			c.self.Kinds[i].forGuests = &c.lent.Kinds[i]
		}
	}
}

// selfFor returns the site as guests see it, or as its own users do.
func (c *core) selfFor(guests bool) *Summary {
	if guests {
		return c.lent
	}
	return c.self
}

func (c *core) send(to SiteID, m Message) {
	if to == c.Site {
		c.loopback = append(c.loopback, m)
		return
	}
	c.out.Send = append(c.out.Send, Envelope{To: to, Message: m})
}
