package sandbox

import (
	"maps"
	"sync"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// The first versions of Landlock that keep a task from truncating, signalling and Unix sockets.
const truncateABI, signalsABI, socketsABI = 3, 6, 9

// seccomp is what a kernel's filters can do.
type seccomp struct {
	filters bool
	flags   uintptr
}

// asks reports whether a filter can hand a call to a guard.
func (s seccomp) asks() bool { return s.flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 }

// kernelSeccomp tries each set of flags, since a container may hold the one listener that can exist.
var kernelSeccomp = sync.OnceValue(func() seccomp {
	// Without the first, older kernels turn on mitigations that slow a task's computing.
	const plain, listen = unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	for _, flags := range [...]uintptr{plain | listen | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, plain | listen, plain, 0} {
		s := seccomp{true, flags}
		if auditArch == 0 || s.asks() && !Available() { // a guard relies on Landlock for the calls that it lets proceed
			continue
		}
		err := onDisposableThread(func() error {
			if err := restrictThread(-1); err != nil {
				return err
			}
			listener, err := allow.install(flags)
			if err == nil && s.asks() {
				err = unix.Close(listener)
			}
			return err
		})
		if err == nil {
			return s
		}
	}
	return seccomp{}
})

// call is a system call that a guard judges.
type call struct {
	filter program // picks the cases to ask about
	judge  func(*request) answer
}

// filter denies what Landlock does not.
func (s *Sandbox) filter(noNetwork bool) program {
	calls := map[uint32]program{
		unix.SYS_SOCKET: s.socketFilter(noNetwork),
		// A task that is not dumpable would hide its memory and open files from the worker, so the call does nothing.
		unix.SYS_PRCTL: low(0).is(unix.PR_SET_DUMPABLE, fail(0), allow),
	}
	// An io_uring makes calls that no filter sees. The other calls reach, or leave behind, objects that all
	// processes of an account share.
	for _, number := range [...]uint32{
		unix.SYS_IO_URING_SETUP, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, sysSemop, sysSemtimedop, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_FILE_SETATTR,
	} {
		calls[number] = fail(unix.ENOSYS)
	}
	// Access lists are extended attributes, so those are denied. To a program this looks like a file system that has
	// none, and it falls back on chmod.
	for _, number := range [...]uint32{
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
	} {
		calls[number] = fail(unix.EOPNOTSUPP)
	}
	if s.abi < socketsABI { // one of a pair of datagram sockets can send to any other
		const notStreamOrPackets = unix.SOCK_DGRAM
		calls[unix.SYS_SOCKETPAIR] = low(1).hasAny(notStreamOrPackets, fail(unix.EACCES), allow)
	}
	if s.abi > 0 && s.abi < truncateABI {
		calls[unix.SYS_TRUNCATE] = fail(unix.EACCES)
	}
	others := fail(unix.EPERM)
	if s.seccomp.asks() {
		others = ask
		for number, c := range guarded {
			calls[number] = c.filter
		}
		if s.abi < signalsABI {
			maps.Copy(calls, signalFilters())
		}
	}
	maps.Copy(calls, settingFilters(others))

	// A task that changed its mark could pose as another, and outlive its own end.
	key := proc.MarkKey()
	byWorker := low(5).is(uint32(key), high(5).is(uint32(key>>32), allow, fail(unix.EPERM)), fail(unix.EPERM))
	reads := low(2).is(0, high(2).is(0, allow, byWorker), byWorker)
	calls[unix.SYS_PRLIMIT64] = low(1).is(unix.RLIMIT_LOCKS, reads, calls[unix.SYS_PRLIMIT64])
	calls[unix.SYS_SETRLIMIT] = low(0).is(unix.RLIMIT_LOCKS, fail(unix.EPERM), allow)
	return compile(calls)
}

// socketFilter denies the network if asked to, and Unix sockets where Landlock cannot judge them. It is coarser than
// Landlock, since the task then cannot make Unix sockets for its own use either.
func (s *Sandbox) socketFilter(noNetwork bool) program {
	local, network := allow, allow
	if s.abi < socketsABI {
		local = fail(unix.EACCES)
	}
	if noNetwork {
		network = fail(unix.EACCES)
	}
	if s.abi >= socketsABI && !noNetwork {
		return allow
	}
	return low(0).is(unix.AF_UNIX, local, network)
}
