package mountfs

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"forage/internal/mount"
	"forage/job"
)

// isThrownAway reports whether a path of a mount is one that the task may write, though nothing there comes back.
func (f *FS) isThrownAway(in *shown, name string) bool {
	holdsHome := f.HomeFolder != "" && job.Within(f.HomeFolder, in.Path)
	return in.Kind == job.EnvironmentMount || holdsHome && strings.HasPrefix(name, f.HomeFolder+"/.")
}

// mayWrite reports whether the task may change a node, or a name in it. The caller must hold mu.
func (f *FS) mayWrite(n *node, name string) bool {
	return n.in != nil && (n.in.Writable || n.parent == nil || f.isThrownAway(n.in, path.Join(n.path(), name)))
}

// markChanged must be called before a node is changed, moved or removed. The caller must hold mu.
func (f *FS) markChanged(n *node) {
	if n.changed {
		return
	}
	if n.origin != "" && n.parent != nil && f.replaced[n.path()] == nil {
		f.replaced[n.path()] = n.entry.AsBase()
	}
	n.changed = true
	n.keep()
	f.changed++
}

// inLayer calls use with a copied file. It is opened for each call, so that a task cannot use up its worker's descriptors.
func (f *FS) inLayer(n *node, use func(fd int) error) fuse.Status {
	fd, err := unix.Open(f.layerFile(n), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fuse.ToStatus(err)
	}
	defer func() { _ = unix.Close(fd) }()
	return fuse.ToStatus(use(fd))
}

// copyUp puts a file in the layer, with at most some bytes of what it holds, and then calls use with it.
func (f *FS) copyUp(id uint64, most int64, use func(fd int) error) fuse.Status {
	f.mu.Lock()
	n := f.nodes[id]
	copied := n.copied
	f.mu.Unlock()
	if !copied {
		if status := f.copy(n, most); !status.Ok() {
			return status
		}
	}
	return f.inLayer(n, use)
}

func (f *FS) copy(n *node, most int64) fuse.Status {
	f.mu.Lock()
	copying := &n.reads().copying
	f.mu.Unlock()
	copying.Lock()
	defer copying.Unlock()
	f.mu.Lock()
	entry, copied := n.entry, n.copied
	n.keep()
	f.mu.Unlock()
	if copied {
		return fuse.OK
	}
	file, err := os.Create(f.layerFile(n))
	if err != nil {
		return fuse.ToStatus(err)
	}
	defer file.Close()
	for index := int64(0); index*mount.BlockBytes < min(entry.Size, most); index++ {
		block, err := f.block(n, &entry, index)
		if err != nil {
			return f.status(err)
		}
		if _, err := file.Write(block); err != nil {
			_ = file.Truncate(0)
			return fuse.ToStatus(err)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.markChanged(n)
	n.copied = true
	return fuse.OK
}

const wholeFile = 1<<63 - 1

// Write implements fuse.RawFileSystem.
func (f *FS) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (written uint32, status fuse.Status) {
	f.mu.Lock()
	n := f.nodes[in.NodeId]
	f.mu.Unlock()
	status = f.copyUp(in.NodeId, wholeFile, func(fd int) error {
		size, err := n.write(fd, in, data)
		written = uint32(max(size, 0))
		return err
	})
	return written, status
}

// Fallocate implements fuse.RawFileSystem.
func (f *FS) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	return f.copyUp(in.NodeId, wholeFile, func(fd int) error {
		return unix.Fallocate(fd, in.Mode, int64(in.Offset), int64(in.Length))
	})
}

// Flush implements fuse.RawFileSystem. Its answer keeps the kernel from asking again at each close.
func (f *FS) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

// SetAttr implements fuse.RawFileSystem. A change of owner has no effect.
func (f *FS) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	f.mu.Lock()
	n := f.nodes[in.NodeId]
	allowed := f.mayWrite(n, "")
	f.mu.Unlock()
	if !allowed {
		return fuse.EROFS
	}
	if size, resized := in.GetSize(); resized {
		if status := f.copyUp(n.id, int64(size), func(fd int) error { return unix.Ftruncate(fd, int64(size)) }); !status.Ok() {
			return status
		}
	}
	f.mu.Lock()
	if mode, given := in.GetMode(); given {
		f.markChanged(n)
		n.entry.Mode = n.entry.Mode.Type() | fs.FileMode(mode).Perm()
	}
	if modified, given := in.GetMTime(); given {
		f.markChanged(n)
		n.entry.Modified = modified.UnixNano()
		if n.copied {
			_ = os.Chtimes(f.layerFile(n), time.Time{}, modified) // the file is the worker's own
		}
	}
	f.mu.Unlock()
	return f.GetAttr(cancel, &fuse.GetAttrIn{InHeader: in.InHeader}, out)
}
