package sitedir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// LockedError says which process has a site's directory.
type LockedError struct {
	dir Dir
	PID int
}

func (e *LockedError) Error() string {
	return fmt.Sprintf("a peer is already running in %s (process %d); stop it first, or give another --dir", e.dir, e.PID)
}

// CheckOwner fails unless the caller owns the site. That keeps root from making files there which the site's own
// account could not open.
func CheckOwner(dir Dir) error {
	if info, err := os.Stat(dir.Private()); err == nil {
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Getuid() {
			return fmt.Errorf("the site in %s belongs to the user with ID %d; run this command as that user", dir, owner)
		}
	}
	return nil
}

// Lock claims a site's directory for this process, until unlock is called or the process ends. It uses a record
// lock, because the kernel can say which process has one. A process ID written in the file could be stale.
func Lock(dir Dir) (unlock func() error, err error) {
	if err := cmp.Or(CheckOwner(dir), CheckHost(dir)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(dir.Lock(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	whole := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err = syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &whole); err == nil {
		return file.Close, nil
	}
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		_ = syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &whole)
		err = &LockedError{dir, int(whole.Pid)}
	}
	_ = file.Close()
	return nil, err
}
