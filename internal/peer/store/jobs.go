package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"
	"strings"
	"time"
	"unicode"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// ErrNoJob is returned for an ID that no job has.
var ErrNoJob = errors.New("no such job")

// Job is a job's record without its spec.
type Job struct {
	scheduling.Tally
	Seq         int64
	Owner, Name string
	Tasks       int
	SubmittedAt time.Time
	EndedAt     time.Time // zero while the job is open
	// Unfetched says that some task has outputs that nobody has read.
	Unfetched bool
	// IsWorkflow says that Tasks counts steps, each of which names this job as its Workflow.
	IsWorkflow bool
	Workflow   job.ID
	// KeptFor is as in the job's spec.
	KeptFor scheduling.SiteID
}

const jobColumns = `seq, id, owner, name, tasks, submitted_at, jobs.ended_at, state, bound, running, jobs.succeeded, failed,
	site, jobs.exit_code, reason, held, unfetched, avoided, warning, cancelled, blame, is_workflow, workflow, held_by_owner, fresh,
	kept_for`

func scanJob(rows *sql.Rows) (Job, error) { return scanJobAnd(rows) }

// scanJobAnd reads jobColumns, and any further columns into more.
func scanJobAnd(rows *sql.Rows, more ...any) (j Job, err error) {
	var fresh []byte
	err = rows.Scan(append([]any{
		&j.Seq, &j.Job, &j.Owner, &j.Name, &j.Tasks, (*instant)(&j.SubmittedAt), (*instant)(&j.EndedAt), &j.State,
		&j.Bound, &j.Running, &j.Succeeded, &j.Failed, &j.Site, &j.ExitCode, &j.Reason, &j.Held, &j.Unfetched,
		(*siteList)(&j.Avoided), &j.Warning, &j.Cancelled, &j.Blame, &j.IsWorkflow, &j.Workflow, &j.HeldByOwner, &fresh,
		&j.KeptFor,
	}, more...)...)
	if err == nil && fresh != nil {
		j.Fresh, err = wire.Unmarshal[scheduling.Fresh](fresh)
	}
	return j, err
}

// instant reads Unix milliseconds, and NULL as the zero time.
type instant time.Time

func (i *instant) Scan(value any) error {
	if ms, ok := value.(int64); ok {
		*i = instant(time.UnixMilli(ms))
	}
	return nil
}

// siteList is a list of sites, stored as text with a space after each ID.
type siteList []scheduling.SiteID

func (l siteList) Value() (driver.Value, error) {
	var text strings.Builder
	for _, site := range l {
		text.WriteString(string(site) + " ")
	}
	return text.String(), nil
}

func (l *siteList) Scan(value any) error {
	text, _ := value.(string)
	for site := range strings.FieldsSeq(text) {
		*l = append(*l, scheduling.SiteID(site))
	}
	return nil
}

// Job finds a job.
func (s *Store) Job(ctx context.Context, id job.ID) (Job, error) {
	return first(query(ctx, s, scanJob, `SELECT `+jobColumns+` FROM jobs WHERE id = ?`, id))
}

// JobAtOrBefore finds the job with a number, or else the last one before that number.
func (s *Store) JobAtOrBefore(ctx context.Context, number int64) (Job, error) {
	return first(query(ctx, s, scanJob, `SELECT `+jobColumns+` FROM jobs WHERE seq <= ? ORDER BY seq DESC LIMIT 1`, number))
}

// Spec returns what was submitted, with the site's defaults filled in. Its cost grows with a sweep, unlike Brief's.
func (s *Store) Spec(ctx context.Context, j *Job) (job.Spec, error) {
	return first(query(ctx, s, scanRecord[job.Spec], `SELECT spec FROM specs WHERE job = ?`, j.Seq))
}

// first returns the first row of a query, or ErrNoJob if it has none.
func first[T any](rows []T, err error) (T, error) {
	if err == nil && len(rows) == 0 {
		err = ErrNoJob
	}
	if err != nil {
		return *new(T), err
	}
	return rows[0], nil
}

// Filter chooses a page of jobs. Empty fields choose all.
type Filter struct {
	Owner  string
	State  job.State
	Search string // part of a name, the start of an ID, or a number
	Before int64  // only jobs with a lower Seq; 0 starts at the newest
	Limit  int
}

// Jobs lists jobs, newest first. It omits the steps of workflows, which Steps lists.
func (s *Store) Jobs(ctx context.Context, f Filter) ([]Job, error) {
	if f.Before == 0 {
		f.Before = math.MaxInt64
	}
	text, args := `SELECT `+jobColumns+` FROM jobs WHERE seq < ? AND workflow = ''`, []any{f.Before}
	if f.Owner != "" {
		text, args = text+` AND owner = ?`, append(args, f.Owner)
	}
	if f.State != "" {
		text, args = text+` AND state = ?`, append(args, f.State)
	}
	if f.Search != "" {
		text += ` AND (name GLOB ? OR instr(id, lower(?)) = 1 OR CAST(seq AS TEXT) = ?)`
		args = append(args, inAnyCase(f.Search), f.Search, f.Search)
	}
	return query(ctx, s, scanJob, text+` ORDER BY seq DESC LIMIT ?`, append(args, f.Limit)...)
}

// inAnyCase returns a pattern for GLOB that finds a text in any letter case. SQLite itself knows only the cases of ASCII.
func inAnyCase(text string) string {
	pattern := []rune{'*'}
	for _, r := range text {
		if r == '^' { // it would negate a class
			pattern = append(pattern, r)
			continue
		}
		pattern = append(pattern, '[', r)
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			pattern = append(pattern, other)
		}
		pattern = append(pattern, ']')
	}
	return string(pattern) + "*"
}

// Unannounced lists up to 100 ended jobs whose owners have yet to get the notice that they asked for. It starts
// after the given Seq.
func (s *Store) Unannounced(ctx context.Context, after int64) ([]Job, error) {
	return query(ctx, s, scanJob, `SELECT `+jobColumns+` FROM jobs INDEXED BY unannounced_jobs
		WHERE notify AND announced IS NOT ended_at AND ended_at IS NOT NULL AND seq > ? ORDER BY seq LIMIT 100`, after)
}

// Announced records that the notice of a job's end has been sent, or given up.
func (s *Store) Announced(j *Job) error {
	return s.transact(func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE jobs SET announced = ? WHERE seq = ?`, j.EndedAt.UnixMilli(), j.Seq)
		return err
	})
}
