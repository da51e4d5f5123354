package worker

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"forage/internal/peer/pool"
	"forage/internal/task/workerwire"
	"forage/internal/tests/e2e"
	"forage/job"
)

func TestATaskOfSeveralNodesIsRefusedIfTheNetworkIsForbidden(t *testing.T) {
	t.Parallel()
	s, a := newSite(t), command("true")
	a.Apart, a.Policy.NoNetwork = true, true
	expect(t, s.run(a), job.CauseSite, false, 0, "forbids network use")
}

func TestFilesInMemoryCount(t *testing.T) {
	e2e.Need(t, "perl")
	t.Parallel()
	s := newSite(t)
	a := foreign(t, command("perl", "-e",
		`$name = "m"; open F, ">&=", syscall(0 + shift, $name, 0) or die; syswrite F, "x" x 1e6 for 1..40; sleep 600`,
		strconv.Itoa(unix.SYS_MEMFD_CREATE)))
	a.Task.Memory = 20 << 20
	expect(t, s.run(a), job.CauseJob, true, 137, "memory limit of 20M")
}

func TestWithoutACgroupTheAccountsProcessesAreLimited(t *testing.T) {
	t.Parallel()
	if os.Getuid() == 0 {
		t.Skip("this test is only for an ordinary account")
	}
	s := newSite(t)
	if s.footprint().Cgroups.Pids != "" {
		e2e.Lacking(t, "this needs an account that can make no cgroups")
	}
	var own unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NPROC, &own))
	for _, outOfJail := range []bool{false, true} {
		a := foreign(t, script(fmt.Sprintf(`while grep -q '^Max processes.* %d ' /proc/$$/limits; do sleep 0.01; done`, own.Max)))
		a.Policy.ProcessesPerCore, a.Policy.NoNamespaces = 5, outOfJail
		a.Policy.WithoutLandlock = true
		expectSuccess(t, s.run(a), "")
	}
}

// needCgroups returns the worker's cgroups. Root is expected to have them, but most ordinary accounts have none.
func (s *site) needCgroups() workerwire.Cgroups {
	cgroups := s.footprint().Cgroups
	if cgroups.Pids == "" && os.Getuid() != 0 {
		s.t.Skip("this test is only for root, or for an account that may make cgroups")
	}
	if cgroups.Pids == "" {
		e2e.Lacking(s.t, "not even root can make cgroups on this machine")
	}
	return cgroups
}

func TestTheKernelHoldsATaskInACgroup(t *testing.T) {
	e2e.Need(t, "perl")
	t.Parallel()
	s := newSite(t)
	cgroups := s.needCgroups()
	a := foreign(t, command("perl", "-e",
		`for (1..40) { defined($child = fork) or last; $child or sleep(600), exit; $n++ } print $n <= 10`))
	a.Policy.ProcessesPerCore = 10
	o := s.run(a)
	expect(t, o, job.CauseJob, true, 137, "limit of 10 processes")
	if string(o.Stdout.Text) != "1" {
		t.Errorf("printed %q", o.Stdout.Text)
	}
	a = foreign(t, command("dd", "if=/dev/zero", "of=/dev/null", "bs=40M", "count=1"))
	a.Task.Memory = 10 << 20
	expect(t, s.run(a), job.CauseJob, true, 137, "memory limit of 10M")
	a = foreign(t, command("true"))
	a.Task.Memory = 10 << 20
	expectSuccess(t, s.run(a), "")

	s.begin(foreign(t, script("echo; sleep 600")))
	if limits, _ := filepath.Glob(cgroups.Pids + "/*/pids.max"); len(limits) != 2 {
		t.Errorf("the worker has the cgroups %v", limits)
	}
	check(t, syscall.Kill(s.footprint().PID, syscall.SIGKILL))
	eventually(t, "a killed worker's cgroups are removed", func() bool {
		_, memory := os.Stat(cgroups.Memory)
		_, pids := os.Stat(cgroups.Pids)
		return memory != nil && pids != nil
	})
}

// Systemd removes a service's empty cgroups when it restarts that, and the worker lives on.
func TestTasksGetNewCgroupsWhenTheIdleOnesAreRemoved(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cgroups := s.needCgroups()
	expectSuccess(t, s.run(foreign(t, command("true"))), "")
	for _, dir := range []string{cgroups.Memory + "/1", cgroups.Pids + "/1", cgroups.Memory, cgroups.Pids} {
		eventually(t, "the cgroup is empty", func() bool { return !exists(dir) || syscall.Rmdir(dir) == nil })
	}
	o := s.run(foreign(t, command("cat", "/proc/self/cgroup")))
	expect(t, o, job.CauseJob, true, 0, "")
	if !strings.Contains(string(o.Stdout.Text), filepath.Base(cgroups.Pids)+"/2") {
		t.Errorf("the task is in %s", o.Stdout.Text)
	}
}

func TestDeepFoldersHideNothingFromTheDiskLimit(t *testing.T) {
	e2e.Need(t, "perl")
	t.Parallel()
	s := newSite(t)
	a := foreign(t, command("perl", "-e", `mkdir "d" and chdir "d" or die for 1..2100`))
	a.Task.Disk = 1 << 30
	expect(t, s.run(a), job.CauseJob, true, 137, "2048 folders within each other")
}

func TestOnlyAnUntouchedFolderIsReusedAndOnlyByItsUser(t *testing.T) {
	t.Parallel()
	s, me := spares{}, tenant{"home", "ada", os.Getuid(), os.Getgid()}
	folder := func(mode os.FileMode, holds ...string) string {
		dir := filepath.Join(t.TempDir(), "old")
		check(t, os.MkdirAll(filepath.Join(append([]string{dir}, holds...)...), 0o700))
		check(t, os.Chmod(dir, mode))
		return dir
	}
	if s.keep(me, folder(0o700, "left")) || s.keep(me, folder(0o777)) || s.keep(me, folder(0o700|os.ModeSetgid)) {
		t.Error("kept a folder that a task has changed")
	}
	old, next := folder(0o700), filepath.Join(t.TempDir(), "new")
	if !s.keep(me, old) {
		t.Fatal("an empty folder was not kept")
	}
	if s.take(tenant{"home", "bob", me.uid, me.gid}, next) || s.take(tenant{"away", "ada", me.uid, me.gid}, next) {
		t.Error("another user got the folder")
	}
	if !s.take(me, next) || exists(old) || !exists(next) || s.take(me, old) {
		t.Error("the folder did not move exactly once")
	}
}

func TestEachTaskStartsInEmptyFoldersAndNoneIsLeft(t *testing.T) {
	e2e.NotShort(t, "waits for spare folders to expire")
	inAndOutOfJails(t, func(t *testing.T, s *site, foreign func(pool.Assignment) pool.Assignment) {
		for _, then := range []string{"true", "touch f $TMPDIR/f", "chmod 777 . $TMPDIR", "true", "true"} {
			expectSuccess(t, s.run(foreign(script(`ls . $TMPDIR | grep -cx f; stat -Lc %a . $TMPDIR; `+then))), "0\n700\n700\n")
		}
		eventually(t, "only the tools are left", func() bool { return len(must(os.ReadDir(s.footprint().Scratch))) == 1 })
	})
}
