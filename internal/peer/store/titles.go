package store

import (
	"context"
	"database/sql"
	"time"

	"forage/job"
	"forage/scheduling"
)

// AddTitle gives a home a title to this site's copy of a file. A title records that the copy is here for one of
// that home's jobs, so the home may read it and let its other lenders read it.
func (s *Store) AddTitle(home scheduling.SiteID, cid string) error {
	return s.change(named{{"cid", cid}, {"home", home}}, `INSERT OR IGNORE INTO titles (cid, home) VALUES (:cid, :home)`)
}

// RemoveTitles removes all titles to some files, once the copies are gone.
func (s *Store) RemoveTitles(cids []string) error {
	return s.change(named{{"cids", jsonList(cids)}}, `DELETE FROM titles WHERE cid IN (SELECT value FROM json_each(:cids))`)
}

// Replicas lists the files that users have pinned, or that other homes have a title to.
func (s *Store) Replicas(ctx context.Context) ([]string, error) {
	return query(ctx, s, scanOne[string], `SELECT cid FROM pins UNION SELECT cid FROM titles`)
}

// KeptSince returns when outputs were left here for a home, or the zero time.
func (s *Store) KeptSince(ctx context.Context, home scheduling.SiteID, cid string) (time.Time, error) {
	times, err := query(ctx, s, scanOne[int64],
		`SELECT left_at FROM titles WHERE cid = ? AND home = ? AND left_at IS NOT NULL`, cid, home)
	if len(times) == 0 {
		return time.Time{}, err
	}
	return time.UnixMilli(times[0]), err
}

// Release stops keeping outputs for a home.
func (s *Store) Release(home scheduling.SiteID, cid string) error {
	return s.change(named{{"cid", cid}, {"home", home}}, `UPDATE titles SET left_at = NULL WHERE cid = :cid AND home = :home`)
}

// ReleaseOlder stops keeping the outputs that were left here before a time. They may then be evicted.
func (s *Store) ReleaseOlder(before time.Time) error {
	return s.change(named{{"before", before.UnixMilli()}}, `UPDATE titles SET left_at = NULL WHERE left_at < :before`)
}

// Left describes outputs of one of this site's tasks that stay at its lender.
type Left struct {
	job.File
	Job    job.ID
	Owner  string
	Lender scheduling.SiteID
}

const selectLeft = `SELECT cid, size, id, owner, lender FROM job_files `

func scanLeft(rows *sql.Rows) (l Left, err error) {
	err = rows.Scan(&l.CID, &l.Size, &l.Job, &l.Owner, &l.Lender)
	return l, err
}

// LeftAt lists where a file was left.
func (s *Store) LeftAt(ctx context.Context, cid string) ([]Left, error) {
	return query(ctx, s, scanLeft, selectLeft+`CROSS JOIN jobs ON seq = job WHERE cid = ? AND role = 'left'`, cid)
}

// LeftFor lists an owner's outputs that were left at lenders. With no owner it lists everyone's.
func (s *Store) LeftFor(ctx context.Context, owner string) ([]Left, error) {
	return query(ctx, s, scanLeft, selectLeft+`INDEXED BY left_files CROSS JOIN jobs ON seq = job
		WHERE role = 'left' AND ? IN (owner, '') ORDER BY seq`, owner)
}

// ForgetLeft gives up an owner's outputs, wherever they were left.
func (s *Store) ForgetLeft(owner, cid string) error {
	return s.change(named{{"cid", cid}, {"owner", owner}},
		`DELETE FROM job_files WHERE cid = :cid AND role = 'left' AND (SELECT owner FROM jobs WHERE seq = job) = :owner`)
}
