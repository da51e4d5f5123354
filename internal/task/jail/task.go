package jail

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// ErrWardenEnded says that a task was killed with its jail, through no fault of its own.
var ErrWardenEnded = errors.New("the warden of the task's namespaces was killed, and the task with it")

// Task is the processes of a task in a jail. Its methods mean the same as those of proc.Tree.
type Task struct {
	jail *Jail
	// number is the command's PID inside the jail.
	number int
	began  time.Time
	// Master is that of the command's terminal, or -1. It is the caller's to close.
	Master int
	// exited is closed once report and lost are set.
	exited chan struct{}
	report exited
	lost   bool
}

func (t *Task) await() {
	defer close(t.exited)
	var err error
	if t.report, _, err = receive[exited](t.jail.channel); err != nil {
		t.report, t.lost = exited{Status: unix.WaitStatus(unix.SIGKILL)}, true
	}
}

// Began returns when the command was started.
func (t *Task) Began() time.Time { return t.began }

// Exited is closed when the command itself has ended.
func (t *Task) Exited() <-chan struct{} { return t.exited }

// Status waits for the command, and tells how it ended.
func (t *Task) Status() unix.WaitStatus {
	<-t.exited
	return t.report.Status
}

// Use waits for the command, and returns what the processes had used that had ended by then.
func (t *Task) Use() proc.Use {
	<-t.exited
	return t.report.Use
}

// Lost waits for the command, and returns ErrWardenEnded if its Status is not its own doing.
func (t *Task) Lost() error {
	<-t.exited
	if t.lost {
		return ErrWardenEnded
	}
	return nil
}

// Denied waits for the command, and returns the first address or name that the task was kept from, or "".
func (t *Task) Denied() string {
	<-t.exited
	return cmp.Or(t.report.Denied, t.jail.gate.TakeDenied())
}

// Processes returns the task's living processes.
func (t *Task) Processes() []proc.Process {
	select {
	case <-t.exited:
		if t.report.Alone { // the jail may hold another task by now
			return nil
		}
	default:
	}
	list := func() []proc.Process {
		return slices.DeleteFunc(t.jail.warden.Processes(), func(p proc.Process) bool { return p.PID == t.jail.warden.PID() })
	}
	if processes := list(); len(processes) > 0 {
		return processes
	}
	return list() // a child is missed if its parent exits, and hands it to the warden, while the list is made
}

// command returns the process that the task began with, if that is among the processes.
func (t *Task) command(processes []proc.Process) (proc.Process, bool) {
	for _, p := range processes {
		if p.Parent == t.jail.warden.PID() && slices.Equal(p.Numbers(), []int{t.number}) {
			return p, true
		}
	}
	return proc.Process{}, false
}

// Running reports whether the command itself has yet to exit. Unlike Exited, it never lags.
func (t *Task) Running() bool {
	_, found := t.command(t.Processes())
	return found
}

// Signal signals each of the task's processes once.
func (t *Task) Signal(signal unix.Signal) {
	processes := t.Processes()
	// The group goes first, and at one stroke, so that a script cannot go on to its next line.
	command, found := t.command(processes)
	group := found && unix.Kill(-command.PID, signal) == nil
	for _, p := range processes {
		if !group || p.Group != command.PID {
			p.Signal(signal)
		}
	}
}

// End waits for the command. If that has left a process behind or changed the warden, End closes the jail, and returns
// once the processes are gone.
func (t *Task) End() error {
	<-t.exited
	if t.report.Alone && !t.report.Changed {
		return nil
	}
	return t.jail.Close()
}
