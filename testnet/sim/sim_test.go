package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/testnet/workload"
)

func build(t *testing.T, s *workload.Scenario, jobs int) *workload.Workload {
	t.Helper()
	s.Workload.Jobs = jobs
	w, err := s.Build(1)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func simulate(t *testing.T, w *workload.Workload, name, weight string, gossip time.Duration) *Result {
	t.Helper()
	policy, err := FindPolicy(name, weight)
	if err != nil {
		t.Fatal(err)
	}
	r, err := Run(t.Context(), w, policy, Options{Gossip: gossip, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestStaleGossipBuriesAGreedyBrokerAndNotForage(t *testing.T) {
	w := build(t, workload.Hotspot(), 40_000)
	ideal := simulate(t, w, "ideal", "", time.Hour).MeanTurnaround
	forage, greedy := simulate(t, w, "forage", "", 900*time.Second), simulate(t, w, "greedy", "", 900*time.Second)
	if forage.MeanTurnaround/ideal > 1.02 || forage.MessagesPerJob > 6 || greedy.MeanTurnaround/ideal < 10 {
		t.Fatalf("over ideal: forage %.3f with %.1f messages a job, greedy %.1f",
			forage.MeanTurnaround/ideal, forage.MessagesPerJob, greedy.MeanTurnaround/ideal)
	}
}

func TestNoBaselineDoesBetterOnSlowBatchSystems(t *testing.T) {
	s, err := workload.Read("../../examples/scenarios/batch-delay.toml")
	if err != nil {
		t.Fatal(err)
	}
	w := build(t, s, 30_000)
	forage := simulate(t, w, "forage", "", time.Minute).MeanTurnaround
	for _, baseline := range []string{"ideal", "two-choices", "weighted"} {
		if other := simulate(t, w, baseline, "", time.Minute).MeanTurnaround; other < forage {
			t.Errorf("%s takes %.1f s, and forage %.1f s", baseline, other, forage)
		}
	}
}

func TestAnOverloadOfManyShapesCostsFewMessages(t *testing.T) {
	w, random := &workload.Workload{}, rand.New(rand.NewPCG(1, 1))
	for site := range 8 {
		w.Sites = append(w.Sites, workload.Site{Name: fmt.Sprint("site", site), Cores: 64})
	}
	for i := range 2000 {
		run := time.Duration(1+random.IntN(240)) * time.Minute
		w.Jobs = append(w.Jobs, workload.Job{
			Submit: time.Duration(i) * time.Minute, Run: run, Limit: 2 * run,
			Home: random.IntN(8), Owner: random.IntN(10), Cores: 1 << random.IntN(7),
		})
	}
	if r := simulate(t, w, "forage", "", time.Minute); r.Load < 2 || r.MessagesPerJob > 10 {
		t.Errorf("%.1f messages a job at load %.1f", r.MessagesPerJob, r.Load)
	}
}

// Queueing theory gives the answer here: two cores at load 0.7 wait 0.49/0.51 of a mean run time.
func TestOneSiteMatchesErlangsFormula(t *testing.T) {
	s := workload.Hotspot()
	s.Sites, s.Workload.Load, s.Workload.BagSize = []workload.SitePlan{{Name: "only", Cores: 2}}, 0.7, 1
	w := build(t, s, 60_000)
	local, forage := simulate(t, w, "local", "", time.Hour), simulate(t, w, "forage", "", time.Hour)
	if want := 300 * 0.49 / 0.51; math.Abs(local.MeanWait/want-1) > 0.08 || math.Abs(forage.MeanWait/local.MeanWait-1) > 1e-9 {
		t.Fatalf("local waits %.1f s and forage %.1f s; theory says %.1f s", local.MeanWait, forage.MeanWait, want)
	}
}

func TestEveryPolicyBackfillsAlike(t *testing.T) {
	minutes := func(cores int, run time.Duration) workload.Job {
		return workload.Job{Cores: cores, Run: run * time.Minute, Limit: run * time.Minute}
	}
	w := &workload.Workload{
		Sites: []workload.Site{{Name: "only", Cores: 4}},
		Jobs:  []workload.Job{minutes(2, 60), minutes(4, 60), minutes(1, 120), minutes(1, 30)},
	}
	for _, policy := range Policies() {
		var starts []time.Duration
		for _, record := range simulate(t, w, policy.Name, "", time.Minute).Records {
			starts = append(starts, record.Start/time.Minute)
		}
		if !slices.Equal(starts, []time.Duration{0, 60, 120, 0}) {
			t.Errorf("%s starts the jobs at minutes %d", policy.Name, starts)
		}
	}
}

func campus(t *testing.T) *workload.Workload {
	s, err := workload.Read("../../examples/scenarios/campus.toml")
	if err != nil {
		t.Fatal(err)
	}
	s.Sites[2].Uptime.Duration = time.Hour
	return build(t, s, 3000)
}

func TestEveryPolicyRepeatsItselfAndRespectsTheSites(t *testing.T) {
	w := campus(t)
	for _, policy := range Policies() {
		r := simulate(t, w, policy.Name, "", time.Minute)
		if !reflect.DeepEqual(r, simulate(t, w, policy.Name, "", time.Minute)) {
			t.Errorf("%s gave two results for one seed", policy.Name)
		}
		if policy.Name != "local" && r.Reruns == 0 {
			t.Errorf("%s lost nothing to the outages", policy.Name)
		}
		if problem := findImpossible(r); problem != "" {
			t.Errorf("%s: %s", policy.Name, problem)
		}
	}
}

func findImpossible(r *Result) string {
	w := r.Workload
	for i, record := range r.Records {
		if w.Jobs[i].Local {
			continue
		}
		site, busy := &w.Sites[record.Site], 0
		for k, other := range r.Records {
			if other.Site == record.Site && other.Start <= record.Start && record.Start < other.End {
				busy += w.Jobs[k].Cores
			}
		}
		switch {
		case record.Start < w.Jobs[i].Submit:
			return "a job ran before it came"
		case busy > site.Cores:
			return site.Name + " ran more than its cores"
		case slices.ContainsFunc(site.Outages, func(o workload.Outage) bool { return o.From < record.End && record.Start < o.Until }):
			return site.Name + " ran a job through an outage"
		}
	}
	return ""
}

func TestLinksAndBatchQueuesTakeTheirTime(t *testing.T) {
	s := workload.Hotspot()
	s.LinkDelay.Duration = time.Second
	s.Sites = []workload.SitePlan{{Name: "home"}, {Name: "lender", Cores: 1, Demand: new(0.0)}}
	// A ticket, an offer and a bind.
	if wait := simulate(t, build(t, s, 1), "forage", "", time.Minute).MeanWait; wait != 3 {
		t.Errorf("waited %v s", wait)
	}
	s.Sites[1].BatchDelay.Duration = 20 * time.Second
	if wait := simulate(t, build(t, s, 1), "forage", "", time.Minute).MeanWait; wait != 23 {
		t.Errorf("with a batch system, waited %v s", wait)
	}
}

func TestAWeightExpressionSteersTheDraw(t *testing.T) {
	s := workload.Hotspot()
	s.Workload.Load, s.Workload.BagSize = 0.01, 1
	s.Sites = []workload.SitePlan{
		{Name: "home"},
		{Name: "big", Cores: 64, Demand: new(0.0)},
		{Name: "small", Cores: 16, Demand: new(0.0)},
	}
	for _, record := range simulate(t, build(t, s, 100), "forage", `site == "small" ? default_weight : 0`, time.Minute).Records {
		if record.Site != 2 {
			t.Fatalf("a job ran at site %d", record.Site)
		}
	}
}

func TestPlacingByDataHalvesBytesMovedAndTurnaround(t *testing.T) {
	s, err := workload.Read("../../examples/scenarios/data-heavy.toml")
	if err != nil {
		t.Fatal(err)
	}
	s.Data.FileSize.Bytes *= 3 // which shows in fewer jobs
	w := build(t, s, 6000)
	blind := simulate(t, w, NoData, "", 10*time.Second)
	for _, gossip := range []time.Duration{10 * time.Second, 900 * time.Second} {
		if r := simulate(t, w, "forage", "", gossip); r.BytesMoved == 0 ||
			r.BytesMoved > blind.BytesMoved/2 || r.MeanTurnaround > blind.MeanTurnaround/2 {
			t.Errorf("at %v: %d bytes and %.0f s, against %d and %.0f", gossip, r.BytesMoved,
				r.MeanTurnaround, blind.BytesMoved, blind.MeanTurnaround)
		}
	}
}

func TestWhatCannotBeSimulatedIsAnError(t *testing.T) {
	for want, spoil := range map[string]func(*workload.Workload, *Policy){
		"no job to measure":   func(w *workload.Workload, _ *Policy) { w.Jobs = nil },
		"has no job":          func(w *workload.Workload, _ *Policy) { w.Jobs[0].Local, w.Jobs[1].Local = true, true },
		"job 2 has a Home":    func(w *workload.Workload, _ *Policy) { w.Jobs[1].Home = 1 },
		"job 2 has a File":    func(w *workload.Workload, _ *Policy) { w.Jobs[1].File = 1 },
		"job 1 needs 3 cores": func(w *workload.Workload, _ *Policy) { w.Jobs[0].Cores = 3 },
		"job 1 needs 0 cores": func(w *workload.Workload, _ *Policy) { w.Jobs[0].Cores = 0 },
		"job 1 must have":     func(w *workload.Workload, _ *Policy) { w.Jobs[0].Limit = 0 },
		"in order of Submit":  func(w *workload.Workload, _ *Policy) { w.Jobs[0].Submit = time.Hour },
		"needs a Bandwidth":   func(w *workload.Workload, _ *Policy) { w.Files = []workload.File{{Size: 1}} },
		"file 1 has a Site":   func(w *workload.Workload, _ *Policy) { w.Files, w.Bandwidth = []workload.File{{Site: 1}}, 1 },
		"Forage, Broker or":   func(_ *workload.Workload, p *Policy) { *p = Policy{Name: "mine"} },
	} {
		j := workload.Job{Cores: 1, Run: time.Minute, Limit: time.Hour}
		w := &workload.Workload{Sites: []workload.Site{{Name: "only", Cores: 2}}, Jobs: []workload.Job{j, j}}
		policy := Forage("forage", nil)
		spoil(w, &policy)
		if _, err := Run(t.Context(), w, policy, Options{Gossip: time.Hour}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
