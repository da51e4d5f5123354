package jail

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// children is what a warden knows of the commands that it has started. Its mu is locked while one is started, so that none is
// reaped before it is known.
type children struct {
	mu sync.Mutex
	// command is the PID of the task's own command, or 0 between tasks.
	command int
	// companions has the channel on which to report each further command's exit, by PID.
	companions map[int]*channel
}

// serve obeys orders on the confined thread, from which every command must be forked. It returns when the worker has hung up.
func (w *warden) serve() error {
	err := send(w.channel, ready{Roles: w.roles, Found: w.found}, w.handed)
	closeDescriptors(w.handed)
	w.thread, w.companions = unix.Gettid(), map[int]*channel{}
	w.inheritance = readInheritance(w.thread)
	for err == nil {
		var o order
		var fds []int
		if o, fds, err = receive[order](w.channel); err != nil {
			break
		}
		if o.Beside == 0 {
			err = w.startTask(o, fds)
		} else if len(fds) > 0 {
			w.serveBeside(o, newChannel(fds[0]), fds[1:])
		}
	}
	return err
}

// startTask starts a task's own command. The worker hears of one that ends soon only once, which saves both a wake-up.
func (w *warden) startTask(o order, streams []int) error {
	w.mu.Lock()
	answer, handed := w.start(o, streams)
	w.command = answer.Number
	w.mu.Unlock()
	defer closeDescriptors(handed)
	if answer.Number == 0 {
		return send(w.channel, answer, nil)
	}
	began := time.Now()
	if o.Command.Terminal == nil && endsSoon(answer.Number) {
		answer.Exited = new(w.reap())
	}
	answer.Ago = time.Since(began)
	err := send(w.channel, answer, handed)
	if answer.Exited == nil {
		go func() { _ = send(w.channel, w.reap(), nil) }() // a worker that has gone ends the warden
	}
	return err
}

// endsSoon waits a moment for a child to end. It is false on a kernel before 5.3, which has no pidfd.
func endsSoon(pid int) bool {
	const moment = 20 * time.Millisecond
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(process) }()
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, int(moment.Milliseconds()))
	// A child that another process traces may have ended, and yet be impossible to reap.
	var ended unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &ended, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && ended.Signo != 0
}

// serveBeside gives a running task a companion, or gives the worker a socket in the task's network.
func (w *warden) serveBeside(o order, answers *channel, streams []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case o.Beside != w.command: // the jail may hold another task by now
		closeDescriptors(streams)
	case o.SocketFamily != 0:
		if socket, err := unix.Socket(o.SocketFamily, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
			_ = send(answers, started{Problem: err.Error()}, nil)
		} else {
			_ = send(answers, started{}, []int{socket})
			_ = unix.Close(socket)
		}
	default:
		answer, handed := w.start(o, streams)
		_ = send(answers, answer, handed)
		closeDescriptors(handed)
		if answer.Number != 0 {
			w.companions[answer.Number] = answers
			go w.hangUpWith(answers, answer.Number)
			return
		}
	}
	answers.close()
}

// hangUpWith ends a companion when the worker sends anything on its channel.
func (w *warden) hangUpWith(answers *channel, pid int) {
	_, _, _ = receive[order](answers)
	proc.HangUp(func(signal unix.Signal) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.companions[pid] == answers {
			_ = unix.Kill(-pid, signal)
		}
	})
}

// start forks a command, and closes its streams. It returns the answer for the worker, and the descriptors that go with that.
func (w *warden) start(o order, streams []int) (answer started, handed []int) {
	defer closeDescriptors(streams)
	var files []uintptr
	for _, fd := range streams {
		files = append(files, uintptr(fd))
	}
	attr, master, done, err := o.Command.Prepare(files, w.Account.Credential())
	if err != nil {
		return started{Problem: err.Error()}, nil
	}
	if master >= 0 {
		handed = []int{master}
	}
	var pid int
	err = o.Command.Search(func(program string, args []string) (err error) {
		pid, err = w.entrance.ForkExec(program, args, attr)
		return err
	})
	done()
	if err != nil {
		closeDescriptors(handed)
		if notRunnable, isOwnFault := errors.AsType[*proc.NotRunnable](err); isOwnFault {
			return started{Program: notRunnable.Program, Errno: int(notRunnable.Errno)}, nil
		}
		return started{Problem: err.Error()}, nil
	}
	if o.MaxProcesses > 0 { // this fails as Tree.Limit does
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: o.MaxProcesses, Max: o.MaxProcesses}, nil)
	}
	return started{Number: pid}, handed
}

// reap reaps the jail's processes until the task's command is among them, and returns the report of that. Every orphan in a
// jail is its warden's child.
func (w *warden) reap() (report exited) {
	for flags := unix.WALL; ; {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, flags, &usage)
		if pid > 0 {
			report.Use.Add(&usage)
			if w.noteExit(pid, status) {
				report.Status, flags = status, flags|unix.WNOHANG
			}
		} else if pid == 0 || errors.Is(err, unix.ECHILD) {
			report.Alone = err != nil
			break
		}
	}
	report.Denied, report.Changed = w.gate.TakeDenied(), readInheritance(w.thread) != w.inheritance
	return report
}

// noteExit reports whether a process that has been reaped was the task's command.
func (w *warden) noteExit(pid int, status unix.WaitStatus) (wasCommand bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if answers := w.companions[pid]; answers != nil {
		delete(w.companions, pid)
		_ = send(answers, exited{Status: status}, nil) // a worker that has gone ends the warden
		answers.close()
	}
	if pid != w.command {
		return false
	}
	w.command = 0
	return true
}
