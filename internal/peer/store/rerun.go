package store

import (
	"cmp"
	"context"
	"slices"

	"forage/job"
	"forage/scheduling"
)

// toRetry is the condition for the jobs that a retry of :id concerns. It starts from that job, or from its steps
// if it is a workflow. It then adds, again and again, the jobs that were cancelled because a chosen one failed,
// and the workflows of chosen steps. Only jobs that failed or were cancelled count. The + keeps SQLite from using
// the index on state, which would read every failed job.
const toRetry = `+state IN ('failed', 'cancelled') AND id IN (WITH RECURSIVE chosen (id, workflow) AS (
		SELECT id, workflow FROM jobs
			WHERE (id = :id OR (workflow = :id AND workflow != '')) AND +state IN ('failed', 'cancelled')
		UNION SELECT jobs.id, jobs.workflow FROM chosen JOIN jobs ON blame = chosen.id AND blame != ''
		UNION SELECT workflow, '' FROM chosen WHERE workflow != '')
	SELECT id FROM chosen)`

// hasNotSucceeded is the condition for the attempts of the tasks that have failed or were cancelled.
const hasNotSucceeded = `task_ended AND NOT attempts.succeeded
	AND (final OR NOT EXISTS (SELECT 1 FROM attempts AS other
		WHERE other.job = seq AND other.task = attempts.task AND other.succeeded))`

// Rerun reads all the records that a repair concerns, and completes the repair with what they say. The array is that of the
// repair's job. Rerun takes several queries, so a job that fails between them is omitted altogether.
func (s *Store) Rerun(ctx context.Context, repair scheduling.Repair, array job.Array) (*scheduling.Rerun, error) {
	rerun := &scheduling.Rerun{Blocked: map[job.ID]job.ID{}, Repair: repair}
	root, chosenJobs, read := named{{"id", repair.Job}}, "id = :id", map[job.ID]bool{repair.Job: repair.IsOpen}
	if !repair.IsOpen {
		jobs, jobsErr := s.savedJobs(ctx, toRetry, root)
		checkpoints, checkpointsErr := s.checkpoints(ctx, toRetry, root)
		if err := cmp.Or(jobsErr, checkpointsErr); err != nil {
			return nil, err
		}
		for _, saved := range jobs {
			read[saved.Job.ID] = true
		}
		rerun.Jobs, chosenJobs = jobs, toRetry
		rerun.Checkpoints = slices.DeleteFunc(checkpoints, func(c scheduling.TaskCheckpoint) bool { return !read[c.Job] })
	}
	attempts, err := query(ctx, s, scanAttempt, `SELECT `+attemptColumns+` FROM jobs CROSS JOIN attempts ON seq = job
		WHERE `+chosenJobs+` AND `+hasNotSucceeded+` ORDER BY job, task, number`, root)
	for i := range attempts {
		a := &attempts[i].Attempt
		switch position, _ := array.Position(a.ID.Task); {
		case !read[a.ID.Job]:
		case a.ID.Job != repair.Job || repair.Tasks == nil || repair.Tasks.Has(position):
			rerun.Attempts = append(rerun.Attempts, *a)
		case a.Final && rerun.Repair.OtherFailure == nil:
			rerun.Repair.OtherFailure = a
		}
	}
	return rerun, err
}
