package proc

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/workerwire"
	"forage/internal/wholefile"
	"forage/internal/wire"
)

const footprintFile = "footprint"

// Footprint is what it takes to recognise a worker's processes and to clean up after it.
type Footprint workerwire.Footprint

// Boot identifies this boot and PID namespace. Two processes can name each other by number only if it is the same for both.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return string(id) + namespace
}

// Network identifies this boot and network namespace. Two processes have the same loopback only if it is the same for both.
func Network() string {
	id, _, _ := strings.Cut(Boot(), "\n")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return id + namespace
}

// machine names this machine across boots. The nodes of a cluster may share an image, and so need their host names too.
func machine() string {
	id, _ := os.ReadFile("/etc/machine-id")
	host, err := os.Hostname()
	if len(id) == 0 || err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(append(id, host...))) // the ID itself is meant to stay on the machine
}

func (f Footprint) save(dir string) error {
	return wholefile.Write(filepath.Join(dir, footprintFile), wire.Marshal(f), 0o600)
}

// LoadFootprint reads what a worker has left in its state directory. It reports false if the worker
// has not begun, or has cleaned up.
func LoadFootprint(dir string) (Footprint, bool, error) {
	data, err := os.ReadFile(filepath.Join(dir, footprintFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Footprint{}, false, err
	}
	if len(data) == 0 { // a power cut can leave an empty file
		return Footprint{}, false, nil
	}
	f, err := wire.Unmarshal[Footprint](data)
	return f, err == nil, err
}

// Covers reports whether a process is the worker or descends from it. When that cannot be told, it reports true.
func (f Footprint) Covers(pid int) bool {
	p, err := Read(pid)
	if err != nil || p.Ended {
		return true
	}
	m := readMark(pid)
	if f.owns(p, m) {
		return true
	}
	for p.Start >= f.Start && p.Parent != 0 {
		if p.PID == f.PID && p.Start == f.Start {
			return true
		}
		parent, err := Read(p.Parent)
		if err != nil || parent.Start > p.Start {
			// The parent has just ended, or /proc hides it. A higher mark is still proof.
			return f.Mark == 0 || m.worker <= f.Mark
		}
		p = parent
	}
	return false
}

// owns recognises a process without regard to its ancestors.
func (f Footprint) owns(p Process, m mark) bool {
	if f.Mark != 0 && m.worker >= f.Mark {
		return m.worker == f.Mark
	}
	return p.Start >= f.Start && p.tmpdirBelow(&f) != ""
}

// Erase ends the processes of a dead worker's tasks, and removes their directories.
func (f Footprint) Erase(ctx context.Context) error {
	for {
		roots := slices.DeleteFunc(all(), func(p Process) bool {
			return p.Ended || p.PID == os.Getpid() || !f.owns(p, readMark(p.PID))
		})
		if len(roots) == 0 {
			// Files that cannot be removed must not keep the worker's tasks from running again.
			_ = RemoveAll(f.Scratch)
			Cgroups(f.Cgroups).remove()
			f.removeShortcut()
			return nil
		}
		for _, p := range withDescendants(roots) {
			if p.PID != os.Getpid() {
				p.Signal(unix.SIGKILL)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("process %d of a task does not end when killed; see what it waits for with ps -l %[1]d", roots[0].PID)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// EraseAbandoned cleans up after this account's workers that were killed on this machine, if they
// kept their footprints in scratch folders that match a pattern. No driver can do that for them.
func EraseAbandoned(ctx context.Context, pattern string) {
	dirs, _ := filepath.Glob(pattern)
	for _, dir := range dirs {
		eraseIfAbandoned(ctx, dir)
	}
}

func eraseIfAbandoned(ctx context.Context, dir string) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return
	}
	// Erasing reads every process of the machine, so workers that start together must not each erase every folder.
	if errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return
	}
	if f, found, _ := LoadFootprint(dir); found && f.Scratch == dir && f.abandoned() {
		_ = f.Erase(ctx) // the next worker tries again
	}
}

// abandoned reports whether the worker ran on this machine, and is dead for certain.
func (f Footprint) abandoned() bool {
	if now := Boot(); f.Boot != now {
		// Within one boot, a worker in another PID namespace may well be alive.
		thisBoot, _, _ := strings.Cut(now, "\n")
		return f.Machine != "" && f.Machine == machine() && !strings.HasPrefix(f.Boot, thisBoot)
	}
	if p, err := Read(f.PID); err == nil {
		return p.Ended || p.Start != f.Start
	}
	return errors.Is(unix.Kill(f.PID, 0), unix.ESRCH) // signal 0 finds a worker that /proc hides
}

// RemoveAll removes a directory even if a task has made parts of it read-only.
func RemoveAll(path string) error {
	if unix.Rmdir(path) == nil || os.RemoveAll(path) == nil {
		return nil
	}
	if parent, err := os.OpenRoot(filepath.Dir(path)); err == nil {
		unlock(parent, filepath.Base(path))
		_ = parent.Close()
	}
	return os.RemoveAll(path)
}

// unlock gives the owner back all rights to a folder and those below it. The removal that follows reports any failure.
func unlock(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	inside, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer inside.Close()
	entries, _ := fs.ReadDir(inside.FS(), ".")
	for _, entry := range entries {
		unlock(inside, entry.Name())
	}
}
