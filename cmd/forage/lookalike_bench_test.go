package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/internal/lab/batchrig/rigtest"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/task/account"
	"forage/internal/tests/e2e"
	"forage/job"
	"forage/scheduling"
	"forage/testnet"
)

// lookAlikes returns a function that makes shell commands which run in a folder, with the first site's look-alikes.
func lookAlikes(b *testing.B, net *testnet.Net, folder string) func(line string) *exec.Cmd {
	b.Setenv("XDG_STATE_HOME", e2e.Dir(b))
	commands := strings.TrimSpace(forage(b, net, "slurm-commands"))
	forage(b, net, "mounts", "add", folder+":rw")
	return func(line string) *exec.Cmd {
		command := exec.Command("/bin/sh", "-c", "exec "+line)
		command.Dir, command.Env = folder, []string{"PATH=" + commands + ":/usr/bin:/bin", "HOME=" + os.Getenv("XDG_STATE_HOME")}
		return command
	}
}

// Whole commands, in a project of 1,000 files, at a site with 100,000 jobs that have ended or that wait.
func BenchmarkLookAlikesAmong100000Jobs(b *testing.B) {
	for _, state := range []job.State{job.Succeeded, job.Waiting} {
		b.Run(string(state), func(b *testing.B) {
			net, folder := siteWithJobs(b, 100_000, state), e2e.Dir(b)
			for i := range 1000 {
				meshtest.Must(b, os.WriteFile(filepath.Join(folder, fmt.Sprint("file", i)), nil, 0o644))
			}
			shell := lookAlikes(b, net, folder)
			measure := func(unit, line, want string, count int) {
				var times []time.Duration
				for range count {
					began := time.Now()
					if output, err := shell(line).CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
						b.Fatalf("%s: %v: %.500s", line, err, output)
					}
					times = append(times, time.Since(began))
				}
				slices.Sort(times)
				b.ReportMetric(times[count/2].Seconds()*1000, unit+"-ms")
			}
			for b.Loop() {
				measure("sbatch", "sbatch --hold -J mine --wrap 'wc file1'", "Submitted", 21)
				measure("squeue-job", "squeue -j 100001", "mine", 21)
				measure("squeue-name", "squeue --name mine", "mine", 21)
				measure("sacct-job", "sacct -j 50000", "step", 21)
				measure("squeue-all", "squeue --noheader -o '%i %t' -t all --me", "100001 PD", 5)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// siteWithJobs starts a home whose jobs were submitted an hour ago, each with a kilobyte of variables. Those that wait are held.
func siteWithJobs(b *testing.B, count int, state job.State) *testnet.Net {
	net := federation(b, 1, 2)
	records := stopAndOpenStore(b, net)
	spec := job.Spec{Name: "step", Command: []string{"./wrap"}, Needs: job.Needs{Nodes: 1, Time: time.Hour}}
	spec.Cores, spec.Dialect, spec.Env = 1, job.Slurm, slices.Repeat([]string{"VARIABLE=" + strings.Repeat("x", 41)}, 20)
	var changes scheduling.Changes
	for range count {
		j := &scheduling.Job{ID: job.NewID(), Seq: records.TakeNumbers(1), Shape: spec.Shape(account.UserName(os.Getuid())), Spec: spec}
		tally := scheduling.Tally{Job: j.ID, State: state, HeldByOwner: true}
		if state.Ended() {
			tally = scheduling.Tally{Job: j.ID, State: state, Bound: 1, Succeeded: 1}
			changes.Attempts = append(changes.Attempts, scheduling.Attempt{
				ID: job.AttemptID{Job: j.ID, Number: 1}, Lender: scheduling.SiteID(net.Sites[1].ID), Phase: job.PhaseEnded,
				Outcome: &job.Outcome{Cause: job.CauseJob, Started: true, Ran: time.Second}, Final: true, TaskEnded: true,
			})
		}
		changes.Jobs, changes.Tallies = append(changes.Jobs, j), append(changes.Tallies, tally)
	}
	meshtest.Must(b, records.Commit(&changes, time.Now().Add(-time.Hour)))
	closeAndServe(b, net, records)
	return net
}

const snakefile = `
rule all:
    input: expand("out/{n}.second", n=range(100))

rule first:
    output: "out/{n}.first"
    shell: "echo {wildcards.n} >{output}"

rule second:
    input: "out/{n}.first"
    output: "out/{n}.second"
    shell: "wc {input} >{output}"
`

// The same workflow on four slots: of a Slurm with its default timers, of one with short timers, and of two lenders.
func BenchmarkSnakemakeOf200Steps(b *testing.B) {
	e2e.Need(b, "snakemake")
	const line = "snakemake --jobs 100 --cluster 'sbatch --mem=500 -t 10 -o logs/%j.out' --max-jobs-per-second 100"
	run := func(b *testing.B, command func(folder string) *exec.Cmd) {
		for b.Loop() {
			b.StopTimer()
			folder := rigtest.OpenDir(b)
			meshtest.Must(b, os.WriteFile(filepath.Join(folder, "Snakefile"), []byte(snakefile), 0o644))
			meshtest.Must(b, os.Mkdir(filepath.Join(folder, "logs"), 0o755))
			snakemake := command(folder)
			b.StartTimer()
			output, err := snakemake.CombinedOutput()
			if results, _ := filepath.Glob(filepath.Join(folder, "out", "*.second")); err != nil || len(results) != 100 {
				b.Fatalf("%d results: %v: %s", len(results), err, output[max(len(output)-3000, 0):])
			}
		}
	}
	for name, isTuned := range map[string]bool{"slurm": false, "tuned-slurm": true} {
		b.Run(name, func(b *testing.B) {
			cluster := rigtest.Slurm(b, rigtest.Options{Cores: 4, Tuned: isTuned})
			run(b, func(folder string) *exec.Cmd {
				return cluster.Command("", "sh", "-c", `cd "$0" && HOME=$0 exec `+line, folder)
			})
		})
	}
	b.Run("forage", func(b *testing.B) {
		net := federation(b, 2, 2)
		run(b, func(folder string) *exec.Cmd { return lookAlikes(b, net, folder)(line) })
	})
}
