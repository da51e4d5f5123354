package store

import (
	"context"
	"database/sql"
	"slices"

	"forage/internal/wire"
	"forage/job"
)

// briefsFormat is the format of the store that began to keep briefs.
const briefsFormat = 3

// briefColumn is the brief of the job in a row of jobs. SQLite reads the whole spec only for a job that has no other.
const briefColumn = `coalesce((SELECT spec FROM briefs WHERE job = seq), (SELECT spec FROM specs WHERE job = seq))`

// Brief returns a job's spec without the rows of its table and without its inputs' PerTask. Its cost does not grow with
// the job, so use it and not Spec wherever those are not needed.
func (s *Store) Brief(ctx context.Context, j *Job) (job.Spec, error) {
	return first(query(ctx, s, scanRecord[job.Spec], `SELECT `+briefColumn+` FROM jobs WHERE seq = ?`, j.Seq))
}

// encodeBrief returns nil for a spec that is its own brief.
func encodeBrief(spec job.Spec) []byte {
	if spec.Table == nil && !slices.ContainsFunc(spec.Inputs, func(input job.Input) bool { return len(input.PerTask) > 0 }) {
		return nil
	}
	if spec.Table != nil {
		spec.Table = &job.Table{Columns: spec.Table.Columns, Rows: [][]string{}}
	}
	spec.Inputs = slices.Clone(spec.Inputs)
	for i := range spec.Inputs {
		spec.Inputs[i].PerTask = nil
	}
	return wire.Marshal(&spec)
}

const putBrief = `INSERT OR REPLACE INTO briefs (job, spec) VALUES (?, ?)`

// addEarlierBriefs gives briefs to the jobs that an earlier format has stored.
func addEarlierBriefs(tx *sql.Tx) error {
	rows, err := tx.Query(`SELECT job, spec FROM specs`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var seq int64
		var data []byte
		if err := rows.Scan(&seq, &data); err != nil {
			return err
		}
		// A spec that cannot be decoded must not keep the site from starting. It fails the requests for its own job.
		spec, _ := wire.Unmarshal[job.Spec](data)
		if brief := encodeBrief(spec); brief != nil {
			if _, err := tx.Exec(putBrief, seq, brief); err != nil {
				return err
			}
		}
	}
	return rows.Err()
}
