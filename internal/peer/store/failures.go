package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"hash/fnv"
	"regexp"
	"strings"
	"sync"

	"forage/internal/wire"
	"forage/job"
)

// failuresFormat is the format of the store that began to number failures.
const failuresFormat = 5

// LastLine returns the end of a failed attempt's standard error. A lender of the first release sends only the log.
func LastLine(o *job.Outcome) string {
	if o.Succeeded() || o.Node != "" {
		return o.LastLine
	}
	return job.LastLine(o.Stderr.Text)
}

// className matches a name like numpy.linalg.LinAlgError. Its last part is too long for a file's ending.
var className = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\w+\.)+[A-Z][A-Za-z]{5,}:?$`) })

// failureOf numbers a failure, so that those which are alike have the same number. It leaves out the words that are likely to
// differ from task to task, which are those with a digit, a slash, a quote or a dot inside. The name of an
// exception's class is kept.
func failureOf(o *job.Outcome) int64 {
	text := o.Reason
	if o.PassedLimit() != "" {
		text = string(o.PassedLimit()) // what the task last printed is then a matter of chance
	} else if o.Cause == job.CauseJob {
		text += " " + LastLine(o)
	}
	sum := fnv.New64a()
	fmt.Fprint(sum, o.Cause, o.ExitCode)
	for word := range strings.FieldsSeq(text) {
		if !strings.ContainsAny(strings.TrimRight(word, "."), "0123456789/'\"`‘.") || className().MatchString(word) {
			fmt.Fprint(sum, " ", word)
		}
	}
	return int64(sum.Sum64() >> 12) // JavaScript's numbers hold that exactly
}

// numberEarlierFailures fills in the columns for the failed tasks that an earlier format has stored.
func numberEarlierFailures(tx *sql.Tx) error {
	rows, err := tx.Query(`SELECT rowid, outcome FROM attempts WHERE final AND NOT succeeded`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row int64
		var data []byte
		if err := rows.Scan(&row, &data); err != nil {
			return err
		}
		o, _ := wire.Unmarshal[job.Outcome](data) // one that cannot be decoded must not keep the site from starting
		const update = `UPDATE attempts SET failure = ?, exit_code = ?, passed = ? WHERE rowid = ?`
		if _, err := tx.Exec(update, failureOf(&o), nullUnless(o.Cause == job.CauseJob, o.ExitCode), o.PassedLimit(), row); err != nil {
			return err
		}
	}
	return rows.Err()
}

func nullUnless[T any](isKnown bool, value T) sql.Null[T] {
	return sql.Null[T]{V: value, Valid: isKnown}
}

// Failure is a group of a job's tasks that have failed alike.
type Failure struct {
	Number int64
	Count  int
	// Tasks are its first ones, and Listed counts those.
	Tasks  job.Array
	Listed int
	// First is the result of its first task.
	First Attempt

	firstTask, lastTask int
}

// Failures lists the largest groups of a job's failed tasks, the largest first. The array is the job's.
func (s *Store) Failures(ctx context.Context, j *Job, array job.Array, limit int) ([]Failure, error) {
	groups, err := query(ctx, s, func(rows *sql.Rows) (f Failure, err error) {
		err = rows.Scan(&f.Number, &f.Count, &f.firstTask, &f.lastTask)
		return f, err
	}, `SELECT failure, tasks,
			(SELECT min(task) FROM attempts INDEXED BY failures WHERE job = :job AND failure = kinds.failure) AS first,
			(SELECT max(task) FROM attempts INDEXED BY failures WHERE job = :job AND failure = kinds.failure)
		FROM (SELECT failure, count(*) AS tasks FROM attempts INDEXED BY failures WHERE job = :job AND failure IS NOT NULL
			GROUP BY failure ORDER BY tasks DESC LIMIT :limit) AS kinds
		ORDER BY tasks DESC, first`, named{{"job", j.Seq}, {"limit", limit}})
	for i := 0; i < len(groups) && err == nil; i++ {
		err = s.completeFailure(ctx, j, array, &groups[i])
	}
	return groups, err
}

func (s *Store) completeFailure(ctx context.Context, j *Job, array job.Array, f *Failure) error {
	const mostListed = 2000
	first, err := query(ctx, s, scanAttempt, `SELECT `+attemptColumns+` FROM attempts JOIN jobs ON seq = job
		WHERE job = ? AND task = ? ORDER BY final DESC, number DESC LIMIT 1`, j.Seq, f.firstTask)
	if len(first) > 0 {
		f.First = first[0]
	}
	from, _ := array.Position(f.firstTask)
	if to, _ := array.Position(f.lastTask); f.Count > mostListed && to-from+1 == f.Count {
		f.Tasks, f.Listed = array.Part(f.firstTask, f.lastTask), f.Count
		return err
	}
	tasks, tasksErr := query(ctx, s, scanOne[int], `SELECT task FROM attempts INDEXED BY failures
		WHERE job = ? AND failure = ? ORDER BY task LIMIT ?`, j.Seq, f.Number, mostListed)
	f.Tasks, f.Listed = job.ArrayOf(tasks), len(tasks)
	return cmp.Or(err, tasksErr)
}
