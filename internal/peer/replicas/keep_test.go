package replicas

import (
	"testing"
	"time"

	"forage/internal/site/config"
	"forage/job"
	"forage/scheduling"
)

// loneSite returns a site that has no network.
func loneSite(t *testing.T) *site { return newSite(t, Options{DHT: everySite{}}) }

func (s *site) expectKept(want map[string]bool) {
	s.t.Helper()
	for file, kept := range want {
		if got := s.Keep([]string{file})[file]; got != kept {
			s.t.Errorf("%q is kept: %v, want %v", file, got, kept)
		}
	}
}

func TestWhichFilesOfJobsAreKept(t *testing.T) {
	s := loneSite(t)
	add := func(id job.ID, state job.State, ago time.Duration, outcome job.Outcome, inputs ...job.Input) {
		s.submit(id, "ann", append(inputs, job.Input{CID: "input of " + string(id)})...)
		outcome.Outputs = "outputs of " + string(id)
		s.finish(id, s, outcome)
		tally := scheduling.Tally{Job: id, State: state, Bound: 1}
		must(t, s.Store.Commit(&scheduling.Changes{Tallies: []scheduling.Tally{tally}}, time.Now().Add(-ago)))
	}
	add("fetched", job.Succeeded, 0, job.Outcome{Stdout: job.Log{CID: "log"}})
	add("awaited", job.Succeeded, 0, job.Outcome{})
	add("undelivered", job.Succeeded, 0, job.Outcome{})
	add("unread", job.Failed, 23*time.Hour, job.Outcome{})
	add("cancelled", job.Cancelled, 0, job.Outcome{})
	add("old", job.Failed, 25*time.Hour, job.Outcome{})
	add("far", job.Succeeded, 0, job.Outcome{Left: true})
	add("open", job.Running, 0, job.Outcome{}, job.Input{From: "awaited"}, job.Input{CID: "merely known", Away: true})
	s.record("undelivered", s, scheduling.Attempt{Phase: job.PhaseEnded, TaskEnded: true, Undelivered: true})
	s.commit(scheduling.Changes{Checkpoints: []scheduling.TaskCheckpoint{{Job: "open", Checkpoint: job.Checkpoint{CID: "state"}}}})
	for _, id := range []job.ID{"fetched", "awaited", "undelivered", "open"} {
		j, err := s.Store.Job(t.Context(), id)
		must(t, err)
		must(t, s.Store.Fetched(&j, 0))
	}
	s.expectKept(map[string]bool{
		"input of open": true, "merely known": true, "input of unread": true, "input of cancelled": true,
		"input of fetched": false, "input of old": false,
		"outputs of open": true, "outputs of awaited": true, "outputs of undelivered": true, "outputs of unread": true,
		"outputs of fetched": false, "outputs of far": false,
		"log": true, "state": true, "unknown": false,
	})

	s.submit("again", "bob", job.Input{CID: "input of fetched"})
	s.commit(scheduling.Changes{Checkpoints: []scheduling.TaskCheckpoint{{Job: "open"}}})
	s.expectKept(map[string]bool{"input of fetched": true, "state": false})
}

func TestALenderKeepsALoansFilesAndThenOnlyWhatIsLeft(t *testing.T) {
	s := loneSite(t)
	outputs := s.cache("outputs")
	loan := scheduling.Loan{
		Attempt: job.AttemptID{Job: "theirs"}, Home: "east", Task: job.Task{Inputs: []job.Input{{CID: "input"}}},
		Outcome: &job.Outcome{Outputs: outputs, Left: true, Stdout: job.Log{CID: "log"}}, Checkpoint: job.Checkpoint{CID: "state"},
	}
	s.commit(scheduling.Changes{Loans: []scheduling.Loan{loan}})
	s.expectKept(map[string]bool{"input": true, "log": true, "state": true, outputs: true, "inp": false})

	s.commit(scheduling.Changes{LoansDone: []job.AttemptID{loan.Attempt}})
	must(t, s.Tidy(t.Context()))
	s.expectKept(map[string]bool{"input": false, "log": false, "state": false, outputs: true})

	s.configure(func(c *config.Config) { c.Data.KeepLeftFor.Duration = -time.Hour }) // as if its time had run out
	must(t, s.Tidy(t.Context()))
	s.expectKept(map[string]bool{outputs: false})
}

func TestEvictionSparesWhatIsPinnedOrTicketed(t *testing.T) {
	s := loneSite(t)
	pinned, ticketed, spare := s.put("ann", "pinned"), s.cache("ticketed"), s.cache("spare")
	s.scheduler.keeps = []string{ticketed}
	s.Cache.Limit = 1
	s.Cache.Trim()
	for file, want := range map[string]bool{pinned: true, ticketed: true, spare: false} {
		if s.Cache.Has(file) != want {
			t.Errorf("%s is cached: %v, want %v", file, !want, want)
		}
	}
}

func TestAFileIsKeptWhileItMovesFromATicketToTheStore(t *testing.T) {
	s := loneSite(t)
	// The ticket ends, and the loan is stored, at the last moment before the scheduler answers.
	s.scheduler.onKeeps = func() {
		s.commit(scheduling.Changes{Loans: []scheduling.Loan{{Task: job.Task{Inputs: []job.Input{{CID: "input"}}}}}})
	}
	s.expectKept(map[string]bool{"input": true})
}

func TestInAStallTheStoreAloneDecides(t *testing.T) {
	s := loneSite(t)
	pinned := s.put("ann", "pinned")
	s.scheduler.keeps, s.scheduler.stalled = []string{"ticketed"}, true
	s.expectKept(map[string]bool{pinned: true, "ticketed": false})
}

func TestEverythingIsKeptWhenTheStoreCannotAnswer(t *testing.T) {
	s := loneSite(t)
	must(t, s.Store.Close())
	s.expectKept(map[string]bool{"unknown": true})
}
