package server

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

func (s *server) retry(r *request) (api.Job, error) {
	j, err := s.named(r)
	if err != nil {
		return api.Job{}, err
	}
	if err := s.CheckRoom(); err != nil {
		return api.Job{}, err
	}
	if until := s.describe(j).KeptUntil; until != nil && time.Now().After(*until) {
		return api.Job{}, refuse(http.StatusConflict, "job %s ended so long ago that it is being removed; submit it again", j.Job)
	}
	const pause, mostPauses = 100 * time.Millisecond, 150
	for pauses := 0; ; pauses++ {
		stopping, err := s.tryAgain(r, j)
		switch {
		case err != nil:
			return api.Job{}, err
		case stopping == "":
			*j, err = s.Store.Job(r.Context(), j.Job)
			return s.describe(j), err
		case pauses == mostPauses:
			return api.Job{}, refuse(http.StatusConflict, "job %s has tasks that are still being stopped; retry once `forage show %[1]s` has them as ended", stopping)
		}
		if !clock.Sleep(r.Context(), pause) {
			return api.Job{}, r.Context().Err()
		}
	}
}

// tryAgain does nothing, and names the job, if one that it concerns is still open.
func (s *server) tryAgain(r *request, j *store.Job) (stopping job.ID, err error) {
	// Only a retry changes a job that is no longer open, so what one has read stays true.
	s.retrying.Lock()
	defer s.retrying.Unlock()
	rerun, err := s.Store.Rerun(r.Context(), j.Job)
	if err != nil {
		return "", err
	}
	if len(rerun.Jobs) == 0 {
		return "", nothingToRetry(j)
	}
	var problem error
	err = s.Decide(r.Context(), func(site *scheduling.Site, now scheduling.Time) {
		if stopping = site.Unsettled(rerun); stopping != "" {
			return
		}
		if problem = s.findBlocked(r, site, rerun); problem == nil && rerun.Blocked[j.Job] != "" {
			problem = refuse(http.StatusConflict, "job %s awaits job %s, which has not succeeded; run `forage retry %[2]s`, which resumes both", j.Job, rerun.Blocked[j.Job])
		} else if problem == nil {
			site.Retry(now, rerun)
		}
	})
	return stopping, cmp.Or(err, problem)
}

func nothingToRetry(j *store.Job) error {
	switch {
	case j.State == job.Succeeded:
		return refuse(http.StatusConflict, "job %s has succeeded, so there is nothing to retry", j.Job)
	case j.IsWorkflow:
		return refuse(http.StatusConflict, "no step of workflow %s has failed, so there is nothing to retry", j.Job)
	}
	return refuse(http.StatusConflict, "job %s is still %s; retry it once it has ended, or cancel it first", j.Job, j.State)
}

func (s *server) findBlocked(r *request, site *scheduling.Site, rerun *scheduling.Rerun) error {
	included := map[job.ID]bool{}
	for _, saved := range rerun.Jobs {
		included[saved.Job.ID] = true
	}
	var outside []job.ID
	for _, saved := range rerun.Jobs {
		outside = append(outside, slices.DeleteFunc(saved.Job.Spec.Awaits(), func(id job.ID) bool { return included[id] })...)
	}
	states, err := s.states(r, site, outside)
	for _, saved := range rerun.Jobs {
		for _, id := range saved.Job.Spec.Awaits() {
			if cannotSucceed(states[id]) {
				rerun.Blocked[saved.Job.ID] = id
			}
		}
	}
	return err
}
