package store

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// Step is a job of a workflow, with the jobs that it awaits.
type Step struct {
	Job
	Awaits []job.ID
}

// Steps lists a workflow's steps, each after those that it awaits.
func (s *Store) Steps(ctx context.Context, workflow job.ID) ([]Step, error) {
	return query(ctx, s, func(rows *sql.Rows) (step Step, err error) {
		var data []byte
		if step.Job, err = scanJobAnd(rows, &data); err != nil {
			return step, err
		}
		spec, err := wire.Unmarshal[job.Spec](data)
		step.Awaits = spec.Awaits()
		return step, err
	}, `SELECT `+jobColumns+`, `+briefColumn+` FROM jobs
		WHERE workflow = ? AND workflow != '' ORDER BY seq`, workflow)
}

// Step finds a workflow's step by its name.
func (s *Store) Step(ctx context.Context, workflow job.ID, name string) (Job, error) {
	return first(query(ctx, s, scanJob, `SELECT `+jobColumns+` FROM jobs
		WHERE workflow = ? AND workflow != '' AND name = ? LIMIT 1`, workflow, name))
}

// States returns the states of some jobs. An ID that no job has is absent from the result.
//
// The scheduler's loop calls it, so it reads on a connection of its own and never waits for other queries.
func (s *Store) States(ctx context.Context, ids []job.ID) (map[job.ID]job.State, error) {
	states := map[job.ID]job.State{}
	if len(ids) == 0 {
		return states, nil
	}
	_, err := queryOn(ctx, &s.loopReader, func(rows *sql.Rows) (id job.ID, err error) {
		var state job.State
		err = rows.Scan(&id, &state)
		states[id] = state
		return id, err
	}, `SELECT jobs.id, state FROM json_each(?) CROSS JOIN jobs ON jobs.id = value`, jsonList(ids))
	return states, err
}

// Outputs is what one task has returned.
type Outputs struct {
	Task int
	job.File
	Left, Partial bool
}

// Outputs lists the outputs of a job's tasks that succeeded, in the order of their indexes.
func (s *Store) Outputs(ctx context.Context, j *Job) ([]Outputs, error) {
	return query(ctx, s, func(rows *sql.Rows) (outputs Outputs, err error) {
		var data []byte
		if err = rows.Scan(&outputs.Task, &data); err != nil {
			return outputs, err
		}
		outcome, err := wire.Unmarshal[job.Outcome](data)
		outputs.CID, outputs.Size, outputs.Left = outcome.Outputs, outcome.OutputBytes, outcome.Left
		outputs.Partial = outcome.Partial
		return outputs, err
	}, `SELECT task, outcome FROM attempts WHERE job = ? AND succeeded ORDER BY task`, j.Seq)
}

// toRetry is the condition for the jobs that a retry of :id concerns. It starts from that job, or from its steps
// if it is a workflow. It then adds, again and again, the jobs that were cancelled because a chosen one failed,
// and the workflows of chosen steps. Only jobs that failed or were cancelled count. The + keeps SQLite from using
// the index on state, which would read every failed job.
const toRetry = `+state IN ('failed', 'cancelled') AND id IN (WITH RECURSIVE chosen (id, workflow) AS (
		SELECT id, workflow FROM jobs
			WHERE (id = :id OR (workflow = :id AND workflow != '')) AND +state IN ('failed', 'cancelled')
		UNION SELECT jobs.id, jobs.workflow FROM chosen JOIN jobs ON blame = chosen.id AND blame != ''
		UNION SELECT workflow, '' FROM chosen WHERE workflow != '')
	SELECT id FROM chosen)`

// Rerun reads all the records that a retry of a job concerns. It takes three queries, so a job that fails between
// them is omitted altogether.
func (s *Store) Rerun(ctx context.Context, id job.ID) (*scheduling.Rerun, error) {
	root := named{{"id", id}}
	jobs, jobsErr := s.savedJobs(ctx, toRetry, root)
	checkpoints, checkpointsErr := s.checkpoints(ctx, toRetry, root)
	attempts, attemptsErr := query(ctx, s, scanAttempt, `SELECT `+attemptColumns+`
		FROM jobs CROSS JOIN attempts ON seq = job WHERE `+toRetry+`
		AND NOT EXISTS (SELECT 1 FROM attempts AS other WHERE other.job = seq AND other.task = attempts.task AND other.succeeded)
		ORDER BY job, task, number`, root)
	read := map[job.ID]bool{}
	for _, saved := range jobs {
		read[saved.Job.ID] = true
	}
	rerun := &scheduling.Rerun{Jobs: jobs, Blocked: map[job.ID]job.ID{}}
	rerun.Checkpoints = slices.DeleteFunc(checkpoints, func(c scheduling.TaskCheckpoint) bool { return !read[c.Job] })
	for _, a := range attempts {
		if read[a.ID.Job] {
			rerun.Attempts = append(rerun.Attempts, a.Attempt)
		}
	}
	return rerun, cmp.Or(jobsErr, checkpointsErr, attemptsErr)
}
