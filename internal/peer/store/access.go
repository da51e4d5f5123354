package store

import (
	"context"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// Borrowers lists the owners of the jobs that have a file as an input or a checkpoint, and an open
// attempt at a lender.
func (s *Store) Borrowers(ctx context.Context, lender scheduling.SiteID, cid string) ([]string, error) {
	return query(ctx, s, scanOne[string], `SELECT DISTINCT owner
		FROM (SELECT DISTINCT job AS seq FROM attempts INDEXED BY unsettled_attempts WHERE settled = 0 AND lender = ?1) CROSS JOIN jobs USING (seq)
		WHERE EXISTS (SELECT 1 FROM job_files WHERE cid = ?2 AND job = seq AND role IN ('input', 'away'))
			OR EXISTS (SELECT 1 FROM checkpoints INDEXED BY checkpoints_by_cid WHERE cid = ?2 AND job = seq)`, lender, cid)
}

// Awaiting lists the owners of the open jobs that have a file as an input, or will have once they are gathered.
func (s *Store) Awaiting(ctx context.Context, cid string) ([]string, error) {
	return query(ctx, s, scanOne[string], `SELECT DISTINCT owner FROM job_files CROSS JOIN jobs ON seq = job
		WHERE cid = ?1 AND role IN ('input', 'away') AND ended_at IS NULL
		UNION SELECT next.owner FROM job_files CROSS JOIN jobs ON jobs.seq = job_files.job CROSS JOIN awaits ON awaited = jobs.id
			CROSS JOIN jobs AS next ON next.seq = awaits.job WHERE cid = ?1 AND role = 'left' AND next.ended_at IS NULL`, cid)
}

// MayRead reports whether a user of this site has pinned a file, has a job with it, or has a share in it.
func (s *Store) MayRead(ctx context.Context, self scheduling.SiteID, user, cid string) (bool, error) {
	return s.holds(ctx, `SELECT CASE
		WHEN EXISTS (SELECT 1 FROM pins WHERE cid = ?3 AND owner = ?2) THEN 1
		WHEN EXISTS (SELECT 1 FROM shares WHERE cid = ?3 AND site IN (?1, '*') AND user IN (?2, '')) THEN 1
		WHEN EXISTS (SELECT 1 FROM job_files CROSS JOIN jobs ON seq = job WHERE cid = ?3 AND role != 'away' AND owner = ?2) THEN 1
		ELSE EXISTS (SELECT 1 FROM checkpoints CROSS JOIN jobs ON seq = job WHERE cid = ?3 AND owner = ?2) END`, self, user, cid)
}

// HasTitle reports whether a file is here for a home's job, as an input or a result.
func (s *Store) HasTitle(ctx context.Context, home scheduling.SiteID, cid string) (bool, error) {
	return s.holds(ctx, `SELECT EXISTS (SELECT 1 FROM titles WHERE cid = ?2 AND home = ?1)
		OR EXISTS (SELECT 1 FROM loans WHERE home = ?1 AND instr(results, ?3))`, home, cid, spaced(cid))
}

// HasShare reports whether a file is shared with a user of a site or, with no user, with anyone there.
func (s *Store) HasShare(ctx context.Context, site scheduling.SiteID, user, cid string) (bool, error) {
	return s.holds(ctx, `SELECT EXISTS (SELECT 1 FROM shares WHERE cid = ?3 AND site IN (?1, '*') AND (user IN (?2, '') OR ?2 = ''))`, site, user, cid)
}

// Refers reports whether a job that the site still keeps has a file.
func (s *Store) Refers(ctx context.Context, cid string) (bool, error) {
	return s.holds(ctx, `SELECT EXISTS (SELECT 1 FROM job_files WHERE cid = ?)`, cid)
}

// Runs reports whether this site has a loan of an attempt from that home.
func (s *Store) Runs(ctx context.Context, home scheduling.SiteID, attempt job.AttemptID) (bool, error) {
	return s.holds(ctx, `SELECT EXISTS (SELECT 1 FROM loans WHERE attempt = ? AND home = ?)`, wire.Marshal(attempt), home)
}
