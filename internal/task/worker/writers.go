package worker

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// writing returns the files that the task has open for writing. The task's descriptors do not show a call of open that
// has emptied a file but has not yet returned. So the kernel is asked too, through a lease, where it grants those.
func (s *saver) writing() proc.Written {
	processes, written := s.processes(s.running), proc.Written{}
	_ = s.inRoot(func(root *os.Root) error { // a directory that is gone holds no state
		written = proc.Writing(processes)
		if !grantsLeases(s.private) {
			return nil
		}
		for at, entry := range takeStamps(root, s.Task.Checkpoint.Path) {
			if !entry.mode.IsRegular() {
				continue
			}
			if f, _, err := openRegular(root, at); err == nil && errors.Is(tryLease(f), unix.EAGAIN) {
				written[entry.file] = true
			}
		}
		return nil
	})
	return written
}

// tryLease closes f. It fails with EAGAIN if anyone has the file open for writing.
func tryLease(f *os.File) error {
	defer f.Close()
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // a child being forked may share the descriptor
	}
	return err
}

// grantsLeases is false on most network file systems, which refuse a lease as if the file were being written.
func grantsLeases(dir string) bool {
	f, err := os.OpenFile(filepath.Join(dir, "lease"), os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	return err == nil && tryLease(f) == nil
}

// freeze stops the task's processes, and lets the calls that they are in return.
func (s *saver) freeze() {
	const patience = time.Second
	s.signal(s.running, unix.SIGSTOP)
	for began := time.Now(); time.Since(began) < patience &&
		slices.ContainsFunc(s.processes(s.running), proc.Process.Active); {
		time.Sleep(2 * time.Millisecond)
	}
}
