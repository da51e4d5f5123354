package workers

import (
	"cmp"

	"forage/internal/peer/pool"
	"forage/internal/peer/runas"
	"forage/internal/site/sitepolicy"
	"forage/internal/task/proc"
	"forage/internal/words"
	"forage/lrms"
	"forage/scheduling"
)

// The engine's loop calls the methods of this file. The pool only queues what they ask, so none of them waits.

// Start implements engine.Workers.
func (w *Workers) Start(loan *scheduling.Loan, runner runas.Runner) {
	owner, atHome := loan.Shape.Owner, loan.Home == w.self && !loan.Task.Confined
	placement := w.accounts.WithGuest(loan.Account).Place(runner, owner, atHome, loan.Shape.Nodes)
	assignment := pool.Assignment{
		Attempt: loan.Attempt, Task: loan.Task, Home: string(loan.Home), Owner: owner, GPUs: loan.GPUs,
		Account: placement.Account, Confined: placement.Confined, Apart: placement.Apart, HomeSystem: loan.HomeSystem,
		Policy: sitepolicy.Confinement(w.settings.Current()),
	}
	if !placement.Confined && assignment.Policy.Reach != nil {
		// The admin has allowed a guest of several nodes, knowing that nothing limits its reach.
		assignment.Policy.NoNetwork, assignment.Policy.Reach = false, nil
	}
	if loan.Home == w.self && len(loan.Task.Reach) > 0 {
		assignment.HomeNetwork = proc.Network()
	}
	w.software.equip(&assignment)
	assignment.Audited = w.audit.Starting(loan, cmp.Or(placement.Account, runner.User), w.PlaceOf(loan.Worker))
	w.Pool.Start(string(loan.Worker), assignment)
}

// Stop implements engine.Workers.
func (w *Workers) Stop(halt scheduling.Halt) {
	switch worker := string(halt.Worker); {
	case halt.Salvage:
		w.Pool.Salvage(worker, halt.Attempt)
	case halt.Save:
		w.Pool.Evict(worker, halt.Attempt)
	default:
		w.Pool.Stop(worker, halt.Attempt)
	}
}

// Cue implements engine.Workers.
func (w *Workers) Cue(cue scheduling.WorkerCue) { w.Pool.Cue(string(cue.Worker), cue.Attempt, cue.Run) }

// Release implements engine.Workers.
func (w *Workers) Release(a scheduling.WorkerAttempt) { w.Pool.Release(string(a.Worker), a.Attempt) }

// Launch implements engine.Workers.
func (w *Workers) Launch(record scheduling.Pilot, kind scheduling.Kind) {
	owner, atHome := record.Shape.Owner, record.Home == w.self && !record.Shape.Confined
	pilot := pool.Pilot{
		ID: string(record.ID), Kind: record.Kind, Needs: record.Needs(), WholeNodes: record.WholeNodes,
		Route: record.Route, Avoid: record.Avoid, Require: record.Shape.Require,
		Account: w.accounts.WithGuest(record.Account).Submitter(owner, atHome),
		Owner:   words.UserAt(owner, w.names.Name(record.Home)),
	}
	pilot.Limit, pilot.Margin = record.BatchTime(&kind, lrms.Margin)
	pilot.LeastLimit = min(record.LeastTime()+lrms.Margin, pilot.Limit)
	if record.Shape.Reservation != "" {
		pilot.Reservation = w.settings.Started.Batch.Reservation
	}
	w.findings.expect(record)
	w.Pool.Launch(pilot)
}

// Retire implements engine.Workers.
func (w *Workers) Retire(id scheduling.WorkerID) { w.Pool.Retire(string(id)) }
