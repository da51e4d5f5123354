package scheduling

import (
	"math"
	"time"
)

// halfLife is how fast old favours are forgotten.
const halfLife = 7 * 24 * time.Hour

// Balance is the core-hours that this site has given to another, and taken from it. Both halve every week.
// Each site keeps its own books, so there is no bank to trust.
type Balance struct {
	Site         SiteID
	Given, Taken float64
	// Age is set by the store, as the time since the record was stored.
	Age time.Duration
}

// Balance returns the present balance with a site.
func (s *Site) Balance(now Time, site SiteID) Balance {
	b := s.core.ledger.balances[site]
	if b == nil {
		return Balance{Site: site}
	}
	b.decay(now)
	return b.Balance
}

// balance is the live record of a Balance.
type balance struct {
	Balance
	decayedTo Time
	changed   bool // it is listed in ledger.changed
}

// decay works in steps of an hour or more, since it is called far more often than it matters.
func (b *balance) decay(now Time) {
	if now >= b.decayedTo+time.Hour {
		factor := math.Exp2(-float64(now-b.decayedTo) / float64(halfLife))
		b.Given, b.Taken, b.decayedTo = b.Given*factor, b.Taken*factor, now
	}
}

// ledger has the balances. The site's lender books what it gives, and its home books what it takes.
type ledger struct {
	balances map[SiteID]*balance
	changed  []*balance
}

func (l *ledger) findOrAdd(site SiteID, now Time) *balance {
	b := l.balances[site]
	if b == nil {
		if l.balances == nil {
			l.balances = map[SiteID]*balance{}
		}
		b = &balance{Balance: Balance{Site: site}, decayedTo: now}
		l.balances[site] = b
	}
	return b
}

// edit returns a balance that is decayed up to now, and has it stored at the next flush.
func (l *ledger) edit(site SiteID, now Time) *balance {
	b := l.findOrAdd(site, now)
	b.decay(now)
	if !b.changed {
		b.changed, l.changed = true, append(l.changed, b)
	}
	return b
}

func (l *ledger) collectChanges(changes *Changes) {
	for _, b := range l.changed {
		b.changed, changes.Balances = false, append(changes.Balances, b.Balance)
	}
	l.changed = l.changed[:0]
}

func (l *ledger) restore(saved []Balance, now Time) {
	for _, record := range saved {
		b := l.findOrAdd(record.Site, now)
		b.Given, b.Taken, b.decayedTo = record.Given, record.Taken, now-record.Age
	}
}
