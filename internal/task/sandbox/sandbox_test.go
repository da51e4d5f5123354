package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// guest is the account that another site's task would get.
func guest() *Account {
	if os.Getuid() == 0 {
		return must(LookupAccount("nobody"))
	}
	return must(LookupAccount(""))
}

// openFolder is one that permissions alone would let any account use.
func openFolder(t *testing.T, folders ...string) string {
	defer unix.Umask(unix.Umask(0))
	dir := must(os.MkdirTemp("/tmp", "sandbox"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	err := os.Chmod(dir, 0o777)
	for _, name := range folders {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, name), 0o777), os.WriteFile(filepath.Join(dir, name, "f"), nil, 0o666))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestConfinement(t *testing.T) { onEachKernel(t, testConfinement) }

func testConfinement(t *testing.T, s *kernel) {
	dir := openFolder(t, "other", "system/lib", "system/var/site/task", "system/var/site")
	site, own, shm := dir+"/system/var/site", dir+"/system/var/site/task", "/dev/shm/"+filepath.Base(dir)
	defer func(paths []string) { SystemPaths = paths }(SystemPaths)
	SystemPaths = append(slices.Clone(SystemPaths), dir+"/system")
	if err := os.Symlink(site, dir+"/system/alias"); err != nil {
		t.Fatal(err)
	}
	s.hidden = []string{dir + "/system/alias"}

	read := func(path string) error { _, err := os.ReadFile(path); return err }
	list := func(path string) error { _, err := os.ReadDir(path); return err }
	write := func(path string) error { return os.WriteFile(path, nil, 0o600) }
	type probe struct {
		do      func(string) error
		path    string
		allowed bool
	}
	probes := []probe{
		{read, "/etc/passwd", true},
		{read, dir + "/system/lib/f", true},
		{write, "/dev/null", true},
		{write, own + "/new", true},
		{list, own, true},
		{write, shm, false},
		{write, dir + "/system/lib/f", false},
		{read, dir + "/other/f", false},
		{write, dir + "/new", false},
		{read, site + "/f", false},
		{read, dir + "/system/alias/f", false},
		{list, site, false},
		{list, "/tmp", false},
		{list, "/dev/shm", false},
	}
	neighbour := exec.Command("sleep", "600")
	if err := neighbour.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = neighbour.Process.Kill(), neighbour.Wait() }()
	signal := func(string) error { // unix.Kill would keep Go's scheduler from running the guard
		if _, _, errno := unix.Syscall(unix.SYS_KILL, uintptr(neighbour.Process.Pid), 0, 0); errno != 0 {
			return errno
		}
		return nil
	}
	probes = append(probes,
		probe{signal, "a signal", false},
		probe{read, fmt.Sprintf("/proc/%d/environ", neighbour.Process.Pid), false})

	c := s.confinement(t, workerwire.Policy{}, own)
	c.Processes = func() []proc.Process { return nil }
	err := s.Confine(guest(), c, func() error {
		for _, p := range probes {
			if err := p.do(p.path); (err == nil) != p.allowed || err != nil && !errors.Is(err, os.ErrPermission) {
				t.Errorf("%s: allowed is %v, and the error %v", p.path, p.allowed, err)
			}
		}
		return nil
	})
	if err = errors.Join(err, read(site+"/f")); err != nil {
		t.Errorf("outside the sandbox: %v", err)
	}
}

func TestDoHasOnlyTheAccountsRights(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can act as another account")
	}
	private := filepath.Join(openFolder(t), "private")
	if err := os.WriteFile(private, nil, 0o660); err != nil {
		t.Fatal(err)
	}
	read := func() error { _, err := os.ReadFile(private); return err }
	for range 100 {
		if inside, outside := guest().Do(read), read(); !errors.Is(inside, os.ErrPermission) || outside != nil {
			t.Fatalf("as the account: %v; as root: %v", inside, outside)
		}
	}
}

// To collect garbage, a thread stops all goroutines, the guard too, and signals the threads that are busy.
func TestTheConfinedThreadCanCollectGarbage(t *testing.T) {
	k := imitate(t, signalsABI-1)
	var done atomic.Bool
	defer done.Store(true)
	go func() {
		for !done.Load() {
			runtime.KeepAlive(k)
		}
	}()
	err := k.Confine(guest(), k.confinement(t, workerwire.Policy{}, openFolder(t)), func() error {
		for range 20 {
			runtime.GC()
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}
