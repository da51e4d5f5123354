package sim

import (
	"math/rand/v2"
	"testing"
	"time"

	"forage/testnet/workload"
)

// bag adds jobs of 5 to 15 minutes.
func bag(w *workload.Workload, at time.Duration, home, owner, jobs int) {
	random := rand.New(rand.NewPCG(uint64(len(w.Jobs)), 0))
	for range jobs {
		run := 5*time.Minute + time.Duration(random.Int64N(int64(10*time.Minute)))
		w.Jobs = append(w.Jobs, workload.Job{Submit: at, Run: run, Limit: time.Hour, Home: home, Owner: owner, Cores: 1})
	}
}

func TestAFreeRiderComesLastButDoesNotStarve(t *testing.T) {
	const lender, partner, rider = 0, 1, 2
	w := &workload.Workload{Sites: []workload.Site{{Name: "lender", Cores: 20}, {Name: "partner", Cores: 20}, {Name: "rider"}}}
	// On the first day the partner runs the lender's jobs. On the second, both others want the lender.
	bag(w, 0, lender, 0, 4000)
	bag(w, 24*time.Hour, rider, 0, 3000)
	bag(w, 24*time.Hour, partner, 0, 3000)
	var got [3]float64
	for i, record := range simulate(t, w, "forage", "", time.Minute).Records {
		if record.Site == lender && record.Start > 25*time.Hour && record.Start < 33*time.Hour {
			got[w.Jobs[i].Home] += w.Jobs[i].Run.Hours()
		}
	}
	share := got[rider] / (got[rider] + got[partner])
	t.Logf("the free rider got %.1f%% of the lender", 100*share)
	if !(share > 0.08 && share < 0.12) {
		t.Fail()
	}
}

func TestOneUsersFloodDoesNotBlockAnothersJob(t *testing.T) {
	for homeCores, flood := range []int{100_000, 1000} {
		w := &workload.Workload{Sites: []workload.Site{{Name: "home", Cores: homeCores}, {Name: "lender", Cores: 1}}}
		bag(w, 0, 0, 1, flood)
		bag(w, time.Hour, 0, 2, 1)
		records := simulate(t, w, "forage", "", time.Hour).Records
		wait := records[len(records)-1].Start - time.Hour
		t.Logf("behind %d tasks it waited %v", flood, wait.Round(time.Second))
		if wait > 15*time.Minute {
			t.Error("which is longer than one task")
		}
	}
}
