package scheduling

import (
	"slices"

	"forage/job"
)

// openJob is a job that has not ended, or that has an attempt which is not settled. Only those are kept in memory.
type openJob struct {
	*Job
	Tally
	count int // of its tasks, or of its steps
	// tasks are those that have been bound and are not settled, by index. A task that was never bound has no record.
	tasks   map[int]*task
	again   []*task // the tasks that wait to be bound again
	changed bool    // it is listed in changedJobs

	// The queueTable keeps these.
	queue     *queue // while tasks wait
	heapIndex int
	queued    int // the tasks that the queue counts

	// These belong to workflows, checkpointKeeper, resultKeeper and doubtJudge, in that order.
	links
	checkpoints map[int]job.Checkpoint // by task
	undelivered int                    // tasks whose outputs have yet to be written to the job's folder
	doubts      *doubts                // of an array, once a task has ended
}

// unbound counts the job's tasks that still need a slot.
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

// task is one element of a job's array, from the time when it is first bound.
type task struct {
	job      *openJob
	index    int
	attempts []*attempt
	ended    bool // it has its result, or is cancelled
}

func (t *task) hasOpenAttempt() bool { return slices.ContainsFunc(t.attempts, (*attempt).open) }

// countAttempts counts the matching attempts since the owner last had the task run again.
func (t *task) countAttempts(match func(*attempt) bool) (n int) {
	for _, a := range t.attempts {
		if !a.Past && match(a) {
			n++
		}
	}
	return n
}

// jobTable has the open jobs with their tasks and attempts. Whoever changes one of them tells the table,
// which then has the record stored and keeps the job's queue in step.
type jobTable struct {
	*core
	contacts *contactTable
	asker    *asker

	byID            map[job.ID]*openJob
	changedJobs     []*openJob
	changedAttempts []*attempt
}

func (jt *jobTable) add(record *Job, tally Tally) *openJob {
	j := &openJob{Job: record, Tally: tally, count: record.Count()}
	jt.byID[record.ID] = j
	return j
}

func (jt *jobTable) findAttempt(id job.AttemptID) *attempt {
	j := jt.byID[id.Job]
	if j == nil || j.tasks[id.Task] == nil {
		return nil
	}
	for _, a := range j.tasks[id.Task].attempts {
		if a.ID == id {
			return a
		}
	}
	return nil
}

// release takes a job off hold. It reports false if the job was not on hold.
func (jt *jobTable) release(id job.ID) bool {
	j := jt.byID[id]
	if j == nil || !j.Held {
		return false
	}
	j.Held = false
	jt.changed(j)
	return true
}

// setState changes a job's state, and keeps its workflow's counts in step.
func (jt *jobTable) setState(j *openJob, state job.State) {
	if w := j.workflow; w != nil && state != j.State {
		w.countStep(j.State, -1)
		w.countStep(state, 1)
		jt.changed(w)
	}
	j.State = state
}

// requeue makes a task that counted as running wait to be bound again.
func (jt *jobTable) requeue(t *task) {
	j := t.job
	j.again = append(j.again, t)
	j.Running--
	jt.changed(j)
}

// endTask marks a task as needing no more attempts, and stops those that may still be running.
func (jt *jobTable) endTask(t *task) {
	t.ended = true
	for _, a := range t.attempts {
		a.TaskEnded = true
		jt.attemptChanged(a)
		if a.open() || a.Lost {
			jt.send(a.Lender, Message{Stop: &Stop{Attempt: a.ID}})
		}
		if a.open() {
			jt.contacts.expectAnswer(a.contact)
		}
	}
	jt.forgetIfSettled(t)
}

func (jt *jobTable) forgetIfSettled(t *task) {
	if t.ended && !slices.ContainsFunc(t.attempts, func(a *attempt) bool { return !a.Settled() }) {
		delete(t.job.tasks, t.index)
		jt.changed(t.job)
	}
}

// recount brings a job's queue up to date, after a change that needs no storing.
func (jt *jobTable) recount(j *openJob) { jt.asker.recount(j) }

// changed brings a job's queue up to date, and has its tally stored.
func (jt *jobTable) changed(j *openJob) {
	jt.recount(j)
	if !j.changed {
		j.changed = true
		jt.changedJobs = append(jt.changedJobs, j)
	}
}

func (jt *jobTable) attemptChanged(a *attempt) {
	if !a.changed {
		a.changed = true
		jt.changedAttempts = append(jt.changedAttempts, a)
	}
}

// collectChanges lists each changed record once, however often it changed since the last flush. It also decides
// whether each job that has not ended counts as running, and forgets the jobs that are no longer open.
func (jt *jobTable) collectChanges(changes *Changes) {
	for _, a := range jt.changedAttempts {
		a.changed = false
		changes.Attempts = append(changes.Attempts, a.Attempt)
	}
	for i := 0; i < len(jt.changedJobs); i++ { // the list grows when a step's state changes its workflow
		j := jt.changedJobs[i]
		j.changed = false
		switch {
		case j.State.Ended() && len(j.tasks) == 0:
			delete(jt.byID, j.ID)
		case j.State.Ended():
		case j.Running+j.undelivered > 0:
			jt.setState(j, job.Running)
		default:
			jt.setState(j, job.Waiting)
		}
		changes.Tallies = append(changes.Tallies, j.Tally)
	}
	clear(jt.changedAttempts)
	clear(jt.changedJobs)
	jt.changedAttempts, jt.changedJobs = jt.changedAttempts[:0], jt.changedJobs[:0]
}
