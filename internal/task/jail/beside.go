package jail

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// Companion is a further command that runs inside a task. Its methods mean the same as those of proc.Companion.
type Companion struct{ answers *channel }

// ask gives the warden an order beside the running task, with a channel of its own for the answers.
func (t *Task) ask(o order, streams []uintptr) (*channel, started, []int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, started{}, nil, err
	}
	answers := newChannel(ends[0])
	o.Beside = t.number
	err = t.jail.order(o, append([]uintptr{uintptr(ends[1])}, streams...))
	_ = unix.Close(ends[1])
	var answer started
	var fds []int
	if err == nil {
		answer, fds, err = receive[started](answers)
	}
	if err != nil {
		err = proc.ErrEnded
	} else if answer.Problem != "" {
		err = errors.New(answer.Problem)
	}
	if err != nil {
		answers.close()
	}
	return answers, answer, fds, err
}

// StartCompanion runs a command within the task's walls. It also returns the master of the command's terminal, or -1.
func (t *Task) StartCompanion(command proc.Command, streams []uintptr, maxProcesses uint64) (*Companion, int, error) {
	answers, answer, fds, err := t.ask(order{Command: command, MaxProcesses: maxProcesses}, streams)
	if err != nil {
		return nil, -1, err
	} else if answer.Number == 0 {
		answers.close()
		return nil, -1, &proc.NotRunnable{Program: answer.Program, Errno: unix.Errno(answer.Errno)}
	}
	return &Companion{answers}, append(fds, -1)[0], nil
}

// Status waits for the command, and tells how it ended.
func (c *Companion) Status() unix.WaitStatus {
	defer c.answers.close()
	report, _, err := receive[exited](c.answers)
	if err != nil { // it has gone with the jail
		return unix.WaitStatus(unix.SIGKILL)
	}
	return report.Status
}

// HangUp ends the command, unless it has ended.
func (c *Companion) HangUp() { _ = send(c.answers, order{}, nil) } // this fails once it has ended

// Socket returns a new TCP socket in the task's network.
func (t *Task) Socket(family int) (*os.File, error) {
	answers, _, fds, err := t.ask(order{SocketFamily: family}, nil)
	if err != nil {
		return nil, err
	}
	answers.close()
	if len(fds) == 0 {
		return nil, errors.New("the worker has too many files open")
	}
	return asFiles(fds)[0], nil
}

// WardenPID names a process whose network is the task's.
func (t *Task) WardenPID() int { return t.jail.warden.PID() }
