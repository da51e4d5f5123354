package main

import (
	"cmp"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/tests/e2e"
)

func TestFullDisks(t *testing.T) { runWithSmallDisk(t, "", "testdata/disks/*.txtar") }

func TestFillingADisk(t *testing.T) {
	t.Parallel()
	for _, account := range []string{"", "daemon"} {
		t.Run(cmp.Or(account, "root"), func(t *testing.T) { runWithSmallDisk(t, account, "testdata/filling/*.txtar") })
	}
}

// runWithSmallDisk gives scripts a real file system of 128 MiB at $WORK/disk, to fill.
func runWithSmallDisk(t *testing.T, account, pattern string) {
	t.Parallel()
	e2e.NotShort(t, "mounts a file system")
	probe := t.TempDir()
	if err := syscall.Mount("tmpfs", probe, "tmpfs", 0, ""); err != nil {
		e2e.Lacking(t, "mounting a small file system needs root: "+err.Error())
	}
	_ = syscall.Unmount(probe, 0)
	files, _ := filepath.Glob(pattern)
	e2e.Scripts{Files: files, Account: account, Setup: func(env *testscript.Env) error {
		disk := filepath.Join(env.WorkDir, "disk")
		if err := os.Mkdir(disk, 0o755); err != nil {
			return err
		}
		env.Defer(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
		return syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=128m,mode=755")
	}}.Run(t)
}
