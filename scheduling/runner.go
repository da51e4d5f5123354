package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// runner starts and stops loans on workers, and turns what the workers say into reports and results for the homes.
type runner struct {
	*core
	sanctions *sanctionTable
	calendar  *calendar
	workers   *workerTable
	health    *machineHealth
	requests  *requestTable
	loans     *loanTable
	pipeline  *pipeline
}

// start has a loan stored and then run in a slot.
func (rn *runner) start(loan *loan, s *slot) {
	loan.Worker, loan.GPUs = s.worker.ID, s.worker.freeGPUs(loan.Task.GPUs)
	loan.HomeSystem = rn.usesHomeSystem(&loan.Task, &rn.Kinds[s.worker.kind])
	loan.IsGamble = s.isGamble
	if s.pledge != nil {
		loan.Pledge = s.pledge.ID
	} else if loan.Shape.Divisible {
		rn.shorten(loan, s.worker)
	}
	spaceCheckpoints(&loan.Task, s.worker.outlookFor(loan.demand).LikelyFreeFor)
	rn.occupy(loan, s)
	rn.loans.markChanged(loan)
	rn.out.Start = append(rn.out.Start, loan.Loan)
	// The home would otherwise recall a task that is busy fetching.
	if len(loan.Task.Inputs)+len(loan.Task.Mounts) > 0 || loan.HomeSystem || loan.Shape.Together {
		rn.progressed(loan.Worker, loan.Attempt, job.PhaseStaging)
	}
}

// shorten cuts the time limit of a task that keeps checkpoints down to what the kind, the policy and the worker allow.
func (rn *runner) shorten(loan *loan, w *worker) {
	limit := loan.Task.Time
	bound := func(to time.Duration) {
		if to > 0 {
			limit = min(limit, to)
		}
	}
	bound(rn.Kinds[w.kind].MaxTime)
	if !loan.demand.borrower.own {
		bound(rn.Policy.MaxTime)
	}
	if w.pilot != nil {
		bound(w.deadline - rn.now)
	}
	loan.Task.Time, loan.Task.Divided = limit, limit < loan.Task.Time
}

func (rn *runner) occupy(loan *loan, s *slot) {
	loan.slot, loan.since = s, rn.now
	s.loan, s.until, s.worker.used = loan, rn.now+loan.Task.Time, true
}

// restore puts a stored loan that has no outcome back on its worker.
func (rn *runner) restore(loan *loan, w *worker) {
	// The phase is not stored. The worker will repeat it, and meanwhile a recall must not take the task for unstarted.
	loan.phase = job.PhaseStaging
	rn.occupy(loan, rn.workers.reserveSlot(w, loan.demand))
	loan.since -= loan.Ran
	loan.slot.until, loan.slot.isGamble = loan.slot.until-loan.Ran, loan.IsGamble
	rn.calendar.restore(loan.slot, loan.Pledge)
}

// reconcile repeats the orders that a reconnected worker may have missed, and stops its attempts that have no loan.
func (rn *runner) reconcile(w *worker, attempts []job.AttemptID) {
	for _, s := range w.slots {
		switch {
		case s.loan == nil:
		case s.loan.stopping:
			rn.stop(s.loan, s.loan.evictedFor)
		case !slices.Contains(attempts, s.loan.Attempt):
			rn.out.Start = append(rn.out.Start, s.loan.Loan)
		}
	}
	for _, id := range attempts {
		if rn.loans.findOn(w.ID, id) == nil {
			rn.out.Stop = append(rn.out.Stop, Halt{Worker: w.ID, Attempt: id})
		}
	}
}

func (rn *runner) progressed(worker WorkerID, id job.AttemptID, phase job.Phase) {
	if loan := rn.loans.findOn(worker, id); loan != nil && phase > loan.phase && phase < job.PhaseEnded {
		if loan.phase < job.PhaseRunning && loan.Ran == 0 {
			loan.stagedIn = rn.now - loan.since
		}
		loan.phase = phase
		rn.report(loan)
	}
}

func (rn *runner) checkpointed(worker WorkerID, id job.AttemptID, checkpoint job.Checkpoint) {
	loan := rn.loans.findOn(worker, id)
	if loan != nil && checkpoint.Ran > loan.Checkpoint.Ran && validateCheckpoint(checkpoint) == nil {
		loan.Checkpoint = checkpoint
		rn.loans.markChanged(loan)
		rn.report(loan)
	}
}

func (rn *runner) report(loan *loan) {
	rn.send(loan.Home, Message{Report: &Report{Attempts: []Progress{loan.progress()}}})
}

