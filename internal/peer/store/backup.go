package store

import (
	"context"
	"time"

	"forage/job"
)

// CopyTo writes the store as it is at one moment to a new file, while others go on writing.
func (s *Store) CopyTo(ctx context.Context, path string) error {
	_, err := s.writer.ExecContext(ctx, `VACUUM INTO ?`, path)
	return s.Explain(err)
}

// Files lists the CIDs that a backup needs: the files of this site's jobs and users, and the results that it keeps
// for other sites. A CID may appear twice.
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

// MarkRestored records that the store has been put back from a backup, and puts the given jobs on hold. It also voids
// the invitations that are not used up in the backup, since they may have been used after it was made. For the
// same reason it skips many job numbers.
func (s *Store) MarkRestored(hold []job.ID, now time.Time) error {
	return s.change(named{{"hold", jsonList(hold)}, {"now", now.UnixMilli()}},
		`UPDATE jobs SET held = 1 WHERE id IN (SELECT value FROM json_each(:hold))`,
		`DELETE FROM invitations WHERE site IS NULL`,
		`UPDATE invitations SET uses = 0`,
		`UPDATE starts SET restored_at = :now, last_number = last_number + 100000`)
}
