package store

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// Load reads what the scheduler needs to carry on. Its cost does not grow with the site's history.
func (s *Store) Load(ctx context.Context) (*scheduling.Saved, error) {
	const open = `seq IN (SELECT seq FROM jobs WHERE state IN ('waiting', 'running')
		UNION SELECT job FROM attempts WHERE settled = 0)`
	jobs, jobsErr := s.savedJobs(ctx, open)
	checkpoints, checkpointsErr := s.checkpoints(ctx, open)
	attempts, attemptsErr := query(ctx, s, scanAttempt, `SELECT `+attemptColumns+`
		FROM attempts INDEXED BY unsettled_attempts CROSS JOIN jobs ON seq = job WHERE settled = 0 ORDER BY job, task, number`)
	loans, loansErr := query(ctx, s, scanLoan, `SELECT record, made_at FROM loans ORDER BY rowid`)
	pilots, pilotsErr := query(ctx, s, scanRecord[scheduling.Pilot], `SELECT record FROM pilots ORDER BY rowid`)
	balances, balancesErr := query(ctx, s, scanBalance, `SELECT site, given, taken, at FROM balances`)
	// A store counts as a copy for a day after a restore. By then the homes have asked about all their attempts.
	fromCopy, copyErr := s.isTrue(ctx, `SELECT restored_at > ? FROM starts`, time.Now().Add(-24*time.Hour).UnixMilli())
	sanctions, sanctionsErr := first(query(ctx, s, scanRecord[scheduling.Sanctions], `SELECT sanctions FROM starts`))
	if err := cmp.Or(sanctionsErr, jobsErr, checkpointsErr, attemptsErr, loansErr, pilotsErr, balancesErr, copyErr); err != nil {
		return nil, s.Explain(err)
	}
	saved := &scheduling.Saved{
		Jobs: jobs, Checkpoints: checkpoints, Loans: loans, Pilots: pilots, Balances: balances, FromCopy: fromCopy,
		Sanctions: sanctions,
	}
	for _, a := range attempts {
		a.Ran = age(a.At[job.PhaseRunning])
		saved.Attempts = append(saved.Attempts, a.Attempt)
	}
	return saved, s.Explain(s.loadReservations(ctx, saved))
}

func (s *Store) savedJobs(ctx context.Context, where string, args ...any) ([]scheduling.SavedJob, error) {
	return query(ctx, s, scanSavedJob, `SELECT `+jobColumns+`, shape, spec
		FROM jobs JOIN specs ON specs.job = seq WHERE `+where+` ORDER BY seq`, args...)
}

func (s *Store) checkpoints(ctx context.Context, where string, args ...any) ([]scheduling.TaskCheckpoint, error) {
	return query(ctx, s, func(rows *sql.Rows) (c scheduling.TaskCheckpoint, err error) {
		err = rows.Scan(&c.Job, &c.Task, &c.CID, &c.Size, &c.Ran)
		return c, err
	}, `SELECT id, task, cid, size, ran FROM checkpoints CROSS JOIN jobs ON seq = job WHERE `+where, args...)
}

// Checkpoints lists the saved states of a job's tasks with indexes from first to last.
func (s *Store) Checkpoints(ctx context.Context, j *Job, first, last int) ([]scheduling.TaskCheckpoint, error) {
	return s.checkpoints(ctx, `job = :job AND task BETWEEN :first AND :last`,
		named{{"job", j.Seq}, {"first", first}, {"last", last}})
}

// scanRecord reads a row whose one column is an encoded record.
func scanRecord[T any](rows *sql.Rows) (T, error) {
	data, err := scanOne[[]byte](rows)
	if err != nil {
		return *new(T), err
	}
	return wire.Unmarshal[T](data)
}

func scanLoan(rows *sql.Rows) (loan scheduling.Loan, err error) {
	var record []byte
	var madeAt time.Time
	if err = rows.Scan(&record, (*instant)(&madeAt)); err == nil {
		loan, err = wire.Unmarshal[scheduling.Loan](record)
	}
	loan.Ran = age(madeAt)
	return loan, err
}

func scanSavedJob(rows *sql.Rows) (scheduling.SavedJob, error) {
	var shape, spec []byte
	row, err := scanJobAnd(rows, &shape, &spec)
	if err != nil {
		return scheduling.SavedJob{}, err
	}
	j := &scheduling.Job{ID: row.Job, Seq: row.Seq, Workflow: row.Workflow}
	if row.IsWorkflow {
		j.Steps = row.Tasks
	}
	if j.Shape, err = wire.Unmarshal[job.Shape](shape); err == nil {
		j.Spec, err = wire.Unmarshal[job.Spec](spec)
	}
	if j.Spec.BeginAt > 0 {
		j.Delay = time.Until(time.UnixMilli(j.Spec.BeginAt))
	}
	return scheduling.SavedJob{Job: j, Tally: row.Tally}, err
}

func scanBalance(rows *sql.Rows) (b scheduling.Balance, err error) {
	var at time.Time
	err = rows.Scan(&b.Site, &b.Given, &b.Taken, (*instant)(&at))
	b.Age = age(at)
	return b, err
}

// age returns how long ago a time was. It is 0 for the zero time, and for a time that a changed clock has put in
// the future.
func age(at time.Time) time.Duration {
	if at.IsZero() {
		return 0
	}
	return max(time.Since(at), 0)
}
