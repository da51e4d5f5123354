package server

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/job"
	"forage/scheduling"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

func (s *server) job(r *request) (api.Job, error) {
	j, err := s.named(r)
	if err != nil {
		return api.Job{}, err
	}
	return s.describeLive(r, j), nil
}

// describeLive adds what holds up a waiting job, which only the loop knows.
func (s *server) describeLive(r *request, j *store.Job) api.Job {
	described := s.describe(j)
	if j.State == job.Waiting && !j.Held {
		// A loop that cannot answer must not hide the record.
		_ = s.Decide(r.Context(), func(site *scheduling.Site, _ scheduling.Time) { described.Reason = site.Holdup(j.Job) })
	}
	return described
}

func (s *server) progress(r *request) (api.Progress, error) {
	j, err := s.named(r)
	if err != nil {
		return api.Progress{}, err
	}
	parts, err := s.Store.Parts(r.Context(), j)
	progress := api.Progress{Job: s.describe(j), Sites: []api.SitePart{}}
	for _, part := range parts {
		progress.Sites = append(progress.Sites, api.SitePart{Site: s.SiteName(part.Site), Running: part.Running, Succeeded: part.Succeeded, Failed: part.Failed})
	}
	slices.SortFunc(progress.Sites, func(a, b api.SitePart) int { return strings.Compare(a.Site, b.Site) })
	return progress, err
}

func (s *server) jobs(r *request) ([]api.Job, error) {
	filter, err := s.readFilter(r)
	if err != nil {
		return nil, err
	}
	found, err := s.Store.Jobs(r.Context(), filter)
	jobs := make([]api.Job, len(found))
	for i := range found {
		jobs[i] = s.describe(&found[i])
	}
	return jobs, err
}

func (s *server) readFilter(r *request) (filter store.Filter, err error) {
	query := r.URL.Query()
	if filter.Owner = query.Get("owner"); !r.admin {
		if filter.Owner != "" && filter.Owner != r.user {
			return filter, refuse(http.StatusForbidden, "only this site's admin may list another user's jobs")
		}
		filter.Owner = r.user
	}
	filter.Search = query.Get("search")
	if state := query.Get("state"); state != "" {
		if filter.State, err = job.ParseState(state); err != nil {
			return filter, refuse(http.StatusBadRequest, "%v", err)
		}
	}
	if before := query.Get("before"); before != "" {
		j, err := s.find(r, before)
		if err != nil {
			return filter, err
		}
		filter.Before = j.Seq
	}
	if filter.Limit, err = r.number("limit"); filter.Limit == 0 {
		filter.Limit = defaultPage
	}
	filter.Limit = min(filter.Limit, maxPage)
	return filter, err
}

func (s *server) describe(j *store.Job) api.Job { return Describe(j, s.SiteName, s.Settings()) }

// Describe turns a job's record into what users see.
func Describe(j *store.Job, siteName func(scheduling.SiteID) string, settings *config.Config) api.Job {
	counts := api.TaskCounts{Total: j.Tasks, Running: j.Running, Succeeded: j.Succeeded, Failed: j.Failed, Cancelled: j.Cancelled}
	if rest := j.Tasks - j.Running - j.Succeeded - j.Failed - j.Cancelled; j.State == job.Cancelled {
		counts.Cancelled += rest
	} else {
		counts.Waiting = rest
	}
	described := api.Job{
		ID: j.Job, Name: j.Name, Owner: j.Owner, State: j.State, Tasks: counts, Held: j.Held && !j.State.Ended(), Unfetched: j.Unfetched,
		SubmittedAt: j.SubmittedAt, EndedAt: timeOrNil(j.EndedAt), Warning: j.Warning, IsWorkflow: j.IsWorkflow, Workflow: j.Workflow,
	}
	if j.State != job.Waiting && j.Site != "" {
		described.Site = siteName(j.Site)
	}
	if j.State.Ended() {
		described.ExitCode, described.Reason = j.ExitCode, j.Reason
		described.KeptUntil = new(j.EndedAt.Add(settings.Jobs.KeepFor.Duration))
	} else if j.Held {
		described.Reason = "it is held, since it is marked no-rerun and may have run after the backup that this site was restored from; " +
			"`forage release` lets it run"
	}
	return described
}

// expiryWarning tells the caller of outputs that will soon be removed unread.
func (s *server) expiryWarning(r *request) string {
	keep := s.Settings().Jobs.KeepFor.Duration
	j, err := s.Store.OldestUnfetched(r.Context(), r.user, time.Now().Add(-keep/4*3))
	if err != nil {
		return ""
	}
	return fmt.Sprintf("job %s has outputs that you have not fetched, and will be removed after %s; run `forage fetch %[1]s`",
		j.Job, j.EndedAt.Add(keep).Format(time.DateTime))
}

func (s *server) wait(r *request) (api.Job, error) {
	j, err := s.named(r)
	if err != nil {
		return api.Job{}, err
	}
	ended, stop := s.Watchers.watch(r.Context(), j.Job, noTask)
	defer stop()
	if *j, err = s.Store.Job(r.Context(), j.Job); err == nil && !j.State.Ended() {
		<-ended.Done()
		if err = r.Context().Err(); err == nil {
			*j, err = s.Store.Job(r.Context(), j.Job)
		}
	}
	return s.describe(j), err
}

// decideOn runs a function about the named job on the loop, and returns the job as it is afterwards.
func (s *server) decideOn(r *request, decide func(*scheduling.Site, scheduling.Time, job.ID)) (api.Job, error) {
	j, err := s.named(r)
	if err != nil {
		return api.Job{}, err
	}
	if err = s.Decide(r.Context(), func(site *scheduling.Site, now scheduling.Time) { decide(site, now, j.Job) }); err == nil {
		*j, err = s.Store.Job(r.Context(), j.Job)
	}
	return s.describe(j), err
}

func (s *server) cancel(r *request) (api.Job, error) {
	return s.decideOn(r, func(site *scheduling.Site, now scheduling.Time, id job.ID) { site.Cancel(now, id) })
}

func (s *server) release(r *request) (api.Job, error) {
	return s.decideOn(r, func(site *scheduling.Site, now scheduling.Time, id job.ID) { site.Release(now, id) })
}

func (s *server) why(r *request) (explanation api.Explanation, err error) {
	var holdup string
	explanation.Job, err = s.decideOn(r, func(site *scheduling.Site, now scheduling.Time, id job.ID) {
		explanation.Sites, holdup = verdicts(site.Explain(now, id)), site.Holdup(id)
	})
	explanation.Reason = cmp.Or(explanation.Reason, holdup)
	return explanation, err
}
