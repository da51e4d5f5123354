package store

import (
	"context"
	"database/sql"
	"time"
)

// CopyTo writes the store as it is at one moment to a new file, while others go on writing.
func (s *Store) CopyTo(ctx context.Context, path string) error {
	_, err := s.writer.ExecContext(ctx, `VACUUM INTO ?`, path)
	return s.Explain(err)
}

// Files lists the CIDs of this site's jobs' and users' files, and of results that it has yet to deliver.
func (s *Store) Files(ctx context.Context) ([]string, error) {
	cids, err := query(ctx, s, scanOne[string], `SELECT cid FROM job_files WHERE role != 'left' UNION SELECT cid FROM checkpoints
		UNION SELECT cid FROM pins UNION SELECT cid FROM titles WHERE left_at IS NOT NULL`)
	if err != nil {
		return nil, err
	}
	saved, err := s.Load(ctx)
	if err != nil {
		return nil, err
	}
	for _, loan := range saved.Loans {
		if loan.Outcome != nil {
			cids = append(cids, loan.Outcome.Files()...)
		}
	}
	return cids, nil
}

// MarkRestored makes a copy safe to run. Since it was made, a no-rerun job may have run and an
// invitation may have been used, so the first are held and the second voided. It returns how many were held.
func (s *Store) MarkRestored(ctx context.Context, now time.Time) (held int, err error) {
	saved, err := s.Load(ctx)
	if err != nil {
		return 0, err
	}
	err = s.transact(func(tx *sql.Tx) error {
		for _, j := range saved.Jobs {
			if j.Job.Spec.NoRerun && !j.Tally.State.Ended() {
				held++
				if _, err := tx.Exec(`UPDATE jobs SET held = 1 WHERE seq = ?`, j.Job.Seq); err != nil {
					return err
				}
			}
		}
		_, err := tx.Exec(`DELETE FROM invitations WHERE site IS NULL; UPDATE starts SET restored_at = ?`, now.UnixMilli())
		return err
	})
	return held, err
}
