// Package rigtest gives a test a private batch system, which stops when the test ends. It can also make accounts and
// sudoers rules for the length of a test. If something that it needs is missing, the test ends as in e2e.Lacking.
// Under -short the test is skipped.
package rigtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"forage/internal/lab/batchrig"
	"forage/internal/tests/e2e"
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
	e2e.NotShort(t, "starts a batch system")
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

// showLogs copies the ends of the batch system's logs into a failed test's log, before their folder is removed.
func showLogs(t testing.TB, dir string) {
	const most = 8 << 10
	for _, pattern := range []string{
		"slurm*.log", "log/SchedLog", "log/StartLog", "qmaster/messages", "execd/*/messages", "default/common/accounting",
	} {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			t.Logf("the end of %s:\n%s", path, text[max(0, len(text)-most):])
		}
	}
}

// check ends the test if there is an error. Only a system that is unavailable can lead to a skip.
func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, batchrig.ErrUnavailable) {
		e2e.Lacking(t, err.Error())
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

// Need ends a test as in e2e.Lacking, unless the programs are on PATH.
func Need(t testing.TB, what string, programs ...string) {
	t.Helper()
	e2e.NotShort(t, "needs "+what)
	check(t, batchrig.Find(what, programs...))
}

// NeedRoot ends a test as in e2e.Lacking, unless root runs it.
func NeedRoot(t testing.TB, what string) {
	t.Helper()
	e2e.NotShort(t, "needs root")
	e2e.NeedRoot(t, what)
}

// OpenDir is batchrig.OpenDir for a test.
func OpenDir(t testing.TB) string {
	t.Helper()
	dir, err := batchrig.OpenDir()
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
