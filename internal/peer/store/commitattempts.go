package store

import (
	"cmp"
	"database/sql"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// terms are the parts of an attempt's record that no query looks into.
type terms struct {
	Asked    job.Needs  `cbor:"1,keyasint,omitzero"`
	Resize   job.Resize `cbor:"2,keyasint,omitzero"`
	Outgrown bool       `cbor:"3,keyasint,omitempty"`
}

// putAttempt adds or updates an attempt. Each phase keeps the time at which it was first stored.
//
// The start of running may be known only from the outcome, as the time of this commit less the time that the task ran.
// The update moves that back by the time spent on returning, but never to before the staging or the binding.
const putAttempt = `
	INSERT INTO attempts (job, task, number, token, lender, offer, phase,
		lost, final, task_ended, retried, past, undelivered, settled, succeeded,
		bound_at, staging_at, running_at, returning_at, ended_at, outcome,
		terms, salvaged, exit_code, failure, passed, ran, cpu, peak_memory, peak_disk)
	SELECT seq, :task, :number, :token, :lender, :offer, :phase,
		:lost, :final, :task_ended, :retried, :past, :undelivered, :settled, :succeeded,
		:bound_at, :staging_at, :running_at, :returning_at, :ended_at, :outcome,
		:terms, :salvaged, :exit_code, :failure, :passed, :ran, :cpu, :peak_memory, :peak_disk
	FROM jobs WHERE id = :job
	ON CONFLICT DO UPDATE SET phase = excluded.phase, lost = excluded.lost, final = excluded.final,
		task_ended = excluded.task_ended, retried = excluded.retried, past = excluded.past, undelivered = excluded.undelivered,
		settled = excluded.settled, succeeded = excluded.succeeded, outcome = excluded.outcome,
		terms = excluded.terms, salvaged = excluded.salvaged, exit_code = excluded.exit_code, failure = excluded.failure,
		passed = excluded.passed, ran = excluded.ran, cpu = excluded.cpu, peak_memory = excluded.peak_memory,
		peak_disk = excluded.peak_disk,
		staging_at = coalesce(staging_at, excluded.staging_at),
		running_at = coalesce(running_at,
			max(excluded.running_at - coalesce(excluded.ended_at - returning_at, 0), coalesce(staging_at, bound_at))),
		returning_at = coalesce(returning_at, excluded.returning_at),
		ended_at = iif(excluded.ended_at IS NULL, NULL, coalesce(attempts.ended_at, excluded.ended_at))`

func (b *batch) addAttempt(a *scheduling.Attempt) {
	var outcome sql.Null[[]byte]
	var failure sql.Null[int64]
	o := cmp.Or(a.Outcome, &job.Outcome{})
	if a.Final && !o.Succeeded() {
		failure = nullUnless(true, failureOf(o))
	}
	isMeasured := o.Node != "" && o.Started
	runningAt := b.nowIf(a.Phase == job.PhaseRunning)
	if a.Outcome != nil {
		// A short task is reported once, so the home may never have heard of its start.
		runningAt = sql.NullInt64{Int64: b.now - a.Outcome.Ran.Milliseconds(), Valid: a.Outcome.Ran > 0}
		outcome = sql.Null[[]byte]{V: wire.Marshal(a.Outcome), Valid: true}
		b.addResults(a)
		if (a.Final || a.Salvaged) && a.Outcome.Outputs+a.Outcome.Changes != "" && !a.Undelivered && !a.Delivered {
			b.add(`INSERT OR REPLACE INTO unfetched (job, task, outputs, size)
				SELECT seq, :task, iif(kept_for = '', NULL, :outputs), iif(kept_for = '' OR :left, 0, :size) FROM jobs WHERE id = :job`,
				named{
					{"task", a.ID.Task},
					{"outputs", a.Outcome.Outputs},
					{"left", a.Outcome.Left},
					{"size", a.Outcome.OutputBytes},
					{"job", a.ID.Job},
				})
			b.add(`UPDATE jobs SET unfetched = 1 WHERE id = ? AND NOT unfetched`, a.ID.Job)
		}
	}
	// SQLite's integers are signed, so the token and the offer, which are random, are stored by their bits.
	b.add(putAttempt, named{
		{"task", a.ID.Task},
		{"number", a.ID.Number},
		{"token", int64(a.ID.Token)},
		{"lender", a.Lender},
		{"offer", int64(a.Offer)},
		{"phase", a.Phase},
		{"lost", a.Lost},
		{"final", a.Final},
		{"task_ended", a.TaskEnded},
		{"retried", a.Retried},
		{"past", a.Past},
		{"undelivered", a.Undelivered},
		{"settled", a.Settled()},
		{"succeeded", a.Final && a.Outcome.Succeeded()},
		{"bound_at", b.now},
		{"staging_at", b.nowIf(a.Phase == job.PhaseStaging)},
		{"running_at", runningAt},
		{"returning_at", b.nowIf(a.Phase == job.PhaseReturning)},
		{"ended_at", b.nowIf(a.Phase == job.PhaseEnded)},
		{"outcome", outcome},
		{"terms", wire.Marshal(terms{a.Asked, a.Resize, a.Outgrown})},
		{"salvaged", a.Salvaged},
		{"exit_code", nullUnless(o.Cause == job.CauseJob, o.ExitCode)},
		{"failure", failure},
		{"passed", o.PassedLimit()},
		{"ran", nullUnless(o.Ran > 0, o.Ran.Milliseconds())},
		{"cpu", nullUnless(isMeasured, o.CPU.Milliseconds())},
		{"peak_memory", nullUnless(isMeasured, o.PeakMemory)},
		{"peak_disk", nullUnless(isMeasured, o.PeakDisk)},
		{"job", a.ID.Job},
	})
}
