package store

import (
	"context"
	"database/sql"
	"time"

	"forage/job"
)

// Fetched records that a task's outputs have been read.
func (s *Store) Fetched(j *Job, task int) error {
	if !j.Unfetched {
		return nil
	}
	return s.transact(func(tx *sql.Tx) error {
		if _, err := tx.Exec(`DELETE FROM unfetched WHERE job = ? AND task = ?`, j.Seq, task); err != nil {
			return err
		}
		_, err := tx.Exec(`UPDATE jobs SET unfetched = EXISTS (SELECT 1 FROM unfetched WHERE job = seq) WHERE seq = ?`, j.Seq)
		return err
	})
}

// OldestUnfetched returns an owner's job with unfetched outputs that ended longest before a time, or ErrNoJob.
func (s *Store) OldestUnfetched(ctx context.Context, owner string, before time.Time) (Job, error) {
	// Every submit asks, and a query costs by its columns even if it finds nothing.
	id, err := first(query(ctx, s, scanOne[job.ID], `SELECT id FROM jobs INDEXED BY unfetched_jobs
		WHERE unfetched AND owner = ? AND ended_at < ? ORDER BY ended_at LIMIT 1`, owner, before.UnixMilli()))
	if err != nil {
		return Job{}, err
	}
	return s.Job(ctx, id)
}

// RemoveEnded deletes the jobs that ended before a time, as did their workflows, and have no open
// attempt. It returns those whose outputs nobody had fetched, and works in small steps,
// so that commits are not held up.
func (s *Store) RemoveEnded(ctx context.Context, before time.Time) (unfetched []job.ID, err error) {
	for ctx.Err() == nil {
		jobs, err := query(ctx, s, scanJob, `SELECT `+jobColumns+` FROM jobs WHERE ended_at < ?1
			AND NOT EXISTS (SELECT 1 FROM awaits JOIN jobs AS next ON next.seq = awaits.job WHERE awaited = jobs.id AND next.ended_at IS NULL)
			AND NOT EXISTS (SELECT 1 FROM jobs AS whole WHERE whole.id = jobs.workflow AND coalesce(whole.ended_at >= ?1, 1))
			AND NOT EXISTS (SELECT 1 FROM attempts INDEXED BY unsettled_attempts WHERE job = seq AND settled = 0) LIMIT 100`, before.UnixMilli())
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

// removeJob deletes the job's own row last, so that a removal that is cut short is taken up again.
func (s *Store) removeJob(seq int64) error {
	const step = 2000
	for done := false; !done; {
		if err := s.transact(func(tx *sql.Tx) error {
			for _, text := range []string{
				`DELETE FROM attempts WHERE rowid IN (SELECT rowid FROM attempts WHERE job = ?1 LIMIT ?2)`,
				`DELETE FROM job_files WHERE job = ?1 AND cid IN (SELECT cid FROM job_files WHERE job = ?1 LIMIT ?2)`,
				`DELETE FROM checkpoints WHERE job = ?1 AND task IN (SELECT task FROM checkpoints WHERE job = ?1 LIMIT ?2)`,
				`DELETE FROM unfetched WHERE job = ?1 AND task IN (SELECT task FROM unfetched WHERE job = ?1 LIMIT ?2)`,
			} {
				result, err := tx.Exec(text, seq, step)
				if err != nil {
					return err
				}
				if n, _ := result.RowsAffected(); n >= step {
					return nil
				}
			}
			done = true
			_, err := tx.Exec(`DELETE FROM awaits WHERE job = ?1; DELETE FROM specs WHERE job = ?1; DELETE FROM jobs WHERE seq = ?1`, seq)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
