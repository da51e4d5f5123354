package proc

import (
	"math/rand/v2"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mark is a process's RLIMIT_LOCKS, which Linux has not enforced since 2.4. It is inherited by every
// descendant, survives setsid and a cleared environment, and can be read by anyone, which makes it
// a label that needs no cgroup. The hard limit names a worker, and the soft limit one of its tasks.
// Only root can raise the first.
type mark struct{ worker, task uint64 }

// newWorkerMark returns 0 if the inherited limit leaves no room for a number that is surely unique.
func newWorkerMark() uint64 {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil || limit.Max < 1<<48 {
		return 0
	}
	half := min(limit.Max, 1<<62) / 2
	m := half + rand.Uint64N(half)
	if (mark{m, m}).apply() != nil {
		return 0
	}
	return m
}

var markKey = rand.Uint64()

// MarkKey goes in the unused sixth argument of the call that sets a mark, so that a filter on the
// forking thread can allow this process what it denies the task.
func MarkKey() uint64 { return markKey }

// apply puts the mark on this process, and so on the children that it starts next.
func (m mark) apply() error {
	limit := unix.Rlimit{Cur: m.task, Max: m.worker}
	_, _, errno := unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, uintptr(unsafe.Pointer(&limit)),
		0, 0, uintptr(markKey))
	if errno != 0 {
		return errno
	}
	return nil
}

// readMark returns the zero mark if the process cannot be read.
func readMark(pid int) mark {
	limits, _ := os.ReadFile(file(pid, "limits"))
	fields := fieldsAfter(limits, "\nMax file locks")
	if len(fields) < 2 {
		return mark{}
	}
	parse := func(text string) uint64 {
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return n
		}
		return unix.RLIM_INFINITY
	}
	return mark{worker: parse(fields[1]), task: parse(fields[0])}
}
