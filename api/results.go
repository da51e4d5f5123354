package api

import (
	"context"
	"net/url"
	"strconv"

	"forage/job"
)

// Failures is a job with its failed tasks, in groups that have failed alike.
type Failures struct {
	Job
	// Groups has the largest first. OtherTasks counts the failed tasks that are in none of them.
	Groups     []Failure `json:"groups"`
	OtherTasks int       `json:"other_tasks"`
}

// Failure is a group of failed tasks. Its texts are those of its first task.
type Failure struct {
	// Key chooses the group in a TaskFilter.
	Key   int64 `json:"key"`
	Count int   `json:"count"`
	// Step is the ID of the step that the tasks belong to, and StepName its name, if the job is a workflow.
	Step     job.ID `json:"step,omitempty"`
	StepName string `json:"step_name,omitempty"`
	// Tasks are the indexes, like "3,7-9". A large, scattered group lists only its first ones, and counts the rest in Unlisted.
	Tasks    string    `json:"tasks"`
	Unlisted int       `json:"unlisted"`
	ExitCode *int      `json:"exit_code"`
	Reason   string    `json:"reason"`
	Passed   job.Limit `json:"passed_limit,omitempty"`
	LastLine string    `json:"last_line"`
	// First is the result of its first task.
	First Attempt `json:"first"`
}

// Failures groups a job's failed tasks by reason.
func (c *Client) Failures(ctx context.Context, id job.ID) (Failures, error) {
	return get[Failures](ctx, c, jobPath(id, "/failures"), nil)
}

// Stats is a job with what its tasks have used. It counts the attempts that gave tasks their results.
type Stats struct {
	Job
	// Asked is the job's present needs.
	Asked      job.Needs `json:"asked"`
	RunSeconds Spread    `json:"run_seconds"`
	CPUSeconds Spread    `json:"cpu_seconds"`
	// Cores is CPUSeconds over RunSeconds, for the tasks that ran for half a second or more.
	Cores      Spread `json:"cores"`
	PeakMemory Spread `json:"peak_memory_bytes"`
	PeakDisk   Spread `json:"peak_disk_bytes"`
	// These count the tasks that were ended for a limit, and so would have used more.
	OverMemory int `json:"over_memory"`
	OverTime   int `json:"over_time"`
	OverDisk   int `json:"over_disk"`
	// Suggested would fit all of those tasks, with some room to spare. A field that is 0 has no suggestion.
	Suggested job.Resize `json:"suggested"`
}

// Spread sums up one measure, over the Count tasks that have it.
type Spread struct {
	Count int     `json:"count"`
	Least float64 `json:"least"`
	Mean  float64 `json:"mean"`
	Most  float64 `json:"most"`
}

// Stats sums up what a job's tasks have used. It takes longer the more tasks have ended.
func (c *Client) Stats(ctx context.Context, id job.ID) (Stats, error) {
	return get[Stats](ctx, c, jobPath(id, "/stats"), nil)
}

// TaskFilter chooses a page of a job's tasks. Empty fields choose all.
type TaskFilter struct {
	State job.State
	Site  string
	// Failure is the Key of a group of failures.
	Failure int64
	// Sort is task, time, cpu, memory, disk, exit_code or attempts. It is task unless set.
	Sort       string
	Descending bool
	// After is the Next of the page before.
	After string
	// Limit is 100 unless set, and 1,000 at most.
	Limit int
}

// TaskPage is a page of a job's tasks. Next is empty on the last.
type TaskPage struct {
	Tasks []Task `json:"tasks"`
	Next  string `json:"next,omitempty"`
}

// Task is where one task of a job stands.
type Task struct {
	Index int       `json:"task"`
	State job.State `json:"state"`
	// Attempt is the one that gave its result, or else the latest. It is nil if the task has had none.
	Attempt *Attempt `json:"attempt"`
}

// Tasks lists a page of a job's tasks.
func (c *Client) Tasks(ctx context.Context, id job.ID, f TaskFilter) (TaskPage, error) {
	return get[TaskPage](ctx, c, jobPath(id, "/tasks"), url.Values{
		"state": {string(f.State)}, "site": {f.Site}, "failure": {strconv.FormatInt(f.Failure, 10)}, "sort": {f.Sort},
		"descending": {strconv.FormatBool(f.Descending)}, "after": {f.After}, "limit": {strconv.Itoa(f.Limit)},
	})
}
