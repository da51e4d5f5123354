package store

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"pgregory.net/rapid"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

func sweep(id job.ID, seq int64, tasks int) *scheduling.Job {
	spec := job.Spec{
		Command: []string{"echo", "{n}"}, Array: job.Array{{First: 1, Last: tasks, Step: 1}},
		Table: &job.Table{Columns: []string{"n"}}, Inputs: []job.Input{{Path: "in"}},
	}
	for i := range tasks {
		spec.Table.Rows = append(spec.Table.Rows, []string{fmt.Sprint(i)})
		spec.Inputs[0].PerTask = append(spec.Inputs[0].PerTask, fmt.Sprint("input", i))
	}
	return &scheduling.Job{ID: id, Seq: seq, Shape: job.Shape{Owner: "ann"}, Spec: spec}
}

func read(t *testing.T, s *Store, id job.ID) *Job {
	t.Helper()
	j, err := s.Job(t.Context(), id)
	must(t, err)
	return &j
}

func expectBrief(t *testing.T, s *Store, of *scheduling.Job) {
	t.Helper()
	want := of.Spec
	want.Table, want.Inputs = &job.Table{Columns: []string{"n"}, Rows: [][]string{}}, []job.Input{{Path: "in"}}
	if brief, err := s.Brief(t.Context(), read(t, s, of.ID)); err != nil || !reflect.DeepEqual(brief, want) {
		t.Errorf("the brief is %+v, %v", brief, err)
	}
}

func TestABriefIsTheSpecWithoutItsListsOfTasks(t *testing.T) {
	s, _ := create(t)
	changes := busySite()
	changes.Jobs = append(changes.Jobs, sweep("sweep", 3, 5))
	must(t, s.Commit(changes, time.Now()))
	expectBrief(t, s, changes.Jobs[2])
	if got, err := s.Spec(t.Context(), read(t, s, "sweep")); err != nil || !reflect.DeepEqual(got, sweep("", 0, 5).Spec) {
		t.Errorf("the sweep has the spec %+v, %v", got, err)
	}
	if got, err := s.Brief(t.Context(), read(t, s, "open")); err != nil || !reflect.DeepEqual(got, changes.Jobs[1].Spec) {
		t.Errorf("a plain job has the brief %+v, %v", got, err)
	}
}

func TestTheJobsOfAnEarlierFormatGetBriefsPartsAndFailures(t *testing.T) {
	path, j := filepath.Join(t.TempDir(), "store.db"), sweep("sweep", 1, 5)
	first, err := migrations.ReadFile("migrations/001_first.sql")
	must(t, err)
	old := &Store{path: path}
	must(t, old.writer.open(path, "rwc", 1))
	must(t, old.migrate(fstest.MapFS{"migrations/001_first.sql": {Data: first}}, true))
	_, err = old.writer.Exec(`INSERT INTO specs (job, shape, spec) VALUES (1, x'a0', ?)`, wire.Marshal(&j.Spec))
	must(t, err)
	_, err = old.writer.Exec(`INSERT INTO jobs (seq, id, owner, name, tasks, submitted_at, is_workflow, workflow, notify)
		VALUES (1, 'sweep', 'ann', '', 5, 0, 0, '', 0)`)
	must(t, err)
	failed := &job.Outcome{Cause: job.CauseJob, ExitCode: 3, Stderr: job.Log{Text: []byte("reading\nno such file\n")}}
	_, err = old.writer.Exec(`INSERT INTO attempts (job, task, number, token, lender, offer, phase, lost, final, task_ended, retried,
			past, undelivered, settled, succeeded, bound_at, ended_at, outcome)
		VALUES (1, 1, 1, 0, 'north', 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL),
			(1, 2, 1, 0, 'north', 0, 5, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1, ?), (1, 3, 1, 0, 'north', 0, 5, 0, 1, 1, 0, 0, 0, 1, 0, 0, 1, ?)`,
		wire.Marshal(succeeded(j.ID, 2).Outcome), wire.Marshal(failed))
	must(t, err)
	must(t, old.Close())

	s, err := Open(path)
	must(t, err)
	defer s.Close()
	expectBrief(t, s, j)
	if parts, err := s.Parts(t.Context(), read(t, s, j.ID)); err != nil || !slices.Equal(parts, []Part{{"north", 1, 1, 1}}) {
		t.Errorf("the parts are %v, %v", parts, err)
	}
	groups, err := s.Failures(t.Context(), read(t, s, j.ID), j.Spec.Array, 10)
	if err != nil || len(groups) != 1 || groups[0].Tasks.String() != "3" || LastLine(groups[0].First.Outcome) != "no such file" {
		t.Errorf("the failures are %+v, %v", groups, err)
	}
	if next := s.TakeNumbers(1); next != 2 {
		t.Errorf("the next job is number %d", next)
	}
}

