package scheduling

import (
	"cmp"
	"fmt"
	"slices"

	"forage/internal/words"
	"forage/job"
)

// links are a job's ties to others. A workflow is a job whose tasks are its steps.
type links struct {
	awaited    int // jobs that have yet to succeed
	gathering  bool
	dependents []*openJob
	workflow   *openJob
	steps      []*openJob
}

func (l *links) blocked() bool { return l.awaited > 0 || l.gathering }

// link ties a job to its workflow and to the open jobs that it awaits. The others have succeeded.
func (h *home) link(j *openJob) {
	if j.workflow = h.jobs[j.Workflow]; j.workflow != nil {
		j.workflow.steps = append(j.workflow.steps, j)
	}
	if j.State.Ended() {
		return
	}
	for _, id := range j.Spec.Awaits() {
		if awaited := h.jobs[id]; awaited != nil && !awaited.State.Ended() {
			awaited.dependents = append(awaited.dependents, j)
			j.awaited++
		}
	}
	h.gatherIfDue(j)
}

func (h *home) gatherIfDue(j *openJob) {
	if j.awaited == 0 && j.Bound == 0 && slices.ContainsFunc(j.Spec.Inputs, func(input job.Input) bool { return input.Pending() }) {
		j.gathering = true
		h.out.Gather = append(h.out.Gather, j.Job)
	}
}

// Gathered answers a Gather with the job's inputs, among which the outputs of other jobs now have
// their CIDs. With a problem, the job fails. Gathered checks only the inputs themselves, since checking
// every task of a large table would stall the site. The caller runs Spec.Validate first, and passes its error as the problem.
func (s *Site) Gathered(now Time, id job.ID, inputs []job.Input, problem string) {
	s.core.now = now
	h := s.home
	j := h.jobs[id]
	if j == nil || !j.gathering || j.State.Ended() {
		return
	}
	record := *j.Job
	if record.Spec.Inputs = inputs; problem == "" {
		if err := record.Spec.ValidateInputs(); err != nil {
			problem = err.Error()
		}
	}
	if problem != "" {
		j.Failed, j.Reason = j.count, "its inputs could not be put together: "+problem
		h.endJob(j, job.Failed)
		return
	}
	record.Shape.Room = record.Spec.Shape("").Room
	j.Job, j.gathering = &record, false
	h.out.Changes.Gathered = append(h.out.Changes.Gathered, j.Job)
	h.jobChanged(j)
}

// endJob gives a job its last state, and passes that on to whatever waits for it.
func (h *home) endJob(j *openJob, state job.State) {
	h.setState(j, state)
	h.jobChanged(j)
	if j.Spec.Notify != nil {
		h.out.Notify = true
	}
	if w := j.workflow; w != nil && !w.State.Ended() {
		h.stepEnded(w, j)
	}
	for _, next := range j.dependents {
		switch {
		case next.State.Ended():
		case state != job.Succeeded:
			h.abandon(next, cmp.Or(j.Blame, j.ID), j.blameReason())
		default:
			next.awaited--
			h.gatherIfDue(next)
			h.recount(next)
		}
	}
	j.dependents = nil
}

func (j *openJob) blameReason() string {
	switch {
	case j.Blame != "":
		return j.Reason
	case j.State == job.Cancelled:
		return j.title() + ", which it awaits, was cancelled"
	}
	return j.title() + ", which it awaits, has failed"
}

func (j *openJob) title() string {
	if j.Workflow != "" && j.Spec.Name != "" {
		return fmt.Sprintf("step %s (%s)", j.Spec.Name, j.ID)
	}
	return "job " + string(j.ID)
}

// abandon cancels a job that can no longer run. A retry of the job to blame brings it back.
func (h *home) abandon(j *openJob, blame job.ID, reason string) {
	j.Blame = blame
	h.cancelJob(j, reason)
}

// setState keeps a workflow's counts in step.
func (h *home) setState(j *openJob, state job.State) {
	if w := j.workflow; w != nil && state != j.State {
		w.countStep(j.State, -1)
		w.countStep(state, 1)
		h.jobChanged(w)
	}
	j.State = state
}

func (j *openJob) countStep(state job.State, delta int) {
	switch state {
	case job.Running:
		j.Running += delta
	case job.Succeeded:
		j.Succeeded += delta
	case job.Failed:
		j.Failed += delta
	case job.Cancelled:
		j.Cancelled += delta
	case job.Waiting:
	}
}

func (h *home) stepEnded(w, step *openJob) {
	switch {
	case step.State == job.Failed && (w.Failed == 1 || w.Reason == ""):
		w.Site, w.ExitCode, w.Reason = step.Site, step.ExitCode, step.title()+" has failed"
		if step.Reason != "" {
			w.Reason += ": " + step.Reason
		}
	case step.State == job.Cancelled && w.Failed == 0:
		w.Reason = step.Reason
	}
	w.Warning = cmp.Or(w.Warning, step.Warning)
	switch {
	case w.Succeeded+w.Failed+w.Cancelled < w.count:
	case w.Failed > 0:
		w.Reason = cmp.Or(w.Reason, "a step has failed that was not retried")
		h.endJob(w, job.Failed)
	case w.Cancelled > 0:
		h.endJob(w, job.Cancelled)
	default:
		w.ExitCode, w.Reason = new(0), ""
		h.endJob(w, job.Succeeded)
	}
}

// Holdup says why none of a job's tasks waits for a slot although some have yet to run, or "".
func (s *Site) Holdup(id job.ID) string {
	h := s.home
	switch j := h.jobs[id]; {
	case j == nil || j.State.Ended() || j.Steps > 0:
	case j.awaited > 0:
		for _, id := range j.Spec.Awaits() {
			if awaited := h.jobs[id]; awaited != nil && !awaited.State.Ended() {
				return fmt.Sprintf("it awaits %s, which is %s", awaited.title(), awaited.State)
			}
		}
	case j.gathering:
		return "its inputs are being put together from the outputs of other jobs"
	case j.queue != nil:
		return h.missingData(j.queue)
	case j.Spec.AtOnce > 0 && j.unbound() > 0:
		return "it may run " + words.Count(j.Spec.AtOnce, "task") + " at once"
	}
	return ""
}
