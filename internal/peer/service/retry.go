package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// retrial is one request to run tasks again.
type retrial struct {
	*Jobs
	job    *store.Job
	array  job.Array
	repair scheduling.Repair
	// found has the tasks of an open job that had ended at the first try. Later tries keep to those, or the failures of a
	// busy array would never all be settled at once.
	found map[int]bool
}

// Retry runs tasks again that have failed or were cancelled, and resumes the jobs that were cancelled because of them. If
// some are still being stopped, it waits a while for that, but not for a lender that is down.
func (js *Jobs) Retry(ctx context.Context, c Caller, name string, wanted *api.Repair) (api.Job, error) {
	const pause, mostPauses = 100 * time.Millisecond, 150
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Job{}, err
	}
	if err := cmp.Or(js.submissions.keeping.checkWelcome(ctx, c), js.settings.CheckRoom()); err != nil {
		return api.Job{}, err
	}
	if until := js.describeJob(j).KeptUntil; until != nil && time.Now().After(*until) {
		return api.Job{}, Refuse(api.CodeCannotRetry, "job %s ended so long ago that it is being removed; submit it again", j.Job)
	}
	r := &retrial{Jobs: js, job: j, repair: scheduling.Repair{Job: j.Job, Resize: wanted.Resize, Refresh: wanted.Refresh}}
	if r.array, r.repair.Tasks, err = js.find.tasks(ctx, j, wanted.Tasks); err != nil {
		return api.Job{}, err
	}
	if spec, _ := js.store.Brief(ctx, j); spec.Together && r.repair.Tasks != nil { // find.tasks has reported any error
		return api.Job{}, errWholeGang
	}
	if wanted.Resize != (job.Resize{}) || wanted.Refresh != nil {
		if err := r.checkChanges(ctx, c); err != nil {
			return api.Job{}, err
		}
	}
	err = r.try(ctx)
	for pauses := 0; codeOf(err) == api.CodeStillStopping && pauses < mostPauses && clock.Sleep(ctx, pause); pauses++ {
		err = r.try(ctx)
	}
	if err != nil {
		return api.Job{}, err
	}
	return js.describeAgain(ctx, j.Job)
}

// checkChanges refuses new needs or files that a submit would refuse.
func (r *retrial) checkChanges(ctx context.Context, c Caller) error {
	if err := c.Require(HomeTask); err != nil {
		return err
	} else if r.job.IsWorkflow {
		return Refuse(api.CodeCannotRetry, "job %s is a workflow; name the step to change, as in %[1]s.NAME", r.job.Job)
	}
	spec, err := r.store.Spec(ctx, r.job)
	if err != nil {
		return err
	}
	if refresh := r.repair.Refresh; refresh != nil {
		if err := r.resolveRefresh(ctx, c, refresh); err != nil {
			return err
		}
		refresh.Apply(&spec)
	}
	spec.Needs = r.repair.Resize.Over(spec.Needs)
	if reservation, _ := r.store.Reservation(ctx, spec.Reservation); reservation.Slots == 0 || reservation.Ended {
		spec.Reservation = "" // the job will go on without it
	}
	if err := spec.Validate(); err != nil {
		return Refuse(api.CodeBadJob, "%v", err)
	}
	unfit, err := r.engine.Check(ctx, &spec)
	if unfit != nil {
		return refuseUnfit(unfit)
	}
	return err
}

func (r *retrial) resolveRefresh(ctx context.Context, c Caller, refresh *job.Refresh) error {
	if c.user != r.job.Owner {
		return Refuse(api.CodeForbidden, "only its owner may give job %s other files", r.job.Job)
	}
	// A time ahead of this site's clock would let results replace files that have changed since they were read.
	refresh.CopiedAt = min(max(refresh.CopiedAt, 1), time.Now().UnixMilli())
	names := &resolver{data: r.submissions.data, caller: c, inputs: map[string]job.Input{}}
	for i := range refresh.Inputs {
		if input := &refresh.Inputs[i]; input.From != "" || !input.Refreshable() {
			return Refuse(api.CodeBadJob, "the input %.200q has no source, and so cannot be part of a refresh", input.Path)
		} else if err := names.resolveInput(ctx, input); err != nil {
			return err
		}
	}
	return nil
}

