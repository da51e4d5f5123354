package service

import (
	"context"
	"errors"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
)

// Retry runs the tasks of an ended job again that did not succeed, and resumes the jobs that were cancelled because
// of it. If some of its tasks are still being stopped, it waits a while for that, but not for a lender that is down.
func (js *Jobs) Retry(ctx context.Context, c Caller, name string) (api.Job, error) {
	const pause, mostPauses = 100 * time.Millisecond, 150
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Job{}, err
	}
	if err := js.settings.CheckRoom(); err != nil {
		return api.Job{}, err
	}
	if until := js.describeJob(j).KeptUntil; until != nil && time.Now().After(*until) {
		return api.Job{}, Refuse(api.CodeCannotRetry, "job %s ended so long ago that it is being removed; submit it again", j.Job)
	}
	err = js.retryOnce(ctx, j)
	for pauses := 0; codeOf(err) == api.CodeStillStopping && pauses < mostPauses && clock.Sleep(ctx, pause); pauses++ {
		err = js.retryOnce(ctx, j)
	}
	if err != nil {
		return api.Job{}, err
	}
	return js.describeAgain(ctx, j.Job)
}

func (js *Jobs) retryOnce(ctx context.Context, j *store.Job) error {
	js.retrying.Lock()
	defer js.retrying.Unlock()
	rerun, err := js.store.Rerun(ctx, j.Job)
	if err != nil {
		return err
	}
	if len(rerun.Jobs) == 0 {
		return nothingToRetry(j)
	}
	err = js.engine.Retry(ctx, j.Job, rerun)
	if open, is := errors.AsType[*engine.StillOpenError](err); is {
		if err := js.engine.GiveUpStopping(ctx, open.Job); err != nil {
			return err
		}
		return Refuse(api.CodeStillStopping, "%v; retry once `forage show %s` has them as ended", err, open.Job)
	}
	if wait, is := errors.AsType[*engine.HopelessWaitError](err); is {
		return Refuse(api.CodeAwaitsFailure,
			"job %s awaits job %s, which has not succeeded; run `forage retry %[2]s`, which resumes both", j.Job, wait.Awaited)
	}
	return err
}

func nothingToRetry(j *store.Job) error {
	switch {
	case j.State == job.Succeeded:
		return Refuse(api.CodeCannotRetry, "job %s has succeeded, so there is nothing to retry; to run it anew, submit it again", j.Job)
	case j.IsWorkflow:
		return Refuse(api.CodeCannotRetry, "no step of workflow %s has failed, so there is nothing to retry", j.Job)
	}
	return Refuse(api.CodeCannotRetry, "job %s is still %s; retry it once it has ended, or cancel it first", j.Job, j.State)
}
