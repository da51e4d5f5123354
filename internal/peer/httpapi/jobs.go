package httpapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"forage/api"
	"forage/internal/peer/service"
	"forage/job"
)

// This file has the routes about whole jobs.

const maxSubmissionBytes = 64 << 20

// readDescription reads a request's body, such as a job or a change to one. It refuses a field that it does not know,
// since the request would otherwise be carried out without it.
func readDescription[T any](body io.ReadCloser) (*T, error) {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, body, maxSubmissionBytes))
	decoder.DisallowUnknownFields()
	description := new(T)
	err := decoder.Decode(description)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, service.Refuse(api.CodeTooLarge,
			"the job's description is over %s; split the job", job.FormatBytes(maxSubmissionBytes))
	} else if err != nil {
		return nil, service.Refuse(api.CodeBadRequest, "the request's body cannot be read: %v", err)
	}
	return description, nil
}

func (h *handlers) submit(r *request) (api.Receipt, error) {
	submission, err := readDescription[api.Submission](r.Body)
	if err != nil {
		return api.Receipt{}, err
	}
	return h.Submissions.Submit(r.Context(), r.caller, submission)
}

func (h *handlers) preview(r *request) (api.Preview, error) {
	submission, err := readDescription[api.Submission](r.Body)
	if err != nil {
		return api.Preview{}, err
	}
	return h.Submissions.Preview(r.Context(), r.caller, submission)
}

func (h *handlers) listJobs(r *request) ([]api.Job, error) {
	return h.Jobs.List(r.Context(), r.caller, api.Filter{
		Owner: r.text("owner"), Search: r.text("search"), State: job.State(r.text("state")),
		Before: job.ID(r.text("before")), Limit: r.number("limit"),
	})
}

func (r *request) jobName() string { return r.PathValue("id") }

func (h *handlers) job(r *request) (api.Job, error) {
	return h.Jobs.Get(r.Context(), r.caller, r.jobName())
}

func (h *handlers) details(r *request) (api.Details, error) {
	tasks := service.TaskRange{Only: r.optionalNumber("task"), From: r.number("from"), Brief: r.on("brief")}
	return h.Jobs.Details(r.Context(), r.caller, r.jobName(), tasks)
}

func (h *handlers) why(r *request) (api.Explanation, error) {
	return h.Jobs.Why(r.Context(), r.caller, r.jobName())
}

func (h *handlers) wait(r *request) (api.Job, error) {
	return h.Jobs.Wait(r.Context(), r.caller, r.jobName())
}

func (h *handlers) progress(r *request) (api.Progress, error) {
	return h.Jobs.Progress(r.Context(), r.caller, r.jobName())
}

func (h *handlers) failures(r *request) (api.Failures, error) {
	return h.Jobs.Failures(r.Context(), r.caller, r.jobName())
}

func (h *handlers) stats(r *request) (api.Stats, error) {
	return h.Jobs.Stats(r.Context(), r.caller, r.jobName())
}

func (h *handlers) listTasks(r *request) (api.TaskPage, error) {
	return h.Jobs.ListTasks(r.Context(), r.caller, r.jobName(), api.TaskFilter{
		State: job.State(r.text("state")), Site: r.text("site"), Failure: int64(r.number("failure")),
		Sort: r.text("sort"), Descending: r.on("descending"), After: r.text("after"), Limit: r.number("limit"),
	})
}

func (h *handlers) cancel(r *request) (api.Job, error) {
	return h.Jobs.Cancel(r.Context(), r.caller, r.jobName(), "", r.on("discard"))
}

func (h *handlers) cancelTasks(r *request) (api.Job, error) {
	if r.text("tasks") == "" {
		return api.Job{}, service.Refuse(api.CodeBadRequest, "tasks must list the indexes to cancel, like 3,7-9")
	}
	return h.Jobs.Cancel(r.Context(), r.caller, r.jobName(), r.text("tasks"), r.on("discard"))
}

func (h *handlers) retry(r *request) (api.Job, error) {
	return h.Jobs.Retry(r.Context(), r.caller, r.jobName(), &api.Repair{})
}

func (h *handlers) repair(r *request) (api.Job, error) {
	repair, err := readDescription[api.Repair](r.Body)
	if err != nil {
		return api.Job{}, err
	}
	return h.Jobs.Retry(r.Context(), r.caller, r.jobName(), repair)
}

func (h *handlers) update(r *request) (api.Changed, error) {
	amendment, err := readDescription[job.Amendment](r.Body)
	if err != nil {
		return api.Changed{}, err
	}
	return h.Jobs.Update(r.Context(), r.caller, r.jobName(), amendment)
}

func (h *handlers) hold(r *request) (api.Job, error) {
	return h.Jobs.Hold(r.Context(), r.caller, r.jobName())
}

func (h *handlers) release(r *request) (api.Job, error) {
	return h.Jobs.Release(r.Context(), r.caller, r.jobName())
}

func (h *handlers) requeue(r *request) (api.Job, error) {
	return h.Jobs.Requeue(r.Context(), r.caller, r.PathValue("id"), r.number("task"))
}
