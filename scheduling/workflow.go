package scheduling

import (
	"cmp"
	"fmt"
	"slices"

	"forage/job"
)

const cancelledOnRequest = "cancelled on request"

// links are a job's ties to other jobs.
type links struct {
	awaited    int        // how many jobs have yet to end before this one may start
	gathering  bool       // their outputs are being put together into its inputs
	dependents []*openJob // the jobs that await this one
	workflow   *openJob   // of which this job is a step
	steps      []*openJob // if this job is a workflow
	children   []*openJob // the open jobs that its task has submitted, if this job pauses
	quiet      timer      // fires once the cancelled tasks of an ended job have stopped, if dependents wait for that
}

func (l *links) blocked() bool { return l.awaited > 0 || l.gathering || len(l.children) > 0 }

// workflows ends jobs, and passes each end on to the job's workflow and to the jobs that await it.
// A workflow is itself a job, whose tally counts steps in place of tasks.
type workflows struct {
	*core
	jobs *jobTable
}

// link ties a job to its workflow and to the open jobs that it awaits. Any others that it awaits have ended as it accepts.
func (wf *workflows) link(j *openJob) {
	j.workflow = wf.jobs.byID[j.Workflow]
	if j.workflow != nil {
		j.workflow.steps = append(j.workflow.steps, j)
	}
	wf.adopt(j)
	if !j.isYetToStart() {
		return
	}
	for _, id := range j.Spec.Awaits() {
		if awaited := wf.jobs.byID[id]; awaited != nil && (!awaited.State.Ended() || awaited.isStopping()) {
			j.await(awaited)
			if awaited.isStopping() {
				wf.tellDependents(awaited)
			}
		}
	}
	wf.gatherIfDue(j)
}

// isYetToStart reports whether a job has tasks that a wait could keep back.
func (j *openJob) isYetToStart() bool { return !j.State.Ended() && (j.Steps > 0 || j.unbound() > 0) }

func (j *openJob) await(other *openJob) {
	other.dependents = append(other.dependents, j)
	j.awaited++
}

