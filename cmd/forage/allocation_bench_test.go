package main

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/internal/lab/batchrig/rigtest"
	"forage/internal/tests/e2e"
)

// 2,000 tasks of 5 s on a cluster with an accounting database, which says what was allocated for them.
func BenchmarkSlurmAllocation(b *testing.B) {
	const tasks, seconds = 2000, 5
	for _, cluster := range []struct {
		sharing      string
		nodes, cores int
	}{{"EXCLUSIVE", 4, 32}, {"EXCLUSIVE", 3, 128}, {"NO", 4, 32}} {
		b.Run(fmt.Sprintf("%dx%d,OverSubscribe=%s", cluster.nodes, cluster.cores, cluster.sharing), func(b *testing.B) {
			s := newSlurmBench(b, rigtest.Options{
				Nodes: cluster.nodes, Cores: cluster.cores, Accounting: true,
				Config: []string{"PartitionName=lent Nodes=ALL MaxTime=1-0 OverSubscribe=" + cluster.sharing},
			}, "--lend-partition", "lent")
			for b.Loop() {
				s.forage("run", "--array", fmt.Sprint("1-", tasks), "--", "sleep", strconv.Itoa(seconds))
				s.awaitEmptyQueue()
			}
			jobs, coreSeconds := s.accounted()
			b.ReportMetric(100*float64(b.N*tasks*seconds)/coreSeconds, "busy-%")
			b.ReportMetric(float64(jobs)/float64(b.N), "batch-jobs")
			s.reportUsage(coreSeconds)
		})
	}
}

// A local job preempts all pilots while their tasks run. The tasks then run again.
func BenchmarkSlurmUsageAfterPreemption(b *testing.B) {
	s := newSlurmBench(b, rigtest.Options{Nodes: 2, Cores: 16, Accounting: true, Config: []string{
		"PreemptType=preempt/partition_prio", "PreemptMode=CANCEL", "PartitionName=urgent Nodes=ALL PriorityTier=9",
		"PartitionName=lent Nodes=ALL MaxTime=1-0 OverSubscribe=EXCLUSIVE",
	}}, "--lend-partition", "lent")
	for b.Loop() {
		s.forage("submit", "--array", "1-24", "--", "sleep", "90")
		s.Cluster.Run(b, "sbatch", "--wait", "--begin=now+50", "--partition=urgent", "--nodes=2", "--exclusive",
			"--output=/dev/null", "--wrap", "true")
		s.forage("wait", "last")
		s.awaitEmptyQueue()
	}
	_, coreSeconds := s.accounted()
	if s.reportUsage(coreSeconds).Evicted == 0 {
		b.Fatal("no task was evicted")
	}
}

// accounted returns what Slurm's database has of the partition that is lent, once all jobs there have ended.
func (s *slurmBench) accounted() (jobs int, coreSeconds float64) {
	var records string
	s.await(func() bool {
		records = s.Cluster.Run(s.B, "sacct", "--noheader", "--allusers", "--allocations", "--parsable2", "--partition=lent",
			"--starttime=now-1days", "--format=CPUTimeRAW,End")
		return records != "" && !strings.Contains(records, "Unknown")
	})
	for record := range strings.Lines(records) {
		field, _, _ := strings.Cut(record, "|")
		seconds, err := strconv.ParseFloat(field, 64)
		if err != nil {
			s.Fatal(err)
		}
		jobs, coreSeconds = jobs+1, coreSeconds+seconds
	}
	return jobs, coreSeconds
}

// reportUsage reports how far the lender's books are from Slurm's, and from the home's. It returns the lender's.
func (s *slurmBench) reportUsage(accountedSeconds float64) api.Usage {
	onlyRow := func(text string) api.Usage {
		var rows []api.Usage
		if err := json.Unmarshal([]byte(text), &rows); err != nil || len(rows) != 1 {
			s.Fatalf("%v: %s", err, text)
		}
		return rows[0]
	}
	// A pilot's idle time is booked once the peer has seen it end, which may take one poll of 10 s.
	time.Sleep(15 * time.Second)
	lender := onlyRow(s.Cluster.Run(s.B, e2e.Binary(s.B), "usage", "--json", "--dir", s.dir))
	home := onlyRow(s.forage("usage", "--json"))
	s.ReportMetric(100*math.Abs(lender.Allocated*3600/accountedSeconds-1), "%-off-sacct")
	s.ReportMetric(100*math.Abs((home.Borrowed+home.EvictedElsewhere)/(lender.Lent+lender.Evicted)-1), "%-off-home")
	s.ReportMetric(0, "ns/op")
	return lender
}
