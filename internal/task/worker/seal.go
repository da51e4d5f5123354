package worker

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// fileClockTick is longer than one step of the clock by which the kernel dates a change to a file.
const fileClockTick = 20 * time.Millisecond

// seal proves that some folders are still as they were, by the times of their last change, which no task can set. Checking it
// is several times as quick as listing the folders, and most short tasks leave theirs alone.
type seal struct {
	paths   []string
	changed []unix.Timespec
	// since is when those times were first seen.
	since time.Time
}

// renew takes the present state of the paths as the one to prove.
func (s *seal) renew(paths []string) {
	if changed := changeTimes(paths); !slices.Equal(paths, s.paths) || !slices.Equal(changed, s.changed) {
		*s = seal{paths, changed, time.Now()}
	}
}

// isIntact reports whether a task that began at some time has certainly changed nothing. A change within the same tick as
// the one before would go unseen, so a seal proves nothing of a task that began that soon.
func (s *seal) isIntact(began time.Time) bool {
	return s.changed != nil && began.Sub(s.since) >= fileClockTick && slices.Equal(changeTimes(s.paths), s.changed)
}

// changeTimes returns nil if a path is missing, or if its file system counts only whole seconds.
func changeTimes(paths []string) []unix.Timespec {
	times := make([]unix.Timespec, len(paths))
	for i, path := range paths {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) != nil || stat.Ctim.Nsec == 0 {
			return nil
		}
		times[i] = stat.Ctim
	}
	return times
}
