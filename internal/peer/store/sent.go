package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"time"

	"forage/api"
	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// SentJob is this site's record of a job that another site keeps for one of its users.
type SentJob struct {
	Seq          int64
	ID, Workflow job.ID
	Owner        string
	Keeper       scheduling.SiteID
	SubmittedAt  time.Time
	// Seen is what the keeper last said of the job. It is nil until the keeper is known to have it.
	Seen *api.Job
	// Warning is the first that came from writing its results.
	Warning string
	// Collected says that the job has ended, and that its results have been written.
	Collected bool
}

const sentColumns = `seq, id, workflow, owner, keeper, submitted_at, seen, warning, collected`

func scanSent(rows *sql.Rows) (j SentJob, err error) {
	var seen []byte
	err = rows.Scan(&j.Seq, &j.ID, &j.Workflow, &j.Owner, &j.Keeper, (*instant)(&j.SubmittedAt), &seen, &j.Warning, &j.Collected)
	if err == nil && seen != nil {
		err = json.Unmarshal(seen, &j.Seen)
	}
	return j, err
}

// AddSent records jobs that are about to be sent, each with its spec. One that is there already stays as it is.
func (s *Store) AddSent(jobs []SentJob, specs []*job.Spec) error {
	b, first := &batch{writer: &s.writer}, s.TakeNumbers(len(jobs))
	for i, j := range jobs {
		b.add(`INSERT OR IGNORE INTO sent_jobs (seq, id, owner, keeper, workflow, submitted_at, spec)
			VALUES (:seq, :id, :owner, :keeper, :workflow, :now, :spec)`, named{
			{"seq", first + int64(i)},
			{"id", j.ID},
			{"owner", j.Owner},
			{"keeper", j.Keeper},
			{"workflow", j.Workflow},
			{"now", time.Now().UnixMilli()},
			{"spec", wire.Marshal(specs[i])},
		})
	}
	b.add(`UPDATE starts SET last_number = max(last_number, ?)`, first+int64(len(jobs))-1)
	if b.err != nil {
		return s.Explain(b.err)
	}
	return s.Explain(s.transact(b.run))
}

// Sent finds a sent job, or returns ErrNoJob.
func (s *Store) Sent(ctx context.Context, id job.ID) (SentJob, error) {
	return first(query(ctx, s, scanSent, `SELECT `+sentColumns+` FROM sent_jobs WHERE id = ?`, id))
}

// SentSpec returns a sent job's spec as its owner gave it.
func (s *Store) SentSpec(ctx context.Context, id job.ID) (job.Spec, error) {
	return first(query(ctx, s, scanRecord[job.Spec], `SELECT spec FROM sent_jobs WHERE id = ?`, id))
}

// ReviseSent replaces a sent job's spec.
func (s *Store) ReviseSent(id job.ID, spec *job.Spec) error {
	return s.change(named{{"id", id}, {"spec", wire.Marshal(spec)}}, `UPDATE sent_jobs SET spec = :spec WHERE id = :id`)
}

// SentJobs is Jobs for the sent ones that their keepers are known to have.
func (s *Store) SentJobs(ctx context.Context, f Filter) ([]SentJob, error) {
	if f.Before == 0 {
		f.Before = math.MaxInt64
	}
	return query(ctx, s, scanSent, `SELECT `+sentColumns+` FROM sent_jobs WHERE seq < :before AND workflow = '' AND seen IS NOT NULL
		AND :owner IN ('', owner) AND :state IN ('', seen ->> 'state')
		AND (seen ->> 'name' GLOB :pattern OR instr(id, lower(:search)) = 1)
		ORDER BY seq DESC LIMIT :limit`, named{
		{"before", f.Before},
		{"owner", f.Owner},
		{"state", f.State},
		{"pattern", inAnyCase(f.Search)},
		{"search", f.Search},
		{"limit", f.Limit},
	})
}

// Uncollected lists the sent jobs that are open or have results to write, the oldest first.
func (s *Store) Uncollected(ctx context.Context) ([]SentJob, error) {
	return query(ctx, s, scanSent, `SELECT `+sentColumns+` FROM sent_jobs WHERE NOT collected ORDER BY seq`)
}

// SeeSent records what a keeper says of a job.
func (s *Store) SeeSent(id job.ID, seen *api.Job) error {
	text, err := json.Marshal(seen)
	if err != nil {
		return err
	}
	return s.change(named{{"id", id}, {"seen", string(text)}}, `UPDATE sent_jobs SET seen = :seen WHERE id = :id`)
}

// FinishSent records that all results of a job have been written.
func (s *Store) FinishSent(id job.ID) error {
	return s.change(named{{"id", id}}, `UPDATE sent_jobs SET collected = 1 WHERE id = :id`)
}

// ReopenSent has those of a user's jobs at a keeper watched again that have not succeeded, since a retry may revive any of them.
func (s *Store) ReopenSent(keeper scheduling.SiteID, owner string) error {
	return s.change(named{{"keeper", keeper}, {"owner", owner}},
		`UPDATE sent_jobs SET collected = 0 WHERE keeper = :keeper AND owner = :owner AND seen ->> 'state' IS NOT 'succeeded'`)
}

// DropUnsent removes a job and its steps, unless their keeper is known to have them.
func (s *Store) DropUnsent(id job.ID) error {
	return s.change(named{{"id", id}}, `DELETE FROM sent_jobs WHERE :id IN (id, workflow)
		AND NOT EXISTS (SELECT 1 FROM sent_jobs WHERE id = :id AND seen IS NOT NULL)`)
}

// CollectedResults returns the attempts of a sent job whose results have been written. Their IDs have only Task and Number.
func (s *Store) CollectedResults(ctx context.Context, j *SentJob) (map[job.AttemptID]bool, error) {
	collected := map[job.AttemptID]bool{}
	_, err := query(ctx, s, func(rows *sql.Rows) (id job.AttemptID, err error) {
		err = rows.Scan(&id.Task, &id.Number)
		collected[id] = true
		return id, err
	}, `SELECT task, number FROM collected_results WHERE job = ?`, j.Seq)
	return collected, err
}

// AddCollected records that the results of some attempts have been written. The job keeps its first warning, as does its
// workflow.
func (s *Store) AddCollected(j *SentJob, attempts []job.AttemptID, warning string) error {
	b := &batch{writer: &s.writer}
	for _, id := range attempts {
		b.add(`INSERT OR IGNORE INTO collected_results (job, task, number) VALUES (:job, :task, :number)`,
			named{{"job", j.Seq}, {"task", id.Task}, {"number", id.Number}})
	}
	b.add(`UPDATE sent_jobs SET warning = :warning WHERE id IN (:id, :workflow) AND warning = ''`,
		named{{"warning", warning}, {"id", j.ID}, {"workflow", j.Workflow}})
	if b.err != nil {
		return s.Explain(b.err)
	}
	return s.Explain(s.transact(b.run))
}
