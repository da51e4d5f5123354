package scheduling

import (
	"time"

	"forage/job"
)

// Use is what became of some allocated time.
type Use uint8

// The uses of allocated time.
const (
	// UseWork is a task that brought a result or a checkpoint, or that its home stopped. Only work counts in a Balance.
	UseWork Use = iota
	// UseEvicted is a task whose work the lender threw away, by an eviction or a failure.
	UseEvicted
	// UseIdle is what a pilot held, or a gang waited with, and no task used.
	UseIdle
	// UseReserved is the whole time of a reservation, whether tasks came or not. It counts as work does.
	UseReserved
)

// counts reports whether a use goes into a Balance.
func (u Use) counts() bool { return u == UseWork || u == UseReserved }

// Usage is one attempt's use of cores, or one pilot's lack of use, for the site's records.
type Usage struct {
	// Lent is set if the task ran here, and Site is then its home. Otherwise Site is its lender.
	Lent                 bool
	Site                 SiteID
	Owner, Organisations string
	CoreHours            float64
	GPUHours             float64
	Use                  Use
}

// Hours is an amount of allocated time.
type Hours struct {
	Cores float64 `cbor:"1,keyasint,omitempty"`
	GPUs  float64 `cbor:"2,keyasint,omitempty"`
}

func hoursOf(each job.Resources, nodes int, lasted time.Duration) Hours {
	return Hours{float64(each.Cores*nodes) * lasted.Hours(), float64(each.GPUs*nodes) * lasted.Hours()}
}

// useOf is the one rule by which both the lender and the home book an attempt, so that their records agree.
func useOf(outcome *job.Outcome, stoppedByHome bool) Use {
	if outcome.Cause == job.CauseJob || outcome.Checkpoint.CID != "" || (outcome.Cause == job.CauseRecalled && stoppedByHome) {
		return UseWork
	}
	return UseEvicted
}

// bookLent records time that this site has spent on a demand, which may be of its own home.
func (c *core) bookLent(d *demand, use Use, hours Hours) {
	home, shape := d.party()
	usage := Usage{true, home, shape.Owner, d.grant.Organisations, hours.Cores, hours.GPUs, use}
	c.out.Changes.Usage = append(c.out.Changes.Usage, usage)
	for _, budget := range d.budgets {
		budget.charge(use, hours)
	}
	if home != c.Site && use.counts() {
		c.ledger.edit(home, c.now).Given += hours.Cores
	}
}

// bookBorrowed records that a task of this site has run at a lender. If that was here, bookLent has recorded it.
func (c *core) bookBorrowed(lender SiteID, shape *job.Shape, use Use, took time.Duration) {
	if lender == c.Site {
		return
	}
	hours := hoursOf(shape.Resources, shape.Nodes, took)
	usage := Usage{false, lender, shape.Owner, shape.Organisations, hours.Cores, hours.GPUs, use}
	c.out.Changes.Usage = append(c.out.Changes.Usage, usage)
	if use.counts() {
		c.ledger.edit(lender, c.now).Taken += hours.Cores
	}
	if use.counts() && shape.KeptFor != "" { // the lender charges this site, which passes that on
		c.ledger.edit(SiteID(shape.KeptFor), c.now).Given += hours.Cores
	}
}

// bookLoan records the time for which a loan has had its slot, and returns that for its home to record too.
func (c *core) bookLoan(loan *loan, outcome *job.Outcome) time.Duration {
	d, p := loan.demand, loan.slot.worker.pilot
	held := min(c.now-loan.since, loan.Task.Time)
	if loan.Ran > 0 && outcome.Ran > 0 { // it may have ended long ago, while the peer was away
		held = min(held, outcome.Ran)
	}
	if p != nil && p.meter.hasEnded { // or with its batch job
		held = min(held, time.Duration(p.unbooked(c.now).Cores/float64(d.shape.TotalCores())*float64(time.Hour)))
	}
	hours := hoursOf(d.shape.Resources, d.shape.Nodes, held)
	if outcome.Prepaid {
		hours = Hours{}
	}
	c.bookLent(d, useOf(outcome, loan.stopping), hours)
	if p != nil {
		p.Booked = Hours{p.Booked.Cores + hours.Cores, p.Booked.GPUs + hours.GPUs}
		c.store(p)
	}
	return held
}

// meter follows how long a pilot's batch job has run. The batch system's own figure counts, where it is known.
type meter struct {
	isRunning, hasEnded bool
	startedAt           Time
}

// noteRunning takes the earliest start that the batch system or the worker has given.
func (p *pilot) noteRunning(now Time, ran time.Duration) {
	if m := &p.meter; !m.hasEnded && (!m.isRunning || now-ran < m.startedAt) {
		m.isRunning, m.startedAt = true, now-ran
	}
}

func (p *pilot) noteEnded(ran time.Duration) { p.meter, p.Ran = meter{hasEnded: true}, ran }

func (p *pilot) ran(now Time) time.Duration {
	if p.meter.isRunning {
		return max(p.Ran, now-p.meter.startedAt)
	}
	return p.Ran
}

// unbooked is what a pilot has been allocated, less what its tasks were booked for.
func (p *pilot) unbooked(now Time) Hours {
	all := hoursOf(p.allocation(), p.Shape.Nodes, p.ran(now))
	return Hours{max(all.Cores-p.Booked.Cores, 0), max(all.GPUs-p.Booked.GPUs, 0)}
}

// store has a pilot's record stored again. The tasks of one pilot often end together, and then share one record.
func (c *core) store(p *pilot) {
	p.Ran = p.ran(c.now)
	changes := &c.out.Changes
	if last := len(changes.Pilots) - 1; last >= 0 && changes.Pilots[last].ID == p.ID {
		changes.Pilots = changes.Pilots[:last]
	}
	changes.Pilots = append(changes.Pilots, p.Pilot)
}

// bookIdle records the rest of a pilot's allocation, for the owner that it was launched for.
func (c *core) bookIdle(p *pilot) {
	if idle := p.unbooked(c.now); idle != (Hours{}) {
		c.bookLent(p.demand, UseIdle, idle)
	}
}
