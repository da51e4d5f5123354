package engine

import (
	"time"

	"forage/scheduling"
)

// members is what a Core knows of the other sites.
type members struct {
	view *scheduling.View
	// expelled are the sites whose membership has ended. Whatever they had sent before that is ignored too.
	expelled map[scheduling.SiteID]bool
}

// Connected says that a site can be reached, and that earlier messages to it may have been lost.
type Connected struct{ Site scheduling.SiteID }

func (e Connected) apply(c *Core, now scheduling.Time) {
	if !c.members.expelled[e.Site] {
		c.site.Connected(now, e.Site)
	}
}

// Disconnected says that a site cannot be reached.
type Disconnected struct{ Site scheduling.SiteID }

func (e Disconnected) apply(c *Core, now scheduling.Time) { c.site.Disconnected(now, e.Site) }

// Received brings messages from another site, in the order in which they were sent.
type Received struct {
	From     scheduling.SiteID
	Messages []scheduling.Message
}

func (e Received) apply(c *Core, now scheduling.Time) {
	if c.members.expelled[e.From] {
		return
	}
	for _, message := range e.Messages {
		if err := c.site.Receive(now, e.From, message); err != nil {
			c.effects.Network.Malformed(e.From, err)
		}
	}
}

// Unsendable says that the Network has dropped a message because it is too large.
type Unsendable struct {
	Envelope scheduling.Envelope
	Err      error
}

func (e Unsendable) apply(c *Core, now scheduling.Time) {
	c.site.Unsendable(now, e.Envelope, e.Err.Error())
}

// Heard brings another site's summary, which gossip first delivered Age ago.
type Heard struct {
	Summary *scheduling.Summary
	Age     time.Duration
}

func (e Heard) apply(c *Core, now scheduling.Time) {
	if c.members.expelled[e.Summary.Site] {
		return
	}
	summary := underName(e.Summary, c.effects.Network.Name(e.Summary.Site))
	old, known := c.members.view.Get(summary.Site)
	isNews := c.members.view.Hear(summary, now-e.Age)
	if known && old.Name != summary.Name {
		c.renamed(now)
		isNews = true
	}
	if isNews {
		c.site.Reconsider(now)
	}
	c.site.Notice(now, summary.Site)
}

// Noticed takes the place of Heard for sites that share a view, which has the new summary already.
type Noticed struct{ Site scheduling.SiteID }

func (e Noticed) apply(c *Core, now scheduling.Time) { c.site.Notice(now, e.Site) }

// MembersChanged says that a site has joined, left or been revoked. It carries no list. The Core asks the Network
// for the present state, so that two such events which overtake each other still end in the truth.
type MembersChanged struct{}

func (MembersChanged) apply(c *Core, now scheduling.Time) {
	expelled := map[scheduling.SiteID]bool{}
	for _, site := range c.effects.Network.Excluded() {
		expelled[site] = true
		if !c.members.expelled[site] {
			c.site.Expel(now, site)
		}
	}
	c.members.expelled = expelled

	// A site goes by another name while a second member claims the same one.
	renamed := false
	for _, entry := range c.members.view.Entries() {
		if name := c.effects.Network.Name(entry.Site); name != entry.Name {
			c.members.view.Put(underName(entry.Summary, name), entry.At)
			renamed = true
		}
	}
	if renamed {
		c.renamed(now)
		c.site.Reconsider(now)
	}
}

// renamed has all that goes by a site's name worked out again.
func (c *Core) renamed(now scheduling.Time) {
	c.site.Renamed(now)
	c.bookkeeper.setBudgets(c.bookkeeper.budgets) // a budget names a site, so it may now cover other usage
}

// ApprovalsChanged says that the policy's Unapproved has a new answer for a site.
type ApprovalsChanged struct{ Site scheduling.SiteID }

func (e ApprovalsChanged) apply(c *Core, now scheduling.Time) { c.site.Reapproved(now, e.Site) }

// underName returns a summary with the given name. Summaries are shared, so one with another name is copied.
func underName(summary *scheduling.Summary, name string) *scheduling.Summary {
	if summary.Name == name {
		return summary
	}
	renamed := *summary
	renamed.Name = name
	return &renamed
}

// announce makes the scheduler issue summaries from now on.
type announce struct{}

func (announce) apply(c *Core, _ scheduling.Time) { c.site.Announce() }
