package workers

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"forage/internal/peer/pool"
	"forage/internal/peer/runas"
	"forage/internal/peer/settings"
	"forage/internal/site/config"
	"forage/job"
	"forage/lrms"
	"forage/scheduling"
)

// sudo is a batch system of which only the check of accounts is used. It refuses the user eve.
type sudo struct {
	lrms.Batch
	checks int
}

func (s *sudo) CheckAccount(_ context.Context, user string) error {
	s.checks++
	if user == "eve" {
		return errors.New("sudo refuses")
	}
	return nil
}

func TestASharedSiteRemembersOnlyThatAnAccountWorks(t *testing.T) {
	batch := &sudo{}
	accounts := NewAccounts(settings.NewLive("", config.Default()), batch)
	accounts.Accounts = runas.Accounts{Peer: "forage", Guest: "guest", Shared: true}
	for range 3 {
		if ada, eve := accounts.Warning(t.Context(), "ada"), accounts.Warning(t.Context(), "eve"); ada != "" ||
			!strings.Contains(eve, "sudo refuses") {
			t.Errorf("Ada is told %q, and Eve %q", ada, eve)
		}
	}
	if batch.checks != 1+3 {
		t.Errorf("the batch system was asked %d times", batch.checks)
	}
	if !accounts.IsGuest("guest") || accounts.IsGuest("ada") || accounts.IsGuest("forage") {
		t.Error("the guest account is not told from the others")
	}
}

func TestEveryWorkerFromBeforeARestartIsAccountedFor(t *testing.T) {
	saved := &scheduling.Saved{
		Loans:  []scheduling.Loan{{Worker: "busy"}, {Worker: "done", Outcome: &job.Outcome{}}},
		Pilots: []scheduling.Pilot{{ID: "pilot"}},
	}
	with, without := pool.Options{Batch: pool.Batch{Driver: &sudo{}}}, pool.Options{}
	recall(saved, &with)
	recall(saved, &without)
	if !slices.Equal(with.Known, []string{"busy"}) || !slices.Equal(with.Batch.Known, []string{"pilot"}) {
		t.Errorf("with a batch system the pool knows %q and %q", with.Known, with.Batch.Known)
	}
	if !slices.Equal(without.Known, []string{"busy", "pilot"}) {
		t.Errorf("without one it knows %q", without.Known)
	}
}
