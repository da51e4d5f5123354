package store

import (
	"strings"

	"forage/internal/wire"
	"forage/scheduling"
)

const (
	insertFile = `INSERT OR IGNORE INTO job_files SELECT ?, seq, ?, ?, ? FROM jobs WHERE id = ?`
	keepLeft   = `INSERT OR REPLACE INTO titles VALUES (?, ?, ?)`
	putLoan    = `INSERT INTO loans VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET results = excluded.results, record = excluded.record`
	deleteLoan = `DELETE FROM loans WHERE attempt = ?`
)

func (b *batch) addInputs(j *scheduling.Job) {
	for _, input := range j.Spec.Inputs {
		role := "input"
		if input.Away && input.From == "" {
			role = "away"
		}
		for _, cid := range append([]string{input.CID}, input.PerTask...) {
			if cid != "" {
				b.add(insertFile, cid, role, "", input.Size, j.ID)
			}
		}
	}
}

func (b *batch) addResults(a *scheduling.Attempt) {
	o := a.Outcome // its checkpoint is kept only while it is the task's latest, in checkpoints
	for _, cid := range [...]string{o.Stdout.CID, o.Stderr.CID} {
		if cid != "" {
			b.add(insertFile, cid, "log", "", 0, a.ID.Job)
		}
	}
	if o.Outputs != "" && o.Left {
		b.add(insertFile, o.Outputs, "left", a.Lender, o.OutputBytes, a.ID.Job)
	} else if o.Outputs != "" {
		b.add(insertFile, o.Outputs, "outputs", "", o.OutputBytes, a.ID.Job)
	}
}

func (b *batch) addLoan(loan *scheduling.Loan) {
	var inputs, results []string
	for _, input := range loan.Task.Inputs {
		inputs = append(inputs, input.CID)
	}
	if loan.Outcome != nil {
		if results = loan.Outcome.Files(); loan.Outcome.Left {
			b.add(keepLeft, loan.Outcome.Outputs, loan.Home, b.now)
		}
	}
	if loan.Checkpoint.CID != "" {
		results = append(results, loan.Checkpoint.CID)
	}
	b.add(putLoan, wire.Marshal(loan.Attempt), loan.Home, spaced(inputs...), spaced(results...), wire.Marshal(loan), b.now)
}

func spaced(cids ...string) string { return " " + strings.Join(cids, " ") + " " }
