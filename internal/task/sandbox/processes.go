package sandbox

import (
	"errors"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// processFilters keeps a task that can see other processes from acting on them.
func processFilters(w *Walls) map[uint32]program {
	if !w.Guard {
		return settingFilters(fail(unix.EPERM))
	}
	calls := settingFilters(ask)
	if w.Landlock < signalsABI {
		maps.Copy(calls, signalFilters())
	}
	return calls
}

// settingFilters covers the calls that change a process's priority, processors or limits.
func settingFilters(others program) map[uint32]program {
	const ioprioProcess = 1
	self := low(0).is(0, allow, others)
	oneProcess := func(kind uint32) program { return low(0).is(kind, low(1).is(0, allow, others), fail(unix.EPERM)) }
	return map[uint32]program{
		unix.SYS_PRLIMIT64: self, unix.SYS_SCHED_SETAFFINITY: self, unix.SYS_SCHED_SETATTR: self,
		unix.SYS_SCHED_SETPARAM: self, unix.SYS_SCHED_SETSCHEDULER: self,
		unix.SYS_SETPRIORITY: oneProcess(unix.PRIO_PROCESS), unix.SYS_IOPRIO_SET: oneProcess(ioprioProcess),
	}
}

// signalFilters covers every way to send a signal, or to have the kernel send one.
func signalFilters() map[uint32]program {
	const setOwner = 0x8901 // FIOSETOWN
	denied := fail(unix.EPERM)
	// The thread that forks a task is under the filter too. If it begins a garbage collection, it sends this signal to
	// the worker's other threads while the guard is stopped, and so must not wait for that. The signal does no harm.
	preempts := low(0).is(uint32(os.Getpid()), low(2).is(uint32(unix.SIGURG), allow, ask), ask)
	return map[uint32]program{
		unix.SYS_KILL: low(0).is(0, allow, ask), unix.SYS_TKILL: ask, unix.SYS_TGKILL: preempts,
		unix.SYS_RT_SIGQUEUEINFO: ask, unix.SYS_RT_TGSIGQUEUEINFO: ask, unix.SYS_PIDFD_SEND_SIGNAL: fail(unix.ENOSYS),
		unix.SYS_FCNTL: low(1).is(unix.F_SETOWN, ask, low(1).is(unix.F_SETOWN_EX, denied, allow)),
		unix.SYS_IOCTL: low(1).is(setOwner, denied, low(1).is(unix.SIOCSPGRP, denied, allow)),
	}
}

// aimAtProcess judges a call of settingFilters or signalFilters. The call proceeds if the thread, process or group that
// it names is the task's own.
func (r *request) aimAtProcess() answer {
	target := r.integer(map[uint32]int{unix.SYS_SETPRIORITY: 1, unix.SYS_IOPRIO_SET: 1, unix.SYS_FCNTL: 2}[r.number])
	if target == 0 || proc.SameProcess(int(r.thread), target) {
		return proceed
	}
	if target != -1 && slices.ContainsFunc(r.Processes(), func(p proc.Process) bool {
		return p.Group == -target || proc.SameProcess(p.PID, target)
	}) {
		return proceed
	}
	// A shell that asks after a child that has ended must not hear that it lives.
	if p, err := proc.Read(target); target > 0 && err == nil && p.Ended {
		return answer{}
	} else if errors.Is(unix.Kill(target, 0), unix.ESRCH) {
		return outcome(unix.ESRCH)
	}
	return outcome(unix.EPERM)
}
