package scheduling

import "time"

// contact is a home's record of one lender, which may be the site itself: the work that the lender has
// from this home, and what the home has learned of it first-hand.
type contact struct {
	site     SiteID
	tickets  []*ticket
	attempts []*attempt // the open ones, in the order of binding

	// load is the newest that came with the lender's own messages. It may be newer than gossip's.
	load   *Load
	loadAt Time

	// silence is how long the lender has had attempts and said nothing, counted up to countedTo.
	silence   time.Duration
	countedTo Time
	renewAt   Time  // when the next Renewal is due
	timer     timer // runs the watchdog's followUp

	awayUntil Time // a lender that could not be reached is not asked before this time
	distrust  distrust
	queued    queuedShapes
}

// follow adds an open attempt to the lender's. Silence counts only from the first of them.
func (c *contact) follow(a *attempt, now Time) {
	if len(c.attempts) == 0 {
		c.silence, c.countedTo = 0, now
	}
	a.contact, c.attempts = c, append(c.attempts, a)
}

// freshestLoad chooses between gossip and what the lender said first-hand, by the lender's own numbering.
// It also returns when that load was heard. The contact may be nil.
func (c *contact) freshestLoad(entry Entry) (*Load, Time) {
	if c != nil && c.load != nil && c.load.Seq > entry.Seq {
		return c.load, c.loadAt
	}
	return &entry.Load, entry.At
}

// contactTable has a contact for each lender that the home deals with, and sets their timers.
type contactTable struct {
	*core
	bySite map[SiteID]*contact
	onDue  func(*contact) // is called when a contact's timer fires
}

func (ct *contactTable) findOrAdd(site SiteID) *contact {
	c := ct.bySite[site]
	if c == nil {
		c = &contact{site: site, countedTo: ct.now, renewAt: ct.now + ct.renewPeriod()}
		c.timer.fire = func() { ct.onDue(c) }
		ct.bySite[site] = c
		ct.timers.set(&c.timer, c.renewAt)
	}
	return c
}

func (ct *contactTable) remove(c *contact) { delete(ct.bySite, c.site) }

// renewPeriod gives a lender several chances to speak before it counts as lost.
func (ct *contactTable) renewPeriod() time.Duration { return min(renewEvery, ct.LostAfter/3) }

// heard records that a message has come from a lender, with a load or with nil.
func (ct *contactTable) heard(site SiteID, load *Load) *contact {
	c := ct.findOrAdd(site)
	c.silence, c.countedTo, c.awayUntil = 0, ct.now, 0
	if load != nil && load.Backlog >= 0 && (c.load == nil || load.Seq > c.load.Seq) {
		c.load, c.loadAt = load, ct.now
	}
	return c
}

// expectAnswer has the watchdog look at a lender soon, in case the message just sent to it is lost.
func (ct *contactTable) expectAnswer(c *contact) {
	if c.site != ct.Site {
		ct.timers.setBy(&c.timer, ct.now+retryWait)
	}
}

// renewNow has a Renewal sent to a lender within this flush.
func (ct *contactTable) renewNow(c *contact) {
	c.renewAt = ct.now
	ct.timers.set(&c.timer, ct.now)
}
