package files

import (
	"errors"
	"fmt"
	"syscall"

	"forage/job"
)

const (
	// Reserve is the space that files leave free, so that the store can go on writing.
	Reserve = 32 << 20
	// maxStreamBytes bounds one input, or one task's outputs.
	maxStreamBytes = 1 << 40
)

// ErrFull marks a disk that has no room for a file, beside the Reserve.
var ErrFull = errors.New("the disk is full")

// Disk returns the free bytes and all the bytes of the disk of dir.
func Disk(dir string) (free, total int64, err error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return 0, 0, err
	}
	if disk.Blocks == 0 { // some network file systems give no figures at all
		return maxStreamBytes, maxStreamBytes, nil
	}
	return int64(disk.Bavail) * disk.Bsize, int64(disk.Blocks) * disk.Bsize, nil
}

// CheckRoom returns ErrFull unless the disk of dir has room for so many bytes.
func CheckRoom(dir string, bytes int64) error {
	free, _, err := Disk(dir)
	if err == nil && free-Reserve < bytes {
		return fmt.Errorf("%w, with %s left", ErrFull, job.FormatBytes(free))
	}
	return err
}

// LimitError is an ErrFull for which the cache's own limit is to blame.
type LimitError struct{ limit, room int64 }

// Is makes it an ErrFull.
func (e LimitError) Is(target error) bool { return target == ErrFull }

func (e LimitError) Error() string {
	return fmt.Sprintf("the file cache of %s (data.cache_size) has room for %s beside what is pinned or in use",
		job.FormatBytes(e.limit), job.FormatBytes(e.room))
}

// asFull marks the system's own word for it, as when another program fills the disk or a quota is reached.
func asFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

// Crowded reports whether a node's cache of some bytes should shrink. It may take a quarter of the disk of dir, and must
// leave room for some coming bytes beside a margin for the running tasks.
func Crowded(dir string, cached, coming int64) bool {
	free, total, err := Disk(dir)
	return err == nil && (cached > total/4 || free-coming < min(2<<30, total/5))
}
