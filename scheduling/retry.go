package scheduling

import (
	"cmp"
	"slices"

	"forage/job"
)

// Rerun is the whole record of what is to run again: jobs that have ended, or some tasks of an open one.
type Rerun struct {
	// Jobs are in the order of Seq. They include the workflow of each step, unless that is open.
	Jobs []SavedJob
	// Attempts are all those of the tasks that are to run again, each task's in the order of Number.
	Attempts    []Attempt
	Checkpoints []TaskCheckpoint
	// Blocked maps a job among Jobs to a job that it awaits, and whose end it does not accept.
	Blocked map[job.ID]job.ID
	Repair  Repair
}

// Repair is what an owner asks of the one job that a retry names. The zero value changes nothing.
type Repair struct {
	// Job is among the Jobs of the Rerun, unless IsOpen.
	Job    job.ID
	IsOpen bool
	// Tasks, if set, are the only ones to run again.
	Tasks job.Positions
	// Resize becomes the job's own if the job has ended and runs again as a whole. Otherwise it applies only to the tasks
	// that run again, which must all have had an attempt.
	Resize  job.Resize
	Refresh *job.Refresh
	// OtherFailure is the result of a task that has failed and stays so, if there is one.
	OtherFailure *Attempt
}

// ResizesJob reports whether Resize becomes the job's own.
func (r *Repair) ResizesJob() bool { return !r.IsOpen && r.Tasks == nil }

// StateOf returns the state of an open job, which the store may not have yet. A job is open until it
// and all its attempts have ended.
func (s *Site) StateOf(id job.ID) (job.State, bool) {
	if j := s.home.jobs.byID[id]; j != nil {
		return j.State, true
	}
	return "", false
}

// Unsettled names a job whose records in a Rerun may still change, or have changed since they were read.
// The caller must then read the records again. It returns "" if the Rerun can be retried.
func (s *Site) Unsettled(rerun *Rerun) job.ID {
	open := s.home.jobs.byID
	for i := range rerun.Attempts {
		if a := &rerun.Attempts[i]; !a.Settled() || open[a.ID.Job] != nil && open[a.ID.Job].tasks[a.ID.Task] != nil {
			return a.ID.Job
		}
	}
	if repair := &rerun.Repair; repair.IsOpen && s.home.jobs.findOpen(repair.Job) == nil {
		return repair.Job
	}
	inRerun := map[job.ID]bool{"": true}                // a job outside a workflow names the workflow ""
	for _, saved := range slices.Backward(rerun.Jobs) { // a workflow comes after its steps
		j := saved.Job
		inRerun[j.ID] = true
		if open[j.ID] != nil {
			return j.ID
		}
		// The step's workflow was open when the records were read, and has ended since.
		if w := open[j.Workflow]; !inRerun[j.Workflow] && (w == nil || w.State.Ended()) {
			return j.Workflow
		}
	}
	return ""
}

// Retry lets the tasks of a Rerun wait again. None of the jobs may be Unsettled.
func (s *Site) Retry(now Time, rerun *Rerun) {
	s.core.now = now
	s.home.loader.retry(rerun)
}

func (jl *jobLoader) retry(rerun *Rerun) {
	jobs, repair := jl.addSaved(rerun.Jobs, rerun.Checkpoints), &rerun.Repair
	for _, j := range jobs {
		j.workflow = jl.jobs.byID[j.Workflow] // before link, so that setState corrects the workflow's counts
		j.prepareToReopen()
		if j.ID != repair.Job {
			j.reviveFresh(nil)
		}
	}
	for attempts := rerun.Attempts; len(attempts) > 0; {
		attempts = jl.reviveTask(attempts, repair)
	}
	if j := jl.jobs.byID[repair.Job]; j != nil && j.Steps == 0 {
		jl.repair(j, repair)
	}
	for _, j := range jobs {
		jl.jobs.setState(j, job.Waiting)
	}
	for _, j := range jobs {
		jl.workflows.link(j)
		jl.jobs.delay(j, j.Delay)
	}
	if len(jobs) > 0 {
		jl.workflows.awaitAgain(jobs)
	}
	for _, j := range jobs {
		if blame := rerun.Blocked[j.ID]; blame != "" && !j.State.Ended() {
			jl.workflows.cancelBecauseOf(j, blame, "job "+string(blame)+", which it awaits, has not ended as it requires")
		}
		if j.Steps == 0 {
			jl.results.endJobIfDone(j) // a job that was cancelled during its last delivery has no task to run
		}
		jl.jobs.changed(j)
	}
}

