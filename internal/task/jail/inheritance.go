package jail

import "golang.org/x/sys/unix"

// inheritance is what a task gets from its warden's thread, as far as a task can change that. An ordinary
// `renice -u $USER` does, and the next task must not suffer for it.
type inheritance struct {
	nice, policy, diskPriority uintptr
	processors                 unix.CPUSet
	limits                     [unix.RLIMIT_RTTIME + 1]unix.Rlimit
}

// readInheritance describes a thread. What cannot be read stays zero.
func readInheritance(thread int) (i inheritance) {
	const oneProcess = 1
	i.nice, _, _ = unix.RawSyscall(unix.SYS_GETPRIORITY, unix.PRIO_PROCESS, uintptr(thread), 0)
	i.policy, _, _ = unix.RawSyscall(unix.SYS_SCHED_GETSCHEDULER, uintptr(thread), 0, 0)
	i.diskPriority, _, _ = unix.RawSyscall(unix.SYS_IOPRIO_GET, oneProcess, uintptr(thread), 0)
	_ = unix.SchedGetaffinity(thread, &i.processors)
	for resource := range i.limits {
		_ = unix.Getrlimit(resource, &i.limits[resource])
	}
	return i
}
