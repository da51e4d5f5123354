package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"forage/api"
	"forage/internal/peer/describe"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// Jobs shows and steers the jobs that have been submitted. Its methods take a job by any name that finder.job knows.
type Jobs struct {
	*thisSite
	find     *finder
	store    *store.Store
	engine   *engine.Engine
	watchers *Watchers
	// retrying lets one retry run at a time. Only a retry changes a job that has ended, so the records that one has
	// read stay true until the engine has them.
	retrying sync.Mutex
}

// Get describes one job.
func (js *Jobs) Get(ctx context.Context, c Caller, name string) (api.Job, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Job{}, err
	}
	return js.describeWithHoldup(ctx, j), nil
}

// describeWithHoldup adds what holds up a waiting job, which only the engine knows.
func (js *Jobs) describeWithHoldup(ctx context.Context, j *store.Job) api.Job {
	described := js.describeJob(j)
	if j.State == job.Waiting && !j.Held {
		// An engine that cannot answer must not hide the job's record.
		described.Reason, _ = js.engine.Holdup(ctx, j.Job)
	}
	return described
}

// describeAgain reads a job anew, after something has changed it.
func (js *Jobs) describeAgain(ctx context.Context, id job.ID) (api.Job, error) {
	j, err := js.store.Job(ctx, id)
	return js.describeJob(&j), err
}

// List returns a page of jobs, the newest first. Only the admin sees other users' jobs.
func (js *Jobs) List(ctx context.Context, c Caller, wanted api.Filter) ([]api.Job, error) {
	if err := c.Require(HomeTask); err != nil {
		return nil, err
	}
	filter := store.Filter{Owner: wanted.Owner, Search: wanted.Search, Limit: min(cmp.Or(wanted.Limit, defaultPage), maxPage)}
	if !c.admin {
		if wanted.Owner != "" && wanted.Owner != c.user {
			return nil, Refuse(api.CodeNotAdmin, "only this site's admin may list another user's jobs")
		}
		filter.Owner = c.user
	}
	if wanted.State != "" {
		state, err := job.ParseState(string(wanted.State))
		if err != nil {
			return nil, Refuse(api.CodeBadRequest, "%v", err)
		}
		filter.State = state
	}
	if wanted.Before != "" {
		j, err := js.find.job(ctx, c, string(wanted.Before))
		if err != nil {
			return nil, err
		}
		filter.Before = j.Seq
	}
	found, err := js.store.Jobs(ctx, filter)
	jobs := make([]api.Job, len(found))
	for i := range found {
		jobs[i] = js.describeJob(&found[i])
	}
	return jobs, err
}

// Progress counts a job's tasks by the site that they run at.
func (js *Jobs) Progress(ctx context.Context, c Caller, name string) (api.Progress, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Progress{}, err
	}
	parts, err := js.store.Parts(ctx, j)
	progress := api.Progress{Job: js.describeJob(j), Sites: []api.SitePart{}}
	for _, part := range parts {
		progress.Sites = append(progress.Sites, api.SitePart{
			Site: js.federation.Name(part.Site), Running: part.Running, Succeeded: part.Succeeded, Failed: part.Failed,
		})
	}
	slices.SortFunc(progress.Sites, func(a, b api.SitePart) int { return strings.Compare(a.Site, b.Site) })
	return progress, err
}

// Wait returns once a job has ended.
func (js *Jobs) Wait(ctx context.Context, c Caller, name string) (api.Job, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Job{}, err
	}
	ended, stop := js.watchers.watch(ctx, j.Job, noTask)
	defer stop()
	if described, err := js.describeAgain(ctx, j.Job); err != nil || described.State.Ended() {
		return described, err
	}
	<-ended.Done()
	if err := ctx.Err(); err != nil {
		return api.Job{}, err
	}
	return js.describeAgain(ctx, j.Job)
}

// Cancel ends a job and stops its tasks. It returns the job as it is afterwards.
func (js *Jobs) Cancel(ctx context.Context, c Caller, name string) (api.Job, error) {
	return js.steer(ctx, c, name, js.engine.Cancel)
}

// Release lets a held job run. It returns the job as it is afterwards.
func (js *Jobs) Release(ctx context.Context, c Caller, name string) (api.Job, error) {
	if err := c.Require(HomeTask); err != nil {
		return api.Job{}, err
	}
	return js.steer(ctx, c, name, js.engine.Release)
}

func (js *Jobs) steer(ctx context.Context, c Caller, name string, change func(context.Context, job.ID) error) (api.Job, error) {
	j, err := js.find.job(ctx, c, name)
	if err == nil {
		err = change(ctx, j.Job)
	}
	if err != nil {
		return api.Job{}, err
	}
	return js.describeAgain(ctx, j.Job)
}

// Why explains, site by site, why a job waits.
func (js *Jobs) Why(ctx context.Context, c Caller, name string) (api.Explanation, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Explanation{}, err
	}
	found, err := js.engine.Explain(ctx, j.Job)
	if err != nil {
		return api.Explanation{}, err
	}
	described, err := js.describeAgain(ctx, j.Job)
	described.Reason = cmp.Or(described.Reason, found.Holdup)
	return api.Explanation{Job: described, Sites: describe.Verdicts(found.Verdicts)}, err
}
