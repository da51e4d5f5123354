package store

import (
	"strings"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// addJobFile records that a job names a file. The lender is set only for outputs that were left.
func (b *batch) addJobFile(id job.ID, role Role, file job.File, lender scheduling.SiteID) {
	if file.CID == "" {
		return
	}
	b.add(`INSERT OR IGNORE INTO job_files (cid, job, role, lender, size)
		SELECT :cid, seq, :role, :lender, :size FROM jobs WHERE id = :job`,
		named{{"cid", file.CID}, {"role", role}, {"lender", lender}, {"size", file.Size}, {"job", id}})
}

func (b *batch) addInputs(j *scheduling.Job) {
	for _, input := range j.Spec.Inputs {
		role := RoleInput
		if input.Away && input.From == "" {
			role = RoleAway
		}
		for _, cid := range append([]string{input.CID}, input.PerTask...) {
			b.addJobFile(j.ID, role, job.File{CID: cid, Size: input.Size}, "")
		}
	}
}

// addResults records an attempt's logs and outputs. Its checkpoint is not among them: that is kept only while it is
// the task's latest, in the table of checkpoints.
func (b *batch) addResults(a *scheduling.Attempt) {
	b.addJobFile(a.ID.Job, RoleLog, job.File{CID: a.Outcome.Stdout.CID}, "")
	b.addJobFile(a.ID.Job, RoleLog, job.File{CID: a.Outcome.Stderr.CID}, "")
	b.addJobFile(a.ID.Job, RoleOutputs, job.File{CID: a.Outcome.Changes}, "")
	outputs := job.File{CID: a.Outcome.Outputs, Size: a.Outcome.OutputBytes}
	if a.Outcome.Left {
		b.addJobFile(a.ID.Job, RoleLeft, outputs, a.Lender)
	} else {
		b.addJobFile(a.ID.Job, RoleOutputs, outputs, "")
	}
}

func (b *batch) addLoan(loan *scheduling.Loan) {
	var inputs, results []string
	for _, input := range loan.Task.Inputs {
		inputs = append(inputs, input.CID)
	}
	if loan.Outcome != nil {
		results = loan.Outcome.Files()
		if loan.Outcome.Left {
			b.add(`INSERT OR REPLACE INTO titles (cid, home, left_at) VALUES (:cid, :home, :now)`,
				named{{"cid", loan.Outcome.Outputs}, {"home", loan.Home}, {"now", b.now}})
		}
	}
	if loan.Checkpoint.CID != "" {
		results = append(results, loan.Checkpoint.CID)
	}
	b.add(`INSERT INTO loans (attempt, home, inputs, results, record, made_at)
		VALUES (:attempt, :home, :inputs, :results, :record, :now)
		ON CONFLICT DO UPDATE SET results = excluded.results, record = excluded.record`,
		named{
			{"attempt", wire.Marshal(loan.Attempt)},
			{"home", loan.Home},
			{"inputs", spaced(inputs...)},
			{"results", spaced(results...)},
			{"record", wire.Marshal(loan)},
			{"now", b.now},
		})
}

// spaced lists CIDs with a space on both sides of each, so that a search for one cannot match part of another.
func spaced(cids ...string) string { return " " + strings.Join(cids, " ") + " " }
