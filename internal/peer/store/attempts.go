package store

import (
	"context"
	"database/sql"
	"time"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// Attempt is an attempt's record, and the time at which it reached each phase. Staging or returning that began and
// ended between two commits has no time.
type Attempt struct {
	scheduling.Attempt
	At [job.PhaseEnded + 1]time.Time
}

// attemptColumns are the columns that scanAttempt reads, from attempts joined with jobs.
const attemptColumns = `id, task, number, token, lender, offer, phase, lost, final, task_ended, retried, past, undelivered,
	bound_at, staging_at, running_at, returning_at, attempts.ended_at, outcome, terms, salvaged`

func scanAttempt(rows *sql.Rows) (Attempt, error) { return scanAttemptAnd(rows) }

// scanAttemptAnd reads attemptColumns, and any further columns into more.
func scanAttemptAnd(rows *sql.Rows, more ...any) (a Attempt, err error) {
	var token, offer int64
	var outcome, given []byte
	at := func(phase job.Phase) *instant { return (*instant)(&a.At[phase]) }
	err = rows.Scan(append([]any{
		&a.ID.Job, &a.ID.Task, &a.ID.Number, &token, &a.Lender, &offer, &a.Phase, &a.Lost, &a.Final, &a.TaskEnded,
		&a.Retried, &a.Past, &a.Undelivered,
		at(job.PhaseBound), at(job.PhaseStaging), at(job.PhaseRunning), at(job.PhaseReturning), at(job.PhaseEnded), &outcome,
		&given, &a.Salvaged,
	}, more...)...)
	a.ID.Token, a.Offer = uint64(token), scheduling.OfferID(offer)
	if err == nil && outcome != nil {
		a.Outcome, err = wire.Unmarshal[*job.Outcome](outcome)
	}
	if err == nil && given != nil {
		var t terms
		t, err = wire.Unmarshal[terms](given)
		a.Asked, a.Resize, a.Outgrown = t.Asked, t.Resize, t.Outgrown
	}
	return a, err
}

// Attempts lists the attempts of a job's tasks with indexes from first to last, in order. It stops
// after about limit, but never within a task.
func (s *Store) Attempts(ctx context.Context, j *Job, first, last, limit int) ([]Attempt, error) {
	if first == last {
		return query(ctx, s, scanAttempt, `SELECT `+attemptColumns+` FROM attempts JOIN jobs ON seq = job
			WHERE job = ? AND task = ? ORDER BY number`, j.Seq, first)
	}
	return query(ctx, s, scanAttempt, `SELECT `+attemptColumns+` FROM attempts JOIN jobs ON seq = job
		WHERE job = :job AND task >= :first AND task <= min(:last, coalesce(
			(SELECT task FROM attempts WHERE job = :job AND task >= :first ORDER BY task LIMIT 1 OFFSET :skip), :last))
		ORDER BY task, number`,
		named{{"job", j.Seq}, {"first", first}, {"last", last}, {"skip", limit - 1}})
}

// Part counts the tasks that one site has had of a job, or of the steps of a workflow.
type Part struct {
	Site                       scheduling.SiteID
	Running, Succeeded, Failed int
}

// Parts lists each site's part in a job.
func (s *Store) Parts(ctx context.Context, j *Job) ([]Part, error) {
	text := `SELECT lender, running, succeeded, failed FROM parts WHERE job = ?`
	if j.Tasks == 1 && !j.IsWorkflow { // its few attempts are not worth a count in every commit
		text = `SELECT lender, sum(ended_at IS NULL AND NOT task_ended), sum(succeeded), sum(final AND NOT succeeded)
			FROM attempts WHERE job = ? GROUP BY lender`
	}
	return query(ctx, s, func(rows *sql.Rows) (part Part, err error) {
		err = rows.Scan(&part.Site, &part.Running, &part.Succeeded, &part.Failed)
		return part, err
	}, text, j.Seq)
}
