package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/internal/lab/batchrig/rigtest"
	"forage/internal/tests/e2e"
	"forage/testnet"
)

// slurmBench is a Slurm cluster that lends to a home without cores. All of them have their default settings.
type slurmBench struct {
	*testing.B
	*rigtest.Cluster
	net *testnet.Net
	dir string // of the cluster's site
}

func newSlurmBench(b *testing.B, options rigtest.Options, flags ...string) *slurmBench {
	s := &slurmBench{B: b, Cluster: rigtest.Slurm(b, options), net: federation(b, 0, 0), dir: filepath.Join(e2e.Dir(b), "cluster")}
	if options.Accounting {
		s.Cluster.Run(b, "sh", "-ec", `sacctmgr -i add account grid; sacctmgr -i add user $0 Account=grid
			until setpriv --reuid=$0 sbatch --test-only --wrap true; do sleep 0.2; done`, s.Account)
	}
	binary := e2e.Binary(b)
	s.Cluster.Run(b, append([]string{
		binary, "join", s.forage("invite"), "--dir", s.dir, "--name", "cluster", "--listen", "127.0.0.1:0", "--driver", "slurm",
	}, flags...)...)
	peer := s.Command("", binary, "serve", "--dir", s.dir)
	if err := peer.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = peer.Process.Signal(os.Interrupt)
		_ = peer.Wait()
	})
	allFree := regexp.MustCompile(fmt.Sprintf(`cluster +%d +%[1]d `, options.Cores*max(options.Nodes, 1)))
	s.await(func() bool { return allFree.MatchString(s.forage("sites")) })
	return s
}

func (s *slurmBench) forage(args ...string) string {
	return strings.TrimSpace(forage(s.B, s.net, args...))
}

func (s *slurmBench) await(holds func() bool) {
	ctx, cancel := context.WithTimeout(s.Context(), 10*time.Minute)
	defer cancel()
	for tick := time.Tick(100 * time.Millisecond); !holds(); <-tick {
		if ctx.Err() != nil {
			s.Fatal("the cluster never got there")
		}
	}
}

func (s *slurmBench) awaitEmptyQueue() {
	s.await(func() bool { return s.Cluster.Run(s.B, "squeue", "--noheader") == "" })
}

// 200 tasks of `true`, from the submit to an empty cluster until all have ended.
func BenchmarkSlurmArray(b *testing.B) {
	s := newSlurmBench(b, rigtest.Options{Cores: 8})
	var through, direct time.Duration
	for b.Loop() {
		start := time.Now()
		s.forage("run", "--array", "1-200", "--", "true")
		through += time.Since(start)
		s.awaitEmptyQueue()

		start = time.Now()
		s.Cluster.Run(b, "sbatch", "--array=1-200", "--output=/dev/null", "--wrap", "true")
		s.awaitEmptyQueue()
		direct += time.Since(start)
	}
	b.ReportMetric(through.Seconds()/float64(b.N), "forage-s")
	b.ReportMetric(direct.Seconds()/float64(b.N), "sbatch-s")
	b.ReportMetric(direct.Seconds()/through.Seconds(), "times-sooner")
	b.ReportMetric(0, "ns/op")
}

// slurmLogTime is the layout of the times in Slurm's logs.
const slurmLogTime = "2006-01-02T15:04:05.000"

// From when the node launches a worker's batch job, by its log, to the start of the task.
func BenchmarkSlurmStartAfterWorker(b *testing.B) {
	s := newSlurmBench(b, rigtest.Options{Cores: 8})
	launches := regexp.MustCompile(`(?m)^\[(\S+)\] Launching batch job`)
	var times []time.Duration
	for b.Loop() {
		nanoseconds, err := strconv.ParseInt(s.forage("run", "--", "date", "+%s%N"), 10, 64)
		log, _ := os.ReadFile(filepath.Join(s.Dir, "slurmd-n1.log"))
		found := launches.FindAllSubmatch(log, -1)
		if err != nil || found == nil {
			b.Fatalf("%v: %s", err, log)
		}
		launched, _ := time.ParseInLocation(slurmLogTime, string(found[len(found)-1][1]), time.Local)
		times = append(times, time.Unix(0, nanoseconds).Sub(launched))
		s.awaitEmptyQueue()
	}
	reportTimes(b, times)
}

// The share of allocated core time, by Slurm's log, that tasks of a minute leave unused. One task for
// each slot is the worst case, since no worker gets a second.
func BenchmarkSlurmIdleShare(b *testing.B) {
	s := newSlurmBench(b, rigtest.Options{Cores: 8})
	for b.Loop() {
		s.forage("run", "--array", "1-8", "--", "sleep", "60")
		s.awaitEmptyQueue()
	}
	log, err := os.ReadFile(filepath.Join(s.Dir, "slurmctld.log"))
	if err != nil {
		b.Fatal(err)
	}
	var allocated time.Duration
	started := map[string]time.Time{}
	events := regexp.MustCompile(`(?m)^\[(\S+)\] .*(Allocate|Started|_job_complete:) JobId=(\d+) (?:NodeList|in|done)`)
	for _, event := range events.FindAllStringSubmatch(string(log), -1) {
		at, _ := time.Parse(slurmLogTime, event[1])
		if id := event[3]; event[2] != "_job_complete:" {
			started[id] = at
		} else {
			allocated += at.Sub(started[id])
			delete(started, id)
		}
	}
	used := time.Duration(8*b.N) * time.Minute
	if len(started) > 0 || allocated < used {
		b.Fatalf("the log does not account for every worker:\n%s", log)
	}
	b.ReportMetric(100*(1-used.Seconds()/allocated.Seconds()), "idle-%")
	b.ReportMetric(0, "ns/op")
}
