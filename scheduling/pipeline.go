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

	requests   []*request // those that have tasks waiting here
	shortUntil Time       // until then, some demand's tasks are known to be short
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
	if d.runTime == 0 || d.runTime >= shortTask || d.borrower.own || d.shape.Together || d.shape.Reservation != "" {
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

// add keeps a bound task until its request is given a slot, or for aheadWait at most.
func (p *pipeline) add(loan *loan, r *request) {
	loan.request, r.ahead = r, append(r.ahead, loan)
	loan.demand.ahead++
	if len(r.ahead) == 1 {
		p.requests = append(p.requests, r)
	}
	loan.timer = &timer{fire: func() { p.returnHome(loan, "no room came free in time") }}
	p.timers.set(loan.timer, p.now+aheadWait)
}

// withEndedRequests adds to a list of requests those that have ended, but still have tasks waiting here.
func (p *pipeline) withEndedRequests(requests []*request) []*request {
	for _, r := range p.requests {
		if r.ended {
			requests = append(slices.Clip(requests), r)
		}
	}
	return requests
}

// takeFirst takes out the task of a request that has waited longest.
func (p *pipeline) takeFirst(r *request) *loan {
	loan := r.ahead[0]
	p.stopWaiting(loan)
	return loan
}

func (p *pipeline) stopWaiting(loan *loan) {
	r := loan.request
	loan.request, r.ahead = nil, without(r.ahead, loan)
	loan.demand.ahead--
	if len(r.ahead) == 0 {
		p.requests = without(p.requests, r)
	}
	p.timers.stop(loan.timer)
}

// returnHome gives a waiting task back unstarted.
func (p *pipeline) returnHome(loan *loan, reason string) {
	p.stopWaiting(loan)
	p.loans.forget(loan)
	loan.demand.runTime = 0 // the measure was wrong, so no more tasks are invited until there is a new one
	p.loans.sendUnrecorded(loan.Home, loan.Attempt, job.Outcome{Cause: job.CauseRecalled, Reason: reason})
}

func (p *pipeline) returnAll(reason string) {
	for len(p.requests) > 0 {
		p.returnHome(p.requests[0].ahead[0], reason)
	}
}

func (p *pipeline) kindsChanged() {
	for _, r := range p.requests {
		r.kinds = p.fittingKinds(r.demand)
	}
}
