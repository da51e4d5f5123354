package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// spareLifetime is how long an empty folder is kept for its user's next task.
const spareLifetime = time.Second

// makeFolders makes the task's folders. Their names are numbers, so the task's home has no say in them. The task owns
// no folder above them, so it cannot put a link in their place.
func (a *attempt) makeFolders() error {
	if a.walls.Jail {
		if err := a.lodge(); err != nil {
			return err
		}
	} else {
		a.work = a.worker.newFolderName()
		a.tmp = a.work + ".tmp"
	}
	if a.Task.Image != "" || a.Task.Checkpoint != nil {
		a.private = a.worker.newFolderName() + ".own"
	}
	a.seen = a.places()
	for _, dir := range a.looseFolders() {
		if a.reusesFolders() && a.worker.spares.take(a.tenant(), dir) {
			continue
		}
		if err := a.makeFolder(dir); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) newFolderName() string {
	return filepath.Join(w.scratch, strconv.FormatUint(w.directories.Add(1), 10))
}

func (a *attempt) makeFolder(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if err == nil && a.account.Credential() != nil {
		err = os.Lchown(dir, a.account.UID, a.account.GID)
	}
	if err != nil {
		return fmt.Errorf("make the task's directory: %w", err)
	}
	return nil
}

// looseFolders are the task's folders that are not part of a lodging.
func (a *attempt) looseFolders() []string {
	folders := []string{a.private}
	if a.lodging == nil {
		folders = append(folders, a.work, a.tmp)
	}
	return slices.DeleteFunc(folders, func(dir string) bool { return dir == "" })
}

func (a *attempt) removeFolders() {
	var err error
	for _, dir := range a.looseFolders() {
		kept := a.reusesFolders() && a.outcome.Succeeded() && len(a.outcome.Warnings) == 0 && a.worker.spares.keep(a.tenant(), dir)
		if !kept {
			err = errors.Join(err, proc.RemoveAll(dir))
		}
	}
	if a.lodging != nil {
		err = errors.Join(err, a.worker.jails.leave(a.lodging))
	}
	if err = errors.Join(err, a.releaseMounts()); err != nil {
		a.warn("the task's directory could not be removed: " + err.Error())
	}
}

// reusesFolders reports whether the task's folders may serve another task. That is safe only if the task is confined,
// and so cannot have handed them to a process that outlives it.
func (a *attempt) reusesFolders() bool { return a.Confined && a.private == "" }

// tenant is one user of one site, under one account here. A folder is only ever reused by the same tenant.
type tenant struct {
	home, owner string
	uid, gid    int
}

func (a *attempt) tenant() tenant { return tenant{a.Home, a.Owner, a.account.UID, a.account.GID} }

// spares are the empty folders of tasks that have ended. They are reused because making and removing a task's two
// folders costs a third as much as starting the task.
type spares struct {
	mu   sync.Mutex
	idle []spare
}

type spare struct {
	tenant tenant
	path   string
	since  time.Time
}

// keep reports whether it has taken a folder for reuse. The caller must remove a folder that is not taken.
func (s *spares) keep(t tenant, dir string) bool {
	if names, untouched := entriesIfUntouched(dir, t); !untouched || len(names) > 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, spare{t, dir, time.Now()})
	return true
}

// entriesIfUntouched lists a folder, if that still has the mode and the owner that it was made with.
func entriesIfUntouched(dir string, t tenant) (names []string, untouched bool) {
	// os.Open would spend five more calls on learning that a folder cannot be polled.
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	f := os.NewFile(uintptr(fd), dir)
	defer f.Close()
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode != unix.S_IFDIR|0o700 || int(stat.Uid) != t.uid || int(stat.Gid) != t.gid {
		return nil, false
	}
	names, err = f.Readdirnames(0)
	return names, err == nil
}

// take reports whether it has moved one of a tenant's folders to dir.
func (s *spares) take(t tenant, dir string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.idle, func(f spare) bool { return f.tenant == t })
	if i < 0 || unix.Rename(s.idle[i].path, dir) != nil {
		return false
	}
	s.idle = slices.Delete(s.idle, i, i+1)
	return true
}

func (s *spares) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.idle) > 0 && time.Since(s.idle[0].since) > spareLifetime {
		_ = proc.RemoveAll(s.idle[0].path) // at worst it goes with the worker
		s.idle = s.idle[1:]
	}
}
