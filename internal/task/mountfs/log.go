package mountfs

import (
	"os"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// OpenLog makes a file in a writable mount, to which the worker adds what the task prints. The task can read that file and add
// to it too, as on a shared file system. With keep, a file that the home has there keeps what it holds.
func (f *FS) OpenLog(mountPath, name string, keep bool) (*os.File, error) {
	id, status := f.makePath(mountPath, name)
	if status.Ok() && keep {
		status = f.copyUp(id, wholeFile, func(int) error { return nil })
	} else if status.Ok() {
		status = f.copyUp(id, 0, func(fd int) error { return unix.Ftruncate(fd, 0) })
	}
	if !status.Ok() {
		return nil, syscall.Errno(status)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes[id].isLog = true
	return os.OpenFile(f.layerFile(f.nodes[id]), os.O_WRONLY|os.O_APPEND, 0)
}

// makePath returns the node of a regular file, and first makes whatever is missing on the way. It makes the calls that the
// kernel would, and never gives up the references that they return.
func (f *FS) makePath(mountPath, name string) (id uint64, status fuse.Status) {
	var found fuse.EntryOut
	f.mu.Lock()
	for _, top := range f.top.children {
		if top.in.Path == mountPath {
			f.tell(top, &found)
		}
	}
	f.mu.Unlock()
	if found.NodeId == 0 {
		return 0, fuse.ENOENT
	}
	parts := strings.FieldsFunc(strings.TrimPrefix(name, mountPath), func(r rune) bool { return r == '/' })
	for i, part := range parts {
		if !found.IsDir() {
			return 0, fuse.ENOTDIR
		}
		in := fuse.InHeader{NodeId: found.NodeId}
		found = fuse.EntryOut{}
		status = f.Lookup(nil, &in, part, &found)
		switch {
		case !status.Ok() || found.NodeId != 0:
		case i < len(parts)-1:
			status = f.Mkdir(nil, &fuse.MkdirIn{InHeader: in, Mode: 0o755}, part, &found)
		default:
			status = f.Mknod(nil, &fuse.MknodIn{InHeader: in, Mode: unix.S_IFREG | 0o644}, part, &found)
		}
		if !status.Ok() {
			return 0, status
		}
	}
	if !found.IsRegular() {
		return 0, fuse.EISDIR
	}
	return found.NodeId, fuse.OK
}

// write writes at an offset. The kernel cannot know where a log ends, so there the end is found here.
func (n *node) write(fd int, in *fuse.WriteIn, data []byte) (int, error) {
	if n.isLog && in.Flags&unix.O_APPEND != 0 {
		return unix.Pwritev2(fd, [][]byte{data}, 0, unix.RWF_APPEND)
	}
	return unix.Pwrite(fd, data, int64(in.Offset))
}
