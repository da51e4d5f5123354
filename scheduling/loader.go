package scheduling

import (
	"slices"

	"forage/job"
)

// jobLoader turns records into open jobs: at submit, after a restart, and when an owner retries tasks (retry.go).
type jobLoader struct {
	*core
	contacts    *contactTable
	jobs        *jobTable
	workflows   *workflows
	checkpoints *checkpointTracker
	results     *resultTracker
	doubts      *doubtJudge
}

func (jl *jobLoader) submit(records []*Job) {
	for _, record := range records {
		jl.jobs.add(record, Tally{Job: record.ID, State: job.Waiting, HeldByOwner: record.Spec.Hold})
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
		if t.job.gang != nil {
			jl.restoreInGang(t)
		} else if !t.ended && !t.hasOpenAttempt() && !t.isDelivering() && !jl.doubts.restoreDeferred(t) {
			t.lot.again = append(t.lot.again, t)
		}
	}
	for _, j := range jobs {
		jl.workflows.link(j)
		jl.jobs.recount(j)
	}
}

// restoreInGang carries on with a round that is under way. One that has ended without results is to run again.
func (jl *jobLoader) restoreInGang(t *task) {
	switch j := t.job; {
	case t.ended || j.gang.pulse.isSet():
	case slices.ContainsFunc(j.round(), (*attempt).open):
		j.gang.begin(jl.core)
		jl.timers.set(&j.gang.pulse, jl.now)
	default:
		t.lot.again = append(t.lot.again, t)
	}
}

// restoreAttempts asks the lenders about the open attempts, and takes up unfinished deliveries. It returns the tasks.
func (jl *jobLoader) restoreAttempts(records []Attempt) (tasks []*task) {
	for _, record := range records {
		j := jl.jobs.byID[record.ID.Job]
		t := j.tasks[record.ID.Task]
		if t == nil {
			t = j.addTask(record.ID.Task, &j.usual)
			t.ended = record.TaskEnded
			tasks = append(tasks, t)
		}
		a := &attempt{Attempt: record, task: t, isRestored: true, boundAt: jl.now, runningAt: jl.now - record.Ran, heardAt: jl.now}
		t.attempts, t.lot = append(t.attempts, a), jl.jobs.lotFor(j, record.Resize)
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
