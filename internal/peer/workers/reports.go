package workers

import (
	"sync"

	"forage/internal/peer/engine"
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
	// first is closed by noteFirst, once the engine has been told of any free cores.
	first     chan struct{}
	noteFirst func()
}

func newReports(e *engine.Engine, f *findings) *reports {
	first := make(chan struct{})
	return &reports{engine: e, findings: f, first: first, noteFirst: sync.OnceFunc(func() { close(first) })}
}

func (r *reports) WorkerUp(id string, self *workerwire.Self, attempts []job.AttemptID) {
	up := engine.WorkerUp{
		Worker: scheduling.WorkerID(id), Kind: setup.OwnMachine, Runner: runas.Runner{User: self.User, Root: self.Root},
		Remaining: self.Left, Ran: self.Ran, MaxTasks: max(self.MaxTasks, 0), Attempts: attempts,
	}
	if lrms.IsNodeName(self.NodeName) {
		up.Node = self.NodeName
	}
	if name, joined := workerwire.MachineOf(id); joined {
		changed := engine.MachineChanged{Name: name}
		if self.Machine != nil {
			changed.Machine = &engine.Machine{Size: self.Machine.Size, Attributes: self.Machine.Attributes}
		}
		r.engine.Post(changed)
		up.Kind = name
	}
	r.findings.note(id, self.Node, &up.Runner) // first, so that the worker gets no task that it cannot confine
	r.engine.Post(up)
	r.noteFirst()
}

func (r *reports) NodeExamined(id string, node *workerwire.Node) { r.findings.note(id, node, nil) }

func (r *reports) WorkerDown(id string) {
	r.engine.Post(engine.WorkerDown{Worker: scheduling.WorkerID(id)})
}

func (r *reports) WorkerGone(id string, cause job.Cause, reason string) {
	r.engine.Post(engine.WorkerGone{Worker: scheduling.WorkerID(id), Cause: cause, Reason: reason})
	if name, joined := workerwire.MachineOf(id); joined {
		r.engine.Post(engine.MachineChanged{Name: name})
	}
	r.findings.forget(id)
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
