package scheduling

import "forage/job"

// jobLoader turns records into open jobs: at submit, after a restart, and when an owner retries jobs that have ended.
type jobLoader struct {
	*core
	contacts    *contactTable
	jobs        *jobTable
	workflows   *workflows
	checkpoints *checkpointKeeper
	results     *resultKeeper
	doubts      *doubtJudge
}

func (jl *jobLoader) submit(records []*Job) {
	for _, record := range records {
		jl.jobs.add(record, Tally{Job: record.ID, State: job.Waiting})
	}
	jl.out.Changes.Jobs = append(jl.out.Changes.Jobs, records...)
	for _, record := range records {
		j := jl.jobs.byID[record.ID]
		jl.workflows.link(j)
		jl.jobs.changed(j)
	}
}

func (jl *jobLoader) addSaved(saved []SavedJob, checkpoints []TaskCheckpoint) []*openJob {
	jobs := make([]*openJob, len(saved))
	for i, s := range saved {
		jobs[i] = jl.jobs.add(s.Job, s.Tally)
	}
	for _, c := range checkpoints {
		jl.jobs.byID[c.Job].putCheckpoint(c.Task, c.Checkpoint)
	}
	return jobs
}

func (jl *jobLoader) restore(saved *Saved) {
	jobs := jl.addSaved(saved.Jobs, saved.Checkpoints)
	for _, j := range jobs {
		jl.doubts.restoreAvoided(j)
	}
	for _, t := range jl.restoreAttempts(saved.Attempts) {
		if !t.ended && !t.hasOpenAttempt() && !jl.doubts.restoreDeferred(t) {
			t.job.again = append(t.job.again, t)
		}
	}
	for _, j := range jobs {
		jl.workflows.link(j)
		jl.jobs.recount(j)
	}
}

// restoreAttempts asks the lenders about the open attempts, and takes up unfinished deliveries. It returns the tasks.
func (jl *jobLoader) restoreAttempts(records []Attempt) (tasks []*task) {
	for _, record := range records {
		j := jl.jobs.byID[record.ID.Job]
		t := j.tasks[record.ID.Task]
		if t == nil {
			t = j.addTask(record.ID.Task)
			t.ended = record.TaskEnded
			tasks = append(tasks, t)
		}
		a := &attempt{Attempt: record, task: t, isRestored: true, boundAt: jl.now, runningAt: jl.now - record.Ran}
		t.attempts = append(t.attempts, a)
		if a.open() {
			c := jl.contacts.findOrAdd(a.Lender)
			c.follow(a, jl.now)
			jl.contacts.renewNow(c)
		}
		if a.Undelivered {
			jl.results.deliver(a)
		}
	}
	return tasks
}

func (jl *jobLoader) retry(rerun *Rerun) {
	jobs := jl.addSaved(rerun.Jobs, rerun.Checkpoints)
	for _, record := range rerun.Attempts {
		jl.addPastAttempt(record)
	}
	for _, j := range jobs {
		j.workflow = jl.jobs.byID[j.Workflow] // before link, so that setState corrects the workflow's counts
		jl.jobs.setState(j, job.Waiting)
		j.ExitCode, j.Reason, j.Warning, j.Blame, j.Avoided = nil, "", "", "", nil
		if j.Steps == 0 {
			j.Failed = 0
		}
	}
	for _, j := range jobs {
		jl.workflows.link(j)
	}
	for _, j := range jobs {
		if blame := rerun.Blocked[j.ID]; blame != "" && !j.State.Ended() {
			jl.workflows.cancelBecauseOf(j, blame, "job "+string(blame)+", which it awaits, has not succeeded")
		}
		if j.Steps == 0 {
			jl.results.endJobIfDone(j) // a job that was cancelled during its last delivery has no task to run
		}
		jl.jobs.changed(j)
	}
}

// addPastAttempt makes an attempt's task wait again, and marks the attempt so that it counts against no limit.
func (jl *jobLoader) addPastAttempt(record Attempt) {
	j := jl.jobs.byID[record.ID.Job]
	t := j.tasks[record.ID.Task]
	if t == nil {
		t = j.addTask(record.ID.Task)
		j.again = append(j.again, t)
		jl.checkpoints.resetClock(t)
	}
	record.Past, record.Final, record.Lost, record.TaskEnded = true, false, false, false
	a := &attempt{Attempt: record, task: t}
	t.attempts = append(t.attempts, a)
	jl.jobs.attemptChanged(a)
}
