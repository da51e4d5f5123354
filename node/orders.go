package node

import (
	"cmp"

	"forage/internal/peer/pool"
	"forage/internal/peer/sitepolicy"
	"forage/scheduling"
)

// orderWorkers runs on the loop.
func (n *node) orderWorkers(out *scheduling.Output) {
	workers := n.workers.pool
	assignments := make([]pool.Assignment, len(out.Start))
	for i := range out.Start {
		assignments[i] = n.assign(&out.Start[i])
	}
	n.audit.ended(out.Changes.Loans)
	n.audit.flush()
	for i := range assignments {
		workers.Start(string(out.Start[i].Worker), assignments[i])
	}
	for _, stop := range out.Stop {
		if stop.Save {
			workers.Evict(string(stop.Worker), stop.Attempt)
		} else {
			workers.Stop(string(stop.Worker), stop.Attempt)
		}
	}
	for _, release := range out.Release {
		workers.Release(string(release.Worker), release.Attempt)
	}
	for _, pilot := range out.Launch {
		n.workers.launch(pilot, n.accounts.WithGuest(pilot.Account).Submitter(pilot.Shape.Owner, pilot.Home == n.self && !pilot.Shape.Confined),
			n.userAtSite(pilot.Shape.Owner, pilot.Home))
	}
	for _, id := range out.Retire {
		workers.Retire(string(id))
	}
}

// assign says as whom a loan's task runs, and notes that for the audit.
func (n *node) assign(loan *scheduling.Loan) pool.Assignment {
	runner := n.workers.runners[loan.Worker]
	atHome := loan.Home == n.self && !loan.Task.Confined
	placement := n.accounts.WithGuest(loan.Account).Place(runner, loan.Shape.Owner, atHome, loan.Shape.Nodes)
	n.audit.started(loan, cmp.Or(placement.Account, runner.User))
	assignment := pool.Assignment{
		Attempt: loan.Attempt, Task: loan.Task, Home: string(loan.Home), Owner: loan.Shape.Owner, GPUs: loan.GPUs,
		Account: placement.Account, Confined: placement.Confined, Apart: placement.Apart,
		Policy: sitepolicy.Confinement(n.settings()),
	}
	n.workers.equip(&assignment)
	return assignment
}
