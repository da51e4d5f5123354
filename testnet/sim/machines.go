package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"forage/internal/peer/engine"
	"forage/internal/peer/runas"
	"forage/job"
	"forage/scheduling"
)

// machines are the engine.Workers of one simulated peer. Like real workers, they outlive a crash of the peer.
type machines struct {
	peer    *peer
	workers []*worker
	cluster *cluster // nil for a site with standing workers
	made    int
}

type worker struct {
	scheduling.Worker
	peer     *peer
	deadline time.Duration // 0 for a standing worker
	runs     map[job.AttemptID]*run
	leaving  bool
}

// run is an attempt on a worker, kept until it is released.
type run struct {
	loan    scheduling.Loan
	outcome *job.Outcome
	gangRun
}

func (m *machines) find(id scheduling.WorkerID) *worker {
	if i := slices.IndexFunc(m.workers, func(w *worker) bool { return w.ID == id }); i >= 0 {
		return m.workers[i]
	}
	return nil
}

// reconnect tells a peer that has just started which of its workers live, and which attempts they have.
func (m *machines) reconnect(saved *scheduling.Saved) {
	gone := func(id scheduling.WorkerID) {
		if m.find(id) == nil && !m.cluster.has(id) {
			m.peer.apply(engine.WorkerGone{Worker: id, Cause: job.CauseSite, Reason: "the worker ended while the peer was down"})
		}
	}
	for _, loan := range saved.Loans {
		gone(loan.Worker)
	}
	for _, pilot := range saved.Pilots {
		gone(pilot.ID)
	}
	m.keepStandingWorkers()
	for _, w := range m.workers {
		w.connect()
	}
	m.cluster.report()
}

// keepStandingWorkers starts a worker for each kind that needs one and has none, and returns those.
func (m *machines) keepStandingWorkers() (started []*worker) {
	for _, kind := range m.peer.config.Kinds {
		if !kind.Batch && !slices.ContainsFunc(m.workers, func(w *worker) bool { return w.Kind == kind.Name }) {
			m.made++
			id := scheduling.WorkerID(fmt.Sprintf("%s-%d", m.peer.id(), m.made))
			started = append(started, m.add(scheduling.Worker{ID: id, Kind: kind.Name, Size: kind.Node}, 0))
		}
	}
	return started
}

func (m *machines) add(description scheduling.Worker, deadline time.Duration) *worker {
	w := &worker{Worker: description, peer: m.peer, deadline: deadline, runs: map[job.AttemptID]*run{}}
	m.workers = append(m.workers, w)
	m.peer.federation.world.workerStarted(w)
	return w
}

// connect tells the engine of the worker and of all its attempts.
func (w *worker) connect() {
	p := w.peer
	up := engine.WorkerUp{Worker: w.ID, Kind: w.Kind, Attempts: slices.SortedFunc(maps.Keys(w.runs), compareAttempts)}
	if w.deadline > 0 {
		up.Remaining = w.deadline - p.federation.now
	}
	p.apply(up)
	for _, r := range sortedValues(w.runs, compareAttempts) {
		if r.outcome != nil {
			p.apply(engine.Finished{Worker: w.ID, Attempt: r.loan.Attempt, Outcome: *r.outcome})
		} else if !r.awaitsWord {
			p.apply(engine.Progressed{Worker: w.ID, Attempt: r.loan.Attempt, Phase: job.PhaseRunning})
		}
	}
}

func (m *machines) Start(loan *scheduling.Loan, _ runas.Runner) {
	w, p := m.find(loan.Worker), m.peer
	if !p.acts() || w == nil || w.runs[loan.Attempt] != nil {
		return
	}
	r := &run{loan: *loan}
	w.runs[r.loan.Attempt] = r
	if loan.Task.Lease > 0 {
		w.startInGang(r)
		return
	}
	p.cache.stage(&r.loan.Task, func() { w.run(r) })
}

