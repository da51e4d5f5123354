package sim

import (
	"strings"
	"testing"
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	var total FaultTally
	seeds, gathered := uint64(300), 0
	if testing.Short() {
		seeds = 60
	}
	for seed := range seeds {
		run := newFaultRun(seed, &total)
		if err := run.finish(); err != nil {
			t.Fatalf("%v\nreplay: go run ./cmd/forage testnet faults --seed %d --seeds 1", err, seed)
		}
		gathered += run.gathered
	}
	if min(total.Forwarded, total.Crashes, total.LostMessages, total.GivenUp, total.Pilots, gathered,
		total.Gangs, total.ReservedStarts, total.Kept) == 0 {
		t.Errorf("the runs left a kind of event out: %+v, and %d jobs gathered", total, gathered)
	}
}

// BenchmarkFaultSeeds runs as many seeds as -benchtime says. It leaves out their rushes, which take five times as long.
func BenchmarkFaultSeeds(b *testing.B) {
	var total FaultTally
	for seed := uint64(0); b.Loop(); seed++ {
		if err := newFaultRun(seed, &total).finish(); err != nil {
			b.Errorf("seed %d: %.400v", seed, err)
		}
	}
	b.Logf("%+v", total)
}

func TestNoCoreIdlesNoJobStarvesAndPrioritiesHoldInARush(t *testing.T) {
	var total FaultTally
	seeds := uint64(150)
	if testing.Short() {
		seeds = 25
	}
	for seed := range seeds {
		if err := newRush(seed, &total).finish(); err != nil {
			t.Fatalf("%v\nreplay: go run ./cmd/forage testnet faults --seed %d --seeds 1", err, seed)
		}
	}
	if min(total.Forwarded, total.Pilots) == 0 || total.Jobs < 1000 {
		t.Errorf("the runs left a kind of load out: %+v", total)
	}
}

func TestFaultRunsRepeat(t *testing.T) {
	for seed := range uint64(20) {
		first, second := newFaultRun(seed, &FaultTally{}), newFaultRun(seed, &FaultTally{})
		if first.finish() != nil || second.finish() != nil || *first.tally != *second.tally || first.planned != second.planned {
			t.Fatalf("seed %d gave %d events and %+v, then %d and %+v", seed, first.planned, first.tally, second.planned, second.tally)
		}
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for planted, want := range map[bug]string{
		sendsBeforeStoring: "started", losesLoans: "no-rerun", losesWaitingJobs: "has results for 0 of",
		ignoresStops:  "is still running",
		neverReleases: "left behind: worker", overstatesCores: "had only", givesUpEarly: "of silence",
		losesPledges: "that is reserved for", ignoresLeases: "without the rest of its gang",
	} {
		caught := false
		// These are the seeds that pass without a bug.
		for seed := uint64(0); seed < 300 && !caught; seed++ {
			run := newFaultRun(seed, &FaultTally{})
			for _, p := range run.peers {
				p.bug = planted
			}
			err := run.finish()
			caught = err != nil && strings.Contains(err.Error(), want)
		}
		if !caught {
			t.Errorf("no run with bug %d reported %q", planted, want)
		}
	}
}
