package proc

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// HangUpGrace is how long a companion may outlast its SIGHUP.
const HangUpGrace = 3 * time.Second

// ErrEnded refuses a companion for a task whose command has exited.
var ErrEnded = errors.New("the task has ended")

// Companion is a further command that runs inside a task. It counts among the task's processes, and ends with them.
type Companion struct {
	family *Family
	pid    int
	exited chan struct{}
	status unix.WaitStatus
}

// StartCompanion runs a command as part of the task, forking on the calling thread.
func (t *Tree) StartCompanion(program string, args []string, attr *syscall.ProcAttr, cgroup Entrance) (*Companion, error) {
	f := t.family
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.commands[t.pid] != t {
		return nil, ErrEnded
	}
	pid, err := t.fork(program, args, attr, cgroup)
	if err != nil {
		return nil, err
	}
	c := &Companion{family: f, pid: pid, exited: make(chan struct{})}
	f.orphans[pid], f.companions[pid] = t, c
	return c, nil
}

// Status waits for the command, and tells how it ended.
func (c *Companion) Status() unix.WaitStatus {
	<-c.exited
	return c.status
}

// Limit is like Tree.Limit.
func (c *Companion) Limit(resource int, value uint64) {
	c.whileUnreaped(func() { _ = unix.Prlimit(c.pid, resource, &unix.Rlimit{Cur: value, Max: value}, nil) })
}

func (c *Companion) whileUnreaped(run func()) {
	c.family.mu.Lock()
	defer c.family.mu.Unlock()
	if c.family.companions[c.pid] == c {
		run()
	}
}

// HangUp ends the command, unless it has ended.
func (c *Companion) HangUp() {
	HangUp(func(signal unix.Signal) { c.whileUnreaped(func() { _ = unix.Kill(-c.pid, signal) }) })
}

// HangUp sends SIGHUP now, and SIGKILL after HangUpGrace.
func HangUp(send func(unix.Signal)) {
	send(unix.SIGHUP)
	time.AfterFunc(HangUpGrace, func() { send(unix.SIGKILL) })
}
