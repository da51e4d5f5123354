package sim

import (
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

// gangRun is what a worker knows of a task of a gang.
type gangRun struct {
	awaitsWord, isReady bool
	leasedUntil         time.Duration
}

// startInGang brings a task's inputs, and then waits for the word to start.
func (w *worker) startInGang(r *run) {
	r.awaitsWord = true
	w.renew(r)
	w.peer.cache.stage(&r.loan.Task, func() {
		r.isReady = true
		w.sayReady(r)
	})
}

func (w *worker) sayReady(r *run) {
	w.peer.later(0, func() { w.peer.apply(engine.Ready{Worker: w.ID, Attempt: r.loan.Attempt}) })
}

func (w *worker) renew(r *run) {
	f := w.peer.federation
	r.leasedUntil = f.now + r.loan.Task.Lease
	f.at(r.leasedUntil, func() {
		if f.now >= r.leasedUntil && w.peer.bug != ignoresLeases {
			w.finish(r, job.Outcome{Cause: job.CauseEvicted, Started: !r.awaitsWord, Reason: "its home was silent"})
		}
	})
}

func (m *machines) Cue(cue scheduling.WorkerCue) {
	w := m.find(cue.Worker)
	if !m.peer.acts() || w == nil || w.runs[cue.Attempt] == nil {
		return
	}
	r := w.runs[cue.Attempt]
	w.renew(r)
	switch {
	case !r.awaitsWord || !r.isReady:
	case cue.Run:
		r.awaitsWord = false
		w.run(r)
	default:
		w.sayReady(r)
	}
}
