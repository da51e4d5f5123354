package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"forage/internal/clock"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/lrms"
)

// submitBurst is how much of the submit rate may be saved up, so that an idle cluster fills at once.
const submitBurst = 10 * time.Second

// Batch says how a pool uses a batch system.
type Batch struct {
	Driver lrms.Driver
	// Command starts a worker on a node.
	Command []string
	// Interval is the least time between status queries, and SubmitGap the mean time between submits.
	Interval, SubmitGap time.Duration
	// Scratch is where pilots put task directories, and SharedScratch where those of several nodes do.
	Scratch, SharedScratch string
	// Known are the pilots from before a restart. Each gets WorkerUp or WorkerGone.
	Known []string
	// Capacity hears what is idle. It gets nil when the batch system does not answer.
	Capacity func([]lrms.Kind)
	// Sighted hears what the batch system says of a pilot, before any WorkerGone that follows from it.
	Sighted func(*lrms.Worker)
}

// Pilot is a worker to submit.
type Pilot struct {
	ID, Kind string
	Needs    job.Needs
	Route    job.Route
	// WholeNodes says that no other job runs on its nodes.
	WholeNodes bool
	// Require is the condition of the tasks that it is for.
	Require string
	// Account is the local account to submit as; empty is the peer's own.
	Account string
	// Owner is the user@site for whom it runs.
	Owner string
	// Avoid are the nodes that it must not be put on.
	Avoid []string
	// Limit is when the batch system ends it, and Margin the last part of that, in which no further task may run.
	Limit, Margin time.Duration
	// LeastLimit is the shortest Limit that is still of use.
	LeastLimit time.Duration
	// Reservation, if set, is the batch system's own in which it is to run.
	Reservation string
}

// isLike reports whether the batch system would give two pilots the same answer.
func (p *Pilot) isLike(other *Pilot) bool {
	return p.Account == other.Account && p.Kind == other.Kind && p.Route == other.Route && p.Needs == other.Needs &&
		p.Reservation == other.Reservation
}

// pilot is where a worker stands with the batch system. It is under the pool's mu.
type pilot struct {
	Pilot
	sent        time.Time // when its submit returned; zero until then
	submitError string    // why its submit failed; cleared if the batch system lists it all the same
	unanswered  bool      // that failure was for want of an answer
	running     time.Time // when it was first seen to run
	end         *pilotEnd // nil until the pool decides that it has ended, or must end
}

// pilotEnd is why a pilot ends. It is reported once the driver has accepted the cancellation.
type pilotEnd struct {
	cause    job.Cause
	reason   string
	at, next time.Time // when it was decided, and when next to try the cancellation
	// refusal is set if the batch system would not take it.
	refusal lrms.Refusal
}

// batch is the pool's state of its batch system.
type batch struct {
	// unsent are the pilots that wait to be submitted, oldest first. The list is under the pool's mu.
	unsent []*worker
	// strays are the batch jobs that matched no worker at the last survey. Only watchBatch uses the map.
	strays       map[string]struct{}
	work, survey clock.Wakeup // these wake command and watchBatch
}

// restorePilots assumes that each pilot from before a restart was submitted. The first survey keeps those that really
// were, and ends the rest.
func (p *Pool) restorePilots() {
	p.batch = batch{strays: map[string]struct{}{}, work: clock.NewWakeup(), survey: clock.NewWakeup()}
	for _, id := range p.opts.Batch.Known {
		w := p.add(id, piloted)
		w.pilot, w.cameUp = &pilot{sent: time.Now()}, slices.Contains(p.opts.Known, id)
	}
}

// Launch has a pilot submitted. WorkerUp or WorkerGone follows.
func (p *Pool) Launch(request Pilot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.add(request.ID, piloted)
	w.pilot, p.batch.unsent = &pilot{Pilot: request}, append(p.batch.unsent, w)
	p.batch.work.Wake()
}

// Retire ends an idle pilot, or withdraws it from the queue. WorkerGone follows.
func (p *Pool) Retire(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[id]; w != nil && w.origin == piloted {
		var grace time.Duration
		if w.link != nil {
			// It exits by itself, which spares the batch system a command and shows as a success there.
			w.link.send(workerwire.Order{Retire: true})
			grace = p.opts.Batch.Interval
		}
		p.endPilot(w, job.CauseEvicted, "the worker was no longer needed", grace)
	}
}

// endPilot decides that a pilot ends, unless that is decided already. The pilot is cancelled after the grace. The
// caller must hold mu.
func (p *Pool) endPilot(w *worker, cause job.Cause, reason string, grace time.Duration) {
	if now := time.Now(); w.pilot.end == nil {
		w.pilot.end = &pilotEnd{cause: cause, reason: reason, at: now, next: now.Add(grace)}
		p.batch.work.Wake()
	}
}

