package api

import (
	"context"
	"net/http"
	"net/url"

	"forage/job"
)

// Cancel ends a job, unless it has ended, and returns it. Its tasks stop as their sites hear of it, and return the files
// that they have written.
func (c *Client) Cancel(ctx context.Context, id job.ID) (Job, error) {
	return c.CancelTasks(ctx, id, Cancellation{})
}

// Cancellation says what to cancel of a job.
type Cancellation struct {
	// Tasks, if set, are the indexes of the only ones to cancel.
	Tasks job.Array
	// Discard throws away the files of the tasks that are running.
	Discard bool
}

// CancelTasks is like Cancel, with more choices.
func (c *Client) CancelTasks(ctx context.Context, id job.ID, order Cancellation) (Job, error) {
	query := url.Values{}
	if order.Discard {
		query.Set("discard", "true")
	}
	if len(order.Tasks) == 0 {
		return call[Job](ctx, c, http.MethodPost, jobPath(id, "/cancel"), query, nil)
	}
	query.Set("tasks", order.Tasks.String())
	// This has a route of its own, because an older peer would ignore the parameter and cancel the whole job.
	return call[Job](ctx, c, http.MethodPost, jobPath(id, "/tasks/cancel"), query, nil)
}

// Hold keeps a job's waiting tasks from starting, until Release. It returns the job.
func (c *Client) Hold(ctx context.Context, id job.ID) (Job, error) {
	return call[Job](ctx, c, http.MethodPost, jobPath(id, "/hold"), nil, nil)
}

// Release lets a held job run, and returns it.
func (c *Client) Release(ctx context.Context, id job.ID) (Job, error) {
	return call[Job](ctx, c, http.MethodPost, jobPath(id, "/release"), nil, nil)
}

// Update changes a job for the tasks that have yet to start, and returns it.
func (c *Client) Update(ctx context.Context, id job.ID, amendment *job.Amendment) (Changed, error) {
	return postJSON[Changed](ctx, c, jobPath(id, "/update"), amendment)
}

// Changed is a job that has just been changed.
type Changed struct {
	Job
	Warnings []string `json:"warnings,omitempty"`
}

// Retry runs those tasks of a job again that have failed or were cancelled. For a workflow, it does so with the steps.
func (c *Client) Retry(ctx context.Context, id job.ID) (Job, error) {
	return call[Job](ctx, c, http.MethodPost, jobPath(id, "/retry"), nil, nil)
}

// Repair says which tasks are to run again, and how.
type Repair struct {
	// Tasks, if set, are the indexes of the only ones, like "3,7-9".
	Tasks string `json:"tasks,omitempty"`
	// Resize becomes the job's own if that has ended and Tasks is empty. Otherwise it applies to these tasks alone.
	job.Resize
	// Refresh applies to all the tasks that start from now on. Its inputs must have been uploaded.
	Refresh *job.Refresh `json:"refresh,omitempty"`
}

// Repair is like Retry, for chosen tasks or with changes.
func (c *Client) Repair(ctx context.Context, id job.ID, repair *Repair) (Job, error) {
	return postJSON[Job](ctx, c, jobPath(id, "/repair"), repair)
}

// Requeue stops a running task, and has it run again once the files that it has written are home. The index of a job that is no
// array is 0.
func (c *Client) Requeue(ctx context.Context, id job.ID, task int) (Job, error) {
	return call[Job](ctx, c, http.MethodPost, jobPath(id, "/requeue"), taskQuery(task), nil)
}
