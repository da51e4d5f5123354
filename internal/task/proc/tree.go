package proc

import (
	"fmt"
	"slices"
	"time"

	"forage/internal/clock"

	"golang.org/x/sys/unix"
)

// KillPatience is how long a killed process may take to end, as when it frees much memory.
const KillPatience = time.Minute

// Tree is the processes of one task.
type Tree struct {
	family *Family
	pid    int // of the command, and so of its session
	began  time.Time
	mark   mark
	tmpdir string
	exited chan struct{}
	status unix.WaitStatus
	use    Use // under the family's mu
}

// PID returns the number that the command has, or had.
func (t *Tree) PID() int { return t.pid }

// Began returns when the command was started.
func (t *Tree) Began() time.Time { return t.began }

// Exited is closed when the command itself has ended.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// Status waits for the command, and tells how it ended.
func (t *Tree) Status() unix.WaitStatus {
	<-t.exited
	return t.status
}

// Use returns what the processes have used that have been reaped so far.
func (t *Tree) Use() Use {
	t.family.mu.Lock()
	defer t.family.mu.Unlock()
	return t.use
}

// Processes returns the task's living processes.
func (t *Tree) Processes() []Process {
	f := t.family
	f.mu.Lock()
	// The command is read before the orphans are listed. In the other order, a command that exits in between would
	// count as ended while its children, which are orphans by then, were missing from the list.
	var roots []Process
	if f.commands[t.pid] == t {
		if p, err := Read(t.pid); err == nil {
			roots = append(roots, p)
		}
	}
	roots = append(roots, f.orphansOf(func(owner *Tree) bool { return owner == t })...)
	f.mu.Unlock()
	return slices.DeleteFunc(withDescendants(roots), func(p Process) bool { return p.Ended })
}

// Limit lowers a resource limit of the command, for it and what it starts from now on.
func (t *Tree) Limit(resource int, value uint64) {
	t.whileUnreaped(func() {
		// This fails if the limit is lower already, or root lacks CAP_SYS_RESOURCE. Polling remains.
		_ = unix.Prlimit(t.pid, resource, &unix.Rlimit{Cur: value, Max: value}, nil)
	})
}

// whileUnreaped calls run unless the command has been reaped. Inside run, t.pid is certain to name the command.
func (t *Tree) whileUnreaped(run func()) {
	t.family.mu.Lock()
	defer t.family.mu.Unlock()
	if t.family.commands[t.pid] == t {
		run()
	}
}

// Kill kills the command alone.
func (t *Tree) Kill() { t.whileUnreaped(func() { _ = unix.Kill(t.pid, unix.SIGKILL) }) }

// Signal signals each of the task's processes once.
func (t *Tree) Signal(signal unix.Signal) {
	others := t.Processes()
	// The group goes first, and at one stroke, so that a script cannot go on to its next line.
	group := false
	t.whileUnreaped(func() { group = unix.Kill(-t.pid, signal) == nil })
	for _, p := range others {
		if !group || p.Group != t.pid {
			p.Signal(signal)
		}
	}
}

// End waits for the command, and kills what it has left behind, along with any orphan that belongs
// to no live task. It returns once they are gone.
func (t *Tree) End() error {
	<-t.exited
	deadline := time.Now().Add(KillPatience)
	backoff := clock.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for {
		done, err := t.killOrphans(time.Now().After(deadline))
		if done {
			return err
		}
		time.Sleep(backoff.Next())
	}
}

// killOrphans kills the task's orphans, and is done when it finds none. Any process that remained of the task would
// descend from an orphan.
func (t *Tree) killOrphans(lastTry bool) (done bool, err error) {
	f := t.family
	f.mu.Lock()
	defer f.mu.Unlock()
	orphans := f.orphansOf(func(owner *Tree) bool { return owner == t || owner == nil || f.live[owner.mark.task] == nil })
	if len(orphans) > 0 {
		doomed := withDescendants(orphans)
		for _, p := range orphans {
			// An unreaped child pins its own number and its group's, and that group lies in a
			// task's session. Killing it catches a process that forks faster than it can be listed.
			if group, err := unix.Getpgid(p.PID); err == nil && group > 1 && group != unix.Getpgrp() {
				_ = unix.Kill(-group, unix.SIGKILL)
			}
			_ = unix.Kill(p.PID, unix.SIGKILL)
		}
		for _, p := range doomed {
			p.Signal(unix.SIGKILL)
		}
		if !lastTry {
			return false, nil
		}
		for _, p := range orphans {
			f.stuck[p.PID] = true
		}
		err = fmt.Errorf("process %d did not end when killed; tell the site's admin", orphans[0].PID)
	}
	delete(f.live, t.mark.task)
	return true, err
}