// command is the goroutine that submits and cancels, one at a time.
func (p *Pool) command() {
	var nextSubmit time.Time // when the rate allows the next one
	for p.ctx.Err() == nil {
		if w := p.nextToCancel(); w != nil {
			p.cancelPilot(w)
			continue
		}
		wait := time.Until(nextSubmit)
		if wait <= 0 {
			if w := p.nextToSubmit(); w != nil {
				if earliest := time.Now().Add(-submitBurst); nextSubmit.Before(earliest) {
					nextSubmit = earliest
				}
				nextSubmit = nextSubmit.Add(p.opts.Batch.SubmitGap)
				p.submitPilot(w)
				continue
			}
			wait = p.opts.Batch.Interval
		}
		select {
		case <-p.ctx.Done():
		case <-p.batch.work:
		case <-time.After(wait):
		}
	}
}

func (p *Pool) nextToCancel() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		if w.origin == piloted && w.pilot.end != nil && !time.Now().Before(w.pilot.end.next) {
			w.pilot.end.next = time.Now().Add(p.opts.Batch.Interval)
			p.batch.unsent = slices.DeleteFunc(p.batch.unsent, func(other *worker) bool { return other == w })
			return w
		}
	}
	return nil
}

// cancelPilot cancels a pilot's batch job and gives the worker up. If the batch system stays down for LostAfter, the
// worker is given up anyway, so that its tasks can run elsewhere. The batch job is then a stray when it is next listed.
func (p *Pool) cancelPilot(w *worker) {
	ctx, cancel := context.WithTimeout(p.ctx, driverPatience)
	defer cancel()
	v := w.pilot.end // once set, it is never replaced
	err := p.opts.Batch.Driver.Cancel(ctx, w.id)
	if p.ctx.Err() != nil {
		return
	} else if err != nil {
		p.opts.Log.Warn("cannot cancel a worker; will try again", "worker", w.id, "error", err)
		// A failure at start must reach `why` even so, and such a worker has no task that could run twice.
		if time.Since(v.at) < p.opts.LostAfter && (v.cause != job.CauseSite || p.cameUp(w)) {
			return
		}
	}
	if v.refusal != 0 {
		p.opts.Batch.Sighted(&lrms.Worker{Tag: w.id, State: lrms.Ended, Cause: lrms.Failed, Refusal: v.refusal})
	}
	p.giveUp(w, v.cause, v.reason)
}

// endUnsubmitted ends a pilot whose submit has failed, and the unsent ones whose submits would fail in the same way. The refusal
// is 0 if the fault is not known to be the request's. The caller must hold mu.
func (p *Pool) endUnsubmitted(w *worker, reason string, refusal lrms.Refusal) {
	for _, other := range append([]*worker{w}, p.batch.unsent...) {
		if other.pilot.end == nil && other.pilot.isLike(&w.pilot.Pilot) {
			p.endPilot(other, job.CauseSite, reason, 0)
			other.pilot.end.refusal = refusal
		}
	}
}

func (p *Pool) cameUp(w *worker) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return w.cameUp
}

// nextToSubmit skips the pilots that are like one whose submit has failed, until a survey has looked for that one.
func (p *Pool) nextToSubmit() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	var inDoubt []*Pilot
	for _, w := range p.workers {
		if w.origin == piloted && w.pilot.submitError != "" && !w.cameUp {
			inDoubt = append(inDoubt, &w.pilot.Pilot)
		}
	}
	for i, w := range p.batch.unsent {
		if !slices.ContainsFunc(inDoubt, w.pilot.isLike) && w.pilot.end == nil {
			p.batch.unsent = slices.Delete(p.batch.unsent, i, i+1)
			return w
		}
	}
	return nil
}

func (p *Pool) submitPilot(w *worker) {
	b, request := &p.opts.Batch, w.pilot.Pilot
	setup := p.setup(w.id)
	setup.Peer, setup.Scratch = &p.opts.Endpoint, b.Scratch
	setup.Nodes, setup.Limit, setup.Margin, setup.GPUs = request.Needs.Nodes, request.Limit, request.Margin, request.Needs.GPUs
	setup.WholeNode = request.WholeNodes
	if setup.Nodes > 1 {
		setup.Scratch = b.SharedScratch
	}
	err := p.submit(b.Driver, setup, lrms.Request{
		Command: b.Command, Kind: request.Kind, Needs: request.Needs, Account: request.Account, Owner: request.Owner,
		Avoid: request.Avoid, Route: request.Route, Limit: request.Limit, LeastLimit: request.LeastLimit, Require: request.Require,
		Reservation: request.Reservation,
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	w.pilot.sent = time.Now()
	if refusal, refused := errors.AsType[*lrms.RefusalError](err); refused {
		p.opts.Log.Warn("the batch system has refused a worker",
			"worker", w.id, "for", request.Owner, "route", request.Route, "error", err)
		p.endUnsubmitted(w, err.Error(), refusal.Refusal)
	} else if err != nil {
		p.opts.Log.Warn("a submit has failed; will look whether the worker exists all the same",
			"worker", w.id, "error", err)
		w.pilot.submitError, w.pilot.unanswered = cmp.Or(err.Error(), "the submit failed"), errors.Is(err, lrms.ErrUnanswered)
	}
	p.batch.survey.Wake()
}
