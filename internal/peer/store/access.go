package store

import (
	"context"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// Borrowers lists the owners of the jobs that have a file as an input or a checkpoint, and an attempt that a
// lender may still be running. That is an attempt that has not ended, or one that was only taken for lost while
// its task is open.
func (s *Store) Borrowers(ctx context.Context, lender scheduling.SiteID, cid string) ([]string, error) {
	return query(ctx, s, scanOne[string], `SELECT DISTINCT owner
		FROM (SELECT DISTINCT job AS seq FROM attempts INDEXED BY unsettled_attempts
				WHERE settled = 0 AND lender = :lender AND (phase != :ended OR lost))
			CROSS JOIN jobs USING (seq)
		WHERE EXISTS (SELECT 1 FROM job_files WHERE cid = :cid AND job = seq AND role IN ('input', 'away'))
			OR EXISTS (SELECT 1 FROM checkpoints INDEXED BY checkpoints_by_cid WHERE cid = :cid AND job = seq)`,
		named{{"lender", lender}, {"ended", job.PhaseEnded}, {"cid", cid}})
}

// Awaiting lists the owners of the open jobs that have a file as an input. That includes a job which awaits the job
// that made the file, if the file was left at a lender.
func (s *Store) Awaiting(ctx context.Context, cid string) ([]string, error) {
	return query(ctx, s, scanOne[string], `
		SELECT DISTINCT owner FROM job_files CROSS JOIN jobs ON seq = job
			WHERE cid = :cid AND role IN ('input', 'away') AND ended_at IS NULL
		UNION SELECT next.owner FROM job_files CROSS JOIN jobs ON jobs.seq = job_files.job
			CROSS JOIN awaits ON awaited = jobs.id CROSS JOIN jobs AS next ON next.seq = awaits.job
			WHERE cid = :cid AND role = 'left' AND next.ended_at IS NULL`,
		named{{"cid", cid}})
}

// Owns reports whether a user has pinned a file, or has a job with it as an input, a result or a checkpoint. An input in
// RoleAway does not count, since the user gave only its CID.
func (s *Store) Owns(ctx context.Context, user, cid string) (bool, error) {
	return s.isTrue(ctx, `SELECT CASE
		WHEN EXISTS (SELECT 1 FROM pins WHERE cid = :cid AND owner = :user) THEN 1
		WHEN EXISTS (SELECT 1 FROM job_files CROSS JOIN jobs ON seq = job WHERE cid = :cid AND role != 'away' AND owner = :user) THEN 1
		ELSE EXISTS (SELECT 1 FROM checkpoints CROSS JOIN jobs ON seq = job WHERE cid = :cid AND owner = :user) END`,
		named{{"cid", cid}, {"user", user}})
}

// HasTitle reports whether a file is here for a home's job: under a title, or as a result of one of its loans.
func (s *Store) HasTitle(ctx context.Context, home scheduling.SiteID, cid string) (bool, error) {
	return s.isTrue(ctx, `SELECT EXISTS (SELECT 1 FROM titles WHERE cid = :cid AND home = :home)
		OR EXISTS (SELECT 1 FROM loans WHERE home = :home AND instr(results, :spaced))`,
		named{{"cid", cid}, {"home", home}, {"spaced", spaced(cid)}})
}

// Sharers lists the users who share a file with a user of a site. With no user, a share with anyone there counts.
func (s *Store) Sharers(ctx context.Context, site scheduling.SiteID, user, cid string) ([]string, error) {
	return query(ctx, s, scanOne[string], `SELECT DISTINCT owner FROM shares
		WHERE cid = :cid AND site IN (:site, '*') AND (user IN (:user, '') OR :user = '')`,
		named{{"cid", cid}, {"site", site}, {"user", user}})
}

// Refers reports whether a job that the site still keeps has a file.
func (s *Store) Refers(ctx context.Context, cid string) (bool, error) {
	return s.isTrue(ctx, `SELECT EXISTS (SELECT 1 FROM job_files WHERE cid = ?)`, cid)
}

// Runs reports whether this site has a loan of an attempt from that home.
func (s *Store) Runs(ctx context.Context, home scheduling.SiteID, attempt job.AttemptID) (bool, error) {
	return s.isTrue(ctx, `SELECT EXISTS (SELECT 1 FROM loans WHERE attempt = ? AND home = ?)`, wire.Marshal(attempt), home)
}
