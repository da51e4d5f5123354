package store

import (
	"context"
	"time"
)

// Role is what a file is to a record that names it.
type Role string

// The roles in which one of this site's jobs names a file. They are stored in job_files.role.
const (
	// RoleInput is an input that the job's owner may read.
	RoleInput Role = "input"
	// RoleAway is an input that was elsewhere when the job was submitted. The owner may only know its CID.
	RoleAway Role = "away"
	// RoleLog is a task's standard output or standard error.
	RoleLog Role = "log"
	// RoleOutputs is a task's outputs, which were brought to this site.
	RoleOutputs Role = "outputs"
	// RoleLeft is a task's outputs, which stay at the lender.
	RoleLeft Role = "left"
)

// The roles in which other records name a file.
const (
	// RolePin is a file that a user has pinned.
	RolePin Role = "pin"
	// RoleCheckpoint is the latest saved state of one of this site's tasks.
	RoleCheckpoint Role = "checkpoint"
	// RoleLeftHere is outputs that this site, as a lender, still keeps for their home.
	RoleLeftHere Role = "left here"
	// RoleLoan is an input or a result of an attempt that this site runs, or has yet to hand back.
	RoleLoan Role = "loan"
)

// Use is one way in which the store's records name a file. The fields after Role describe the job that names the
// file, and are false where no job does.
type Use struct {
	Role Role
	// JobOpen says that the job has not ended.
	JobOpen      bool
	JobSucceeded bool
	// JobEndedLately says that the job ended after the time that the caller gave.
	JobEndedLately bool
	// Unfetched says that some task of the job has outputs that nobody has read.
	Unfetched bool
	// Awaited says that another job has yet to take this job's outputs as its inputs. It is set only for RoleOutputs.
	Awaited bool
	// Unsettled says that the record of one of the job's attempts may still change. It is set only for RoleOutputs.
	Unsettled bool
}

// fetchedFromKept holds for the outputs of a kept job that have been fetched, even while its other tasks run. They no longer
// count against what the site keeps for their origin, so nothing may keep them in the cache.
const fetchedFromKept = `(kept_for != '' AND role = 'outputs' AND job_files.size > 0
	AND NOT EXISTS (SELECT 1 FROM unfetched WHERE outputs = :cid) AND NOT EXISTS (SELECT 1 FROM awaits WHERE awaited = id)
	AND NOT EXISTS (SELECT 1 FROM attempts INDEXED BY unsettled_attempts
		WHERE attempts.job = seq AND settled = 0 AND outcome IS NOT NULL))`

// selectUses has the cheap look-ups first and the scan of loans last, since SQLite does a part only when its rows are read.
const selectUses = `
	SELECT 'pin', 0, 0, 0, 0, 0, 0 WHERE EXISTS (SELECT 1 FROM pins WHERE cid = :cid)
	UNION ALL SELECT 'checkpoint', 0, 0, 0, 0, 0, 0 WHERE EXISTS (SELECT 1 FROM checkpoints WHERE cid = :cid)
	UNION ALL SELECT 'left here', 0, 0, 0, 0, 0, 0 WHERE EXISTS (SELECT 1 FROM titles WHERE cid = :cid AND left_at IS NOT NULL)
	UNION ALL SELECT DISTINCT role, ended_at IS NULL, state = 'succeeded', coalesce(ended_at > :lately, 0), unfetched,
			CASE role WHEN 'outputs' THEN EXISTS (SELECT 1 FROM awaits WHERE awaited = id) ELSE 0 END,
			CASE role WHEN 'outputs'
				THEN EXISTS (SELECT 1 FROM attempts INDEXED BY unsettled_attempts WHERE attempts.job = seq AND settled = 0)
				ELSE 0 END
		FROM job_files CROSS JOIN jobs ON seq = job WHERE cid = :cid AND NOT ` + fetchedFromKept + `
	UNION ALL SELECT 'loan', 0, 0, 0, 0, 0, 0
		WHERE EXISTS (SELECT 1 FROM loans WHERE instr(inputs, :spaced) OR instr(results, :spaced))`

// AnyUse reports whether some use of a file matches. It stops reading at the first that does. Uses that are alike are
// shown once, so a file that thousands of jobs name costs few calls. A job has ended lately if it ended after lately.
func (s *Store) AnyUse(ctx context.Context, cid string, lately time.Time, matches func(Use) bool) (bool, error) {
	rows, err := s.reader.rows(ctx, selectUses, named{{"cid", cid}, {"spaced", spaced(cid)}, {"lately", lately.UnixMilli()}})
	if err != nil {
		return false, err
	}
	defer rows.Close()
	for rows.Next() {
		var u Use
		err := rows.Scan(&u.Role, &u.JobOpen, &u.JobSucceeded, &u.JobEndedLately, &u.Unfetched, &u.Awaited, &u.Unsettled)
		if err != nil {
			return false, err
		}
		if matches(u) {
			return true, nil
		}
	}
	return false, rows.Err()
}
