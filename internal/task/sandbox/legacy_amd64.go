package sandbox

import "golang.org/x/sys/unix"

const sysSemop, sysSemtimedop = unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP

// legacyCalls are the older forms of guarded calls, which newer machines lack.
func legacyCalls(hasGPUs bool) map[uint32]call {
	byPath := naming{folder: absent, path: 0, flags: absent}
	byLink := naming{folder: absent, path: 0, flags: absent, noFollow: true}
	return map[uint32]call{
		unix.SYS_CHMOD:     byPath.call(setMode(1)),
		unix.SYS_CHOWN:     byPath.call(setOwner(1)),
		unix.SYS_LCHOWN:    byLink.call(setOwner(1)),
		unix.SYS_UTIME:     byPath.call(setTimes(1, 0)),
		unix.SYS_UTIMES:    byPath.call(setTimes(1, 1000)),
		unix.SYS_FUTIMESAT: byFolder(absent).call(setTimes(2, 1000)),
		unix.SYS_OPEN:      opening(0, hasGPUs),
		unix.SYS_UNLINK:    {filter: ask, judge: unlinkSegment(0)},
		unix.SYS_LINK:      {filter: ask, judge: linkSegment(0, 1)},
	}
}

// legacyMoves are the older forms of moveCalls.
func legacyMoves() map[uint32]call {
	from, to := naming{folder: absent, path: 0}, naming{folder: absent, path: 1}
	return map[uint32]call{
		unix.SYS_RENAME:   moving(rename, from, to, absent),
		unix.SYS_LINK:     moving(link, from, to, absent),
		unix.SYS_RENAMEAT: moving(rename, naming{folder: 0, path: 1}, naming{folder: 2, path: 3}, absent),
	}
}
