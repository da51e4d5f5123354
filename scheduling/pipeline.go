package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// shortTask is the longest run time that is worth pipelining, since a task must find a slot within aheadWait.
const shortTask = aheadWait / 2

// pipeline keeps tasks that are bound here ahead of their slots. For short tasks, a lender accepts a few more than
// it has slots, so that no core idles during a network round trip. These tasks are not stored. After a crash the
// lender answers that it never started them, which is true.
type pipeline struct {
	*core
	loans *loanTable

	waiting    []*loan
	shortUntil Time // until then, some demand's tasks are known to be short
}

// smooth is a moving average that starts at the first sample. It never returns 0, which means "not measured".
func smooth(average, sample time.Duration) time.Duration {
	if average == 0 {
		return max(sample, 1)
	}
	return max(average+(sample-average)/4, 1)
}

// aheadLimit is how many tasks a demand may have in the pipeline: as many as its slots finish in two round trips.
func (d *demand) aheadLimit() int {
	if d.runTime == 0 || d.runTime >= shortTask || d.borrower.own {
		return 0
	}
	work := time.Duration(d.slots) * min(2*d.borrower.roundTrip, shortTask)
	return min(int((work+d.runTime/2)/d.runTime), 4*maxOfferSlots)
}

// measure records how long a task of a demand kept its slot.
func (p *pipeline) measure(d *demand, runTime time.Duration) {
	d.runTime = smooth(d.runTime, runTime)
	if d.runTime < shortTask {
		p.shortUntil = p.now + aheadWait
	}
}

func (p *pipeline) hasShortTasks() bool { return p.now < p.shortUntil }

// add keeps a bound task until a slot of one of the given kinds frees, or for aheadWait at most.
func (p *pipeline) add(loan *loan, kinds []bool) {
	loan.kinds = kinds
	loan.demand.ahead++
	p.waiting = append(p.waiting, loan)
	loan.timer = &timer{fire: func() { p.returnHome(loan, "no slot freed in time") }}
	p.timers.set(loan.timer, p.now+aheadWait)
}

// startEach calls start for each waiting task, oldest first, and takes out those for which it returns true.
func (p *pipeline) startEach(start func(*loan) bool) {
	p.waiting = slices.DeleteFunc(p.waiting, func(loan *loan) bool {
		started := start(loan)
		if started {
			p.stopWaiting(loan)
		}
		return started
	})
}

func (p *pipeline) stopWaiting(loan *loan) {
	loan.demand.ahead--
	p.timers.stop(loan.timer)
}

// returnHome gives a waiting task back unstarted.
func (p *pipeline) returnHome(loan *loan, reason string) {
	p.waiting = without(p.waiting, loan)
	p.stopWaiting(loan)
	p.loans.forget(loan)
	loan.demand.runTime = 0 // the measure was wrong, so no more tasks are invited until there is a new one
	p.loans.sendUnrecorded(loan.Home, loan.Attempt, job.Outcome{Cause: job.CauseRecalled, Reason: reason})
}

func (p *pipeline) returnAll(reason string) {
	for _, loan := range slices.Clone(p.waiting) {
		p.returnHome(loan, reason)
	}
}

func (p *pipeline) kindsChanged() {
	for _, loan := range p.waiting {
		loan.kinds = p.fittingKinds(loan.demand)
	}
}
