package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/task/workerwire"

	"golang.org/x/sys/unix"
)

// Limits are what the kernel holds a task to.
type Limits struct {
	Memory    int64
	Processes int // threads count too
}

// Cgroups names the folders below which a worker keeps its tasks' cgroups. Under cgroup v2 they are
// the same, and they are empty if the worker may make none.
type Cgroups workerwire.Cgroups

func (c Cgroups) unified() bool { return c.Memory == c.Pids }

func (c Cgroups) folders() []string { return slices.Compact([]string{c.Memory, c.Pids}) }

func (c Cgroups) child(name string) Cgroups {
	return Cgroups{filepath.Join(c.Memory, name), filepath.Join(c.Pids, name)}
}

// findCgroups returns where the worker may make cgroups, given the text of /proc/self/cgroup and the folder in which
// the hierarchies are mounted.
func findCgroups(membership, mounts, name string) Cgroups {
	own := map[string]string{}
	for line := range strings.Lines(membership) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			own[fields[1]] = filepath.Join(mounts, fields[1], fields[2])
		}
	}
	mayWrite := func(dir, file string) bool {
		return dir != "" && unix.Access(filepath.Join(dir, file), unix.W_OK) == nil
	}
	if mayWrite(own["memory"], ".") && mayWrite(own["pids"], ".") {
		return Cgroups{own["memory"], own["pids"]}.child(name)
	}
	// Under v2 a cgroup with processes cannot limit others below it, so tasks go beside the worker's.
	dir := own[""]
	if dir == "" || dir != mounts && boundsItsProcesses(dir) {
		return Cgroups{}
	} else if dir != mounts {
		dir = filepath.Dir(dir)
	}
	offered, _ := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	names := strings.Fields(string(offered))
	if mayWrite(dir, "cgroup.procs") && slices.Contains(names, "memory") && slices.Contains(names, "pids") {
		return Cgroups{dir, dir}.child(name)
	}
	return Cgroups{}
}

// boundsItsProcesses reports whether an admin means a v2 cgroup to contain all that is started in it. That is so if it
// is a service's own or has a limit. Tasks must then not be moved out of it.
func boundsItsProcesses(dir string) bool {
	limits := []string{"memory.max", "memory.high", "cpu.max", "cpuset.cpus", "io.max"}
	return strings.HasSuffix(dir, ".service") || slices.ContainsFunc(limits, func(file string) bool {
		limit, _ := os.ReadFile(filepath.Join(dir, file))
		return len(bytes.TrimSpace(limit)) > 0 && !bytes.HasPrefix(limit, []byte("max"))
	})
}