// awaitAgain makes the jobs that had seen others end wait once more, since those have been opened again. The reopened
// jobs themselves are tied by link.
func (wf *workflows) awaitAgain(reopened []*openJob) {
	byID := map[job.ID]*openJob{}
	for _, j := range reopened {
		byID[j.ID] = j
	}
	var followers []*openJob
	isReopened := func(id job.ID) bool { return byID[id] != nil }
	for _, j := range wf.jobs.byID {
		if !isReopened(j.ID) && j.isYetToStart() && slices.ContainsFunc(j.Spec.Awaits(), isReopened) {
			followers = append(followers, j)
		}
	}
	slices.SortFunc(followers, func(a, b *openJob) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, j := range followers {
		for _, id := range j.Spec.Awaits() {
			if isReopened(id) {
				j.await(byID[id])
			}
		}
		wf.jobs.recount(j)
	}
}

// gatherIfDue asks for other jobs' outputs to be made into a job's inputs, once it awaits nothing more.
func (wf *workflows) gatherIfDue(j *openJob) {
	if j.awaited == 0 && j.Bound == 0 && slices.ContainsFunc(j.Spec.Inputs, func(input job.Input) bool { return input.Pending() }) {
		j.gathering = true
		wf.out.Gather = append(wf.out.Gather, j.Job)
	}
}

// Gathered answers a Gather with the job's inputs, among which the outputs of other jobs now have their CIDs.
// With a problem, the job fails.
//
// Gathered checks only the inputs themselves, since checking every task of a large table would stall the site.
// For the full check, run Spec.Validate beforehand and give its error as the problem.
func (s *Site) Gathered(now Time, id job.ID, inputs []job.Input, problem string) {
	s.core.now = now
	s.home.workflows.gathered(id, inputs, problem)
}

func (wf *workflows) gathered(id job.ID, inputs []job.Input, problem string) {
	j := wf.jobs.byID[id]
	if j == nil || !j.gathering || j.State.Ended() {
		return
	}
	record := *j.Job // the caller may still be reading the old one
	record.Spec.Inputs = inputs
	if problem == "" {
		if err := record.Spec.ValidateInputs(); err != nil {
			problem = err.Error()
		}
	}
	if problem != "" {
		wf.fail(j, "its inputs could not be put together: "+problem)
		return
	}
	record.Shape.Room = record.Spec.Shape("").Room
	j.setRecord(&record)
	j.gathering = false
	wf.out.Changes.Gathered = append(wf.out.Changes.Gathered, j.Job)
	wf.jobs.changed(j)
}

// endJob gives a job its last state, and passes that on to whatever waits for it.
func (wf *workflows) endJob(j *openJob, state job.State) {
	wf.jobs.setState(j, state)
	wf.timers.stop(&j.begin)
	wf.jobs.changed(j)
	if j.Spec.Notify != nil {
		wf.out.Notify = true
	}
	if w := j.workflow; w != nil && !w.State.Ended() {
		wf.stepEnded(w, j)
	}
	wf.cancelChildren(j)
	wf.leaveParent(j)
	wf.tellDependents(j)
}

// isStopping reports whether an ended job has cancelled tasks that may still be running, or returning their files.
func (j *openJob) isStopping() bool {
	return j.State.Ended() && (j.State == job.Cancelled || j.Cancelled > 0) && len(j.tasks) > 0
}

// tellDependents passes a job's end on to the jobs that await it. They start only once its cancelled tasks have stopped,
// since a job that tidies up must not run beside those.
func (wf *workflows) tellDependents(j *openJob) {
	dependents := j.dependents
	j.dependents = nil
	for _, next := range dependents {
		switch {
		case next.State.Ended():
		case !next.Spec.Accepts(j.ID, j.State):
			wf.cancelBecauseOf(next, cmp.Or(j.Blame, j.ID), j.reasonForDependents())
		case j.isStopping():
			j.dependents, j.quiet.fire = append(j.dependents, next), func() { wf.tellDependents(j) }
		default:
			next.awaited--
			wf.gatherIfDue(next)
			wf.jobs.recount(next)
		}
	}
}

// stepEnded ends a workflow once all its steps have ended. The first step to fail gives it its reason.
func (wf *workflows) stepEnded(w, step *openJob) {
	switch {
	case step.State == job.Failed && (w.Failed == 1 || w.Reason == ""):
		w.Site, w.ExitCode, w.Reason = step.Site, step.ExitCode, step.nameForUser()+" has failed"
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
		wf.endJob(w, job.Failed)
	case w.Cancelled > 0:
		wf.endJob(w, job.Cancelled)
	default:
		w.ExitCode, w.Reason = new(0), ""
		wf.endJob(w, job.Succeeded)
	}
}

// cancelOnRequest cancels a job, or every step of a workflow.
func (wf *workflows) cancelOnRequest(j *openJob, salvage bool) {
	// The last steps go first, so that no step's reason blames a step that it awaits.
	for _, step := range slices.Backward(j.steps) {
		if !step.State.Ended() {
			wf.cancelOnRequest(step, salvage)
		}
	}
	if j.Steps == 0 {
		wf.cancel(j, cancelledOnRequest, salvage)
	}
}

// cancelBecauseOf cancels a job that cannot run because of how another has ended. A retry of the other brings it back.
func (wf *workflows) cancelBecauseOf(j *openJob, blame job.ID, reason string) {
	j.Blame = blame
	wf.cancel(j, reason, true)
}

func (wf *workflows) cancel(j *openJob, reason string, salvage bool) {
	j.Running, j.Held, j.ExitCode, j.Reason = 0, false, nil, reason
	wf.endJob(j, job.Cancelled)
	wf.endTasks(j, salvage)
}

// fail ends a job of which no task runs, and no further one can.
func (wf *workflows) fail(j *openJob, reason string) {
	j.Failed, j.ExitCode, j.Reason = j.count-j.Succeeded-j.Cancelled, nil, reason
	wf.endJob(j, job.Failed)
	wf.endTasks(j, false)
}

func (wf *workflows) endTasks(j *openJob, salvage bool) {
	for l := range j.lots() {
		l.again = nil
	}
	for _, t := range j.tasksInOrder() {
		if !t.ended {
			wf.jobs.cancelTask(t, salvage)
		}
	}
}

// reasonForDependents says why the jobs that await j are cancelled. It names the first job of the chain.
func (j *openJob) reasonForDependents() string {
	switch {
	case j.Blame != "":
		return j.Reason
	case j.State == job.Succeeded:
		return j.nameForUser() + " has succeeded, so what awaits its failure does not run"
	case j.State == job.Cancelled:
		return j.nameForUser() + ", which it awaits, was cancelled"
	}
	return j.nameForUser() + ", which it awaits, has failed"
}

// nameForUser is how a sentence refers to a job, as in "step align (ID)" or "job ID".
func (j *openJob) nameForUser() string {
	if j.Workflow != "" && j.Spec.Name != "" {
		return fmt.Sprintf("step %s (%s)", j.Spec.Name, j.ID)
	}
	return "job " + string(j.ID)
}

// countStep changes a workflow's count of the steps that are in one state.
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
