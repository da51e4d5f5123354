package srun

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/workerwire"
)

// takeCores waits for cores that no other step has, since scripts start many steps in the background
// and count on that. Each core is a locked byte of one file, and the byte after them is the queue.
func takeCores(wanted, all int) (release func(), err error) {
	f, err := os.OpenFile(besideSocket(".srun"), os.O_WRONLY|os.O_CREATE, 0o600)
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

// takeNumber gives a step the next number. Each adds a byte to a file, and the kernel lets no two add at the same place.
func takeNumber() (int, error) {
	f, err := os.OpenFile(besideSocket(".srun-steps"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if _, err := f.WriteString("."); err != nil {
		return 0, err
	}
	end, err := f.Seek(0, io.SeekCurrent)
	return int(end) - 1, err
}

// besideSocket names a file that all of a task's steps share. It is not found by TMPDIR, which a script may change.
func besideSocket(name string) string {
	return filepath.Join(filepath.Dir(os.Getenv(workerwire.SocketVariable)), name)
}
