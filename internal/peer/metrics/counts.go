// Package metrics counts what a peer does, and writes that for Prometheus.
//
// There are two sources. Counts holds the totals since the start: the peer shows it every output of the scheduler,
// and Driver adds the calls of the batch system. A Reading is the site's present state, which the peer gathers for
// each scrape. Serve turns both into Prometheus's format (scrape.go).
//
// Counting runs on the scheduler's loop, so it is only a few additions under one mutex. Prometheus's own types are
// made only during a scrape.
package metrics

import (
	"maps"
	"math/big"
	"sync"
	"time"

	"forage/job"
	"forage/scheduling"
)

// The parts that a site plays in an attempt.
const (
	borrowed = "borrowed"
	lent     = "lent"
	own      = "own"
)

// Counts are a peer's totals since its start. The zero value is ready, and safe for concurrent use.
type Counts struct {
	mu sync.Mutex
	totals
	// open has the jobs that were submitted since the start, and have not ended.
	open map[job.ID]*submission
	// counted has the ended attempts that are not yet settled. Each is stored again when its task ends, and must
	// not count twice.
	counted map[job.AttemptID]bool
}

type totals struct {
	submitted, tickets, offers, refusals int

	attempts    map[ending]int
	coreSeconds map[string]float64
	ended       map[scheduling.SiteID]Ended
	waits       histogram
	commands    map[string]command
}

// ending is the two labels under which an ended attempt is counted.
type ending struct{ role, outcome string }

// Ended counts the attempts that have ended between this site and another.
type Ended struct{ Lent, Borrowed int }

// submission is what is needed to measure how long each task of an open job waited.
type submission struct {
	at      time.Time
	array   job.Array
	started big.Int // has a bit set for each task that has begun to run
}

// command sums up the calls of one batch command.
type command struct {
	times    histogram
	failures int
}

// buckets are the upper bounds, in seconds, of every histogram.
var buckets = [...]float64{0.01, 0.1, 0.3, 1, 3, 10, 30, 60, 300, 900, 3600, 4 * 3600, 24 * 3600}

type histogram struct {
	count  uint64
	sum    float64
	within [len(buckets)]uint64
}

func (h *histogram) add(took time.Duration) {
	h.count++
	h.sum += took.Seconds()
	for i, bound := range buckets {
		if took.Seconds() <= bound {
			h.within[i]++
		}
	}
}

// lock takes mu, and makes the maps on first use.
func (c *Counts) lock() {
	c.mu.Lock()
	if c.attempts == nil {
		c.attempts, c.coreSeconds = map[ending]int{}, map[string]float64{}
		c.ended, c.commands = map[scheduling.SiteID]Ended{}, map[string]command{}
		c.open, c.counted = map[job.ID]*submission{}, map[job.AttemptID]bool{}
	}
}

// Observe counts what the scheduler of the site self has decided.
func (c *Counts) Observe(self scheduling.SiteID, out *scheduling.Output, now time.Time) {
	c.lock()
	defer c.mu.Unlock()
	c.observeJobs(&out.Changes, now)
	c.observeAttempts(self, &out.Changes)
	for _, use := range out.Changes.Usage {
		if use.Use != scheduling.UseWork {
			continue
		}
		role := borrowed
		if use.Site == self {
			role = own
		} else if use.Lent {
			role = lent
		}
		c.coreSeconds[role] += use.CoreHours * time.Hour.Seconds()
	}
	for i := range out.Send {
		switch m := &out.Send[i].Message; {
		case m.Ticket != nil:
			c.tickets++
		case m.Offer != nil:
			c.offers++
		case m.Answer != nil && m.Answer.Standing == scheduling.Refused:
			c.refusals++
		}
	}
}

func (c *Counts) observeJobs(changes *scheduling.Changes, now time.Time) {
	for _, j := range changes.Jobs {
		c.submitted++
		c.open[j.ID] = &submission{at: now, array: j.Spec.Array}
	}
	for i := range changes.Attempts {
		a := &changes.Attempts[i]
		s := c.open[a.ID.Job]
		if s == nil || a.Phase < job.PhaseRunning || (a.Outcome != nil && !a.Outcome.Started) {
			continue
		}
		if position, _ := s.array.Position(a.ID.Task); s.started.Bit(position) == 0 {
			s.started.SetBit(&s.started, position, 1)
			c.waits.add(now.Sub(s.at))
		}
	}
	for i := range changes.Tallies {
		if tally := &changes.Tallies[i]; tally.State.Ended() {
			delete(c.open, tally.Job)
		}
	}
}

func (c *Counts) observeAttempts(self scheduling.SiteID, changes *scheduling.Changes) {
	for i := range changes.Attempts {
		a := &changes.Attempts[i]
		if a.Phase != job.PhaseEnded || a.Outcome == nil || a.Past {
			continue
		}
		if !c.counted[a.ID] {
			c.end(self, a.Lender, borrowed, a.Outcome)
		}
		c.counted[a.ID] = true
		if a.Settled() {
			delete(c.counted, a.ID)
		}
	}
	for i := range changes.Loans {
		if loan := &changes.Loans[i]; loan.Outcome != nil && loan.Home != self {
			c.end(self, loan.Home, lent, loan.Outcome)
		}
	}
}

// end counts an attempt between this site and another, which may be this site too.
func (c *Counts) end(self, other scheduling.SiteID, role string, outcome *job.Outcome) {
	ended := c.ended[other]
	switch {
	case other == self:
		role = own
	case role == lent:
		ended.Lent++
	default:
		ended.Borrowed++
	}
	c.ended[other] = ended
	c.attempts[ending{role, outcomeName(outcome)}]++
}

var outcomeNames = [...]string{"succeeded", "failed", "site_failed", "evicted", "recalled"}

func outcomeName(o *job.Outcome) string {
	switch {
	case o.Succeeded():
		return "succeeded"
	case o.Cause == job.CauseJob:
		return "failed"
	case o.Cause == job.CauseSite:
		return "site_failed"
	}
	return string(o.Cause)
}

// Command counts one call of the batch system.
func (c *Counts) Command(name string, took time.Duration, failed bool) {
	c.lock()
	defer c.mu.Unlock()
	calls := c.commands[name]
	calls.times.add(took)
	if failed {
		calls.failures++
	}
	c.commands[name] = calls
}

// Ended returns the counts by site.
func (c *Counts) Ended() map[scheduling.SiteID]Ended { return c.snapshot().ended }

func (c *Counts) snapshot() totals {
	c.lock()
	defer c.mu.Unlock()
	t := c.totals
	t.attempts, t.coreSeconds = maps.Clone(t.attempts), maps.Clone(t.coreSeconds)
	t.ended, t.commands = maps.Clone(t.ended), maps.Clone(t.commands)
	return t
}
