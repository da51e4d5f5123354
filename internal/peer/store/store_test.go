package store

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"forage/job"
	"forage/scheduling"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t testing.TB) (*Store, string) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	s, err := Create(path)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s, path
}

// busySite has one job that has ended and one that runs, a loan and a pilot.
func busySite() *scheduling.Changes {
	spec := job.Spec{Name: "n'; DROP TABLE jobs", Command: []string{"x"}, Inputs: []job.Input{{Path: "in", CID: "input"}}}
	done := &job.Outcome{Cause: job.CauseJob, Outputs: "output"}
	return &scheduling.Changes{
		Jobs: []*scheduling.Job{
			{ID: "ended", Seq: 1, Shape: job.Shape{Owner: "ann"}, Spec: spec},
			{ID: "open", Seq: 2, Shape: job.Shape{Owner: "bob"}, Spec: spec},
		},
		Tallies: []scheduling.Tally{
			{Job: "ended", State: job.Succeeded, Bound: 1, Succeeded: 1, ExitCode: new(0)},
			{Job: "open", State: job.Running, Bound: 1, Running: 1, Site: "north", Avoided: []scheduling.SiteID{"east", "west"}},
		},
		Attempts: []scheduling.Attempt{
			{
				ID: job.AttemptID{Job: "ended", Number: 1}, Lender: "south", Phase: job.PhaseEnded,
				Outcome: done, Final: true, TaskEnded: true,
			},
			{ID: job.AttemptID{Job: "open", Number: 1, Token: 1<<64 - 1}, Lender: "north", Offer: 1 << 63, Phase: job.PhaseRunning},
		},
		Loans: []scheduling.Loan{
			{Attempt: job.AttemptID{Job: "theirs"}, Home: "east", Worker: "w", Outcome: &job.Outcome{Outputs: "lent"}},
		},
		Balances: []scheduling.Balance{{Site: "east", Given: 1.5, Taken: 2}},
		Pilots:   []scheduling.Pilot{{ID: "p", Home: "east"}},
	}
}

func TestARestartFindsExactlyTheOpenRecords(t *testing.T) {
	s, path := create(t)
	changes := busySite()
	must(t, s.Commit(changes, time.Now().Add(time.Hour))) // so that nothing has aged
	must(t, s.Close())
	s, err := Open(path)
	must(t, err)
	defer s.Close()
	saved, err := s.Load(t.Context())
	must(t, err)
	want := &scheduling.Saved{
		Jobs:     []scheduling.SavedJob{{Job: changes.Jobs[1], Tally: changes.Tallies[1]}},
		Attempts: changes.Attempts[1:], Loans: changes.Loans, Pilots: changes.Pilots, Balances: changes.Balances,
	}
	if !reflect.DeepEqual(saved, want) || s.TakeNumbers(1) != 3 {
		t.Fatalf("loaded %+v\nwant   %+v", saved, want)
	}
}

func TestACommitIsWholeOrNothing(t *testing.T) {
	s, _ := create(t)
	changes := busySite()
	changes.Jobs[1].ID = "ended"
	if s.Commit(changes, time.Now()) == nil {
		t.Fatal("two jobs got one ID")
	}
	if jobs, err := s.Jobs(t.Context(), Filter{Limit: 10}); err != nil || len(jobs) != 0 {
		t.Fatal(jobs, err)
	}
}

func TestASiteReadsOnlyFilesThatItHasBusinessWith(t *testing.T) {
	s, _ := create(t)
	must(t, s.Commit(busySite(), time.Now()))
	for _, site := range []scheduling.SiteID{"north", "south", "east"} {
		for _, cid := range []string{"input", "output", "lent", "len"} {
			want := (site == "north" && cid == "input") || (site == "east" && cid == "lent")
			owners, _ := s.Borrowers(t.Context(), site, cid)
			got, err := s.HasTitle(t.Context(), site, cid)
			if (got || slices.Equal(owners, []string{"bob"})) != want || err != nil {
				t.Errorf("may %s read %s: %v, %v", site, cid, got, err)
			}
			used, err := s.AnyUse(t.Context(), cid, time.Now(), func(Use) bool { return true })
			if used != (cid != "len") || err != nil {
				t.Errorf("is %s used: %v, %v", cid, used, err)
			}
		}
	}
}

func TestAPageOfAttemptsEndsWithAWholeTask(t *testing.T) {
	s, _ := create(t)
	changes := &scheduling.Changes{Jobs: []*scheduling.Job{{ID: "j", Seq: 1}}}
	for i := range 6 {
		changes.Attempts = append(changes.Attempts, scheduling.Attempt{ID: job.AttemptID{Job: "j", Task: i / 2, Number: 1 + i%2}})
	}
	must(t, s.Commit(changes, time.Now()))
	if page, err := s.Attempts(t.Context(), &Job{Seq: 1}, 0, 99, 3); err != nil || len(page) != 4 {
		t.Fatal(len(page), err)
	}
}

