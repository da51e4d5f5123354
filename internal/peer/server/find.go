package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"forage/internal/peer/store"
	"forage/job"
)

// named returns the job in a request's path.
func (s *server) named(r *request) (*store.Job, error) { return s.find(r, r.PathValue("id")) }

// find returns a job that the caller may see. WORKFLOW.NAME names a step.
func (s *server) find(r *request, name string) (*store.Job, error) {
	id, stepName, isStep := strings.Cut(name, ".")
	j, err := s.findJob(r, id)
	if err != nil || !isStep {
		return j, err
	}
	step, err := s.Store.Step(r.Context(), j.Job, stepName)
	if errors.Is(err, store.ErrNoJob) {
		err = refuse(http.StatusNotFound, "job %s has no step %q; `forage show %[1]s` lists a workflow's steps, and --task names an array's task", j.Job, stepName)
	}
	return &step, err
}

func (s *server) findJob(r *request, id string) (*store.Job, error) {
	if r.limited() {
		return s.findSubmitted(r, id)
	}
	if id == "last" {
		newest, err := s.Store.Jobs(r.Context(), store.Filter{Owner: r.user, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(newest) == 0 {
			return nil, refuse(http.StatusNotFound, "%s has no job at this site yet; `forage submit` makes one", r.user)
		}
		return &newest[0], nil
	}
	j, err := s.Store.Job(r.Context(), job.ID(id))
	switch {
	case errors.Is(err, store.ErrNoJob):
		return nil, refuse(http.StatusNotFound, "site %s has no job %q; `forage jobs` lists yours. A job is known only at its home, until %s after its end",
			s.Credentials.Name, id, s.Settings().Jobs.KeepFor)
	case err == nil && j.Owner != r.user && !r.admin:
		return nil, refuse(http.StatusForbidden, "job %s belongs to another user; only its owner or this site's admin may see or cancel it", id)
	}
	return &j, err
}

// taskOf reads the index that a request names.
func taskOf(r *request, j *store.Job, spec *job.Spec) (int, error) {
	task, err := r.number("task")
	if _, has := spec.Array.Position(task); err == nil && !has {
		if len(spec.Array) == 0 {
			return 0, refuse(http.StatusNotFound, "job %s is not an array; leave out --task", j.Job)
		}
		return 0, refuse(http.StatusNotFound, "job %s has no task %d; its indexes are %v", j.Job, task, spec.Array)
	}
	return task, err
}

// target is the attempt that a request is about.
type target struct {
	record *store.Job
	task   int
	number int // 0 for the one that gave the result, or else the latest
}

func (s *server) readTarget(r *request) (t target, err error) {
	if t.record, err = s.named(r); err != nil {
		return t, err
	}
	spec, err := s.Store.Spec(r.Context(), t.record)
	if err != nil {
		return t, err
	}
	if t.task, err = taskOf(r, t.record, &spec); err == nil {
		t.number, err = r.number("attempt")
	}
	return t, err
}

// findAttempt returns the attempt, or nil if there is none yet, and whether a later one may follow it.
func (s *server) findAttempt(ctx context.Context, t target) (found *store.Attempt, more bool, err error) {
	// The job is read first: if it has ended, then the attempts that are read next are all.
	j, err := s.Store.Job(ctx, t.record.Job)
	if err != nil {
		return nil, false, err
	}
	attempts, err := s.Store.Attempts(ctx, &j, t.task, t.task, maxPage)
	if err != nil || len(attempts) == 0 {
		return nil, !j.State.Ended(), err
	}
	at := t.number - 1
	if t.number == 0 {
		if at = slices.IndexFunc(attempts, func(a store.Attempt) bool { return a.Final }); at < 0 {
			at = len(attempts) - 1
		}
	}
	open := !attempts[len(attempts)-1].TaskEnded
	if at >= len(attempts) {
		return nil, open, nil
	}
	return &attempts[at], !attempts[at].Final && (open || at < len(attempts)-1), nil
}
