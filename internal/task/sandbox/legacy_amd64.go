package sandbox

import "golang.org/x/sys/unix"

const sysSemop, sysSemtimedop = unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP

// legacyCalls are the older forms of guarded calls, which newer machines lack.
func legacyCalls() map[uint32]call {
	byPath := naming{folder: absent, path: 0, flags: absent}
	byLink := naming{folder: absent, path: 0, flags: absent, noFollow: true}
	return map[uint32]call{
		unix.SYS_CHMOD:     byPath.call(setMode(1)),
		unix.SYS_CHOWN:     byPath.call(setOwner(1)),
		unix.SYS_LCHOWN:    byLink.call(setOwner(1)),
		unix.SYS_UTIME:     byPath.call(setTimes(1, 0)),
		unix.SYS_UTIMES:    byPath.call(setTimes(1, 1000)),
		unix.SYS_FUTIMESAT: byFolder(absent).call(setTimes(2, 1000)),
		unix.SYS_OPEN:      openSegment(0),
		unix.SYS_UNLINK:    {ask, unlinkSegment(0)},
		unix.SYS_LINK:      {ask, linkSegment(0, 1)},
	}
}
