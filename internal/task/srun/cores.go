package srun

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/workerwire"
)

// takeCores waits for cores that no other step has, since scripts start many steps in the background
// and count on that. Each core is a locked byte of one file, and the byte after them is the queue.
func takeCores(wanted, all int) (release func(), err error) {
	// Beside the socket, since a script may change TMPDIR.
	f, err := os.OpenFile(filepath.Join(filepath.Dir(os.Getenv(workerwire.SocketVariable)), ".srun"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { _ = f.Close() }
	lock := func(command, at int, kind int16) error {
		return unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind, Start: int64(at), Len: 1})
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = lock(unix.F_OFD_SETLKW, all, unix.F_WRLCK)
	}
	for err == nil {
		taken := 0
		for core := 0; core < all && taken < wanted; core++ {
			if lock(unix.F_OFD_SETLK, core, unix.F_WRLCK) == nil {
				taken++
			}
		}
		if taken == wanted {
			return release, lock(unix.F_OFD_SETLK, all, unix.F_UNLCK)
		}
		time.Sleep(20 * time.Millisecond)
	}
	release()
	return nil, fmt.Errorf("cannot lock a file in the task's TMPDIR: %w; use --overlap", err)
}
