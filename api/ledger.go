package api

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"forage/job"
)

// LedgerFilter chooses tasks from the ledger, which lists the tasks of many jobs at once.
type LedgerFilter struct {
	// Jobs are numbers like "57", or "57_3" for one task. Each that exists has an entry, even if none of its tasks is chosen.
	Jobs []string
	// Owners and Names are matched whole. Empty lists choose all that the caller may see.
	Owners, Names []string
	// EndedSince, if set, also chooses the tasks that have ended since then.
	EndedSince time.Time
}

// LedgerPage is a part of the ledger. A job with many tasks may have an entry on several pages.
type LedgerPage struct {
	Jobs []LedgerJob `json:"jobs"`
	// Next, if set, asks for the next page.
	Next string `json:"next,omitempty"`
}

// LedgerJob is a job with its chosen tasks. The steps of a workflow are listed as jobs, and the workflow is not.
type LedgerJob struct {
	Job
	// Spec lacks the job's variables, and all that it takes along.
	Spec job.Spec `json:"spec"`
	// Awaiting says that another job must end before this one can start.
	Awaiting bool        `json:"awaiting,omitempty"`
	Rows     []LedgerRow `json:"rows"`
}

// LedgerRow is one task, or several that have had no attempt.
type LedgerRow struct {
	// Indexes is empty for a job that is no array.
	Indexes job.Array `json:"indexes,omitempty"`
	// State is running from a task's first start until its files are home, even while it waits to run again.
	State job.State `json:"state"`
	// Attempt is the one that gave the task its result, or else the latest.
	Attempt *Attempt `json:"attempt,omitempty"`
}

// Ledger calls visit with each entry that a filter chooses. Jobs come in the order of the filter's, or else the oldest first.
// A task at another site sees only its own job, and those that its job has submitted.
func (c *Client) Ledger(ctx context.Context, f LedgerFilter, visit func(*LedgerJob)) error {
	query := url.Values{"job": f.Jobs, "owner": f.Owners, "name": f.Names}
	if !f.EndedSince.IsZero() {
		query.Set("ended_since", strconv.FormatInt(max(f.EndedSince.UnixMilli(), 1), 10))
	}
	for {
		page, err := get[LedgerPage](ctx, c, "/ledger", query)
		for i := range page.Jobs {
			visit(&page.Jobs[i])
		}
		if err != nil || page.Next == "" {
			return err
		}
		query.Set("after", page.Next)
	}
}
