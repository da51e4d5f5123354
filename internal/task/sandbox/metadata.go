package sandbox

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"forage/job"
)

// Landlock does not cover a file's mode, owner or times, so a guard changes them for the task.

// absent stands for an argument that a call lacks.
const absent = -1

// naming says which of a call's arguments name its file.
type naming struct {
	folder, path, flags int
	noFollow            bool
}

var byDescriptor = naming{folder: 0, path: absent, flags: absent}

func byFolder(flags int) naming { return naming{folder: 0, path: 1, flags: flags} }

// change is made to a file, which it may reach by path or by descriptor.
type change func(r *request, path string, fd int) error

func metadataCalls() map[uint32]call {
	return map[uint32]call{
		unix.SYS_FCHMOD:    byDescriptor.call(setMode(1)),
		unix.SYS_FCHMODAT:  byFolder(absent).call(setMode(2)),
		unix.SYS_FCHMODAT2: byFolder(3).call(setMode(2)),
		unix.SYS_FCHOWN:    byDescriptor.call(setOwner(1)),
		unix.SYS_FCHOWNAT:  byFolder(4).call(setOwner(2)),
		unix.SYS_UTIMENSAT: byFolder(3).call(setTimes(2, 1)),
	}
}

func setMode(argument int) change {
	return func(r *request, path string, _ int) error { return unix.Chmod(path, uint32(r.args[argument])) }
}

func setOwner(argument int) change {
	return func(r *request, _ string, fd int) error {
		return unix.Fchownat(fd, "", r.integer(argument), r.integer(argument+1), unix.AT_EMPTY_PATH)
	}
}

// setTimes reads the two times that an argument points to. Each has seconds and a fraction, whose unit is so many
// nanoseconds. With a unit of 0 there is no fraction.
func setTimes(argument int, nanoseconds int64) change {
	return func(r *request, path string, _ int) error {
		if r.args[argument] == 0 {
			return unix.UtimesNano(path, nil)
		}
		fields := make([]int64, 2+2*min(nanoseconds, 1))
		if _, err := binary.Decode(r.read(argument, 8*len(fields)), binary.NativeEndian, fields); err != nil {
			return unix.EFAULT
		}
		if nanoseconds == 0 {
			fields = []int64{fields[0], 0, fields[1], 0}
		}
		times := make([]unix.Timespec, 2)
		for i := range times {
			widen(&times[i].Sec, fields[2*i])
			widen(&times[i].Nsec, fields[2*i+1]*nanoseconds)
		}
		return unix.UtimesNano(path, times)
	}
}

// widen sets a field whose size depends on the machine.
func widen[T int32 | int64](field *T, value int64) { *field = T(value) }

func (n naming) call(apply change) call {
	return call{filter: ask, judge: func(r *request) answer {
		return outcome(r.account.Do(func() error {
			fd, err := n.open(r)
			if err != nil {
				return err
			}
			defer func() { _ = unix.Close(fd) }()
			path := descriptorPath(fd)
			if place, err := os.Readlink(path); err != nil || !r.mayChange(place) {
				return unix.EPERM
			}
			return apply(r, path, fd)
		}))
	}}
}

// start names the folder, or the file, from which the call's path leads.
func (n naming) start(r *request) string {
	if n.folder != absent && r.integer(n.folder) != unix.AT_FDCWD {
		return r.callerFile("fd/" + strconv.Itoa(r.integer(n.folder)))
	}
	return r.callerFile("cwd")
}

// open finds the file as the caller would.
func (n naming) open(r *request) (fd int, err error) {
	path, flags := "", 0
	if n.flags != absent {
		flags = r.integer(n.flags)
	}
	if n.path != absent && r.args[n.path] != 0 {
		if path, err = r.path(n.path); err != nil {
			return -1, err
		} else if path == "" && flags&unix.AT_EMPTY_PATH == 0 {
			return -1, unix.ENOENT
		}
	}
	if path != "" && (n.noFollow || flags&unix.AT_SYMLINK_NOFOLLOW != 0) {
		return r.openPath(n.start(r), path, unix.O_NOFOLLOW)
	}
	return r.openPath(n.start(r), path, 0)
}

// openPath follows one of the caller's paths from its start. The descriptor only names the file.
func (r *request) openPath(start, path string, flags int) (int, error) {
	if rest, found := strings.CutPrefix(path, "/proc/self/"); found { // as the C library's lchmod does
		path = r.callerFile(rest)
	} else if path == "" {
		path = start
	} else if path[0] != '/' {
		path = start + "/" + path
	}
	return unix.Open(path, flags|unix.O_PATH|unix.O_CLOEXEC, 0)
}

// owns reports whether a real path lies in one of the task's own folders.
func (g *guard) owns(path string) bool {
	return slices.ContainsFunc(g.Folders, func(folder string) bool { return job.Within(path, resolve(folder)) })
}

// mayChange reports whether the task may change the metadata of the file at a real path.
func (g *guard) mayChange(path string) bool {
	below := func(folder string) bool { return job.Within(path, resolve(folder)) }
	if g.owns(path) {
		return true
	}
	return slices.ContainsFunc(g.Writable, func(folder string) bool {
		return below(folder) && path != resolve(folder) && !slices.ContainsFunc(hiddenBelow(resolve(folder), g.hidden), below)
	})
}
