package server

import (
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/store"
	"forage/job"
)

// taskCaller is a running task that speaks for its job's owner.
type taskCaller struct {
	job  job.ID
	spec *job.Spec
	// foreign says that its words may be another site's: it runs there, or comes from a task that did.
	foreign bool
}

// limited reports whether the caller is trusted only with data and with the jobs that it has submitted.
func (c *caller) limited() bool { return c.task != nil && c.task.foreign }

// Any task may use the first routes, and only one that is not limited the second. A route that is in
// neither list is closed to tasks.
var (
	limitedRoutes = routeSet(
		"GET /v1/peer", "GET /v1/sites", "POST /v1/previews", "POST /v1/jobs",
		"PUT /v1/files/{cid}", "PUT /v1/data/{ref}", "GET /v1/data/{ref}", "GET /v1/data/{ref}/content",
		"GET /v1/jobs/{id}", "GET /v1/jobs/{id}/details", "GET /v1/jobs/{id}/why", "GET /v1/jobs/{id}/wait", "GET /v1/jobs/{id}/progress",
		"GET /v1/jobs/{id}/log", "GET /v1/jobs/{id}/outputs", "POST /v1/jobs/{id}/cancel", "POST /v1/jobs/{id}/retry",
		"GET /v1/jobs/{id}/running", "POST /v1/jobs/{id}/stdin",
	)
	ownersRoutes = routeSet("/v1/jobs", "/v1/jobs/", "/v1/data", "/v1/data/")
)

func routeSet(patterns ...string) (has func(*http.Request) bool) {
	mux := sync.OnceValue(func() *http.ServeMux { // every command would otherwise build it as it starts
		mux := http.NewServeMux()
		for _, pattern := range patterns {
			mux.Handle(pattern, http.NotFoundHandler())
		}
		return mux
	})
	return func(r *http.Request) bool {
		_, pattern := mux().Handler(r)
		return slices.Contains(patterns, pattern)
	}
}

// restrict holds a job to what its submitter may ask for.
func (s *server) restrict(r *request, spec *job.Spec) error {
	if spec.Parent = ""; r.task == nil {
		return nil
	}
	parent := r.task.spec
	if spec.Parent = r.task.job; parent.InPlace && !r.limited() {
		return nil
	}
	// The task's directory may be on another machine, and ends with the task.
	if spec.Folder = ""; spec.InPlace {
		return refuse(http.StatusForbidden, "the job would have to run in the folder that it is submitted from, and that is a task's; give it what it needs as inputs")
	}
	if !r.limited() {
		return nil
	}
	if len(spec.Sites) == 0 {
		spec.Sites = parent.Sites
	}
	if len(parent.Sites) > 0 && slices.ContainsFunc(spec.Sites, func(site string) bool { return !slices.Contains(parent.Sites, site) }) {
		return refuse(http.StatusForbidden, "this task's job may run only at %s, and so may those that it submits", strings.Join(parent.Sites, ", "))
	}
	if spec.Notify != nil && spec.Notify.Email != "" && (parent.Notify == nil || parent.Notify.Email != spec.Notify.Email) {
		return refuse(http.StatusForbidden, "a task cannot have mail sent to %s; leave out the address, and it goes to the job's owner", spec.Notify.Email)
	}
	if len(spec.AllowData) == 0 {
		spec.AllowData = parent.AllowData
	}
	for _, pattern := range spec.AllowData {
		if !slices.Contains(parent.AllowData, pattern) && (strings.ContainsAny(pattern, `*?[\`) || !r.task.mayName(pattern)) {
			return refuse(http.StatusForbidden, "this task's job was not given --allow-data %.80q, and so cannot pass that on", pattern)
		}
	}
	spec.Confined, spec.Priority = true, min(spec.Priority, parent.Priority)
	return nil
}

func (t *taskCaller) mayName(name string) bool {
	return slices.ContainsFunc(t.spec.AllowData, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// lookUpToRead gives a limited caller only the names that its job was allowed, since names can be guessed.
func (s *server) lookUpToRead(r *request, ref string) (api.Data, error) {
	if r.limited() && files.CheckCID(ref) != nil && !r.task.mayName(ref) {
		return api.Data{}, refuse(http.StatusForbidden, "a task at another site may not read data by the name %.80q; give its CID, or submit the job with --allow-data %.80[1]q", ref)
	}
	return s.lookUpData(r, ref)
}

// findSubmitted returns a job that a limited caller's job has submitted. It does not tell whether any other exists.
func (s *server) findSubmitted(r *request, id string) (*store.Job, error) {
	j, err := s.Store.Job(r.Context(), job.ID(id))
	var spec job.Spec
	if err == nil && j.Owner == r.user {
		spec, err = s.Store.Spec(r.Context(), &j)
	}
	if errors.Is(err, store.ErrNoJob) || err == nil && spec.Parent != r.task.job {
		return nil, refuse(http.StatusForbidden, "a task may name only the jobs that its own has submitted, by their IDs, and %q is none of those", id)
	}
	return &j, err
}
