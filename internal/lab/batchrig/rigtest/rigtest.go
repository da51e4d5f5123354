// Package rigtest gives a test a batch system that stops when it ends. The test is skipped if the
// system is missing, or fails if FORAGE_REQUIRE_BATCH is set.
package rigtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"forage/internal/lab/batchrig"
)

// Options describe a cluster.
type Options = batchrig.Options

// Cluster is a running batch system.
type Cluster struct{ batchrig.Cluster }

// Slurm is batchrig.Slurm for a test.
func Slurm(t testing.TB, o Options) *Cluster { return start(t, batchrig.Slurm, o) }

// HTCondor is batchrig.HTCondor for a test.
func HTCondor(t testing.TB, o Options) *Cluster { return start(t, batchrig.HTCondor, o) }

// GridEngine is batchrig.GridEngine for a test.
func GridEngine(t testing.TB, o Options) *Cluster { return start(t, batchrig.GridEngine, o) }

func start(t testing.TB, system func(Options) (*batchrig.Cluster, error), o Options) *Cluster {
	t.Helper()
	c, err := system(o)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			showLogs(t, c.Dir)
		}
		check(t, c.Stop())
	})
	return &Cluster{*c}
}

// showLogs gives the batch system's side of a failure, which is removed with its folder.
func showLogs(t testing.TB, dir string) {
	const most = 8 << 10
	for _, pattern := range []string{"slurm*.log", "log/SchedLog", "log/StartLog", "qmaster/messages", "execd/*/messages", "default/common/accounting"} {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			t.Logf("the end of %s:\n%s", path, text[max(0, len(text)-most):])
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, batchrig.ErrUnavailable) && os.Getenv("FORAGE_REQUIRE_BATCH") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}

// Run runs a command as the caller, who is the cluster's admin, and returns its output.
func (c *Cluster) Run(t testing.TB, args ...string) string {
	t.Helper()
	return run(t, c.Command("", args...))
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

// Need skips a test, as for a missing batch system, unless the programs are on PATH.
func Need(t testing.TB, what string, programs ...string) {
	t.Helper()
	check(t, batchrig.Find(what, programs...))
}

// NeedRoot skips a test, as for a missing batch system, unless root runs it.
func NeedRoot(t testing.TB, what string) {
	t.Helper()
	if os.Geteuid() != 0 {
		check(t, fmt.Errorf("%w: %s needs root", batchrig.ErrUnavailable, what))
	}
}

// OpenDir is batchrig.OpenDir for a test.
func OpenDir(t testing.TB) string {
	t.Helper()
	dir, err := batchrig.OpenDir()
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
