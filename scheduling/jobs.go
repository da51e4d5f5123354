package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// openJob is a job that has not ended, or that has an attempt which is not settled. Only those are kept in memory.
type openJob struct {
	*Job
	Tally
	count int // of its tasks, or of its steps
	// tasks are those that have been bound and are not settled, by index. A task that was never bound has no record.
	tasks   map[int]*task
	usual   lot
	resized []*lot
	// changed says that it is listed in changedJobs, and revised that its spec must be stored too.
	changed, revised bool
	// begin is set until the time at which the job may begin.
	begin timer
	// usualRun is how long its tasks have lately taken to succeed, or 0.
	usualRun time.Duration
	// exports are the other sites that have been sent the job, as it was then. The binder keeps them.
	exports []Export

	turn
	gang *gang // if its tasks start together

	// These belong to workflows, checkpointTracker, resultTracker and doubtJudge, in that order.
	links
	checkpoints map[int]job.Checkpoint // by task
	undelivered int                    // tasks whose outputs have yet to be written to the job's folder
	doubts      *doubts                // of an array, once a task has ended
}

// unbound counts the job's tasks that still need a slot.
func (j *openJob) unbound() (n int) {
	for l := range j.lots() {
		n += l.unbound()
	}
	return n
}

// allowance is the most of the job's tasks that could be bound now.
func (j *openJob) allowance() int {
	switch {
	case j.isKeptBack() || j.awaitsTurn:
		return 0
	case j.Spec.AtOnce > 0:
		return max(j.Spec.AtOnce-j.Running, 0)
	}
	return j.count
}

func (j *openJob) isKeptBack() bool {
	return j.State.Ended() || j.Held || j.HeldByOwner || j.begin.isSet() || j.blocked() || j.Steps > 0
}

func (j *openJob) addTask(index int, l *lot) *task {
	if j.tasks == nil {
		j.tasks = map[int]*task{}
	}
	t := &task{job: j, lot: l, index: index}
	j.tasks[index] = t
	return t
}

func (j *openJob) setRecord(record *Job) { j.Job, j.usual.shape = record, &record.Shape }

// task is one element of a job's array, from the time when it is first bound.
type task struct {
	job      *openJob
	lot      *lot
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
	members  *members
	contacts *contactTable
	asker    *asker

	byID            map[job.ID]*openJob
	changedJobs     []*openJob
	changedAttempts []*attempt
	// lines has the pausing jobs of each workflow that are at work or could start. Only the first of each may.
	lines map[job.ID][]*openJob
	// fullOrigins are the sites whose kept jobs must wait. The part called keeping sets them.
	fullOrigins map[SiteID]bool
	onPulseDue  func(*openJob) // is called when a gang's timer fires
}

func (jt *jobTable) add(record *Job, tally Tally) *openJob {
	j := &openJob{Tally: tally, count: record.Count()}
	j.usual.job = j
	if record.Spec.Together {
		j.gang = &gang{}
		j.gang.pulse.fire = func() { jt.onPulseDue(j) }
	}
	j.setRecord(record)
	if record.Delay > 0 && !tally.State.Ended() {
		jt.delay(j, record.Delay)
	}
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

// findOpen returns a job that has not ended, or nil.
func (jt *jobTable) findOpen(id job.ID) *openJob {
	if j := jt.byID[id]; j != nil && !j.State.Ended() {
		return j
	}
	return nil
}

// delay keeps a job's tasks from being bound for some time from now, in place of any earlier delay.
func (jt *jobTable) delay(j *openJob, wait time.Duration) {
	jt.timers.stop(&j.begin)
	if wait > 0 {
		j.begin.fire = func() { jt.recount(j) }
		jt.timers.set(&j.begin, jt.now+wait)
	}
	jt.recount(j)
}

// revise gives a job another spec, and moves its waiting tasks to the queues that go with that.
func (jt *jobTable) revise(j *openJob, spec *job.Spec) {
	record := *j.Job // the caller may still be reading the old one
	record.Spec = *spec
	record.Shape = jt.shapeFor(&record, spec.Needs)
	for l := range j.lots() {
		jt.asker.recount(l, 0)
	}
	j.setRecord(&record)
	for _, l := range j.resized {
		l.shape = new(jt.shapeFor(&record, l.needs()))
	}
	j.revised = true
	jt.changed(j)
}

// moveTask gives a task the needs of another lot. If the task waits, the caller must move it between the lots' lists.
func (jt *jobTable) moveTask(t *task, to *lot) {
	last := t.attempts[len(t.attempts)-1]
	t.lot, last.Resize = to, to.resize
	jt.attemptChanged(last)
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
	t.lot.again = append(t.lot.again, t)
	j.Running--
	jt.changed(j)
}

// cancelTask ends a task. With salvage, its newest open attempt is to return its files.
func (jt *jobTable) cancelTask(t *task, salvage bool) {
	for _, a := range slices.Backward(t.attempts) {
		if a.open() {
			a.Salvaged = salvage
			break
		}
	}
	jt.endTask(t)
}

// endTask marks a task as needing no more attempts, and stops those that may still be running.
func (jt *jobTable) endTask(t *task) {
	t.ended = true
	for _, a := range t.attempts {
		a.TaskEnded = true
		jt.attemptChanged(a)
		if a.open() || a.Lost {
			jt.send(a.Lender, Message{Stop: &Stop{Attempt: a.ID, Salvage: a.Salvaged}})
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
		if j := t.job; len(j.tasks) == 0 && j.quiet.fire != nil {
			jt.timers.set(&j.quiet, jt.now)
		}
	}
}

// recount brings a job's queue up to date, after a change that needs no storing.
func (jt *jobTable) recount(j *openJob) {
	if j.Spec.Pauses {
		jt.updateTurn(j)
	}
	jt.recountLots(j)
}

func (jt *jobTable) recountLots(j *openJob) {
	allowance := j.allowance()
	if jt.isOverQuota(j) {
		allowance = 0
	}
	for l := range j.lots() {
		waiting := min(l.unbound(), allowance)
		jt.asker.recount(l, waiting)
		allowance -= waiting
	}
}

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
		if j.revised {
			changes.Revised = append(changes.Revised, j.Job)
		}
		j.changed, j.revised = false, false
		switch {
		case j.State.Ended() && len(j.tasks) == 0:
			delete(jt.byID, j.ID)
		case j.State.Ended():
		case j.Running+j.undelivered+len(j.children) > 0:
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