func (w *worker) run(r *run) {
	p := w.peer
	if r.outcome != nil {
		return
	}
	runTime, outcome := p.federation.world.behaviour(w, &r.loan)
	if outcome.Started {
		p.federation.world.started(w, &r.loan)
		p.later(0, func() { p.apply(engine.Progressed{Worker: w.ID, Attempt: r.loan.Attempt, Phase: job.PhaseRunning}) })
	}
	if task := &r.loan.Task; task.Checkpoint != nil && outcome.Cause == job.CauseJob {
		runTime = max(runTime-task.Resume.Ran, 1)
		if task.Divided && runTime > task.Time {
			runTime, outcome = task.Time, job.Outcome{Cause: job.CauseEvicted, Started: true, Checkpoint: stateAfter(task, task.Time)}
		}
		w.keepSaving(r, task.Checkpoint.Every)
	}
	p.federation.after(runTime, func() { w.finish(r, outcome) })
}

func stateAfter(task *job.Task, ran time.Duration) job.Checkpoint {
	return job.Checkpoint{CID: "state", Ran: task.Resume.Ran + ran}
}

func (w *worker) keepSaving(r *run, ran time.Duration) {
	p, task := w.peer, &r.loan.Task
	p.federation.after(task.Checkpoint.Every, func() {
		if r.outcome == nil {
			p.post(engine.Checkpointed{Worker: w.ID, Attempt: r.loan.Attempt, Checkpoint: stateAfter(task, ran)})
			w.keepSaving(r, ran+task.Checkpoint.Every)
		}
	})
}

func (w *worker) finish(r *run, outcome job.Outcome) {
	if r.outcome != nil {
		return
	}
	r.outcome = &outcome
	w.peer.cache.unstage(&r.loan.Task)
	w.peer.federation.world.ended(w, &r.loan, &outcome)
	w.peer.post(engine.Finished{Worker: w.ID, Attempt: r.loan.Attempt, Outcome: outcome})
}

func (m *machines) Stop(a scheduling.Halt) {
	w := m.find(a.Worker)
	if !m.peer.acts() || w == nil || m.peer.bug == ignoresStops {
		return
	}
	r := w.runs[a.Attempt]
	outcome := job.Outcome{Cause: job.CauseRecalled, Started: r != nil && !r.awaitsWord, Reason: "stopped"}
	if r == nil {
		r = &run{loan: scheduling.Loan{Attempt: a.Attempt}}
		w.runs[r.loan.Attempt] = r
	}
	m.peer.federation.after(0, func() { w.finish(r, outcome) })
}

func (m *machines) Release(a scheduling.WorkerAttempt) {
	w := m.find(a.Worker)
	if !m.peer.acts() || w == nil || m.peer.bug == neverReleases {
		return
	}
	if r := w.runs[a.Attempt]; r != nil && r.outcome != nil {
		delete(w.runs, a.Attempt)
	}
}

func (m *machines) Launch(pilot scheduling.Pilot, _ scheduling.Kind) {
	if m.peer.acts() {
		m.cluster.submit(pilot)
	}
}

func (m *machines) Retire(id scheduling.WorkerID) {
	switch w := m.find(id); {
	case !m.peer.acts():
	case w != nil:
		m.end(w, job.CauseEvicted, "retired")
	case m.cluster.withdraw(id):
		m.peer.later(0, func() { m.peer.apply(engine.WorkerGone{Worker: id, Cause: job.CauseEvicted, Reason: "withdrawn"}) })
	}
}

// end destroys a worker with all of its attempts.
func (m *machines) end(w *worker, cause job.Cause, reason string) {
	if w.leaving {
		return
	}
	w.leaving = true
	m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == w })
	for _, r := range sortedValues(w.runs, compareAttempts) {
		m.peer.federation.world.ended(w, &r.loan, nil)
		if r.outcome == nil {
			m.peer.cache.unstage(&r.loan.Task)
		}
		r.outcome = &job.Outcome{}
	}
	m.cluster.vacate(w)
	m.peer.later(0, func() {
		m.peer.apply(engine.WorkerGone{Worker: w.ID, Cause: cause, Reason: reason})
		for _, replacement := range m.keepStandingWorkers() {
			replacement.connect()
		}
	})
}
