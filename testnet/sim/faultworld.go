package sim

import (
	"fmt"
	"slices"
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

func (r *faultRun) carry(from, to *peer, m *scheduling.Message, deliver func()) {
	if r.cut[[2]int{from.index, to.index}] > 0 || r.chance(r.loss) {
		r.tally.LostMessages++
		return
	}
	fromLender := m.Answer != nil || m.Offer != nil || m.Report != nil || m.Result != nil
	for again := true; again; again = r.chance(r.repeat) {
		delay := 25 * time.Millisecond
		if r.chance(r.late) {
			delay += r.upTo([]time.Duration{100 * time.Millisecond, 10 * time.Second, longestDelay}[r.rand.IntN(3)])
		}
		r.after(delay, func() {
			if fromLender && !to.paused {
				r.heardAt[[2]int{to.index, from.index}] = to.now()
			}
			deliver()
		})
	}
}

func (r *faultRun) gossip(from *peer, summary *scheduling.Summary) {
	for _, w := range from.machines.workers {
		r.history.Look(string(w.ID), from.now())
	}
	for _, to := range r.peers {
		if to != from && r.cut[[2]int{from.index, to.index}] == 0 && !r.chance(r.loss) {
			to.post(engine.Heard{Summary: summary})
		}
	}
}

func (r *faultRun) behaviour(w *worker, loan *scheduling.Loan) (time.Duration, job.Outcome) {
	p := w.peer
	if r.lacking[loan.Attempt.Job]>>p.index&1 == 1 {
		return time.Millisecond, job.Outcome{Cause: job.CauseJob, Started: true, ExitCode: []int{1, 127}[p.index%2]}
	}
	if r.isBroken(w) || r.chance(r.siteFailure) {
		return r.upTo(time.Second), job.Outcome{Cause: job.CauseSite, Started: r.rand.IntN(2) == 0, Reason: "the site is broken"}
	}
	outcome := job.Outcome{Cause: job.CauseJob, Started: true, ExitCode: r.rand.IntN(20) / 19}
	if r.rand.IntN(3) == 0 {
		outcome.Outputs = "outputs"
	}
	runTime := r.runTimes[loan.Attempt.Job]
	return runTime/2 + r.upTo(runTime), outcome
}

func (r *faultRun) survives(p *peer) bool {
	if r.chance(r.crash) {
		r.kill(p, r.upTo(20*time.Second))
	}
	return p.isUp()
}

func (r *faultRun) stored(p *peer, changes *scheduling.Changes) {
	for _, j := range changes.Jobs {
		r.tally.Jobs++
		r.history.Accepted(j.ID, j.Spec.Array.Count(), j.Spec.NoRerun)
		r.history.Awaits(j.ID, j.Spec.After)
		r.acceptedPlan(p, j)
	}
	r.storedPlans(p, changes)
	r.history.At(r.now)
	for _, a := range changes.Attempts {
		if a.Lost && !r.lost[a.ID] {
			r.tally.GivenUp++
			r.history.GaveUp(a.ID, p.now()-r.heardAt[[2]int{p.index, r.byID[a.Lender].index}])
		}
		r.lost[a.ID] = a.Lost
		if a.Final {
			r.history.Result(a.ID, a.Outcome)
		} else if o := a.Outcome; o != nil && o.Cause == job.CauseJob && o.ExitCode != 0 {
			r.history.Died(a.ID) // The home may blame the site for this failure, and run the task again.
		}
	}
	for _, tally := range changes.Tallies {
		if tally.State == job.Cancelled && r.cancelled[tally.Job] {
			r.history.Cancelled(tally.Job)
		}
		r.history.State(tally.Job, tally.State)
	}
	r.tally.Pilots += len(changes.PilotsDone) // a record is stored many times, and removed once
	r.gathered += len(changes.Gathered)
}

func (r *faultRun) workerStarted(w *worker) { r.history.Worker(string(w.ID), w.Size) }

func (r *faultRun) started(w *worker, loan *scheduling.Loan) {
	r.tally.Starts++
	if loan.Home != w.peer.id() {
		r.tally.Forwarded++
	}
	if slices.ContainsFunc(loan.Task.Inputs, func(input job.Input) bool { return input.CID == "" }) {
		r.misstarted = append(r.misstarted, fmt.Errorf("attempt %s started before its inputs were gathered", loan.Attempt))
	}
	if r.origins[loan.Attempt.Job] == w.peer {
		r.misstarted = append(r.misstarted, fmt.Errorf("attempt %s started at the site that its job is kept for", loan.Attempt))
	}
	if loan.Pledge != 0 {
		r.tally.ReservedStarts++
	}
	r.history.At(r.now)
	r.history.Started(loan.Attempt, string(w.ID), loan.Task.Resources)
}

func (r *faultRun) ended(_ *worker, loan *scheduling.Loan, outcome *job.Outcome) {
	r.history.At(r.now)
	if outcome != nil && outcome.Cause == job.CauseJob {
		r.history.Exited(loan.Attempt, outcome.ExitCode)
	} else {
		r.history.Died(loan.Attempt)
	}
}
