package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"forage/job"
	"forage/scheduling"
)

// AddTitle records that a file is here for a home's job.
func (s *Store) AddTitle(home scheduling.SiteID, cid string) error {
	return s.change(`INSERT OR IGNORE INTO titles VALUES (?, ?, NULL)`, cid, home)
}

// RemoveTitles forgets whom files were here for.
func (s *Store) RemoveTitles(cids []string) error {
	list, _ := json.Marshal(cids) // strings always encode
	return s.change(`DELETE FROM titles WHERE cid IN (SELECT value FROM json_each(?))`, string(list))
}

// Replicas lists the files that users have pinned, or that other homes have a title to.
func (s *Store) Replicas(ctx context.Context) ([]string, error) {
	return query(ctx, s, scanOne[string], `SELECT cid FROM pins UNION SELECT cid FROM titles`)
}

// KeptSince returns when outputs were left here for a home, or the zero time.
func (s *Store) KeptSince(ctx context.Context, home scheduling.SiteID, cid string) (time.Time, error) {
	times, err := query(ctx, s, scanOne[int64], `SELECT left_at FROM titles WHERE cid = ? AND home = ? AND left_at IS NOT NULL`, cid, home)
	if len(times) == 0 {
		return time.Time{}, err
	}
	return time.UnixMilli(times[0]), err
}

// Release stops keeping outputs for a home.
func (s *Store) Release(home scheduling.SiteID, cid string) error {
	return s.change(`UPDATE titles SET left_at = NULL WHERE cid = ? AND home = ?`, cid, home)
}

// ReleaseOlder stops keeping the outputs that were left before a time. They stay while there is room.
func (s *Store) ReleaseOlder(before time.Time) error {
	return s.change(`UPDATE titles SET left_at = NULL WHERE left_at < ?`, before.UnixMilli())
}

// Left is the outputs of one of this site's tasks, which its lender keeps.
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

// LeftFor lists the outputs that were left for an owner, or with no owner for anyone.
func (s *Store) LeftFor(ctx context.Context, owner string) ([]Left, error) {
	return query(ctx, s, scanLeft, selectLeft+`INDEXED BY left_files CROSS JOIN jobs ON seq = job WHERE role = 'left' AND ? IN (owner, '') ORDER BY seq`, owner)
}

// ForgetLeft gives up an owner's outputs, wherever they were left.
func (s *Store) ForgetLeft(owner, cid string) error {
	return s.change(`DELETE FROM job_files WHERE cid = ? AND role = 'left' AND (SELECT owner FROM jobs WHERE seq = job) = ?`, cid, owner)
}
