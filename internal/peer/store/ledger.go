package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"forage/internal/wire"
	"forage/job"
)

// LedgerFilter chooses a page of jobs that are open, or have ended lately. Empty lists choose all.
type LedgerFilter struct {
	Owners, Names []string
	// EndedSince is zero to choose only open jobs.
	EndedSince time.Time
	From       int64 // the least Seq
	Limit      int
}

// BriefJob is a job with its brief.
type BriefJob struct {
	Job
	Spec job.Spec
}

// Ledger lists jobs and the steps of workflows, oldest first. Its cost does not grow with the jobs that ended earlier.
func (s *Store) Ledger(ctx context.Context, f LedgerFilter) ([]BriefJob, error) {
	const wanted = ` AND seq >= :from AND NOT is_workflow
		AND (:owners = 'null' OR owner IN (SELECT value FROM json_each(:owners)))
		AND (:names = 'null' OR name IN (SELECT value FROM json_each(:names))) ORDER BY seq LIMIT :limit)`
	owners, _ := json.Marshal(f.Owners) // a list of texts has a form in JSON
	names, _ := json.Marshal(f.Names)
	return query(ctx, s, func(rows *sql.Rows) (j BriefJob, err error) {
		var brief []byte
		if j.Job, err = scanJobAnd(rows, &brief); err == nil {
			j.Spec, err = wire.Unmarshal[job.Spec](brief)
		}
		return j, err
	}, `SELECT `+jobColumns+`, `+briefColumn+` FROM jobs WHERE seq IN (
			SELECT seq FROM (SELECT seq FROM jobs INDEXED BY jobs_by_state WHERE state = 'waiting'`+wanted+`
			UNION ALL SELECT seq FROM (SELECT seq FROM jobs INDEXED BY jobs_by_state WHERE state = 'running'`+wanted+`
			UNION ALL SELECT seq FROM (SELECT seq FROM jobs INDEXED BY jobs_by_end WHERE ended_at >= :since`+wanted+`)
		ORDER BY seq LIMIT :limit`,
		named{
			{"from", f.From},
			{"owners", string(owners)},
			{"names", string(names)},
			{"since", nullUnless(!f.EndedSince.IsZero(), f.EndedSince.UnixMilli())},
			{"limit", f.Limit},
		})
}

// Unsettled lists the attempts of a job that may yet change, in order. Every attempt of a task that has not ended is one.
func (s *Store) Unsettled(ctx context.Context, j *Job) ([]Attempt, error) {
	return query(ctx, s, scanAttempt, `SELECT `+attemptColumns+` FROM attempts INDEXED BY unsettled_attempts JOIN jobs ON seq = job
		WHERE job = ? AND settled = 0 ORDER BY task, number`, j.Seq)
}
