package store

import (
	"context"
	"database/sql"

	"forage/internal/wire"
	"forage/job"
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
