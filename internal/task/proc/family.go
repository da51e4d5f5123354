package proc

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"forage/internal/task/workerwire"

	"golang.org/x/sys/unix"
)

// Family is all that descends from this process. It adopts orphans and reaps every child, so a
// process can have only one, and must start children only through it.
type Family struct {
	footprint Footprint
	stateDir  string
	exits     chan os.Signal
	// adopted lists the children of the main thread, to which the kernel gives every orphan.
	// It is nil if the kernel keeps no such lists.
	adopted *os.File
	cgroups cgroupPool
	janitor janitor

	// mu is locked for starting and for reaping, so that a child's number stays its own meanwhile.
	mu         sync.Mutex
	started    uint64
	live       map[uint64]*Tree   // by the task's part of the mark
	commands   map[int]*Tree      // by the first process, until that is reaped
	orphans    map[int]*Tree      // the task that each orphan was found to belong to, or nil for none
	companions map[int]*Companion // which are also among the orphans
	stuck      map[int]bool       // orphans that did not end when killed
}

// NewFamily makes scratch, for the directories of tasks, and leaves a footprint in stateDir.
func NewFamily(stateDir, scratch string) (*Family, error) {
	self, err := Read(os.Getpid())
	if err != nil {
		return nil, fmt.Errorf("a worker needs /proc; mount it: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	f := &Family{
		footprint: Footprint{
			PID: self.PID, Start: self.Start, Mark: newWorkerMark(), Scratch: scratch, Boot: Boot(), Machine: machine(),
		},
		cgroups:  cgroupPool{maxIdle: min(64, OpenFileLimit()/64)}, // each keeps two descriptors
		stateDir: stateDir, exits: make(chan os.Signal, 1),
		live: map[uint64]*Tree{}, commands: map[int]*Tree{}, orphans: map[int]*Tree{}, stuck: map[int]bool{},
		companions: map[int]*Companion{},
	}
	membership, _ := os.ReadFile("/proc/self/cgroup")
	cgroups := findCgroups(string(membership), "/sys/fs/cgroup", fmt.Sprintf("forage-%d-%d", self.PID, self.Start))
	f.footprint.Cgroups = workerwire.Cgroups(cgroups)
	// The folder is made before the footprint names it, which proves that it is this worker's to remove.
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return nil, fmt.Errorf("%w; give the site a scratch folder that it can write to", err)
	}
	f.footprint.Shortcut = newShortcutName()
	if err := f.footprint.save(stateDir); err != nil {
		return nil, errors.Join(err, os.Remove(scratch))
	}
	f.adopted, _ = os.Open(childrenFile(self.PID, self.PID))
	signal.Notify(f.exits, unix.SIGCHLD)
	go func() {
		for range f.exits {
			f.mu.Lock()
			f.reap()
			f.mu.Unlock()
		}
	}()
	return f, nil
}

// Footprint returns what another process needs to recognise the family's processes.
func (f *Family) Footprint() Footprint { return f.footprint }

// Close removes the scratch folder and the footprint. Every tree must have been ended.
func (f *Family) Close() error {
	f.janitor.mu.Lock()
	f.janitor.dismiss()
	f.janitor.mu.Unlock()
	signal.Stop(f.exits)
	close(f.exits)
	_ = f.adopted.Close()
	for _, c := range f.cgroups.idle {
		c.close()
	}
	Cgroups(f.footprint.Cgroups).remove()
	f.footprint.removeShortcut()
	if err := RemoveAll(f.footprint.Scratch); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(f.stateDir, footprintFile))
}

// Start runs a task's command in a session of its own, forking on the calling thread. The task's
// TMPDIR helps to recognise its orphans.
func (f *Family) Start(program string, args []string, attr *syscall.ProcAttr, tmpdir string, cgroup Entrance) (*Tree, error) {
	attr.Sys.Setsid = true
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started++
	t := &Tree{family: f, mark: mark{f.footprint.Mark, f.footprint.Mark - f.started}, tmpdir: tmpdir, exited: make(chan struct{})}
	var err error
	if t.pid, err = t.fork(program, args, attr, cgroup); err != nil {
		return nil, err
	}
	t.began = time.Now()
	f.live[t.mark.task], f.commands[t.pid] = t, t
	return t, nil
}

// fork starts a process with the task's mark. The caller must hold the family's mu.
func (t *Tree) fork(program string, args []string, attr *syscall.ProcAttr, cgroup Entrance) (int, error) {
	if t.mark.worker != 0 {
		_ = t.mark.apply() // without the mark, the session and TMPDIR still identify the task
	}
	return cgroup.ForkExec(program, args, attr)
}

// Aside lets run start and wait for a child that is no task's. No task starts or ends meanwhile.
func (f *Family) Aside(run func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	run()
}

// The callers of the methods below must hold mu.

func (f *Family) reap() {
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &usage)
		if err != nil || pid <= 0 {
			return
		}
		if t := cmp.Or(f.commands[pid], f.orphans[pid]); t != nil {
			t.use.Add(&usage)
		}
		if t := f.commands[pid]; t != nil {
			t.status = status
			close(t.exited)
		}
		if c := f.companions[pid]; c != nil {
			c.status = status
			close(c.exited)
		}
		delete(f.companions, pid)
		delete(f.commands, pid)
		delete(f.orphans, pid)
		delete(f.stuck, pid)
	}
}

// children lists this process's children, which include every orphan. For most tasks, one call is all that their end costs.
func (f *Family) children() []int {
	if f.adopted != nil {
		if list, err := io.ReadAll(io.NewSectionReader(f.adopted, 0, 1<<30)); err == nil {
			return numbers(strings.Fields(string(list)))
		}
	}
	var pids []int
	for _, child := range scannedChildren()(f.footprint.PID) {
		pids = append(pids, child.PID)
	}
	return pids
}

// orphansOf returns the orphans whose owner is wanted. An orphan of no live task has the owner nil.
func (f *Family) orphansOf(wanted func(owner *Tree) bool) []Process {
	var found []Process
	for _, pid := range f.children() {
		if f.commands[pid] != nil || f.stuck[pid] {
			continue
		}
		owner, known := f.orphans[pid]
		if known && !wanted(owner) {
			continue
		}
		p, err := Read(pid)
		if err != nil {
			p = Process{PID: pid} // /proc may hide a child that is not dumpable
		}
		if !known {
			owner = f.owner(p)
			f.orphans[pid] = owner
		}
		if wanted(owner) {
			found = append(found, p)
		}
	}
	return found
}

func (f *Family) owner(orphan Process) *Tree {
	for _, t := range f.live {
		if t.pid == orphan.Session {
			return t
		}
	}
	m := readMark(orphan.PID)
	if t := f.live[m.task]; t != nil && t.mark == m {
		return t
	}
	tmpdir := orphan.tmpdirBelow(&f.footprint)
	for _, t := range f.live {
		if t.tmpdir == tmpdir {
			return t
		}
	}
	return nil
}
