package clock

import (
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A timer's slack is how late the kernel may let it fire. usualSlack is what Linux gives every process.
const usualSlack, relaxedSlack = 50 * time.Microsecond, time.Millisecond

// RelaxTimers lets all of this process's timers fire a little late. Go's runtime has a thread that wakes every 20 µs while
// the program is busy, and with many short tasks that takes a fifth of a peer's or a worker's processor time. RelaxTimers does
// nothing in a program that was built with cgo.
func RelaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(relaxedSlack), 0)
}

// WithUsualTimers calls fork so that the process which it starts does not inherit relaxed timers.
func WithUsualTimers(fork func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if before, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err == nil && before == int(relaxedSlack) {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(usualSlack), 0, 0, 0)
		defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(relaxedSlack), 0, 0, 0) }()
	}
	fork()
}