// prepareToReopen clears what an ended job says of its end. It counts each task that has not succeeded as failed or cancelled, so
// that any of them can stay so.
func (j *openJob) prepareToReopen() {
	j.HeldByOwner = j.HeldByOwner && j.Blame != "" // the retry of another job is no reason to let a held one run
	j.ExitCode, j.Reason, j.Warning, j.Blame, j.Avoided = nil, "", "", "", nil
	if j.Steps == 0 {
		fresh := j.FreshTasks(j.count)
		j.setFresh(Fresh{Cancelled: fresh.Cancelled.Plus(fresh.Waiting)})
		j.Failed = min(j.Failed, j.Bound-j.Succeeded)
		j.Cancelled = j.count - j.Succeeded - j.Failed
	}
}

// reviveFresh lets tasks wait again that were cancelled before they had an attempt. A nil choice is all of them.
func (j *openJob) reviveFresh(chosen job.Positions) {
	fresh := j.FreshTasks(j.count)
	revived := fresh.Cancelled
	if chosen != nil {
		revived = revived.Among(chosen)
	}
	j.Cancelled -= revived.Count()
	j.setFresh(Fresh{Waiting: fresh.Waiting.Plus(revived), Cancelled: fresh.Cancelled.Minus(revived)})
}

// reviveTask makes the task of the first records wait again, and returns the records of the other tasks. It marks the attempts
// so that they count against no limit.
func (jl *jobLoader) reviveTask(records []Attempt, repair *Repair) []Attempt {
	id, hadResult := records[0].ID, false
	j := jl.jobs.byID[id.Job]
	t := j.addTask(id.Task, &j.usual)
	for ; len(records) > 0 && records[0].ID.Job == id.Job && records[0].ID.Task == id.Task; records = records[1:] {
		a := &attempt{Attempt: records[0], task: t}
		hadResult = hadResult || a.Final
		a.Past, a.Final, a.Lost, a.TaskEnded, a.Salvaged = true, false, false, false, false
		t.attempts = append(t.attempts, a)
		jl.jobs.attemptChanged(a)
	}
	if j.Failed > 0 && (hadResult || j.Cancelled <= j.Fresh.Cancelled.Count()) {
		j.Failed--
	} else {
		j.Cancelled--
	}
	resize := t.attempts[len(t.attempts)-1].Resize
	switch given := repair.Resize; {
	case id.Job != repair.Job:
	case repair.ResizesJob():
		resize = withoutNamed(resize, given)
	default:
		resize = job.Resize{
			Cores: cmp.Or(given.Cores, resize.Cores), Memory: cmp.Or(given.Memory, resize.Memory),
			Disk: cmp.Or(given.Disk, resize.Disk), Time: cmp.Or(given.Time, resize.Time),
		}
	}
	jl.jobs.moveTask(t, jl.jobs.lotFor(j, resize))
	t.lot.again = append(t.lot.again, t)
	jl.checkpoints.resetClock(t)
	return records
}

// repair makes the changes to the named job itself.
func (jl *jobLoader) repair(j *openJob, repair *Repair) {
	j.reviveFresh(repair.Tasks)
	if j.Failed == 0 {
		j.ExitCode, j.Reason = nil, ""
	} else if repair.OtherFailure != nil {
		j.reportResult(repair.OtherFailure)
	}
	spec := j.Spec
	if repair.ResizesJob() {
		spec.Needs = repair.Resize.Over(spec.Needs)
	}
	if repair.Refresh != nil {
		repair.Refresh.Apply(&spec)
	}
	if repair.Refresh != nil || spec.Needs != j.Spec.Needs {
		jl.jobs.revise(j, &spec)
	}
	jl.jobs.changed(j)
}

// GiveUpStopping ends the cancelled attempts of a job at lenders that cannot be reached, so that its owner can run it
// again. Such a lender is told to stop them when it returns. It reports whether there were any.
func (s *Site) GiveUpStopping(now Time, id job.ID) bool {
	s.core.now = now
	j := s.home.jobs.byID[id]
	if j == nil || j.Spec.NoRerun { // two runs of a no-rerun task must never overlap
		return false
	}
	ended := false
	for _, t := range j.tasksInOrder() {
		for _, a := range t.attempts {
			if a.open() && a.TaskEnded && s.home.isOutOfReach(a.contact) {
				const reason = "cancelled while its lender was out of reach"
				s.home.attempts.end(a, job.Outcome{Cause: job.CauseRecalled, Started: true, Reason: reason})
				ended = true
			}
		}
	}
	return ended
}

func (h *home) isOutOfReach(c *contact) bool {
	entry, known := h.members.view.Get(c.site)
	return c.site != h.members.Site && (!known || !h.explainer.reachable(entry, h.members.now) || c.silence >= 2*retryWait)
}