func (rn *runner) finished(worker WorkerID, id job.AttemptID, outcome job.Outcome) {
	rn.out.Release = append(rn.out.Release, WorkerAttempt{worker, id})
	loan := rn.loans.findOn(worker, id)
	if loan == nil {
		return
	}
	if err := validateOutcome(&outcome); err != nil {
		outcome = job.Outcome{Cause: job.CauseSite, Started: true, Reason: "the worker sent a " + err.Error()}
	}
	if outcome.Cause == job.CauseRecalled && loan.evictedFor != "" { // the worker knows only that it was told to stop
		outcome.Cause, outcome.Reason = job.CauseEvicted, loan.evictedFor
	}
	isLarge := loan.Task.LeaveOver > 0 && outcome.OutputBytes >= loan.Task.LeaveOver
	outcome.Left = isLarge && outcome.Outputs != "" && !loan.demand.borrower.own
	// Failures are often quick. If they counted as short tasks, the pipeline would run through a whole array.
	if outcome.Succeeded() {
		rn.pipeline.measure(loan.demand, rn.now-loan.since)
	}
	rn.end(loan, outcome)
}

// end frees a loan's slot, books its use, and sends its result.
func (rn *runner) end(loan *loan, outcome job.Outcome) {
	b := loan.demand.borrower
	outcome = rn.health.judge(loan, outcome)
	outcome.Killed = false
	if asKilled, killed := rn.sanctions.outcomeIfKilled(loan.Home, loan.Attempt); killed && !outcome.Succeeded() {
		outcome.Cause, outcome.ExitCode, outcome.Reason = asKilled.Cause, asKilled.ExitCode, asKilled.Reason
		outcome.Killed, outcome.Passed = true, ""
	}
	if outcome.Succeeded() {
		outcome.Checkpoint = job.Checkpoint{}
	} else if outcome.Checkpoint.CID == "" {
		outcome.Checkpoint = loan.Checkpoint
	}
	outcome.Held, outcome.Prepaid = 0, loan.Pledge != 0 && loan.slot.worker.pilot == nil
	if outcome.Started {
		outcome.Held = rn.bookLoan(loan, &outcome)
	} else if loan.Shape.Together {
		rn.bookWait(loan.slot, loan.since)
	}
	rn.workers.freeSlot(loan.slot)
	loan.slot, loan.since = nil, rn.now
	rn.loans.setOutcome(loan, outcome)
	if b.unacknowledged >= maxUnacknowledged {
		rn.requests.handBackAll(b)
	}
	if b.expelled {
		rn.loans.discard(loan)
	}
}

// endAllOn ends the loans of a worker that has gone.
func (rn *runner) endAllOn(w *worker, outcome job.Outcome) {
	for _, s := range slices.Clone(w.slots) {
		if s.loan != nil {
			rn.end(s.loan, outcome)
		}
	}
}

// endAllOf gets rid of all of a home's loans, at whatever stage they are.
func (rn *runner) endAllOf(b *borrower, reason string) {
	for _, loan := range slices.Clone(b.loans) {
		switch {
		case loan.Outcome != nil:
			rn.loans.discard(loan)
		case loan.slot == nil:
			rn.pipeline.returnHome(loan, reason)
		default:
			rn.stop(loan, reason)
		}
	}
}

func (rn *runner) onStop(from SiteID, stop *Stop) {
	loan := rn.loans.findOf(from, stop.Attempt)
	switch {
	case loan == nil: // the home's next Renewal gets the answer
	case loan.Outcome != nil:
		rn.loans.sendResult(loan)
	case loan.slot == nil:
		rn.pipeline.returnHome(loan, "stopped before it started")
	case loan.isSanctioned: // it is being stopped already, and its home gets no say in how
	case loan.Shape.Together && loan.evictedFor != "": // its home must learn that it was lost, and did not just follow the others
	case !stop.Recall || (loan.phase <= stop.lastPhase() && loan.slot.worker.up):
		loan.salvages = stop.Salvage
		rn.stop(loan, "")
	}
}

// lastPhase is how far an attempt may have come and still be recalled.
func (s *Stop) lastPhase() job.Phase {
	if s.Staging {
		return job.PhaseStaging
	}
	return job.PhaseBound
}

// stop tells a loan's worker to end it. With a reason it is an eviction, and the task may first save its state.
func (rn *runner) stop(loan *loan, evictedFor string) {
	loan.stopping, loan.evictedFor = true, evictedFor
	maySave := evictedFor != "" && evictedFor != evictedForPledge && !loan.isSanctioned
	halt := Halt{Worker: loan.Worker, Attempt: loan.Attempt, Save: maySave, Salvage: loan.salvages}
	rn.out.Stop = append(rn.out.Stop, halt)
}
