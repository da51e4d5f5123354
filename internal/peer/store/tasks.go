package store

import (
	"context"
	"database/sql"

	"forage/job"
	"forage/scheduling"
)

// TaskOrder names what a list of tasks is sorted by.
type TaskOrder string

// ByIndex is the order of a job's array.
const ByIndex TaskOrder = "task"

// taskOrders has the expression for each other order. A task that lacks the measure counts as 0.
var taskOrders = map[TaskOrder]string{
	"time": "coalesce(ran, 0)", "cpu": "coalesce(cpu, 0)", "memory": "coalesce(peak_memory, 0)", "disk": "coalesce(peak_disk, 0)",
	"exit_code": "coalesce(attempts.exit_code, 0)", "attempts": "number",
}

// Valid reports whether tasks can be sorted so.
func (o TaskOrder) Valid() bool { return o == ByIndex || taskOrders[o] != "" }

// TaskPlace is a place in a sorted list of tasks. Key is what the list is sorted by, negated if it is descending.
type TaskPlace struct {
	Key  int64
	Task int
}

// TaskFilter chooses a page of a job's tasks. Empty fields choose all.
type TaskFilter struct {
	State      job.State
	Lender     scheduling.SiteID
	Failure    int64
	Order      TaskOrder
	Descending bool
	After      TaskPlace
	Limit      int
}

// readsOnlyItsPage reports whether the filter's cost is the same in a job of any size.
func (f TaskFilter) readsOnlyItsPage() bool {
	return f.Order == ByIndex && f.State == "" && f.Lender == "" && f.Failure == 0
}

// Task is a task that has had an attempt, with the one that gave its result or else the latest.
type Task struct {
	Attempt
	TaskPlace
	State job.State
}

const taskState = `CASE WHEN attempts.succeeded THEN 'succeeded' WHEN final THEN 'failed' WHEN task_ended THEN 'cancelled'
	WHEN attempts.ended_at IS NULL THEN 'running' ELSE 'waiting' END`

// Tasks lists those of a job's tasks that have had an attempt. The filter's Order must be valid.
func (s *Store) Tasks(ctx context.Context, j *Job, f TaskFilter) ([]Task, error) {
	key, beyond, order := taskOrders[f.Order], "(sort_key, task) > (:key, :task)", "sort_key, task"
	switch {
	case f.Order == ByIndex && f.Descending:
		key, beyond, order = "task", "task < -:key", "task DESC"
	case f.Order == ByIndex:
		key, beyond, order = "task", "task > :key", "task"
	}
	if f.Descending {
		key = "-" + key
	}
	where := ""
	if f.Failure != 0 {
		where = " AND failure = :failure"
	}
	if !f.readsOnlyItsPage() {
		done, err := s.takeTurnToScan(ctx, j)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	return query(ctx, s, func(rows *sql.Rows) (t Task, err error) {
		t.Attempt, err = scanAttemptAnd(rows, &t.Key, &t.State)
		t.Task = t.ID.Task
		return t, err
	}, `SELECT `+attemptColumns+`, sort_key, task_state FROM (
			SELECT attempts.rowid AS chosen, `+key+` AS sort_key, `+taskState+` AS task_state FROM attempts
			WHERE job = :job AND `+beyond+where+` AND (:lender = '' OR lender = :lender) AND (:state = '' OR task_state = :state)
				AND (final OR NOT EXISTS (SELECT 1 FROM attempts AS other
					WHERE other.job = :job AND other.task = attempts.task AND (other.final OR other.number > attempts.number)))
			ORDER BY `+order+` LIMIT :limit)
		CROSS JOIN attempts ON attempts.rowid = chosen CROSS JOIN jobs ON seq = job ORDER BY sort_key, task`,
		named{
			{"job", j.Seq},
			{"key", f.After.Key},
			{"task", f.After.Task},
			{"failure", f.Failure},
			{"lender", f.Lender},
			{"state", f.State},
			{"limit", f.Limit},
		})
}

// Returning counts the cancelled tasks of a job, or of a workflow's steps, whose files are still on their way.
func (s *Store) Returning(ctx context.Context, j *Job) (int, error) {
	return first(query(ctx, s, scanOne[int], `SELECT count(*) FROM attempts INDEXED BY unsettled_attempts
		WHERE settled = 0 AND salvaged AND job IN (SELECT :job UNION ALL SELECT seq FROM jobs WHERE workflow = :id AND workflow != '')`,
		named{{"job", j.Seq}, {"id", j.Job}}))
}
