// Package check compares a federation's history with Forage's promises. It knows nothing of how the scheduler works:
// it is only told what was accepted, what really ran and what was stored.
//
// The simulator and the chaos runs each fill a History, with one call for each event, and then ask for its Verdict.
// The simulator also fills a Placement, which checks who runs where. Neither is safe for use by several goroutines.
package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"forage/job"
)

// History takes events in the order in which they happened.
type History struct {
	lostAfter  time.Duration
	jobs       map[job.ID]*jobHistory
	runs       map[job.AttemptID]*run
	gaveUp     map[job.AttemptID]bool
	free       map[string]job.Resources // by worker
	violations []error
	now        time.Duration
	calendar   calendar
}

type jobHistory struct {
	tasks     int
	noRerun   bool
	cancelled bool
	state     job.State
	awaits    []job.ID
	runs      map[int][]*run
	results   map[int]job.AttemptID
	// home is the site that has stored the job, if that is known.
	home string
	// aloneFor is set for a gang. It is how long a task may run without the others.
	aloneFor time.Duration
	failed   int
}

type run struct {
	attempt            job.AttemptID
	worker             string
	size               job.Resources
	running            bool
	dead               bool // it will never bring a result
	exitCode           int
	startedAt, endedAt time.Duration
}

// New returns an empty history of a federation whose homes wait lostAfter for a silent lender.
func New(lostAfter time.Duration) *History {
	return &History{
		lostAfter: lostAfter, jobs: map[job.ID]*jobHistory{}, runs: map[job.AttemptID]*run{},
		gaveUp: map[job.AttemptID]bool{}, free: map[string]job.Resources{},
		calendar: calendar{sizes: map[string]job.Resources{}, loans: map[job.AttemptID]Loan{}, pledges: map[string]Pledge{}},
	}
}

func (h *History) violate(format string, args ...any) {
	h.violations = append(h.violations, fmt.Errorf(format, args...))
}

// Worker declares a worker and its size.
func (h *History) Worker(name string, size job.Resources) {
	h.free[name], h.calendar.sizes[name] = size, size
}

// At gives the time of the events that follow. Only the checks of gangs need it.
func (h *History) At(now time.Duration) { h.now = now }

// StoredAt records that a site has a job as its own. A job that is kept for another site must have one home, like any other.
func (h *History) StoredAt(id job.ID, home string) {
	j := h.jobs[id]
	if j.home != "" && j.home != home {
		h.violate("job %s has two homes, %s and %s", id, j.home, home)
	}
	j.home = home
}

// Accepted records that a job's ID was given to its owner.
func (h *History) Accepted(id job.ID, tasks int, noRerun bool) {
	if h.jobs[id] == nil {
		h.jobs[id] = &jobHistory{tasks: tasks, noRerun: noRerun, runs: map[int][]*run{}, results: map[int]job.AttemptID{}}
	}
}

// Awaits records the jobs that must succeed before an accepted one starts.
func (h *History) Awaits(id job.ID, others []job.ID) { h.jobs[id].awaits = others }

// awaitsInVain reports whether a job awaits another that has not succeeded.
func (h *History) awaitsInVain(j *jobHistory) bool {
	return slices.ContainsFunc(j.awaits, func(id job.ID) bool { return h.jobs[id].state != job.Succeeded })
}

// Cancelled records that a job's owner was told that it is cancelled.
func (h *History) Cancelled(id job.ID) { h.jobs[id].cancelled = true }

