package node

import (
	"maps"
	"slices"

	"forage/internal/expr"
	"forage/internal/peer/runas"
	"forage/internal/site/setup"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/scheduling"
)

// These methods are pool.Events: they turn what workers report into the scheduler's events.

func (w *workers) WorkerUp(id string, self *workerwire.Self, held []job.AttemptID) {
	w.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		worker := scheduling.Worker{ID: scheduling.WorkerID(id), Kind: setup.OwnMachine}
		w.runners[worker.ID] = runas.Runner{User: self.User, Root: self.Root}
		if name, joined := workerwire.MachineOf(id); joined {
			w.setMachine(s, now, name, self.Machine)
			worker.Kind = name
		}
		if pilot, ok := w.pilots[worker.ID]; ok {
			worker.Kind, worker.Size, worker.Left = pilot.Kind, pilot.Shape.Resources, self.Left
		} else if i := slices.IndexFunc(w.kinds, func(k scheduling.Kind) bool { return k.Name == worker.Kind }); i >= 0 {
			worker.Size = w.kinds[i].Node
		}
		s.WorkerUp(now, worker, held)
	})
	w.ready()
}

func (w *workers) WorkerDown(id string) {
	w.loop.post(func(s *scheduling.Site, now scheduling.Time) { s.WorkerDown(now, scheduling.WorkerID(id)) })
}

func (w *workers) WorkerGone(id string, cause job.Cause, reason string) {
	w.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		s.WorkerGone(now, scheduling.WorkerID(id), cause, reason)
		if name, joined := workerwire.MachineOf(id); joined {
			w.setMachine(s, now, name, nil)
		}
		delete(w.pilots, scheduling.WorkerID(id))
		delete(w.runners, scheduling.WorkerID(id))
	})
}

func (w *workers) Progress(id string, attempt job.AttemptID, phase job.Phase) {
	w.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		s.Progressed(now, scheduling.WorkerID(id), attempt, phase)
	})
}

func (w *workers) Checkpointed(id string, attempt job.AttemptID, checkpoint job.Checkpoint) {
	w.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		s.Checkpointed(now, scheduling.WorkerID(id), attempt, checkpoint)
	})
}

func (w *workers) Finished(id string, attempt job.AttemptID, outcome job.Outcome) {
	w.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		s.Finished(now, scheduling.WorkerID(id), attempt, outcome)
	})
}

// setMachine adds, replaces or, with nil, removes the kind of a joined machine. It runs on the loop.
func (w *workers) setMachine(s *scheduling.Site, now scheduling.Time, name string, machine *workerwire.Machine) {
	kinds := slices.DeleteFunc(slices.Clone(w.kinds), func(k scheduling.Kind) bool { return k.Name == name })
	if machine != nil {
		attributes := expr.Attributes{}
		maps.Copy(attributes, machine.Attributes)
		maps.Copy(attributes, w.joinedAttributes)
		kinds = append(kinds, scheduling.Kind{Name: name, Attributes: attributes, Node: machine.Size, Nodes: 1})
	}
	w.kinds = kinds
	s.SetKinds(now, kinds)
}