func set(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func (c Cgroups) make() (err error) {
	for _, dir := range c.folders() {
		err = errors.Join(err, os.Mkdir(dir, 0o755))
	}
	return err
}

// remove removes the cgroups and those below them, as far as it can. It allows a moment for a thread that is still ending.
func (c Cgroups) remove() {
	for _, dir := range c.folders() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if below := filepath.Join(dir, entry.Name()); entry.IsDir() {
				Cgroups{below, below}.remove()
			}
		}
		for try := 0; try < 100 && errors.Is(unix.Rmdir(dir), unix.EBUSY); try++ {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// Cgroup holds one task at a time.
type Cgroup struct {
	Cgroups
	limits                   Limits
	memoryEvents, pidsEvents *os.File
}

func openCgroup(at Cgroups, limits Limits) (*Cgroup, error) {
	c := &Cgroup{Cgroups: at, limits: limits}
	err := at.make()
	open := func(dir, file string, flag int) *os.File {
		f, openErr := os.OpenFile(filepath.Join(dir, file), flag, 0)
		err = errors.Join(err, openErr)
		return f
	}
	size := strconv.FormatInt(limits.Memory, 10)
	memory, swap, swapValue, events := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", size, "memory.oom_control"
	if at.unified() {
		memory, swap, swapValue, events = "memory.max", "memory.swap.max", "0", "memory.events"
		// CLONE_INTO_CGROUP is a little older than this file.
		_, tooOld := os.Stat(filepath.Join(at.Memory, "cgroup.kill"))
		err = errors.Join(err, tooOld)
	}
	c.memoryEvents, c.pidsEvents = open(at.Memory, events, os.O_RDONLY), open(at.Pids, "pids.events", os.O_RDONLY)
	if limits.Memory > 0 {
		err = errors.Join(err, set(at.Memory, memory, size))
		_ = set(at.Memory, swap, swapValue) // the kernel may not count swap
	}
	if limits.Processes > 0 { // one more for the thread that forks, and no more than the kernel accepts
		err = errors.Join(err, set(at.Pids, "pids.max", strconv.Itoa(min(limits.Processes+1, 1<<22))))
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *Cgroup) close() {
	_, _ = c.memoryEvents.Close(), c.pidsEvents.Close()
	c.remove()
}

// Entrance is the open files through which a process is started in a cgroup: the folder under v2, or two lists of threads
// under v1. They can be handed to another process. An empty entrance leads to no cgroup.
type Entrance []*os.File

// OpenEntrance opens that of the cgroup, which may be nil. It takes the worker's own rights to files.
func (c *Cgroup) OpenEntrance() (e Entrance, err error) {
	if c == nil {
		return nil, nil
	}
	paths, flag := []string{c.Memory + "/tasks", c.Pids + "/tasks"}, unix.O_WRONLY
	if c.unified() {
		paths, flag = []string{c.Memory}, unix.O_RDONLY
	}
	for _, path := range paths {
		fd, err := unix.Open(path, flag|unix.O_CLOEXEC, 0) // os.OpenFile would spend more calls on making it pollable
		if err != nil {
			e.Close()
			return nil, c.Explain(fmt.Errorf("open the task's cgroup: %w", err))
		}
		e = append(e, os.NewFile(uintptr(fd), path))
	}
	return e, nil
}

// Close closes the files. The processes that have entered stay in the cgroup.
func (e Entrance) Close() {
	for _, f := range e {
		_ = f.Close()
	}
}

// ForkExec starts a process inside the cgroup. The calling thread must be disposable, since it may stay there.
func (e Entrance) ForkExec(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	if len(e) == 1 {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(e[0].Fd())
		// The kernel judges by the thread's rights to files, which are the task's by now.
		previous, _ := unix.SetfsuidRetUid(os.Geteuid())
		defer func() { _ = unix.Setfsuid(previous) }()
	} else {
		for _, threads := range e {
			if _, err := threads.WriteString("0"); err != nil {
				return 0, fmt.Errorf("enter the task's cgroup: %s", err.Error()) // unwrapped, or its errno would look like exec's
			}
		}
	}
	clock.WithUsualTimers(func() { pid, err = syscall.ForkExec(program, args, attr) })
	return pid, err
}

// Explain replaces the error of a start that failed because the cgroup is gone, which would look like the task's fault.
func (c *Cgroup) Explain(err error) error {
	if err != nil && c.Removed() {
		return errors.New("the task's cgroup has been removed")
	}
	return err
}

// Removed is true of an empty cgroup after systemd has restarted the service above it.
func (c *Cgroup) Removed() bool {
	if c == nil {
		return false
	}
	var first [1]byte
	_, memory := c.memoryEvents.ReadAt(first[:], 0)
	_, pids := c.pidsEvents.ReadAt(first[:], 0)
	return memory != nil || pids != nil
}

// Exceeded reports whether the kernel has killed a process for memory, and whether it has refused to start a new one.
func (c *Cgroup) Exceeded() (memory, processes bool) {
	if c == nil {
		return false, false
	}
	counted := func(events *os.File, label string) bool {
		var text [256]byte
		n, _ := unix.Pread(int(events.Fd()), text[:], 0)
		fields := fieldsAfter(text[:max(n, 0)], label)
		return len(fields) > 0 && fields[0] != "0"
	}
	return counted(c.memoryEvents, "oom_kill "), counted(c.pidsEvents, "max ")
}

// cgroupPool uses cgroups again, since making one costs more than starting a task.
type cgroupPool struct {
	maxIdle int

	mu   sync.Mutex
	made int
	idle []*Cgroup
}

// Cgroup returns one for a task, to be given back with Recycle, or nil if the worker can make none.
func (f *Family) Cgroup(limits Limits) *Cgroup {
	p, top := &f.cgroups, Cgroups(f.footprint.Cgroups)
	if top == (Cgroups{}) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.idle, func(c *Cgroup) bool { return c.limits == limits }); i >= 0 {
		c := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		if !c.Removed() {
			return c
		}
		c.close()
	}
	// The top one may have been removed too. Whatever fails here shows below.
	_ = top.make()
	p.made++
	if top.unified() {
		for _, dir := range [...]string{filepath.Dir(top.Memory), top.Memory} {
			_ = set(dir, "cgroup.subtree_control", "+memory +pids")
		}
	}
	c, _ := openCgroup(top.child(strconv.Itoa(p.made)), limits) // the task is polled in any case
	return c
}

// Recycle takes a cgroup back. One that is spoiled has counted an exceeded limit, or still holds a process.
func (f *Family) Recycle(c *Cgroup, spoiled bool) {
	if p := &f.cgroups; c != nil && !spoiled {
		p.mu.Lock()
		p.idle = append(p.idle, c)
		c = nil // from here on, c is the cgroup to close, if any
		if len(p.idle) > p.maxIdle {
			c, p.idle = p.idle[0], p.idle[1:]
		}
		p.mu.Unlock()
	}
	if c != nil {
		c.close()
	}
}
