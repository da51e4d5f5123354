package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"forage/internal/task/workerwire"
)

// A kernel's version says little, since distributions add and remove features. So each one is tried.

// Examine fills in what the kernel offers for confining a thread. It starts and waits for a child process.
func Examine(node *workerwire.Node) {
	node.Landlock = workingLandlock(claimedLandlock(), func(attr unix.LandlockRulesetAttr) error {
		ruleset, err := createRuleset(attr)
		if err == nil {
			err = unix.Close(ruleset)
		}
		return err
	})
	node.Filter = kernelSeccomp().filters
	node.Guard = kernelSeccomp().listening != 0
	node.Connects = node.Guard && canReachIntoTasks() && muteSocketsAreMute()
}

func claimedLandlock() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// workingLandlock steps down from the version that a kernel claims, until the kernel accepts a ruleset of that version.
// Some kernels of RHEL 9 claim 6 and lack its limit on signals.
func workingLandlock(claimed int, try func(unix.LandlockRulesetAttr) error) int {
	version := claimed
	for version > 0 && try(handled(version)) != nil {
		version--
	}
	return version
}

// seccomp is what a kernel's filters can do.
type seccomp struct {
	filters bool
	// plain are the flags for a filter without a guard. listening are those for one with a guard, or 0 if there can be none.
	plain, listening uintptr
}

// kernelSeccomp tries each set of flags, since a container may hold the one listener that can exist.
var kernelSeccomp = sync.OnceValue(func() (s seccomp) {
	// Without the first, older kernels turn on mitigations that slow a task's computing.
	const fast, listen = unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	for _, flags := range [...]uintptr{fast | listen | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, fast | listen, fast, 0} {
		if auditArch == 0 || onDisposableThread(func() error { return tryFilter(flags) }) != nil {
			continue
		}
		s.filters, s.plain = true, flags&fast
		if flags&listen != 0 {
			s.listening = flags
		}
		break
	}
	return s
})

func tryFilter(flags uintptr) error {
	if err := restrictThread(-1); err != nil {
		return err
	}
	listener, err := allow.install(flags)
	if err != nil || flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 {
		return err
	}
	defer func() { _ = unix.Close(listener) }()
	// The newest thing that a guard needs is to hand over a descriptor. A kernel that can will look for the call, and find none.
	forNoCall := addition{source: uint32(listener)}
	_, err = (&guard{listener: listener}).control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&forNoCall))
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return unix.EINVAL
}

// canReachIntoTasks reports whether this process may take a descriptor of a child that has a task's account. Reading the
// child's memory needs the same right. Containers often deny it to root, and Yama can deny it to all.
func canReachIntoTasks() bool {
	const nobody = 65534
	child := exec.Command("/bin/sh", "-c", "read line")
	if os.Geteuid() == 0 {
		child.SysProcAttr = &unix.SysProcAttr{Credential: (&Account{UID: nobody, GID: nobody}).Credential()}
	}
	stdin, err := child.StdinPipe()
	if err != nil || child.Start() != nil {
		return false
	}
	defer func() { _, _ = stdin.Close(), child.Wait() }()
	// The child's start is reported a moment before the kernel has opened it to its new account.
	for try := 0; try < 20; try++ {
		if taken, err := takeDescriptor(child.Process.Pid, unix.Stdin); err == nil {
			return unix.Close(taken) == nil
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

// muteSocketsAreMute tries one, since their silence is a habit of the kernel and no promise.
func muteSocketsAreMute() bool {
	mute, err := muteSocket(unix.AF_INET, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(mute) }()
	if unix.Bind(mute, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}) != nil {
		return false
	}
	itself, err := unix.Getsockname(mute)
	return err == nil && unix.Sendto(mute, []byte{0}, unix.MSG_NOSIGNAL, itself) != nil
}
