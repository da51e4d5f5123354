package worker

import (
	"context"
	"sync/atomic"
	"time"

	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/job"
)

// gangMember is what the worker knows of a task that starts together with others. The worker keeps its lease, and not the peer,
// because the task would outlive a peer that has crashed.
type gangMember struct {
	// lease stops the task unless it is renewed. It is nil for any other task.
	lease *time.Timer
	// mayRun is closed by the word to start.
	mayRun chan struct{}
	// isCutOff says that a connection to another task has broken while the command ran.
	isCutOff, hasExited atomic.Bool

	// These are under the worker's mu.
	isReady, isReleased bool
}

func (a *attempt) joinGang() {
	if lease := a.Task.Lease; lease > 0 {
		a.gang.mayRun = make(chan struct{})
		a.gang.lease = time.AfterFunc(lease, func() {
			if !a.gang.hasExited.Load() {
				a.stop(&ending{job.CauseEvicted, "nothing came from its home for " + job.FormatDuration(lease) +
					", so it could not know that the rest of its gang still ran"})
				a.cancelCheckpoints()
			}
		})
	}
}

// cue obeys a Cue order. The caller must hold mu.
func (w *worker) cue(cue *workerwire.Cue) {
	a := w.attempts[cue.Attempt]
	if a == nil || a.gang.lease == nil {
		return
	}
	a.gang.lease.Reset(a.Task.Lease)
	switch {
	case !a.gang.isReady || a.gang.isReleased:
	case cue.Run:
		a.gang.isReleased = true
		close(a.gang.mayRun)
	default:
		a.sayReady()
	}
}

// sayReady needs the worker's mu.
func (a *attempt) sayReady() { a.worker.link.send(workerwire.Report{Attempt: a.Attempt, Ready: true}) }

// awaitGang is the last step of staging, so that nothing slow comes between the word to start and the command.
func (a *attempt) awaitGang() error {
	if a.gang.lease == nil {
		return nil
	}
	a.worker.mu.Lock()
	a.gang.isReady = true
	a.sayReady()
	a.worker.mu.Unlock()
	select {
	case <-a.gang.mayRun:
		return nil
	case <-a.runCtx.Done():
		return context.Cause(a.runCtx)
	}
}

func (a *attempt) noteCutOff() {
	if a.gang.lease != nil && !a.gang.hasExited.Load() {
		a.gang.isCutOff.Store(true)
	}
}

// leaveGang is called once the command has ended. Its results may then take as long as they need.
func (a *attempt) leaveGang() {
	a.gang.hasExited.Store(true)
	a.outcome.CutOff = a.gang.isCutOff.Load()
}

// insistOnOwnNetwork lets every task of a gang listen on the same port. On a node without a tunnel, that network has no way out.
func (a *attempt) insistOnOwnNetwork(situation sandbox.Situation) {
	if a.Task.Lease == 0 || len(a.Task.Reach) == 0 || a.walls.OwnNetwork || a.walls.Network == sandbox.DeniedNetwork {
		return
	}
	policy := a.Policy
	policy.NoNetwork, policy.Reach = true, &workerwire.Reach{}
	if walls, err := sandbox.Choose(a.worker.node.Load(), &policy, situation); err == nil && walls.OwnNetwork {
		a.walls, a.Policy = walls, policy
		a.reach.note("on this node a task of a gang can connect only to the others, since /dev/net/tun cannot be used")
	}
}