func succeeded(id job.ID, task int) scheduling.Attempt {
	return scheduling.Attempt{
		ID: job.AttemptID{Job: id, Task: task, Number: 1}, Lender: "north", Phase: job.PhaseEnded, Final: true, TaskEnded: true,
		Outcome: &job.Outcome{Cause: job.CauseJob, Outputs: fmt.Sprint("output", task)},
	}
}

func TestPartsCountTheAttemptsHoweverTheyChange(t *testing.T) {
	s, _ := create(t)
	rapid.Check(t, func(r *rapid.T) {
		whole := &scheduling.Job{ID: job.NewID(), Seq: s.TakeNumbers(1), Steps: 2}
		array, single := sweep(job.NewID(), s.TakeNumbers(1), 3), &scheduling.Job{ID: job.NewID(), Seq: s.TakeNumbers(1)}
		array.Workflow, single.Workflow = whole.ID, whole.ID
		changes, latest := scheduling.Changes{Jobs: []*scheduling.Job{whole, array, single}}, map[job.AttemptID]scheduling.Attempt{}
		for range rapid.IntRange(0, 30).Draw(r, "changes") {
			id := job.AttemptID{Job: rapid.SampledFrom([]job.ID{array.ID, single.ID}).Draw(r, "job")}
			id.Number = rapid.IntRange(1, 3).Draw(r, "number")
			a := scheduling.Attempt{
				ID: id, Lender: scheduling.SiteID(fmt.Sprint(id.Number % 2)), TaskEnded: rapid.Bool().Draw(r, "task ended"),
				Phase: rapid.SampledFrom([]job.Phase{job.PhaseBound, job.PhaseRunning, job.PhaseEnded}).Draw(r, "phase"),
			}
			if a.Phase == job.PhaseEnded {
				a.Final = rapid.Bool().Draw(r, "final")
				a.Outcome = &job.Outcome{Cause: job.CauseJob, ExitCode: rapid.IntRange(0, 1).Draw(r, "exit code")}
			}
			changes.Attempts, latest[id] = append(changes.Attempts, a), a
		}
		must(t, s.Commit(&changes, time.Now()))
		for _, j := range changes.Jobs {
			want := countParts(slices.DeleteFunc(slices.Collect(maps.Values(latest)), func(a scheduling.Attempt) bool {
				return j != whole && a.ID.Job != j.ID
			}))
			if got, err := s.Parts(t.Context(), read(t, s, j.ID)); err != nil || !slices.Equal(got, want) {
				r.Fatalf("job %d has the parts %v, %v; want %v", j.Seq-whole.Seq, got, err, want)
			}
		}
	})
}

func countParts(attempts []scheduling.Attempt) (parts []Part) {
	bySite := map[scheduling.SiteID]Part{}
	for _, a := range attempts {
		part := bySite[a.Lender]
		part.Site = a.Lender
		switch {
		case a.Final && a.Outcome.Succeeded():
			part.Succeeded++
		case a.Final:
			part.Failed++
		case a.Phase != job.PhaseEnded && !a.TaskEnded:
			part.Running++
		}
		bySite[a.Lender] = part
	}
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		parts = append(parts, bySite[site])
	}
	return parts
}