// Started records that a task's command began to run.
func (h *History) Started(attempt job.AttemptID, worker string, size job.Resources) {
	j := h.jobs[attempt.Job]
	if j == nil {
		h.violate("%v started, but its job was never accepted", attempt)
		return
	}
	if h.runs[attempt] != nil {
		h.violate("%v started twice", attempt)
	}
	if h.awaitsInVain(j) {
		h.violate("%v started before all of %v had succeeded", attempt, j.awaits)
	}
	for _, earlier := range j.runs[attempt.Task] {
		if j.noRerun {
			h.violate("%v started after %v, though the job is no-rerun", attempt, earlier.attempt)
		} else if j.aloneFor == 0 && !earlier.dead && !h.gaveUp[earlier.attempt] && !h.gaveUp[attempt] {
			h.violate("%v started while %v was neither dead nor given up", attempt, earlier.attempt)
		}
	}
	if !h.free[worker].Covers(size) {
		h.violate("%v needs %+v, but worker %s had only %+v free", attempt, size, worker, h.free[worker])
	}
	h.free[worker] = h.free[worker].Minus(size)
	r := &run{attempt: attempt, worker: worker, size: size, running: true, startedAt: h.now}
	h.runs[attempt], j.runs[attempt.Task] = r, append(j.runs[attempt.Task], r)
}

// Exited records that a command ran to its own end.
func (h *History) Exited(attempt job.AttemptID, code int) {
	if r := h.runs[attempt]; r != nil {
		h.vacate(r)
		r.exitCode = code
	}
}

// Died records that a command was stopped, or that its outcome was destroyed.
func (h *History) Died(attempt job.AttemptID) {
	if r := h.runs[attempt]; r != nil {
		r.dead = true
		if r.running {
			h.vacate(r)
			r.exitCode = -1
		}
	}
}

// vacate gives a run's resources back to its worker.
func (h *History) vacate(r *run) {
	r.running, r.endedAt, h.free[r.worker] = false, h.now, h.free[r.worker].Plus(r.size)
}

// GaveUp records that a home gave an attempt up for lost, after hearing nothing for so long.
func (h *History) GaveUp(attempt job.AttemptID, silence time.Duration) {
	if silence < h.lostAfter {
		h.violate("%v was given up after %v of silence, not %v", attempt, silence, h.lostAfter)
	}
	h.gaveUp[attempt] = true
}

// Result records that a home stored an attempt's outcome as its task's result. A repeat is harmless.
func (h *History) Result(attempt job.AttemptID, outcome *job.Outcome) {
	j := h.jobs[attempt.Job]
	if earlier, ok := j.results[attempt.Task]; ok {
		if earlier != attempt {
			h.violate("%v and %v are both results of one task", earlier, attempt)
		}
		return
	}
	j.results[attempt.Task] = attempt
	if !outcome.Succeeded() {
		j.failed++
	}
	if r := h.runs[attempt]; outcome.Cause == job.CauseJob && (r == nil || r.running || r.exitCode != outcome.ExitCode) {
		h.violate("%v is recorded with exit code %d, which no run of it gave", attempt, outcome.ExitCode)
	}
}

// State records a job's stored state.
func (h *History) State(id job.ID, state job.State) {
	j := h.jobs[id]
	if j.state.Ended() && state != j.state {
		h.violate("job %s went from %s to %s", id, j.state, state)
	}
	j.state = state
}

// Damaged records that a job's result is not what its task made.
func (h *History) Damaged(id job.ID, how string) { h.violate("job %s is damaged: %s", id, how) }

// LeftBehind records something that should have been gone once all jobs had ended.
func (h *History) LeftBehind(what string) { h.violate("left behind: %s", what) }

// Verdict is called once the faults have healed and the federation has had time to finish. It
// returns every broken promise.
func (h *History) Verdict() error {
	for _, id := range slices.Sorted(maps.Keys(h.jobs)) {
		j := h.jobs[id]
		h.judgeGang(j)
		want := job.Succeeded
		switch {
		case j.cancelled || h.awaitsInVain(j):
			want = job.Cancelled
		case len(j.results) != j.tasks:
			h.violate("job %s has results for %d of its %d tasks", id, len(j.results), j.tasks)
			continue
		case j.failed > 0:
			want = job.Failed
		}
		if j.state != want {
			h.violate("job %s is %s and should be %s", id, j.state, want)
		}
	}
	for attempt, r := range h.runs {
		if r.running {
			h.violate("%v is still running", attempt)
		}
	}
	return errors.Join(h.violations...)
}
