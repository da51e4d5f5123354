package running

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"forage/internal/net/mesh/meshtest"
	"forage/internal/net/transfer"
	"forage/internal/peer/network"
	"forage/internal/peer/store"
	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/scheduling"
)

func TestOnlyItsHomeReachesATask(t *testing.T) {
	ctx, attempt := t.Context(), job.AttemptID{Job: "j", Number: 1, Token: 7}
	self, home, stranger := meshtest.Found(t, "self").ID, meshtest.Found(t, "home").ID, meshtest.Found(t, "stranger").ID
	records, err := store.Create(filepath.Join(t.TempDir(), "store"))
	meshtest.Must(t, err)
	defer records.Close()
	loan := scheduling.Loan{Attempt: attempt, Home: network.SiteID(home)}
	meshtest.Must(t, records.Commit(&scheduling.Changes{Loans: []scheduling.Loan{loan}}, time.Now()))
	tasks := New(self, records)
	if _, _, err := tasks.runsHere(ctx, home, attempt); !errors.Is(err, errStarting) {
		t.Errorf("before the ways are open: %v", err)
	}

	// The ways are empty, so whatever got past the check would panic.
	tasks.open.Store(&openWays{})
	if _, runs, err := tasks.runsHere(ctx, home, attempt); !runs || err != nil {
		t.Errorf("its home is turned away: %v", err)
	}
	if chunk, err := tasks.ServeLog(ctx, stranger, transfer.LogRequest{Attempt: attempt}); !chunk.Ended || err != nil {
		t.Errorf("a stranger's log is %+v, %v", chunk, err)
	}
	if answer, err := tasks.answer(ctx, stranger, &questions.Question{Attempt: attempt}); !answer.NotRunning || err != nil {
		t.Errorf("a stranger's answer is %+v, %v", answer, err)
	}
	if _, err := tasks.CallHome(ctx, &workerwire.Call{Attempt: attempt, Home: stranger.String()}); err == nil {
		t.Error("a task could call a site that is not its home")
	}
}
