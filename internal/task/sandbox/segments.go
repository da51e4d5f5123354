package sandbox

import (
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A task has no right to /dev/shm. A guard keeps its shared memory and named semaphores in its TMPDIR
// instead, where they are private, count as its disk and go with it.

func segmentCalls() map[uint32]call {
	return map[uint32]call{
		unix.SYS_OPENAT:   openSegment(1),
		unix.SYS_UNLINKAT: unlessInFolder(call{low(2).is(0, ask, allow), unlinkSegment(1)}),
		unix.SYS_LINKAT:   unlessInFolder(call{ask, linkSegment(1, 3)}),
	}
}

// unlessInFolder allows a call whose path is relative to an open folder. Programs that walk a tree make many such calls,
// and none is for shared memory.
func unlessInFolder(c call) call {
	here := int32(unix.AT_FDCWD)
	return call{low(0).is(uint32(here), c.filter, allow), c.judge}
}

// segment returns where the file that an argument names is kept, if it is one of /dev/shm.
func (r *request) segment(argument int) (string, bool) {
	path, _ := r.path(argument)
	name, found := strings.CutPrefix(path, "/dev/shm/")
	given := func(folder string) bool { return within(path, folder) }
	return r.Tmp + "/.shm." + name,
		found && name != "" && !strings.Contains(name, "/") &&
			!slices.ContainsFunc(r.Writable, given) && !slices.ContainsFunc(r.Readable, given)
}

// openSegment is asked only about opens like those of shm_open, sem_open and MPI, which few others are.
func openSegment(argument int) call {
	flags := low(argument + 1)
	filter := flags.hasAny(unix.O_DIRECTORY|unix.O_PATH, allow, branch(unix.BPF_JSET, unix.O_RDWR|unix.O_NOFOLLOW, ask, allow))
	return call{filter, func(r *request) answer {
		path, found := r.segment(argument)
		if !found {
			return proceed
		}
		const kept = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND
		asked, fd := r.integer(argument+1), -1
		err := r.account.Do(func() (err error) {
			// The task may have put a link or a pipe there.
			fd, err = unix.Open(path, asked&kept|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
			return err
		})
		if err != nil {
			return outcome(err)
		}
		defer func() { _ = unix.Close(fd) }()
		addition := struct {
			id                      uint64
			_, source, _, openFlags uint32
		}{id: r.id, source: uint32(fd), openFlags: uint32(asked & unix.O_CLOEXEC)}
		theirs, err := r.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&addition))
		if err != nil {
			return outcome(err)
		}
		return answer{value: theirs}
	}}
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
