package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// Cancel ends a job, or the tasks with some indexes, and stops them. It returns the job as it is afterwards.
func (js *Jobs) Cancel(ctx context.Context, c Caller, name, indexes string, discard bool) (api.Job, error) {
	j, isOwn, err := js.find.jobOrOwn(ctx, c, name)
	if err != nil {
		return api.Job{}, err
	} else if isOwn && j.Tasks > 1 && indexes != strconv.Itoa(c.task.claim.Attempt.Task) {
		return api.Job{}, errOnlyOwnTask
	}
	order := scheduling.Cancellation{Salvage: !discard}
	if _, order.Tasks, err = js.find.tasks(ctx, j, indexes); err != nil {
		return api.Job{}, err
	}
	switch cancelled, err := js.engine.Cancel(ctx, j.Job, order); {
	case errors.Is(err, scheduling.ErrTooScattered):
		return api.Job{}, Refuse(api.CodeTooLarge, "%v; cancel whole ranges, or the whole job", err)
	case errors.Is(err, scheduling.ErrGang):
		return api.Job{}, errWholeGang
	case err != nil:
		return api.Job{}, err
	case !cancelled && order.Tasks != nil:
		return api.Job{}, Refuse(api.CodeCannotChange, "nothing is cancelled: those tasks of job %s have ended already", j.Job)
	}
	return js.describeAgain(ctx, j.Job)
}

var errWholeGang = Refuse(api.CodeCannotChange, "%v; leave out --task", scheduling.ErrGang)

var errOnlyOwnTask = Refuse(api.CodeNotForTasks, "of its own job, a task at another site may stop only itself")

// Requeue stops a running task, and has it run again once its files are home.
func (js *Jobs) Requeue(ctx context.Context, c Caller, name string, task int) (api.Job, error) {
	j, isOwn, err := js.find.jobOrOwn(ctx, c, name)
	if err = cmp.Or(err, js.submissions.keeping.checkWelcome(ctx, c)); err != nil {
		return api.Job{}, err
	} else if isOwn && task != c.task.claim.Attempt.Task {
		return api.Job{}, errOnlyOwnTask
	}
	if err := js.engine.Requeue(ctx, j.Job, task); errors.Is(err, scheduling.ErrCannotRequeue) {
		return api.Job{}, Refuse(api.CodeCannotChange, "job %s cannot be requeued: %v", j.Job, err)
	} else if err != nil {
		return api.Job{}, err
	}
	return js.describeAgain(ctx, j.Job)
}

// Hold keeps a job's waiting tasks from starting. It returns the job as it is afterwards.
func (js *Jobs) Hold(ctx context.Context, c Caller, name string) (api.Job, error) {
	j, err := js.steer(ctx, c, name, js.engine.Hold)
	if err == nil && j.State.Ended() {
		return api.Job{}, Refuse(api.CodeCannotChange, "job %s has ended, so there is nothing to hold", j.ID)
	}
	return j, err
}

// Release lets a held job run. It returns the job as it is afterwards.
func (js *Jobs) Release(ctx context.Context, c Caller, name string) (api.Job, error) {
	if err := js.submissions.keeping.checkWelcome(ctx, c); err != nil {
		return api.Job{}, err
	}
	return js.steer(ctx, c, name, js.engine.Release)
}

func (js *Jobs) steer(ctx context.Context, c Caller, name string, change func(context.Context, job.ID) error) (api.Job, error) {
	if err := c.Require(HomeTask); err != nil {
		return api.Job{}, err
	}
	j, err := js.find.job(ctx, c, name)
	if err == nil {
		err = change(ctx, j.Job)
	}
	if err != nil {
		return api.Job{}, err
	}
	return js.describeAgain(ctx, j.Job)
}

// Update changes a job for the tasks that have yet to start. It may change the amendment.
func (js *Jobs) Update(ctx context.Context, c Caller, name string, amendment *job.Amendment) (changed api.Changed, err error) {
	if err := cmp.Or(c.Require(HomeTask), js.submissions.keeping.checkWelcome(ctx, c)); err != nil {
		return changed, err
	}
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return changed, err
	} else if j.IsWorkflow {
		return changed, Refuse(api.CodeCannotChange, "job %s is a workflow; name one of its steps, as in %[1]s.NAME", j.Job)
	}
	spec, err := js.store.Spec(ctx, j)
	if err != nil {
		return changed, err
	}
	if changed.Warnings, err = js.checkAmendment(j, &spec, amendment); err != nil {
		return changed, err
	}
	err = js.engine.Amend(ctx, j.Job, amendment, untilBegin(&spec))
	if errors.Is(err, scheduling.ErrNotOpen) {
		return changed,
			Refuse(api.CodeCannotChange, "job %s has ended; `forage retry` runs its failed tasks again, with other needs", j.Job)
	} else if _, unplaceable := errors.AsType[*engine.PlacementError](err); unplaceable {
		return changed, refuseUnfit(err)
	} else if err != nil {
		return changed, err
	}
	if changed.Job, err = js.describeAgain(ctx, j.Job); changed.Tasks.Running > 0 {
		changed.Warnings = append(changed.Warnings, "the tasks that are running keep what they were given")
	}
	return changed, err
}

// checkAmendment amends a spec, and refuses what a submit would.
func (js *Jobs) checkAmendment(j *store.Job, spec *job.Spec, amendment *job.Amendment) (warnings []string, err error) {
	allowed := spec.Sites
	amendment.Apply(spec)
	if err := checkMaxMemory(spec); err != nil && amendment.MaxMemory != nil {
		return nil, err
	}
	if amendment.Route != nil {
		if warning := js.submissions.settleRoute(Caller{user: j.Owner, keptFor: j.KeptFor}, spec); warning != "" {
			warnings = append(warnings, warning)
		}
		amendment.Route = &spec.Route
	}
	// The list may be all that keeps the job's files from sites that a standing mount rules out.
	isNew := func(site string) bool { return !slices.Contains(allowed, site) }
	hasFiles := spec.Origin != nil || len(spec.Mounts) > 0 || spec.InPlace || spec.Confined
	if hasFiles && len(allowed) > 0 && (len(spec.Sites) == 0 || slices.ContainsFunc(spec.Sites, isNew)) {
		return nil,
			Refuse(api.CodeCannotChange, "job %s was submitted for %s alone, and its files may go nowhere else; submit it again",
				j.Job, strings.Join(allowed, ", "))
	}
	if err := spec.Validate(); err != nil {
		return nil, Refuse(api.CodeBadJob, "%v", err)
	}
	return warnings, nil
}

// refuseUnfit refuses a change after which the scheduler could not place a job.
func refuseUnfit(err error) error {
	if errors.Is(err, scheduling.ErrNoSite) {
		return Refuse(api.CodeNoSiteFits, "nothing is changed, since then %v", err)
	}
	return Refuse(api.CodeBadJob, "%v", err)
}

// untilBegin returns the time from now until a job may begin, which is not above 0 if it may.
func untilBegin(spec *job.Spec) time.Duration {
	if spec.BeginAt == 0 {
		return 0
	}
	return time.Until(time.UnixMilli(spec.BeginAt))
}
