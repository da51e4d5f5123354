package cli

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// keepCapabilitiesFromChildren stops workers and tasks from inheriting the right to listen on ports below 1024, which the
// packaged service gives the peer. The peer itself keeps it.
func keepCapabilitiesFromChildren() error {
	held, _ := unix.PrctlRetInt(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_IS_SET, unix.CAP_NET_BIND_SERVICE, 0, 0)
	if held != 1 {
		return nil
	}
	// Each thread has its own set, and any of them may start a child.
	_, _, errno := syscall.AllThreadsSyscall6(unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_LOWER,
		unix.CAP_NET_BIND_SERVICE, 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("cannot keep CAP_NET_BIND_SERVICE from tasks; build forage with CGO_ENABLED=0: prctl", errno)
	}
	return nil
}
