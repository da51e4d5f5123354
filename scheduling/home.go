package scheduling

import (
	"maps"
	"slices"

	"forage/job"
)

// home owns the site's jobs: it keeps waiting tasks by shape (queue.go), asks lenders for slots
// (ask.go), binds tasks to offers and follows the attempts (attempt.go, contact.go).
type home struct {
	*core
	view      *View
	lentKinds []Kind // for kindsForOthers

	jobs      map[job.ID]*openJob
	queues    map[queueKey]*queue
	byTicket  map[TicketID]*queue
	seats     seats
	contacts  map[SiteID]*contact
	backlog   int // cores
	startedAt Time
	mayRound  map[roundingKey]bool
	replicas  map[string]*replica
	rates     map[SiteID]float64 // bytes a second

	toReview        []*queue
	candidates      []Candidate // kept between draws for its room
	changedJobs     []*openJob
	changedAttempts []*attempt
}

// openJob is a job that has not ended, or whose attempts have not.
type openJob struct {
	*Job
	Tally
	links
	count   int
	tasks   map[int]*task // those that were bound and are not settled
	again   []*task       // those that wait to be bound again
	queue   *queue        // while tasks wait
	index   int           // in the queue
	doubts  *doubts       // of an array, once a task has ended
	changed bool

	queued      int // tasks that its queue counts
	undelivered int
	checkpoints map[int]job.Checkpoint
}

type task struct {
	job      *openJob
	index    int
	attempts []*attempt
	ended    bool
}

func newHome(c *core, view *View) *home {
	h := &home{
		core: c, view: view,
		jobs: map[job.ID]*openJob{}, queues: map[queueKey]*queue{}, byTicket: map[TicketID]*queue{},
		contacts: map[SiteID]*contact{}, replicas: map[string]*replica{}, rates: map[SiteID]float64{},
	}
	h.seats.timer.fire = h.reseat
	return h
}

func (h *home) open(record *Job, tally Tally) *openJob {
	j := &openJob{Job: record, Tally: tally, count: record.Count()}
	h.jobs[record.ID] = j
	return j
}

func (h *home) openSaved(saved []SavedJob, checkpoints []TaskCheckpoint) []*openJob {
	jobs := make([]*openJob, len(saved))
	for i, s := range saved {
		jobs[i] = h.open(s.Job, s.Tally)
	}
	for _, c := range checkpoints {
		h.jobs[c.Job].keep(c.Task, c.Checkpoint)
	}
	return jobs
}

func (h *home) submit(records []*Job) {
	for _, record := range records {
		h.open(record, Tally{Job: record.ID, State: job.Waiting})
	}
	h.out.Changes.Jobs = append(h.out.Changes.Jobs, records...)
	for _, record := range records {
		j := h.jobs[record.ID]
		h.link(j)
		h.jobChanged(j)
	}
}

func (h *home) cancel(id job.ID) bool {
	j := h.jobs[id]
	if j == nil || j.State.Ended() {
		return false
	}
	// Last steps first, so that each is cancelled on request and none for want of another.
	for _, step := range slices.Backward(j.steps) {
		h.cancel(step.ID)
	}
	if j.Steps == 0 {
		h.cancelJob(j, "cancelled on request")
	}
	return true
}

func (h *home) cancelJob(j *openJob, reason string) {
	j.again, j.Running, j.Held, j.ExitCode, j.Reason = nil, 0, false, nil, reason
	h.endJob(j, job.Cancelled)
	for _, index := range slices.Sorted(maps.Keys(j.tasks)) {
		if t := j.tasks[index]; !t.ended {
			h.endTask(t)
		}
	}
}

func (h *home) release(id job.ID) bool {
	j := h.jobs[id]
	if j == nil || !j.Held {
		return false
	}
	j.Held = false
	h.jobChanged(j)
	return true
}

func (j *openJob) unbound() int { return j.count - j.Bound + len(j.again) }

// waiting counts the job's tasks that could be bound now.
func (j *openJob) waiting() int {
	switch {
	case j.State.Ended() || j.Held || j.blocked() || j.Steps > 0:
		return 0
	case j.Spec.AtOnce > 0:
		return max(min(j.unbound(), j.Spec.AtOnce-j.Running), 0)
	}
	return j.unbound()
}

func (j *openJob) addTask(index int) *task {
	if j.tasks == nil {
		j.tasks = map[int]*task{}
	}
	t := &task{job: j, index: index}
	j.tasks[index] = t
	return t
}

// requeue makes a task wait to be bound again.
func (h *home) requeue(t *task) {
	j := t.job
	j.again = append(j.again, t)
	j.Running--
	h.jobChanged(j)
}

func (t *task) hasOpenAttempt() bool { return slices.ContainsFunc(t.attempts, (*attempt).open) }

// jobChanged has a job's tally stored, and its queue brought up to date.
func (h *home) jobChanged(j *openJob) {
	h.recount(j)
	if !j.changed {
		j.changed = true
		h.changedJobs = append(h.changedJobs, j)
	}
}

func (h *home) attemptChanged(a *attempt) {
	if !a.changed {
		a.changed = true
		h.changedAttempts = append(h.changedAttempts, a)
	}
}

// collectChanges lists each changed record once, however often it changed since the last flush.
func (h *home) collectChanges(changes *Changes) {
	for _, a := range h.changedAttempts {
		a.changed = false
		changes.Attempts = append(changes.Attempts, a.Attempt)
	}
	for i := 0; i < len(h.changedJobs); i++ { // a step's state adds its workflow
		j := h.changedJobs[i]
		j.changed = false
		switch {
		case j.State.Ended() && len(j.tasks) == 0:
			delete(h.jobs, j.ID)
		case j.State.Ended():
		case j.Running+j.undelivered > 0:
			h.setState(j, job.Running)
		default:
			h.setState(j, job.Waiting)
		}
		changes.Tallies = append(changes.Tallies, j.Tally)
	}
	clear(h.changedAttempts)
	clear(h.changedJobs)
	h.changedAttempts, h.changedJobs = h.changedAttempts[:0], h.changedJobs[:0]
}

func (h *home) restore(saved *Saved) {
	h.startedAt = h.now
	jobs := h.openSaved(saved.Jobs, saved.Checkpoints)
	for _, j := range jobs {
		h.restoreAvoided(j)
	}
	var tasks []*task
	for _, record := range saved.Attempts {
		j := h.jobs[record.ID.Job]
		t := j.tasks[record.ID.Task]
		if t == nil {
			t = j.addTask(record.ID.Task)
			t.ended = record.TaskEnded
			tasks = append(tasks, t)
		}
		a := &attempt{Attempt: record, task: t, boundAt: h.now, runningAt: h.now - record.Ran}
		t.attempts = append(t.attempts, a)
		if a.open() {
			c := h.contact(a.Lender)
			h.follow(c, a)
			h.renewNow(c)
		}
		if a.Undelivered {
			h.deliver(a)
		}
	}
	for _, t := range tasks {
		if !t.ended && !t.hasOpenAttempt() && !h.restoreDoubt(t) {
			t.job.again = append(t.job.again, t)
		}
	}
	for _, j := range jobs {
		h.link(j)
		h.recount(j)
	}
}

func (h *home) idle() bool { return len(h.jobs) == 0 && len(h.queues) == 0 }
