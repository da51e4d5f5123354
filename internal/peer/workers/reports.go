package workers

import (
	"sync"

	"forage/internal/peer/audit"
	"forage/internal/peer/engine"
	"forage/internal/peer/pool"
	"forage/internal/peer/runas"
	"forage/internal/site/setup"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/lrms"
	"forage/scheduling"
)

// reports implements pool.Events. It turns what the workers and the batch system say into events for the engine.
type reports struct {
	cluster  *clusterWatch // nil at a site without a batch system
	engine   *engine.Engine
	findings *findings
	places   places
	joined   joinedMachines
	audit    *audit.Log
	// first is closed by noteFirst, once the engine has been told of any free cores.
	first     chan struct{}
	noteFirst func()
}

func newReports(e *engine.Engine, f *findings, log *audit.Log) *reports {
	first := make(chan struct{})
	return &reports{
		joined: joinedMachines{byWorker: map[string]*joinedMachine{}},
		engine: e, findings: f, audit: log, first: first, noteFirst: sync.OnceFunc(func() { close(first) }),
	}
}

func (r *reports) WorkerUp(id string, self *workerwire.Self, attempts []job.AttemptID) {
	up := engine.WorkerUp{
		Worker: scheduling.WorkerID(id), Kind: setup.OwnMachine, Runner: runas.Runner{User: self.User, Root: self.Root},
		Remaining: self.Left, Ran: self.Ran, MaxTasks: max(self.MaxTasks, 0), Attempts: attempts,
	}
	if lrms.IsNodeName(self.NodeName) {
		up.Node = self.NodeName
	}
	if _, joined := workerwire.MachineOf(id); joined { // the pool has checked that it describes its machine
		machine := &engine.Machine{Attributes: self.Machine.Attributes}
		machine.Kind, machine.Size = pool.KindOf(id, self)
		r.engine.Post(engine.MachineChanged{Worker: up.Worker, Machine: machine})
		r.joined.add(id, machine.Kind, self.Outlook)
		r.findings.join(id, machine.Kind)
		up.Kind, up.Outlook = machine.Kind, outlookOf(self.Outlook)
	}
	r.places.note(id, self)
	r.findings.note(id, self.Node, &up.Runner) // first, so that the worker gets no task that it cannot confine
	r.engine.Post(up)
	r.noteFirst()
}

func (r *reports) NodeExamined(id string, node *workerwire.Node) { r.findings.note(id, node, nil) }

func (r *reports) OutlookChanged(id string, outlook workerwire.Outlook) {
	if _, joined := workerwire.MachineOf(id); joined {
		r.joined.edit(id, func(m *joinedMachine) { m.outlook = outlook })
		r.engine.Post(engine.OutlookChanged{Worker: scheduling.WorkerID(id), Outlook: outlookOf(outlook)})
	}
}

func (r *reports) WorkerDown(id string) {
	r.joined.edit(id, func(m *joinedMachine) { m.isConnected = false })
	r.engine.Post(engine.WorkerDown{Worker: scheduling.WorkerID(id)})
}

func (r *reports) WorkerGone(id string, cause job.Cause, reason string) {
	r.engine.Post(engine.WorkerGone{Worker: scheduling.WorkerID(id), Cause: cause, Reason: reason})
	if _, joined := workerwire.MachineOf(id); joined {
		r.engine.Post(engine.MachineChanged{Worker: scheduling.WorkerID(id)})
		r.joined.remove(id)
	}
	r.findings.forget(id)
	r.places.forget(id)
}

func (r *reports) Traced(id string, attempt job.AttemptID, trace *workerwire.Trace) {
	r.audit.Traced(id, attempt, r.places.of(id).Node, trace)
}

func (r *reports) Progress(id string, attempt job.AttemptID, phase job.Phase) {
	r.engine.Post(engine.Progressed{Worker: scheduling.WorkerID(id), Attempt: attempt, Phase: phase})
}

func (r *reports) Checkpointed(id string, attempt job.AttemptID, checkpoint job.Checkpoint) {
	r.engine.Post(engine.Checkpointed{Worker: scheduling.WorkerID(id), Attempt: attempt, Checkpoint: checkpoint})
}

func (r *reports) Finished(id string, attempt job.AttemptID, outcome job.Outcome) {
	r.engine.Post(engine.Finished{Worker: scheduling.WorkerID(id), Attempt: attempt, Outcome: outcome})
}

func (r *reports) capacity(kinds []lrms.Kind) {
	r.cluster.surveyed(kinds)
	r.noteFirst()
}

func (r *reports) sighted(entry *lrms.Worker) {
	sighting := scheduling.Sighting{State: scheduling.BatchEnded, Cores: entry.Cores, GPUs: entry.GPUs, Ran: entry.Ran}
	switch {
	case entry.Refusal == lrms.RefusedForNow:
		sighting.State = scheduling.BatchOverLimit
	case entry.Refusal == lrms.RefusedRoute:
		sighting.State = scheduling.BatchForbidden
	case entry.Refusal == lrms.RefusedRequest:
		sighting.State = scheduling.BatchRefused
	case entry.State == lrms.Running || entry.Starting:
		sighting.State = scheduling.BatchRunning
	case entry.State == lrms.Queued:
		sighting.State, sighting.Reason = scheduling.BatchPending, entry.Reason
	}
	r.engine.Post(engine.PilotSighted{Worker: scheduling.WorkerID(entry.Tag), Sighting: sighting})
}

func (r *reports) Ready(id string, attempt job.AttemptID) {
	r.engine.Post(engine.Ready{Worker: scheduling.WorkerID(id), Attempt: attempt})
}
