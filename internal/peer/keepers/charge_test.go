package keepers

import (
	"testing"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/job"
)

func TestAKeeperCannotChargeMoreThanTheJobCouldHaveUsed(t *testing.T) {
	now := time.Now()
	sent := &store.SentJob{Owner: "ann", Keeper: "server", SubmittedAt: now.Add(-time.Hour)}
	asked := job.Needs{Resources: job.Resources{Cores: 2, Memory: 1 << 30}, Nodes: 1, Time: 24 * time.Hour}
	for name, c := range map[string]struct {
		claim func(*api.Attempt)
		want  time.Duration
	}{
		"the truth":               {func(*api.Attempt) {}, 2 * time.Minute},
		"more cores":              {func(a *api.Attempt) { a.Asked.Cores, a.Asked.Nodes = 64, 8 }, 2 * time.Minute},
		"a start before submit":   {func(a *api.Attempt) { a.StartedAt = new(now.Add(-20 * time.Hour)) }, 2 * time.Hour},
		"an end before the start": {func(a *api.Attempt) { a.EndedAt = new(now.Add(-time.Hour)) }, 0},
		"ever more attempts":      {func(a *api.Attempt) { a.Number = mostChargedAttempts + 1 }, 0},
	} {
		a := &api.Attempt{Number: 1, Asked: asked, StartedAt: new(now.Add(-time.Minute)), EndedAt: &now}
		c.claim(a)
		charge := chargeFor(sent, &job.Spec{Needs: asked}, a, now)
		if got := charge.Took * time.Duration(charge.Shape.TotalCores()); got != c.want {
			t.Errorf("%s is booked as %v of one core, and not as %v", name, got, c.want)
		}
	}
}
