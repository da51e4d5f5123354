package sandbox

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// filter denies what a task's other walls do not, and hands the guarded calls to its guard.
func filter(w *Walls, guarded map[uint32]call) program {
	calls := map[uint32]program{
		// A task that is not dumpable would hide its memory and open files from the worker, so the call does nothing.
		unix.SYS_PRCTL: low(0).is(unix.PR_SET_DUMPABLE, fail(0), allow),
	}
	deny := func(errno unix.Errno, numbers ...uint32) {
		for _, number := range numbers {
			calls[number] = fail(errno)
		}
	}
	// An io_uring makes calls that no filter sees. The other calls reach, or leave behind, objects that all
	// processes of an account share.
	deny(unix.ENOSYS, unix.SYS_IO_URING_SETUP, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL,
		unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK, unix.SYS_FILE_SETATTR)
	// Access lists are extended attributes, so those are denied. To a program this looks like a file system that has
	// none, and it falls back on chmod.
	deny(unix.EOPNOTSUPP, unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT)
	if w.Jail && !w.Nested {
		// In a user namespace of its own making, a task could mount its cgroup, or memory that nothing counts.
		deny(unix.EPERM, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_FSOPEN, unix.SYS_FSPICK,
			unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR)
	} else if !w.Jail {
		deny(unix.ENOSYS, unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, sysSemop, sysSemtimedop,
			unix.SYS_SEMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL)
		maps.Copy(calls, processFilters(w))
	}
	if !w.Jail && w.Landlock > 0 && w.Landlock < truncateABI {
		deny(unix.EACCES, unix.SYS_TRUNCATE)
	}
	maps.Copy(calls, socketFilters(w))
	for number, c := range guarded {
		calls[number] = c.filter
	}

	// A task that changed its mark could pose as another, and outlive its own end.
	key := proc.MarkKey()
	byWorker := low(5).is(uint32(key), high(5).is(uint32(key>>32), allow, fail(unix.EPERM)), fail(unix.EPERM))
	reads := low(2).is(0, high(2).is(0, allow, byWorker), byWorker)
	otherLimits := calls[unix.SYS_PRLIMIT64]
	if otherLimits == nil {
		otherLimits = allow
	}
	calls[unix.SYS_PRLIMIT64] = low(1).is(unix.RLIMIT_LOCKS, reads, otherLimits)
	calls[unix.SYS_SETRLIMIT] = low(0).is(unix.RLIMIT_LOCKS, fail(unix.EPERM), allow)
	return compile(calls)
}

// socketFilters covers the calls that make a socket, and those that could send from one without connecting it.
func socketFilters(w *Walls) map[uint32]program {
	denied := fail(unix.EACCES)
	calls := map[uint32]program{unix.SYS_SOCKET: socketFilter(w)}
	if w.Sockets != FreeSockets {
		calls[unix.SYS_SOCKETPAIR] = unlessDatagram(denied)
	}
	if w.Network == GuardedNetwork {
		// With this flag, sending opens a connection. With the option, a packet goes to another address first.
		plainSend := func(flags int) program { return low(flags).hasAny(unix.MSG_FASTOPEN, fail(unix.EOPNOTSUPP), allow) }
		calls[unix.SYS_SENDTO], calls[unix.SYS_SENDMSG], calls[unix.SYS_SENDMMSG] = plainSend(3), plainSend(2), plainSend(3)
		routes := low(2).is(unix.IPV6_RTHDR, denied, low(2).is(unix.IPV6_2292PKTOPTIONS, denied, allow))
		calls[unix.SYS_SETSOCKOPT] = low(1).is(unix.IPPROTO_IPV6, routes, allow)
	}
	return calls
}

// unlessDatagram allows a socket unless it is of datagrams, which can be sent to any other socket. Raw sockets have the
// same bit, and count as such.
func unlessDatagram(datagram program) program { return low(1).hasAny(unix.SOCK_DGRAM, datagram, allow) }

func socketFilter(w *Walls) program {
	denied := fail(unix.EACCES)
	local := [...]program{FreeSockets: allow, GuardedSockets: unlessDatagram(denied), DeniedSockets: denied}[w.Sockets]
	// Other families, such as that of virtual machines, belong to no network namespace and are known to no gate.
	onlyInternet := func(internet program) program {
		interfaces := low(2).is(unix.NETLINK_ROUTE, allow, denied)
		if w.OwnNetwork {
			interfaces = allow
		}
		return low(0).is(unix.AF_INET, internet, low(0).is(unix.AF_INET6, internet,
			low(0).is(unix.AF_NETLINK, interfaces, fail(unix.EAFNOSUPPORT))))
	}
	others := allow
	switch w.Network {
	case OpenNetwork:
	case DeniedNetwork:
		others = denied
	case TunnelledNetwork:
		others = onlyInternet(allow)
	case GuardedNetwork:
		const neitherStreamNorDatagram = 0b1100
		tcp := low(2).is(0, allow, low(2).is(unix.IPPROTO_TCP, allow, fail(unix.EPROTONOSUPPORT)))
		others = onlyInternet(low(1).hasAny(neitherStreamNorDatagram, denied, low(1).hasAny(unix.SOCK_DGRAM, ask, tcp)))
	}
	if slices.Equal(local, others) {
		return others // the kernel skips a filter that allows a call whatever its arguments
	}
	return low(0).is(unix.AF_UNIX, local, others)
}
