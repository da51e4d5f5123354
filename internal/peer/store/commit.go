package store

import (
	"database/sql"
	"time"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

const (
	insertJob = `INSERT INTO jobs (seq, id, owner, name, tasks, submitted_at, is_workflow, workflow, notify) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`
	putSpec   = `INSERT OR REPLACE INTO specs VALUES (?, ?, ?)`
	updateJob = `UPDATE jobs SET state = ?, held = ?, avoided = ?, bound = ?, running = ?, succeeded = ?, failed = ?, site = ?,
		exit_code = ?, reason = ?, warning = ?, cancelled = ?, blame = ?, ended_at = iif(?, coalesce(ended_at, ?), NULL) WHERE id = ?`
	// Each phase keeps the time at which it was first stored.
	putAttempt = `INSERT INTO attempts SELECT seq, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM jobs WHERE id = ?
		ON CONFLICT DO UPDATE SET phase = excluded.phase, lost = excluded.lost, final = excluded.final,
		task_ended = excluded.task_ended, retried = excluded.retried, past = excluded.past, undelivered = excluded.undelivered,
		settled = excluded.settled, succeeded = excluded.succeeded, outcome = excluded.outcome,
		staging_at = coalesce(staging_at, excluded.staging_at),
		running_at = coalesce(running_at, max(excluded.running_at - coalesce(excluded.ended_at - returning_at, 0), coalesce(staging_at, bound_at))),
		returning_at = coalesce(returning_at, excluded.returning_at),
		ended_at = iif(excluded.ended_at IS NULL, NULL, coalesce(attempts.ended_at, excluded.ended_at))`
	addUnfetched     = `INSERT OR IGNORE INTO unfetched SELECT seq, ? FROM jobs WHERE id = ?`
	markUnfetched    = `UPDATE jobs SET unfetched = 1 WHERE id = ? AND NOT unfetched`
	addAwait         = `INSERT OR IGNORE INTO awaits VALUES (?, ?)`
	deleteAwaits     = `DELETE FROM awaits WHERE job = ?`
	putCheckpoint    = `INSERT OR REPLACE INTO checkpoints SELECT seq, ?, ?, ?, ? FROM jobs WHERE id = ?`
	deleteCheckpoint = `DELETE FROM checkpoints WHERE job = (SELECT seq FROM jobs WHERE id = ?) AND task = ?`
	putPilot         = `INSERT OR REPLACE INTO pilots VALUES (?, ?)`
	deletePilot      = `DELETE FROM pilots WHERE id = ?`
)

// NextSeq returns the Seq for a new job.
func (s *Store) NextSeq() int64 { return s.lastSeq.Add(1) }

// batch gathers a transaction's statements. They are prepared before it begins, because the
// transaction takes the writer's only connection.
type batch struct {
	writer *database
	now    int64
	steps  []step
	err    error
}

type step struct {
	statement *sql.Stmt
	args      []any
}

func (b *batch) add(text string, args ...any) {
	statement, err := b.writer.statement(text)
	if err != nil {
		b.err = err
	}
	b.steps = append(b.steps, step{statement, args})
}

// nowIf is the time, or NULL.
func (b *batch) nowIf(happened bool) sql.NullInt64 {
	return sql.NullInt64{Int64: b.now, Valid: happened}
}

// Commit stores all the changes or none.
func (s *Store) Commit(changes *scheduling.Changes, now time.Time) error {
	b := &batch{writer: &s.writer, now: now.UnixMilli()}
	b.addJobs(changes)
	for _, c := range changes.Checkpoints {
		if c.CID == "" {
			b.add(deleteCheckpoint, c.Job, c.Task)
		} else {
			b.add(putCheckpoint, c.Task, c.CID, c.Size, int64(c.Ran), c.Job)
		}
	}
	for i := range changes.Attempts {
		b.addAttempt(&changes.Attempts[i])
	}
	for i := range changes.Loans {
		b.addLoan(&changes.Loans[i])
	}
	for _, id := range changes.LoansDone {
		b.add(deleteLoan, wire.Marshal(id))
	}
	for _, pilot := range changes.Pilots {
		b.add(putPilot, pilot.ID, wire.Marshal(pilot))
	}
	for _, id := range changes.PilotsDone {
		b.add(deletePilot, id)
	}
	b.addUsage(changes.Usage)
	for _, balance := range changes.Balances {
		b.add(putBalance, balance.Site, balance.Given, balance.Taken, b.now)
	}
	if b.err != nil {
		return b.err
	}
	return s.transact(func(tx *sql.Tx) error {
		for _, step := range b.steps {
			if _, err := tx.Stmt(step.statement).Exec(step.args...); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *batch) addJobs(changes *scheduling.Changes) {
	isNew := make(map[job.ID]bool, len(changes.Jobs))
	for _, j := range changes.Jobs {
		isNew[j.ID] = true
		b.add(insertJob, j.Seq, j.ID, j.Shape.Owner, j.Spec.Name, j.Count(), b.now, j.Steps > 0, j.Workflow, j.Spec.Notify != nil)
		b.addSpec(j)
		for _, input := range j.Spec.Inputs {
			if input.Pending() {
				b.add(addAwait, j.Seq, input.From)
			}
		}
	}
	for _, j := range changes.Gathered {
		b.add(deleteAwaits, j.Seq)
		b.addSpec(j)
	}
	for _, t := range changes.Tallies {
		if isNew[t.Job] && t.State == job.Waiting && t.Bound+t.Succeeded+t.Failed+t.Cancelled == 0 {
			continue // as it was inserted
		}
		b.add(updateJob, t.State, t.Held, siteList(t.Avoided), t.Bound, t.Running, t.Succeeded, t.Failed, t.Site,
			t.ExitCode, t.Reason, t.Warning, t.Cancelled, t.Blame, t.State.Ended(), b.now, t.Job)
	}
}

func (b *batch) addSpec(j *scheduling.Job) {
	b.add(putSpec, j.Seq, wire.Marshal(j.Shape), wire.Marshal(&j.Spec))
	b.addInputs(j)
}

func (b *batch) addAttempt(a *scheduling.Attempt) {
	var outcome []byte
	running := b.nowIf(a.Phase == job.PhaseRunning)
	if a.Outcome != nil {
		// The home may not have heard of the start. The statement takes off the time of returning.
		running = sql.NullInt64{Int64: b.now - a.Outcome.Ran.Milliseconds(), Valid: a.Outcome.Ran > 0}
		outcome = wire.Marshal(a.Outcome)
		b.addResults(a)
		if a.Final && a.Outcome.Outputs != "" && !a.Undelivered && !a.Delivered {
			b.add(addUnfetched, a.ID.Task, a.ID.Job)
			b.add(markUnfetched, a.ID.Job)
		}
	}
	// SQLite's integers are signed, so random numbers are stored by their bits.
	b.add(putAttempt, a.ID.Task, a.ID.Number, int64(a.ID.Token), a.Lender, int64(a.Offer), a.Phase,
		a.Lost, a.Final, a.TaskEnded, a.Retried, a.Past, a.Undelivered, a.Settled(), a.Final && a.Outcome.Succeeded(), b.now,
		b.nowIf(a.Phase == job.PhaseStaging), running, b.nowIf(a.Phase == job.PhaseReturning), b.nowIf(a.Phase == job.PhaseEnded),
		sql.Null[[]byte]{V: outcome, Valid: outcome != nil}, a.ID.Job)
}
