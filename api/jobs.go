package api

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"forage/job"
)

// Job is the present state of a job. For an array, Site, ExitCode and Reason are those of the first task
// that failed, or else of the latest task.
type Job struct {
	ID job.ID `json:"id"`
	// Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
	Number      int64      `json:"number"`
	Name        string     `json:"name"`
	Owner       string     `json:"owner"`
	State       job.State  `json:"state"`
	Site        string     `json:"site"`
	ExitCode    *int       `json:"exit_code"`
	Reason      string     `json:"reason"`
	Tasks       TaskCounts `json:"tasks"`
	SubmittedAt time.Time  `json:"submitted_at"`
	EndedAt     *time.Time `json:"ended_at"`
	// KeptUntil is when a job that has ended is removed, with its logs and files.
	KeptUntil *time.Time `json:"kept_until"`
	// Unfetched says that some task has outputs that the owner has not fetched.
	Unfetched bool `json:"unfetched"`
	// Held says that its owner or a restore has held the job, until Client.Release.
	Held bool `json:"held"`
	// Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
	Returning int `json:"returning,omitempty"`
	// Warning is the first warning that any of the job's results had. Details has them all.
	Warning string `json:"warning,omitempty"`
	// IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
	IsWorkflow bool   `json:"is_workflow,omitempty"`
	Workflow   job.ID `json:"workflow,omitempty"`
	// Home is set for a job that another site keeps for this one. Such a job has no Number.
	Home string `json:"home,omitempty"`
}

// TaskCounts counts a job's tasks by state.
type TaskCounts struct {
	Total     int `json:"total"`
	Waiting   int `json:"waiting"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

// Filter chooses jobs. Empty fields choose all that the caller may see.
type Filter struct {
	Owner string
	State job.State
	// Search is part of a name, the start of an ID, or a number.
	Search string
	// Before asks for the page after the one that ended with this job.
	Before job.ID
	// Limit is 100 unless set, and 1,000 at most.
	Limit int
}

func jobPath(id job.ID, rest string) string { return "/jobs/" + url.PathEscape(string(id)) + rest }

// Jobs lists a page of jobs, newest first.
func (c *Client) Jobs(ctx context.Context, f Filter) ([]Job, error) {
	return get[[]Job](ctx, c, "/jobs", url.Values{
		"owner": {f.Owner}, "state": {string(f.State)}, "before": {string(f.Before)}, "limit": {strconv.Itoa(f.Limit)},
		"search": {f.Search},
	})
}

// Job returns where a job stands. Here and in every call, the ID may be a job's number, or "last" for the caller's newest job.
func (c *Client) Job(ctx context.Context, id job.ID) (Job, error) {
	return get[Job](ctx, c, jobPath(id, ""), nil)
}

// Wait returns a job once it has ended. It waits for a peer that is away to come back.
func (c *Client) Wait(ctx context.Context, id job.ID) (ended Job, err error) {
	err = c.persist(ctx, func() error {
		ended, err = get[Job](ctx, c, jobPath(id, "/wait"), nil)
		return err
	})
	return ended, err
}

// Progress is a job, with a count of its tasks at each site. The sites are in order of name.
type Progress struct {
	Job
	Sites []SitePart `json:"sites"`
}

// SitePart counts the tasks of a job, or of a workflow's steps, at one site.
type SitePart struct {
	Site      string `json:"site"`
	Running   int    `json:"running"`
	Succeeded int    `json:"succeeded"`
	Failed    int    `json:"failed"`
}

// Progress returns each site's part in a job. It takes longer the more tasks have run.
func (c *Client) Progress(ctx context.Context, id job.ID) (Progress, error) {
	return get[Progress](ctx, c, jobPath(id, "/progress"), nil)
}

// Explanation says why a job waits. If no task waits for a slot, Sites lists only the sites at which a task is delayed.
type Explanation struct {
	Job
	Sites []Verdict `json:"sites"`
	// Place is set while tasks wait for a slot.
	Place *Place `json:"place,omitempty"`
	// EstimatedStart is when its next task may start. It is set only where that can be foreseen.
	EstimatedStart *time.Time `json:"estimated_start,omitempty"`
}

// Place is where a job stands in its home's queue.
type Place struct {
	// Position counts from 1, among the owner's jobs that wait for a slot. TasksAhead are those of the jobs before it.
	Position   int `json:"position"`
	TasksAhead int `json:"tasks_ahead"`
	// OthersTasks are the waiting tasks of the home's other users, who take turns with the owner.
	OthersTasks int `json:"others_tasks"`
}

// Verdict is where a job stands with one site.
type Verdict struct {
	Site string `json:"site"`
	// Status is excluded, unfit, offline, refused, avoided, not asked, asked, fetching, queued, starting, delayed or available.
	Status string `json:"status"`
	// Code names the reason for the status, for programs. Detail gives the same reason for people.
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// FetchBytes is what the site lacks of the job's large inputs, and FetchSeconds the time to bring that.
	FetchBytes   int64   `json:"fetch_bytes,omitempty"`
	FetchSeconds float64 `json:"fetch_seconds,omitempty"`
}

// Why explains, site by site, why a job waits.
func (c *Client) Why(ctx context.Context, id job.ID) (Explanation, error) {
	return get[Explanation](ctx, c, jobPath(id, "/why"), nil)
}
