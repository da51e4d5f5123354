package store

import (
	"context"
	"database/sql"
	"time"

	"forage/job"
)

// Fetched records that the outputs of some tasks have been read.
func (s *Store) Fetched(j *Job, tasks ...int) error {
	if !j.Unfetched {
		return nil
	}
	return s.change(named{{"job", j.Seq}, {"tasks", jsonList(tasks)}},
		`DELETE FROM unfetched WHERE job = :job AND task IN (SELECT value FROM json_each(:tasks))`,
		`UPDATE jobs SET unfetched = 0 WHERE seq = :job AND NOT EXISTS (SELECT 1 FROM unfetched WHERE job = seq)`)
}

// OldestUnfetched looks at an owner's jobs that ended before a time and have unfetched outputs. It returns the one
// that ended first, or ErrNoJob.
func (s *Store) OldestUnfetched(ctx context.Context, owner string, before time.Time) (Job, error) {
	// Every submit asks this, and a query of many columns is slow even when it finds nothing. So only the ID is read here.
	id, err := first(query(ctx, s, scanOne[job.ID], `SELECT id FROM jobs INDEXED BY unfetched_jobs
		WHERE unfetched AND owner = ? AND ended_at < ? ORDER BY ended_at LIMIT 1`, owner, before.UnixMilli()))
	if err != nil {
		return Job{}, err
	}
	return s.Job(ctx, id)
}

// RemoveEnded deletes the jobs that ended before a time. It keeps a job whose workflow ended later or is open,
// whose outputs an open job awaits, or that has an unsettled attempt. It returns the deleted jobs whose outputs
// nobody had fetched. It works in small transactions, so that commits do not wait long.
func (s *Store) RemoveEnded(ctx context.Context, before time.Time) (unfetched []job.ID, err error) {
	for ctx.Err() == nil {
		jobs, err := query(ctx, s, scanJob, `SELECT `+jobColumns+` FROM jobs WHERE ended_at < :before
			AND NOT EXISTS (SELECT 1 FROM awaits JOIN jobs AS next ON next.seq = awaits.job
				WHERE awaited = jobs.id AND next.ended_at IS NULL)
			AND NOT EXISTS (SELECT 1 FROM jobs AS whole WHERE whole.id = jobs.workflow AND coalesce(whole.ended_at >= :before, 1))
			AND NOT EXISTS (SELECT 1 FROM attempts INDEXED BY unsettled_attempts WHERE job = seq AND settled = 0)
			LIMIT 100`, named{{"before", before.UnixMilli()}})
		if err != nil || len(jobs) == 0 {
			return unfetched, err
		}
		for _, j := range jobs {
			if err := s.removeJob(j.Seq); err != nil {
				return unfetched, err
			}
			if j.Unfetched {
				unfetched = append(unfetched, j.Job)
			}
		}
	}
	return unfetched, ctx.Err()
}

// removeJob deletes a job's records, in as many short transactions as that takes.
func (s *Store) removeJob(seq int64) error {
	for done := false; !done; {
		err := s.transact(func(tx *sql.Tx) (err error) {
			done, err = removeSomeOfJob(tx, seq)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// removeSomeOfJob deletes a bounded number of a job's rows, and reports whether that was all of them. The job's own row
// goes last, so a removal that is cut short is found and finished later.
func removeSomeOfJob(tx *sql.Tx, seq int64) (done bool, err error) {
	const maxRows = 2000
	jobArg, limitArg := sql.Named("job", seq), sql.Named("limit", maxRows)
	for _, text := range []string{
		`DELETE FROM attempts WHERE rowid IN (SELECT rowid FROM attempts WHERE job = :job LIMIT :limit)`,
		`DELETE FROM job_files WHERE job = :job AND cid IN (SELECT cid FROM job_files WHERE job = :job LIMIT :limit)`,
		`DELETE FROM checkpoints WHERE job = :job AND task IN (SELECT task FROM checkpoints WHERE job = :job LIMIT :limit)`,
		`DELETE FROM unfetched WHERE job = :job AND task IN (SELECT task FROM unfetched WHERE job = :job LIMIT :limit)`,
	} {
		result, err := tx.Exec(text, jobArg, limitArg)
		if err != nil {
			return false, err
		}
		if deleted, _ := result.RowsAffected(); deleted >= maxRows {
			return false, nil
		}
	}
	_, err = tx.Exec(`DELETE FROM awaits WHERE job = :job;
		DELETE FROM specs WHERE job = :job;
		DELETE FROM briefs WHERE job = :job;
		DELETE FROM parts WHERE job = :job;
		DELETE FROM jobs WHERE seq = :job`, jobArg)
	return true, err
}
