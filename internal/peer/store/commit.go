package store

import (
	"database/sql"
	"time"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// TakeNumbers sets some job numbers aside, and returns the first, which is the Seq for a new job.
func (s *Store) TakeNumbers(count int) int64 { return s.lastSeq.Add(int64(count)) - int64(count) + 1 }

// Commit stores all the changes or none. They have reached the disk when it returns.
func (s *Store) Commit(changes *scheduling.Changes, now time.Time) error {
	b := &batch{writer: &s.writer, now: now.UnixMilli()}
	b.addJobs(changes)
	for i := range changes.Checkpoints {
		b.addCheckpoint(&changes.Checkpoints[i])
	}
	for i := range changes.Attempts {
		b.addAttempt(&changes.Attempts[i])
	}
	for i := range changes.Loans {
		b.addLoan(&changes.Loans[i])
	}
	for _, id := range changes.LoansDone {
		b.add(`DELETE FROM loans WHERE attempt = ?`, wire.Marshal(id))
	}
	for _, pilot := range changes.Pilots {
		b.add(`INSERT OR REPLACE INTO pilots (id, record) VALUES (?, ?)`, pilot.ID, wire.Marshal(pilot))
	}
	for _, id := range changes.PilotsDone {
		b.add(`DELETE FROM pilots WHERE id = ?`, id)
	}
	b.addReservations(changes)
	b.addUsage(changes.Usage)
	for _, balance := range changes.Balances {
		b.addBalance(balance)
	}
	if b.err != nil {
		return b.err
	}
	return s.transact(b.run)
}

// batch gathers a transaction's statements. They are prepared before the transaction begins, because it takes the
// writer's only connection.
type batch struct {
	writer *database
	now    int64 // in Unix milliseconds
	steps  []step
	err    error // why a statement could not be prepared
}

type step struct {
	statement *sql.Stmt
	args      []any
}

func (b *batch) add(text string, args ...any) {
	statement, values, err := b.writer.bind(text, args)
	if err != nil {
		b.err = err
	}
	b.steps = append(b.steps, step{statement, values})
}

func (b *batch) run(tx *sql.Tx) error {
	// A large batch repeats a few statements, and tying one to the transaction has a cost.
	inTx := map[*sql.Stmt]*sql.Stmt{}
	for _, step := range b.steps {
		if inTx[step.statement] == nil {
			inTx[step.statement] = tx.Stmt(step.statement)
		}
		if _, err := inTx[step.statement].Exec(step.args...); err != nil {
			return err
		}
	}
	return nil
}

// nowIf returns the time of the commit if something has happened, and NULL otherwise.
func (b *batch) nowIf(happened bool) sql.NullInt64 {
	return sql.NullInt64{Int64: b.now, Valid: happened}
}

func (b *batch) addJobs(changes *scheduling.Changes) {
	isNew := make(map[job.ID]bool, len(changes.Jobs))
	var lastNumber int64
	for _, j := range changes.Jobs {
		isNew[j.ID], lastNumber = true, max(lastNumber, j.Seq+int64(j.Spec.Numbers())-1)
		b.addNewJob(j)
	}
	if lastNumber > 0 {
		b.add(`UPDATE starts SET last_number = max(last_number, ?)`, lastNumber)
	}
	for _, j := range changes.Gathered {
		b.add(`DELETE FROM awaits WHERE job = ?`, j.Seq)
		b.addSpec(j)
	}
	for _, j := range changes.Revised {
		b.add(`UPDATE jobs SET name = ? WHERE seq = ?`, j.Spec.Name, j.Seq)
		b.addSpec(j)
	}
	for i := range changes.Tallies {
		t := &changes.Tallies[i]
		// The row of a new job already says that it waits and that nothing has happened to it.
		asInserted := isNew[t.Job] && t.State == job.Waiting && !t.HeldByOwner && t.Bound+t.Succeeded+t.Failed+t.Cancelled == 0
		if !asInserted {
			b.addTally(t)
		}
	}
}

func (b *batch) addNewJob(j *scheduling.Job) {
	b.add(`INSERT INTO jobs (seq, id, owner, name, tasks, submitted_at, is_workflow, workflow, notify, kept_for)
		VALUES (:seq, :id, :owner, :name, :tasks, :now, :is_workflow, :workflow, :notify, :kept_for)`,
		named{
			{"seq", j.Seq},
			{"id", j.ID},
			{"owner", j.Shape.Owner},
			{"name", j.Spec.Name},
			{"tasks", j.Count()},
			{"now", b.now},
			{"is_workflow", j.Steps > 0},
			{"workflow", j.Workflow},
			{"notify", j.Spec.Notify != nil},
			{"kept_for", j.Spec.KeptFor},
		})
	b.addSpec(j)
	for _, input := range j.Spec.Inputs {
		if input.Pending() {
			b.add(`INSERT OR IGNORE INTO awaits (job, awaited) VALUES (?, ?)`, j.Seq, input.From)
		}
	}
}

func (b *batch) addSpec(j *scheduling.Job) {
	b.add(`INSERT OR REPLACE INTO specs (job, shape, spec) VALUES (:job, :shape, :spec)`,
		named{{"job", j.Seq}, {"shape", wire.Marshal(j.Shape)}, {"spec", wire.Marshal(&j.Spec)}})
	if brief := encodeBrief(j.Spec); brief != nil {
		b.add(putBrief, j.Seq, brief)
	}
	b.addInputs(j)
}

// addTally updates a job's row. The time of its end is kept once set, and cleared when a retry opens the job again.
func (b *batch) addTally(t *scheduling.Tally) {
	var fresh sql.Null[[]byte]
	if len(t.Fresh.Waiting)+len(t.Fresh.Cancelled) > 0 {
		fresh = nullUnless(true, wire.Marshal(t.Fresh))
	}
	b.add(`UPDATE jobs SET state = :state, held = :held, held_by_owner = :held_by_owner, fresh = :fresh, avoided = :avoided,
			bound = :bound, running = :running, succeeded = :succeeded, failed = :failed, cancelled = :cancelled,
			site = :site, exit_code = :exit_code, reason = :reason, warning = :warning, blame = :blame,
			ended_at = iif(:ended, coalesce(ended_at, :now), NULL)
		WHERE id = :id`,
		named{
			{"state", t.State},
			{"held", t.Held},
			{"held_by_owner", t.HeldByOwner},
			{"fresh", fresh},
			{"avoided", siteList(t.Avoided)},
			{"bound", t.Bound},
			{"running", t.Running},
			{"succeeded", t.Succeeded},
			{"failed", t.Failed},
			{"cancelled", t.Cancelled},
			{"site", t.Site},
			{"exit_code", t.ExitCode},
			{"reason", t.Reason},
			{"warning", t.Warning},
			{"blame", t.Blame},
			{"ended", t.State.Ended()},
			{"now", b.now},
			{"id", t.Job},
		})
}

// addCheckpoint replaces a task's saved state. One without a CID removes it.
func (b *batch) addCheckpoint(c *scheduling.TaskCheckpoint) {
	if c.CID == "" {
		b.add(`DELETE FROM checkpoints WHERE job = (SELECT seq FROM jobs WHERE id = ?) AND task = ?`, c.Job, c.Task)
		return
	}
	b.add(`INSERT OR REPLACE INTO checkpoints (job, task, cid, size, ran)
		SELECT seq, :task, :cid, :size, :ran FROM jobs WHERE id = :job`,
		named{{"task", c.Task}, {"cid", c.CID}, {"size", c.Size}, {"ran", int64(c.Ran)}, {"job", c.Job}})
}