func TestMigrationsRunOnceEachAndANewerStoreIsRefused(t *testing.T) {
	s, path := create(t)
	must(t, s.Commit(busySite(), time.Now()))
	later := fstest.MapFS{"migrations/999_later.sql": {Data: []byte(`ALTER TABLE jobs ADD COLUMN later TEXT`)}}
	released, _ := migrations.ReadDir("migrations")
	for _, step := range released {
		later["migrations/"+step.Name()] = &fstest.MapFile{Data: []byte("must not run again")}
	}
	must(t, s.migrate(later, true))
	must(t, s.migrate(later, true))
	if _, err := s.Job(t.Context(), "open"); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "a newer Forage") {
		t.Fatal(err)
	}
}

func TestAMissingOrDamagedStoreIsNamedAndLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Fatal(err)
	}
	for _, content := range []string{"", strings.Repeat("not a database ", 500)} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Open(path)
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), path) || string(after) != content {
			t.Fatalf("%v, and the file has %d bytes", err, len(after))
		}
	}
}

func TestSummaryNumbersRiseThoughTheClockGoesBack(t *testing.T) {
	s, _ := create(t)
	first, err := s.FirstSummarySeq(time.Now())
	must(t, err)
	if second, err := s.FirstSummarySeq(time.Unix(1, 0)); err != nil || second <= first {
		t.Fatal(first, second, err)
	}
}

func TestOnlySettledJobsAreRemovedAndTheirFilesWithThem(t *testing.T) {
	s, _ := create(t)
	changes := busySite()
	changes.Tallies[1].State = job.Cancelled // but its lender has yet to answer
	for task := 1; task < 5000; task++ {
		changes.Attempts = append(changes.Attempts, scheduling.Attempt{
			ID: job.AttemptID{Job: "ended", Task: task}, Phase: job.PhaseEnded, TaskEnded: true,
		})
	}
	must(t, s.Commit(changes, time.Now()))
	if removed, err := s.RemoveEnded(t.Context(), time.Now().Add(-time.Hour)); err != nil || len(removed) > 0 {
		t.Fatal(removed, err)
	}
	unfetched, err := s.RemoveEnded(t.Context(), time.Now().Add(time.Hour))
	must(t, err)
	remaining, _ := query(t.Context(), s, scanOne[string],
		`SELECT id FROM jobs UNION ALL SELECT cid FROM job_files UNION ALL SELECT lender FROM attempts`)
	if !reflect.DeepEqual(unfetched, []job.ID{"ended"}) || !reflect.DeepEqual(remaining, []string{"open", "input", "north"}) {
		t.Fatal(unfetched, remaining)
	}
}

func TestFetchingEndsTheWarning(t *testing.T) {
	s, _ := create(t)
	must(t, s.Commit(busySite(), time.Now()))
	j, err := s.OldestUnfetched(t.Context(), "ann", time.Now().Add(time.Hour))
	must(t, err)
	must(t, s.Fetched(&j, 0))
	if _, err := s.OldestUnfetched(t.Context(), "ann", time.Now().Add(time.Hour)); !errors.Is(err, ErrNoJob) {
		t.Fatal(err)
	}
}

func TestATaskThatIsFirstHeardOfAtItsEndHasAStart(t *testing.T) {
	const bound, returning, ended = 1_000_000, 1_000_300, 1_000_500
	for ran, want := range map[time.Duration]time.Time{
		20 * time.Millisecond: time.UnixMilli(returning - 20), time.Hour: time.UnixMilli(bound), 0: {},
	} {
		s, _ := create(t)
		changes := busySite()
		a := &changes.Attempts[1]
		a.Phase = job.PhaseBound
		must(t, s.Commit(changes, time.UnixMilli(bound)))
		a.Phase = job.PhaseReturning
		must(t, s.Commit(&scheduling.Changes{Attempts: []scheduling.Attempt{*a}}, time.UnixMilli(returning)))
		a.Phase, a.Outcome = job.PhaseEnded, &job.Outcome{Cause: job.CauseJob, Started: true, Ran: ran}
		must(t, s.Commit(&scheduling.Changes{Attempts: []scheduling.Attempt{*a}}, time.UnixMilli(ended)))
		j, err := s.Job(t.Context(), a.ID.Job)
		must(t, err)
		attempts, err := s.Attempts(t.Context(), &j, 0, 0, 1)
		must(t, err)
		if got := attempts[0].At[job.PhaseRunning]; !got.Equal(want) {
			t.Errorf("having run for %v, it started at %v, want %v", ran, got, want)
		}
	}
}

func TestARestoreHoldsJobsAndVoidsUnusedInvitations(t *testing.T) {
	s, _ := create(t)
	must(t, s.Commit(busySite(), time.Now()))
	must(t, errors.Join(s.Invited("used", 1), s.Invited("unused", 1)))
	_, err := s.Redeem("used", "north")
	must(t, err)
	must(t, s.MarkRestored([]job.ID{"open"}, time.Now()))

	saved, err := s.Load(t.Context())
	must(t, err)
	if !saved.FromCopy || !saved.Jobs[0].Tally.Held {
		t.Errorf("after a restore: %+v", saved)
	}
	for nonce, want := range map[string]bool{"used": true, "unused": false} {
		if got, err := s.Redeem(nonce, "north"); got != want || err != nil {
			t.Errorf("redeeming the %s invitation: %v, %v", nonce, got, err)
		}
	}
}
