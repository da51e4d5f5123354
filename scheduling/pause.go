package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"forage/job"
)

// maxPauses ends a task that pauses for ever.
const maxPauses = 10_000

// pauseTracker deals with tasks that pause. Such a task submits jobs and waits for them without a slot, so however few
// slots there are, it cannot keep those jobs from running.
type pauseTracker struct {
	jobs      *jobTable
	workflows *workflows
	results   *resultTracker
}

// pause returns the pause with which an attempt has ended, if it has.
func (a *attempt) pause() (job.Pause, bool) {
	if a.Outcome == nil || a.Final || !a.task.job.Spec.Pauses {
		return job.Pause{}, false
	}
	return a.Outcome.Pause()
}

func (a *attempt) hasPaused() bool {
	_, paused := a.pause()
	return paused
}

// takesPause is told of each attempt that ends before its task. It reports whether the task has paused.
func (pt *pauseTracker) takesPause(a *attempt) bool {
	t, j := a.task, a.task.job
	if !j.Spec.Pauses {
		return false
	}
	// A lost attempt is never taken back, or two attempts could each wait for jobs of their own.
	a.Lost = false
	pause, paused := a.pause()
	if !paused {
		pt.workflows.cancelChildren(j)
		return false
	}
	if len(t.attempts) > maxPauses && t.countAttempts((*attempt).hasPaused) > maxPauses {
		a.Outcome.Reason = fmt.Sprintf("it has paused %d times, which is the limit; have it wait longer each time", maxPauses)
		pt.results.record(a)
		return true
	}
	a.Outcome.Reason = "it has paused, and goes on later"
	j.warn(a.Outcome.Warnings...)
	pt.results.bringBack(a)
	pt.jobs.delay(j, pause.For)
	j.Running--
	pt.jobs.waitAgainIfDelivered(t)
	return true
}

func (t *task) retriesUsed() int { return t.countAttempts(func(a *attempt) bool { return a.Retried }) }

// tellOfEarlierRuns gives a task what its job wants it to know of its earlier attempts.
func (t *task) tellOfEarlierRuns(bound *job.Task) {
	j := t.job
	if !j.Spec.FillsRetry && !j.Spec.Pauses {
		return
	}
	retry := strconv.Itoa(t.retriesUsed())
	bound.Env = slices.Clone(bound.Env) // it may be the job's own list
	if j.Spec.FillsRetry {
		for _, texts := range [...][]string{bound.Command, bound.Env} {
			for i, text := range texts {
				texts[i] = strings.ReplaceAll(text, job.RetryPlaceholder, retry)
			}
		}
	}
	if !j.Spec.Pauses {
		return
	}
	note, resumed := "", false
	for _, a := range t.attempts {
		if pause, paused := a.pause(); paused {
			note, resumed = pause.Note, !a.Past
		} else if a.Retried {
			resumed = false
		}
	}
	w := cmp.Or(j.workflow, j)
	bound.Env = append(bound.Env, job.RetryVariable+"="+retry, job.NoteVariable+"="+note,
		job.ResumedVariable+"="+strconv.FormatBool(resumed),
		fmt.Sprintf("%s=%d %d %d %d %d", job.StepsVariable, w.count, w.Running, w.Succeeded, w.Failed, w.Cancelled))
}

// pausingParent returns the open job whose task has submitted a job and may pause for it, or nil.
func (jt *jobTable) pausingParent(j *openJob) *openJob {
	if parent := jt.findOpen(j.Spec.Parent); parent != nil && parent.Spec.Pauses {
		return parent
	}
	return nil
}

// adopt makes a pausing job wait for a job that its task has submitted. A workflow stands for its steps.
func (wf *workflows) adopt(j *openJob) {
	if parent := wf.jobs.pausingParent(j); parent != nil && j.Workflow == "" && !j.State.Ended() {
		parent.children = append(parent.children, j)
		wf.jobs.changed(parent)
	}
}

// leaveParent passes the end of a job on to the pausing job that has submitted it.
func (wf *workflows) leaveParent(j *openJob) {
	if parent := wf.jobs.pausingParent(j); parent != nil && j.Workflow == "" {
		parent.children = without(parent.children, j)
		parent.warn(j.Warning)
		wf.jobs.changed(parent)
	}
}

func (wf *workflows) cancelChildren(j *openJob) {
	children := j.children
	j.children = nil
	for _, child := range children {
		if !child.State.Ended() {
			wf.cancelOnRequest(child, true)
		}
	}
}