func (r *retrial) try(ctx context.Context) error {
	r.retrying.Lock()
	defer r.retrying.Unlock()
	rerun, err := r.read(ctx)
	if err != nil {
		return err
	}
	err = r.engine.Retry(ctx, rerun)
	if open, is := errors.AsType[*engine.StillOpenError](err); is {
		if err := r.engine.GiveUpStopping(ctx, open.Job); err != nil {
			return err
		}
		return Refuse(api.CodeStillStopping, "%v; retry once `forage show %s` has them as ended", err, open.Job)
	}
	if wait, is := errors.AsType[*engine.HopelessWaitError](err); is && wait.State == job.Succeeded {
		return Refuse(api.CodeAwaitsFailure, "job %s runs only if job %s fails, and that has succeeded", r.job.Job, wait.Awaited)
	} else if is {
		advice := "that was to run only after a failure that did not come"
		if cause := r.find.causeOfEnd(ctx, wait.Awaited); cause != "" {
			advice = "run `forage retry " + string(cause) + "`, which resumes both"
		}
		return Refuse(api.CodeAwaitsFailure, "job %s awaits job %s, which has not succeeded; %s", r.job.Job, wait.Awaited, advice)
	}
	return err
}

// read returns the records of all that is to run again, and refuses if that is nothing.
func (r *retrial) read(ctx context.Context) (*scheduling.Rerun, error) {
	j, err := r.store.Job(ctx, r.job.Job)
	if err != nil {
		return nil, err
	}
	r.repair.IsOpen = !j.State.Ended() && !j.IsWorkflow
	rerun, err := r.store.Rerun(ctx, r.repair, r.array)
	if err != nil {
		return nil, err
	}
	if r.repair.IsOpen {
		rerun.Attempts = r.keepToFound(rerun.Attempts)
	}
	fresh := j.FreshTasks(j.Tasks)
	unstarted := fresh.Cancelled
	if !r.repair.IsOpen {
		unstarted = unstarted.Plus(fresh.Waiting)
	}
	if r.repair.Tasks != nil {
		unstarted = unstarted.Among(r.repair.Tasks)
	}
	hasTasks := len(unstarted) > 0 || slices.ContainsFunc(rerun.Attempts, func(a scheduling.Attempt) bool {
		return a.ID.Job == j.Job
	})
	switch isWhole := r.repair.ResizesJob(); {
	case isWhole && len(rerun.Jobs) == 0, !isWhole && !hasTasks:
		return nil, r.nothingToRetry(&j)
	case !isWhole && len(unstarted) > 0 && r.repair.Resize != job.Resize{}:
		return nil, Refuse(api.CodeCannotRetry, "task %d of job %s never started, and such tasks cannot have needs of their own; "+
			"retry them as they are, and give the job new needs with `forage update`", r.array.Index(unstarted[0].From), j.Job)
	}
	return rerun, nil
}

func (r *retrial) keepToFound(attempts []scheduling.Attempt) []scheduling.Attempt {
	if r.found == nil {
		r.found = map[int]bool{}
		for i := range attempts {
			r.found[attempts[i].ID.Task] = true
		}
	}
	return slices.DeleteFunc(attempts, func(a scheduling.Attempt) bool { return !r.found[a.ID.Task] })
}

func (r *retrial) nothingToRetry(j *store.Job) error {
	switch {
	case j.State == job.Succeeded:
		return Refuse(api.CodeCannotRetry, "job %s has succeeded, so there is nothing to retry; to run it anew, submit it again", j.Job)
	case j.IsWorkflow:
		return Refuse(api.CodeCannotRetry, "no step of workflow %s has failed, so there is nothing to retry", j.Job)
	case r.repair.Tasks != nil:
		return Refuse(api.CodeCannotRetry, "none of those tasks of job %s has failed or been cancelled; "+
			"`forage show %[1]s --failed` lists those that have failed", j.Job)
	case j.Tasks > 1:
		return Refuse(api.CodeCannotRetry, "job %s is still %s, and none of its tasks has failed or been cancelled", j.Job, j.State)
	}
	return Refuse(api.CodeCannotRetry, "job %s is still %s; retry it once it has ended, or cancel it first", j.Job, j.State)
}
