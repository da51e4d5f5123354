package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"forage/api"
	"forage/internal/clock"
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
	sent     *SentJobs
	// submissions has the rules that a change to a job shares with a submit.
	submissions *Submissions
	// retrying lets one retry run at a time. Only a retry changes a task that has ended, so the records that one has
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
	// An engine or a query that fails must not hide the job's record.
	described, _ := js.describeWithReturning(ctx, j)
	if described.Tasks.Waiting == 0 || described.Held {
		return described
	}
	if begin := js.beginOf(ctx, j); begin != nil {
		described.Reason = "it is to begin at " + begin.Format(time.DateTime+" MST")
	} else {
		described.Reason, _ = js.engine.Holdup(ctx, j.Job)
	}
	return described
}

// beginOf returns the time at which a job may begin, or nil if it may by now.
func (js *Jobs) beginOf(ctx context.Context, j *store.Job) *time.Time {
	if spec, err := js.store.Brief(ctx, j); err == nil && untilBegin(&spec) > 0 {
		return new(time.UnixMilli(spec.BeginAt))
	}
	return nil
}

// describeAgain reads a job anew, after something has changed it.
func (js *Jobs) describeAgain(ctx context.Context, id job.ID) (api.Job, error) {
	j, err := js.store.Job(ctx, id)
	if err != nil {
		return js.describeJob(&j), err
	}
	return js.describeWithReturning(ctx, &j)
}

// describeWithReturning also counts the cancelled tasks whose files are still on their way.
func (js *Jobs) describeWithReturning(ctx context.Context, j *store.Job) (described api.Job, err error) {
	described = js.describeJob(j)
	if j.State == job.Cancelled || j.Cancelled > 0 {
		described.Returning, err = js.store.Returning(ctx, j)
	}
	return described, err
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
	if sent, err := js.sent.Find(ctx, c, string(wanted.Before)); err != nil {
		return nil, err
	} else if sent != nil {
		filter.Before = sent.Seq
	} else if wanted.Before != "" {
		j, err := js.find.job(ctx, c, string(wanted.Before))
		if err != nil {
			return nil, err
		}
		filter.Before = j.Seq
	}
	own, err := js.store.Jobs(ctx, filter)
	if err != nil {
		return nil, err
	}
	return js.sent.addTo(ctx, own, filter)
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

// Wait returns once a job has ended. It then gives cancelled tasks a while to return their files.
func (js *Jobs) Wait(ctx context.Context, c Caller, name string) (api.Job, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Job{}, err
	}
	ended, stop := js.watchers.watch(ctx, j.Job, noTask)
	defer stop()
	described, err := js.describeAgain(ctx, j.Job)
	if err == nil && !described.State.Ended() {
		<-ended.Done()
		described, err = js.describeAgain(ctx, j.Job)
	}
	const pause, mostPauses = 50 * time.Millisecond, 200
	for pauses := 0; err == nil && described.Returning > 0 && pauses < mostPauses && clock.Sleep(ctx, pause); pauses++ {
		described, err = js.describeAgain(ctx, j.Job)
	}
	return described, cmp.Or(ctx.Err(), err)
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
	*j, err = js.store.Job(ctx, j.Job)
	explanation := api.Explanation{Job: js.describeWithHoldup(ctx, j), Sites: describe.Verdicts(found.Verdicts)}
	if p := found.Prospect; p.Place > 0 {
		explanation.Place = &api.Place{Position: p.Place, TasksAhead: p.TasksAhead, OthersTasks: p.OthersTasks}
	}
	if wait := found.Prospect.Start; wait > 0 {
		explanation.EstimatedStart = new(time.Now().Add(wait))
	} else if !j.State.Ended() && !explanation.Held {
		explanation.EstimatedStart = js.beginOf(ctx, j)
	}
	return explanation, err
}
