package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"forage/internal/lab/chaos"
	"forage/internal/lab/netns"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
)

func needNamespaces(tb testing.TB) {
	tb.Helper()
	e2e.NotShort(tb, "needs network namespaces")
	if err := netns.Check(tb.Context()); err != nil {
		e2e.Lacking(tb, "cannot cut links: "+err.Error())
	}
}

// chaosRun is `forage testnet chaos` in a folder of its own.
type chaosRun struct {
	*exec.Cmd
	dir            string
	stdout, stderr bytes.Buffer
}

func newChaosRun(tb testing.TB, flags string) *chaosRun {
	r := &chaosRun{dir: filepath.Join(e2e.Dir(tb), "net")}
	args := append([]string{"testnet", "chaos", "--json", "--dir", r.dir}, strings.Fields(flags)...)
	r.Cmd = exec.Command(e2e.Binary(tb), args...)
	r.Stdout, r.Stderr = &r.stdout, &r.stderr
	return r
}

// report runs the command, which must exit with a status.
func (r *chaosRun) report(tb testing.TB, status int) (report chaos.Report) {
	tb.Helper()
	if err := r.Run(); r.ProcessState.ExitCode() != status || json.Unmarshal(r.stdout.Bytes(), &report) != nil {
		tb.Fatalf("%v\n%s\n%s", err, &r.stdout, &r.stderr)
	}
	if _, err := os.Stat(r.dir); (err == nil) != (status != 0) {
		tb.Errorf("after exit status %d, its folder gives %v", status, err)
	}
	r.wantNoProcess(tb)
	return report
}

// wantNoProcess looks for peers by their arguments, and for workers by their directories.
func (r *chaosRun) wantNoProcess(tb testing.TB) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		arguments, _ := os.ReadFile(process + "/cmdline")
		if dir, _ := os.Readlink(process + "/cwd"); strings.Contains(dir+string(arguments), r.dir) {
			tb.Errorf("%s is left behind: %q", process, arguments)
		}
	}
}

func TestChaos(t *testing.T) {
	t.Parallel()
	report := newChaosRun(t, "--sites 4 --jobs 200 --faults 10 --partitions 0 --seed 1").report(t, 0)
	if report.Jobs < 200 || report.FaultCount() != 10 || len(report.Faults) < 4 || report.Fetched == 0 || report.Cancelled == 0 {
		t.Errorf("%+v", report)
	}
	if report.Gangs == 0 || report.Kept == 0 {
		t.Errorf("%+v", report)
	}
	if report.Mounted == 0 {
		e2e.Lacking(t, "no job had a mount, which takes namespaces")
	}
}

func TestEachSiteIsKilledInTurn(t *testing.T) {
	t.Parallel()
	for _, sites := range []int{2, 3} {
		n := strconv.Itoa(sites)
		t.Run(n, func(t *testing.T) {
			t.Parallel()
			report := newChaosRun(t, "--only kill --jobs 90 --seed 1 --sites "+n+" --faults "+n).report(t, 0)
			if len(report.Victims) != sites || report.Faults[chaos.Kill] != sites {
				t.Errorf("%+v", report)
			}
		})
	}
}

func TestHalvesWorkApartAndFindEachOtherAgain(t *testing.T) {
	t.Parallel()
	needNamespaces(t)
	report := newChaosRun(t, "--sites 4 --jobs 120 --only cut --faults 2 --partitions 1 --apart 0s --seed 1").report(t, 0)
	if len(report.Partitions) != 1 || report.Faults[chaos.Cut] != 2 {
		t.Errorf("%+v", report)
	}
}

func TestChaosSaysWhenItCannotCutLinks(t *testing.T) {
	t.Parallel()
	r := newChaosRun(t, "--sites 2 --jobs 60 --faults 2 --seed 1")
	r.Env = append(os.Environ(), "PATH="+t.TempDir())
	report := r.report(t, 0)
	if report.FaultCount() != 2 || report.Faults[chaos.Cut] > 0 || !strings.Contains(r.stderr.String(), "no link was cut") {
		t.Errorf("%+v\n%s", report, &r.stderr)
	}
}

func TestAFailedChaosRunKeepsItsEvidence(t *testing.T) {
	t.Parallel()
	r := newChaosRun(t, "--sites 2 --jobs 5 --faults 0 --only kill --seed 7")
	report := r.report(t, 1)
	ledger, _ := os.ReadFile(filepath.Join(report.Evidence, "ledger"))
	const again = "forage testnet chaos --sites 2 --jobs 5 --faults 0 --partitions 0 --apart 15s --seed 7 --only kill"
	if len(report.Broken) != 1 || !bytes.Contains(ledger, []byte("start ")) || !strings.Contains(r.stderr.String(), again) {
		t.Errorf("%+v\n%s\n%s", report, ledger, &r.stderr)
	}
}

func TestAnInterruptedChaosRunLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newChaosRun(t, "--sites 2 --jobs 2000 --faults 100 --only pause")
	meshtest.Must(t, r.Start())
	defer func() { _ = r.Process.Signal(os.Interrupt) }()
	var ledger string
	meshtest.Await(t, "a peer is paused", func() bool {
		files, _ := filepath.Glob("/proc/" + strconv.Itoa(r.Process.Pid) + "/fd/*")
		for _, file := range files {
			if target, _ := os.Readlink(file); strings.HasPrefix(target, "/dev/shm/") {
				ledger = target
			}
		}
		text, _ := os.ReadFile(ledger)
		return bytes.Contains(text, []byte(" pause "))
	})
	meshtest.Must(t, r.Process.Signal(os.Interrupt))
	if err := r.Wait(); r.ProcessState.ExitCode() != 130 {
		t.Errorf("%v\n%s", err, &r.stderr)
	}
	for _, path := range []string{r.dir, ledger} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left behind", path)
		}
	}
	r.wantNoProcess(t)
}
