package scheduling

import (
	"fmt"

	"forage/job"
)

// intake receives the tasks that a home binds to an offer. It checks each one, and starts it, queues it in the
// pipeline or sends it back.
type intake struct {
	*core
	sanctions *sanctionTable
	musters   *musterTable
	workers   *workerTable
	offers    *offerTable
	requests  *requestTable
	loans     *loanTable
	pipeline  *pipeline
	runner    *runner
}

func (in *intake) onBind(from SiteID, bind *Bind) {
	o := in.offers.find(from, bind.Offer)
	if o == nil {
		for _, binding := range bind.Bindings {
			if in.loans.findOf(from, binding.Attempt) == nil { // otherwise this Bind is a repeat
				in.loans.sendUnrecorded(from, binding.Attempt, job.Outcome{Cause: job.CauseRecalled, Reason: "it reached the site too late"})
			}
		}
		return
	}
	r, d := o.request, o.request.demand
	if r.gang == nil {
		d.borrower.roundTrip = smooth(d.borrower.roundTrip, in.now-o.madeAt)
	}
	slots, ahead := in.offers.take(o), o.ahead
	for i := range bind.Bindings {
		binding := &bind.Bindings[i]
		if in.loans.findOf(from, binding.Attempt) != nil {
			continue
		}
		if outcome, rejected := in.check(binding, d, len(slots)+ahead); rejected {
			in.loans.sendUnrecorded(from, binding.Attempt, outcome)
			continue
		}
		loan := in.loans.add(Loan{Attempt: binding.Attempt, Home: from, Shape: d.shape, Task: binding.Task, Account: d.account})
		switch {
		case len(slots) == 0:
			ahead--
			in.pipeline.add(loan, r)
		case in.musters.isStillGood(slots[0]):
			in.runner.start(loan, slots[0])
			slots = slots[1:]
		default: // the worker has gone down or been claimed since the offer, and another may have room
			in.workers.freeSlot(slots[0])
			slots = slots[1:]
			in.pipeline.add(loan, r)
			if r.gang != nil {
				in.pipeline.returnHome(loan, "the slot that was set aside for it has gone")
			}
		}
	}
	for _, s := range slots {
		in.workers.freeSlot(s)
	}
	// Any offers that crossed this Bind on the way still count against the tasks that remain.
	in.requests.setWant(r, bind.Left)
}

// check returns the outcome of a task that the lender will not take. The parameter places counts the offer's
// slots that are still unused.
func (in *intake) check(binding *Binding, d *demand, places int) (outcome job.Outcome, rejected bool) {
	// An invalid task would be invalid anywhere. It fails as a command that cannot run does, and not as a fault of this site.
	if err := binding.Task.Validate(); err != nil {
		const notExecutable = 126
		return job.Outcome{Cause: job.CauseJob, ExitCode: notExecutable, Reason: fmt.Sprintf("%.1000s", err)}, true
	}
	if outcome, killed := in.sanctions.outcomeIfKilled(d.borrower.site, binding.Attempt); killed {
		return outcome, true
	}
	var problem string
	switch {
	case places == 0:
		problem = "the site had no room for it"
	case !binding.Task.Within(d.shape.Needs) || (d.shape.Divisible && binding.Task.Checkpoint == nil):
		problem = "it needs more than was asked for"
	case d.shape.Together != (binding.Task.Lease > 0) || binding.Task.Lease > maxGangLease:
		problem = "its lease cannot be used"
	case binding.Task.Dir != "" && !d.borrower.own:
		problem = "only a site's own tasks may run in place"
	case len(binding.Attempt.Job) > maxOwnerBytes || in.loans.byAttempt[binding.Attempt] != nil:
		problem = "its ID cannot be used"
	default:
		return job.Outcome{}, false
	}
	return job.Outcome{Cause: job.CauseSite, Reason: "the lender refused the task: " + problem}, true
}
