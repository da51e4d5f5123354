package mount

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/job"
)

// A mark says which task has written a file at its home, and that nobody has changed the file since. A later delivery
// may then replace it, and no record has to be kept.

const markAttribute = "user.forage.task"

// TaskName names a task in marks, and in the names of files that are set aside.
func TaskName(id job.ID, index int) string { return fmt.Sprintf("%s_%d", id, index) }

// Stamp returns a time in the same second, whose nanoseconds are a hash of that second, a size and a text. It is the mark
// of a link, and of a file on a file system that has no extended attributes.
func Stamp(at time.Time, size int64, text string) time.Time {
	hash := fnv.New32a()
	fmt.Fprint(hash, at.Unix(), size, text)
	return time.Unix(at.Unix(), int64(hash.Sum32()%1e9))
}

func markOf(info fs.FileInfo, task string) []byte {
	return fmt.Appendf(nil, "%s %d %d %d", task, info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}

// SetTime sets the time at which an open file was modified.
func SetTime(file *os.File, modified time.Time) error {
	return os.Chtimes(fmt.Sprint("/proc/self/fd/", file.Fd()), time.Time{}, modified)
}

// Mark marks a file that is complete, and has its time. A failure only makes a later delivery more careful.
func Mark(file *os.File, task string) {
	if info, err := file.Stat(); err == nil && unix.Fsetxattr(int(file.Fd()), markAttribute, markOf(info, task), 0) != nil {
		_ = SetTime(file, Stamp(info.ModTime(), info.Size(), task))
	}
}

// HasMark reports whether a task has marked a file.
func HasMark(file *os.File, task string) bool {
	info, err := file.Stat()
	if err != nil {
		return false
	}
	want := markOf(info, task)
	got := make([]byte, len(want))
	_, _ = unix.Fgetxattr(int(file.Fd()), markAttribute, got)
	return bytes.Equal(got, want) || info.ModTime().Equal(Stamp(info.ModTime(), info.Size(), task))
}

// LinkTime returns the time that marks a link as made by some task.
func LinkTime(at time.Time, target string) time.Time { return Stamp(at, 0, target) }

// IsTasksLink reports whether a link was made by a task. A lender has chosen where such a link leads, so nothing is ever
// read or written through it on the user's behalf.
func IsTasksLink(info fs.FileInfo, target string) bool {
	return info.ModTime().Equal(LinkTime(info.ModTime(), target))
}
