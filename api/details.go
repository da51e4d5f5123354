package api

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"forage/job"
)

// Details is a job with its spec and a page of its history.
type Details struct {
	Job
	Spec     job.Spec  `json:"spec"`
	Attempts []Attempt `json:"attempts"`
	Events   []Event   `json:"events"`
	// NextTask is set if there may be another page. It is the index of the task with which that page begins.
	NextTask *int `json:"next_task,omitempty"`
	// Steps are those of a workflow, each after those that it awaits.
	Steps []Step `json:"steps,omitempty"`
}

// Step is a job in a workflow.
type Step struct {
	Job
	After []job.ID `json:"after"`
}

// Attempt is one binding of a task to a site.
type Attempt struct {
	Task   int    `json:"task"`
	Number int    `json:"number"`
	Site   string `json:"site"`
	// Phase is bound, staging, running, returning or ended.
	Phase string `json:"phase"`
	// Final marks the attempt that gave the task its result.
	Final    bool      `json:"final"`
	Cause    job.Cause `json:"cause,omitempty"`
	ExitCode *int      `json:"exit_code"`
	Reason   string    `json:"reason"`
	Warnings []string  `json:"warnings,omitempty"`
	Outputs  string    `json:"outputs,omitempty"` // a CID
	// OutputBytes is the size of the outputs. Left says that they have stayed at the site that made them.
	OutputBytes int64 `json:"output_bytes,omitempty"`
	Left        bool  `json:"left,omitempty"`
	// Changes is the CID of a file with the times, links and deletions of the outputs, and with what was written to mounts.
	Changes string `json:"changes,omitempty"`
	// InPlace says that the task wrote to its submit folder itself, and Partial that Outputs may lack files that it made there.
	InPlace bool `json:"in_place,omitempty"`
	Partial bool `json:"partial,omitempty"`
	// Checkpoint, on the last attempt of a task that has not succeeded, is the CID of the state that it would resume from.
	Checkpoint string     `json:"checkpoint,omitempty"`
	BoundAt    time.Time  `json:"bound_at"`
	StartedAt  *time.Time `json:"started_at"`
	// EndedAt is when its command ended, even if its home heard of that only later.
	EndedAt *time.Time `json:"ended_at"`
	// Salvaged marks an attempt whose task was cancelled, and whose files come back all the same.
	Salvaged bool `json:"salvaged,omitempty"`
	// Asked is what it was given, which may differ from the job's present needs.
	Asked job.Needs `json:"asked"`
	// Its worker has measured these, on the first node. They are 0 until it has ended, and from a site of the first release.
	Node       string  `json:"node"`
	RunSeconds float64 `json:"run_seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakMemory int64   `json:"peak_memory_bytes"`
	PeakDisk   int64   `json:"peak_disk_bytes"`
	// Passed is the limit for which it was ended, if it was. LastLine is the end of the standard error of one that failed.
	Passed   job.Limit `json:"passed_limit,omitempty"`
	LastLine string    `json:"last_line,omitempty"`
}

// Event is one line of a job's history, timed by its home's clock.
type Event struct {
	Time time.Time `json:"time"`
	// Event is submitted, a phase of an attempt, or the job's final state.
	Event   string `json:"event"`
	Task    *int   `json:"task,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Site    string `json:"site,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// Details returns a job with the history of its tasks from one index on, about 1,000 attempts at a time.
func (c *Client) Details(ctx context.Context, id job.ID, firstTask int) (Details, error) {
	return get[Details](ctx, c, jobPath(id, "/details"), url.Values{"from": {strconv.Itoa(firstTask)}})
}

// TaskDetails returns a job with the history of one task.
func (c *Client) TaskDetails(ctx context.Context, id job.ID, task int) (Details, error) {
	return get[Details](ctx, c, jobPath(id, "/details"), url.Values{"task": {strconv.Itoa(task)}})
}

// Brief is like Details, but its cost does not grow with the job: the peer may leave out the rows of the spec's Table, and the
// PerTask of its Inputs.
func (c *Client) Brief(ctx context.Context, id job.ID, firstTask int) (Details, error) {
	return get[Details](ctx, c, jobPath(id, "/details"), url.Values{"from": {strconv.Itoa(firstTask)}, "brief": {"true"}})
}

// TaskBrief is like TaskDetails, with the spec that Brief gives.
func (c *Client) TaskBrief(ctx context.Context, id job.ID, task int) (Details, error) {
	return get[Details](ctx, c, jobPath(id, "/details"), url.Values{"task": {strconv.Itoa(task)}, "brief": {"true"}})
}
