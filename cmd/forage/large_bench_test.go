package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"forage/api"
	"forage/internal/files"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/peer/store"
	"forage/internal/site/sitedir"
	"forage/internal/task/account"
	"forage/job"
	"forage/scheduling"
	"forage/testnet"
)

// The peer's processor time for `forage logs --task`, `show --task` and the progress that `wait` shows, in an ended sweep.
func BenchmarkOneTaskOfATable(b *testing.B) {
	for _, rows := range []int{1000, 250_000} {
		b.Run(fmt.Sprint(rows, "rows"), func(b *testing.B) {
			spec := job.Spec{Command: []string{"echo", "{sample}"}, Table: &job.Table{Columns: []string{"sample", "rate"}}}
			for i := range rows {
				spec.Table.Rows = append(spec.Table.Rows, []string{fmt.Sprintf("sample-%07d", i+1), fmt.Sprint("0.", i)})
			}
			net, id := siteWithEndedJob(b, spec, rows, func(_ *files.Cache, task int) job.Outcome {
				return job.Outcome{Stdout: job.Log{Text: []byte(spec.Table.Rows[task-1][0])}}
			})
			task := strconv.Itoa(rows / 2)
			for b.Loop() {
				measure := func(unit, want string, args ...string) {
					const times = 20
					before := processorTime(b, net.Sites[0].PID)
					for range times {
						if got := forage(b, net, args...); !strings.Contains(got, want) {
							b.Fatalf("%s printed %q", args[0], got)
						}
					}
					b.ReportMetric((processorTime(b, net.Sites[0].PID)-before).Seconds()*1000/times, unit)
				}
				measure("logs-peer-ms", fmt.Sprintf("sample-%07d", rows/2), "logs", id, "--task", task)
				measure("show-peer-ms", "exit code 0", "show", id, "--task", task)
				measure("wait-peer-ms", "succeeded", "wait", id, "--progress", "--json")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// The time of `forage show --failed` and `forage stats` for an array of a million tasks, of which few or all have failed.
func BenchmarkFailuresOfAMillionTasks(b *testing.B) {
	const tasks = 1_000_000
	for name, every := range map[string]int{"1000 failed": 1000, "all failed": 1} {
		b.Run(name, func(b *testing.B) {
			net, id := siteWithEndedJob(b, job.Spec{Command: []string{"fit"}}, tasks, func(_ *files.Cache, task int) job.Outcome {
				outcome := job.Outcome{Node: "n1", Measures: job.Measures{PeakMemory: int64(task), CPU: time.Second}}
				if task%every == 0 {
					outcome.ExitCode, outcome.LastLine = 1+task/every%3, fmt.Sprintf("cannot read in/%d.csv", task)
				}
				return outcome
			})
			for b.Loop() {
				measure := func(unit, want string, args ...string) {
					began := time.Now()
					if got := forage(b, net, args...); !strings.Contains(got, want) {
						b.Fatalf("%s printed %q", args[0], got)
					}
					b.ReportMetric(time.Since(began).Seconds(), unit)
				}
				measure("failed-s", "exit code 3", "show", id, "--failed")
				measure("stats-s", "CPU time", "stats", id)
				began := time.Now()
				page, err := net.Sites[0].Client.Tasks(b.Context(), job.ID(id), api.TaskFilter{Sort: "memory", Descending: true})
				if err != nil || page.Tasks[0].Index != tasks {
					b.Fatal(page.Tasks[:1], err)
				}
				b.ReportMetric(time.Since(began).Seconds(), "sorted-page-s")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// The peer's processor time for the first `forage fetch` of an array whose tasks have one small output each.
func BenchmarkFetchOf100000Outputs(b *testing.B) {
	const tasks = 100_000
	for b.Loop() {
		from, to := b.TempDir(), b.TempDir()
		spec := job.Spec{Command: []string{"sh", "-c", "echo {task} >out"}, Outputs: []string{"out"}}
		net, id := siteWithEndedJob(b, spec, tasks, func(cache *files.Cache, task int) job.Outcome {
			meshtest.Must(b, os.WriteFile(filepath.Join(from, "out"), fmt.Appendf(nil, "%06d\n", task), 0o644))
			tree, err := files.Scan(b.Context(), from)
			meshtest.Must(b, err)
			var stream bytes.Buffer
			_, err = tree.WriteTo(&stream)
			meshtest.Must(b, err)
			meshtest.Must(b, cache.Store(files.Arrival{File: job.File{CID: tree.CID()}, Spare: true}, &stream))
			return job.Outcome{Outputs: tree.CID(), OutputBytes: tree.Size()}
		})
		before, began := processorTime(b, net.Sites[0].PID), time.Now()
		forage(b, net, "fetch", id, "--to", to)
		b.ReportMetric(time.Since(began).Seconds(), "wall-s")
		b.ReportMetric((processorTime(b, net.Sites[0].PID) - before).Seconds(), "peer-s")
		written, _ := filepath.Glob(filepath.Join(to, "*", "out"))
		if j, err := net.Sites[0].Client.Job(b.Context(), job.ID(id)); err != nil || j.Unfetched || len(written) != tasks {
			b.Fatalf("wrote %d outputs, and the job is %+v: %v", len(written), j, err)
		}
	}
	b.ReportMetric(0, "ns/op")
}

// siteWithEndedJob starts a peer whose store has an array that has ended. No task is run to make it.
func siteWithEndedJob(b *testing.B, spec job.Spec, tasks int, result func(*files.Cache, int) job.Outcome) (*testnet.Net, string) {
	net := federation(b, 0, 0)
	site, id := net.Sites[0], job.NewID()
	records := stopAndOpenStore(b, net)
	cache, err := files.OpenCache(sitedir.Dir(site.Dir).Files())
	meshtest.Must(b, err)
	spec.Array = job.Array{{First: 1, Last: tasks, Step: 1}}
	shape := job.Shape{Owner: account.UserName(os.Getuid())}
	changes := scheduling.Changes{
		Jobs:    []*scheduling.Job{{ID: id, Seq: records.TakeNumbers(1), Shape: shape, Spec: spec}},
		Tallies: []scheduling.Tally{{Job: id, State: job.Succeeded, Bound: tasks, Succeeded: tasks}},
	}
	for task := 1; task <= tasks; task++ {
		outcome := result(cache, task)
		outcome.Cause, outcome.Started, outcome.Ran = job.CauseJob, true, time.Second
		if tally := &changes.Tallies[0]; !outcome.Succeeded() {
			tally.State, tally.Succeeded, tally.Failed = job.Failed, tally.Succeeded-1, tally.Failed+1
		}
		changes.Attempts = append(changes.Attempts, scheduling.Attempt{
			ID: job.AttemptID{Job: id, Task: task, Number: 1}, Lender: scheduling.SiteID(site.ID), Phase: job.PhaseEnded,
			Outcome: &outcome, Final: true, TaskEnded: true,
		})
	}
	meshtest.Must(b, records.Commit(&changes, time.Now()))
	closeAndServe(b, net, records)
	return net, string(id)
}

// stopAndOpenStore lets a benchmark write records that would take too long to make through the first site's peer.
func stopAndOpenStore(b *testing.B, net *testnet.Net) *store.Store {
	meshtest.Must(b, net.Sites[0].Signal(syscall.SIGTERM))
	<-net.Sites[0].Exited()
	records, err := store.Open(sitedir.Dir(net.Sites[0].Dir).Store())
	meshtest.Must(b, err)
	return records
}

func closeAndServe(b *testing.B, net *testnet.Net, records *store.Store) {
	site := net.Sites[0]
	meshtest.Must(b, records.Close())
	meshtest.Must(b, net.Serve(b.Context(), site))
	// A peer checks its whole store after it has started, which is no part of any request.
	for last := -time.Hour; processorTime(b, site.PID)-last > 10*time.Millisecond; time.Sleep(time.Second) {
		last = processorTime(b, site.PID)
	}
}

// processorTime returns how long the threads of a process have run, in the kernel and outside it.
func processorTime(b *testing.B, pid int) time.Duration {
	const clockOfProcess = 2 // as clock_getcpuclockid(3) makes it
	var spent unix.Timespec
	meshtest.Must(b, unix.ClockGettime(int32(^pid<<3|clockOfProcess), &spent))
	return time.Duration(spent.Nano())
}
