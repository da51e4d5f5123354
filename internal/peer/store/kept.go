package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"forage/scheduling"
)

// recordBytes is what each task of a kept job counts for, once it has run: about the size of its records, with a short log.
const recordBytes = 4 << 10

// KeptBytes adds up what the site stores for each site whose jobs it keeps. It asks sizeOf about logs and checkpoints. The inputs
// of a job that has not succeeded count until it ended before lately, since they are kept for a retry.
func (s *Store) KeptBytes(
	ctx context.Context, lately time.Time, sizeOf func(cid string) int64,
) (map[scheduling.SiteID]int64, error) {
	bytes := map[scheduling.SiteID]int64{}
	_, err := query(ctx, s, func(rows *sql.Rows) (site scheduling.SiteID, err error) {
		var cid string
		var size int64
		err = rows.Scan(&site, &cid, &size)
		bytes[site] += size + sizeOf(cid)
		return site, err
	}, `SELECT kept_for, '', sum(length(spec) + bound * :record +
			(SELECT coalesce(sum(size), 0) FROM unfetched WHERE unfetched.job = seq))
		FROM jobs INDEXED BY kept_jobs CROSS JOIN specs ON specs.job = seq WHERE kept_for != '' GROUP BY kept_for
		UNION ALL SELECT kept_for, cid, 0 FROM (
			SELECT kept_for, cid FROM jobs INDEXED BY kept_jobs CROSS JOIN job_files ON job = seq WHERE kept_for != ''
				AND (role = 'log' OR role = 'input' AND (ended_at IS NULL OR state != 'succeeded' AND ended_at > :lately))
			UNION SELECT kept_for, cid FROM jobs INDEXED BY kept_jobs CROSS JOIN checkpoints ON job = seq WHERE kept_for != '')`,
		named{{"record", recordBytes}, {"lately", lately.UnixMilli()}})
	return bytes, err
}

// KeepsFor reports whether the site has a job that it keeps for another, open or not.
func (s *Store) KeepsFor(ctx context.Context, site scheduling.SiteID) (bool, error) {
	return s.isTrue(ctx, `SELECT EXISTS (SELECT 1 FROM jobs INDEXED BY kept_jobs WHERE kept_for = ? AND kept_for != '')`, site)
}

// OriginOf returns the site for which an owner's jobs are kept, or "" if there are none.
func (s *Store) OriginOf(ctx context.Context, owner string) (scheduling.SiteID, error) {
	site, err := first(query(ctx, s, scanOne[scheduling.SiteID],
		`SELECT kept_for FROM jobs INDEXED BY kept_jobs WHERE owner = ? AND kept_for != '' LIMIT 1`, owner))
	if errors.Is(err, ErrNoJob) {
		return "", nil
	}
	return site, err
}
