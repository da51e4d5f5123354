package sandbox

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"forage/job"
)

// A task has no right to /dev/shm. A guard keeps its shared memory and named semaphores in its TMPDIR
// instead, where they are private, count as its disk and go with it.

func segmentCalls(hasGPUs bool) map[uint32]call {
	return map[uint32]call{
		unix.SYS_OPENAT:   opening(1, hasGPUs),
		unix.SYS_UNLINKAT: unlessInFolder(call{filter: low(2).is(0, ask, allow), judge: unlinkSegment(1)}),
		unix.SYS_LINKAT:   unlessInFolder(call{filter: ask, judge: linkSegment(1, 3)}),
	}
}

// unlessInFolder allows a call whose path is relative to an open folder. Programs that walk a tree make many such calls,
// and none is for shared memory.
func unlessInFolder(c call) call {
	here := int32(unix.AT_FDCWD)
	return call{filter: low(0).is(uint32(here), c.filter, allow), judge: c.judge}
}

// segment returns where the file that an argument names is kept, if it is one of /dev/shm.
func (r *request) segment(argument int) (string, bool) {
	path, _ := r.path(argument)
	return r.segmentAt(path)
}

func (r *request) segmentAt(path string) (string, bool) {
	name, found := strings.CutPrefix(path, "/dev/shm/")
	given := func(folder string) bool { return job.Within(path, folder) }
	return r.Tmp + "/.shm." + name,
		found && name != "" && !strings.Contains(name, "/") &&
			!slices.ContainsFunc(r.Writable, given) && !slices.ContainsFunc(r.Readable, given)
}

func unlinkSegment(argument int) func(*request) answer {
	return func(r *request) answer {
		if path, found := r.segment(argument); found {
			return outcome(r.account.Do(func() error { return unix.Unlink(path) }))
		}
		return proceed
	}
}

func linkSegment(from, to int) func(*request) answer {
	return func(r *request) answer {
		source, isSegment := r.segment(from)
		if path, found := r.segment(to); found && isSegment {
			return outcome(r.account.Do(func() error { return unix.Link(source, path) }))
		}
		return proceed
	}
}
