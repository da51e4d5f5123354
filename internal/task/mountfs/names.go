package mountfs

import (
	"io/fs"
	"os"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"forage/internal/mount"
)

// This file has the calls that make, remove and move names. The kernel has looked each name up just before, and holds the
// folders' locks.

// add makes a name in a folder. The function prepare, which may be nil, is called with mu held.
func (f *FS) add(folder uint64, entry mount.Entry, out *fuse.EntryOut, prepare func(*node) error) fuse.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	parent := f.nodes[folder]
	switch {
	case !f.mayWrite(parent, entry.Name):
		return fuse.EROFS
	case parent.parent == nil:
		return fuse.ENOENT
	case f.changed >= maxNodes:
		return fuse.Status(unix.EDQUOT)
	case parent.children[entry.Name] != nil:
		return fuse.Status(unix.EEXIST)
	}
	entry.Modified = time.Now().UnixNano()
	parent.entry.Modified = entry.Modified // Python, for one, finds new modules by this
	n := f.newNode(parent, entry)
	n.whole = true
	f.markChanged(n)
	if prepare != nil {
		if err := prepare(n); err != nil {
			f.detach(n)
			return fuse.ToStatus(err)
		}
	}
	return f.tell(n, out)
}

func (f *FS) makeEmpty(n *node) error {
	n.copied = true
	return os.WriteFile(f.layerFile(n), nil, 0o600)
}

// Create implements fuse.RawFileSystem.
func (f *FS) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	return f.add(in.NodeId, mount.Entry{Name: name, Mode: fs.FileMode(in.Mode).Perm()}, &out.EntryOut, f.makeEmpty)
}

// Mknod implements fuse.RawFileSystem. The kernel itself does the work of pipes and sockets, which never come back.
func (f *FS) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	entry := mount.Entry{Name: name, Mode: fs.FileMode(in.Mode).Perm()}
	switch in.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return f.add(in.NodeId, entry, out, f.makeEmpty)
	case unix.S_IFIFO:
		entry.Mode |= fs.ModeNamedPipe
	case unix.S_IFSOCK:
		entry.Mode |= fs.ModeSocket
	default:
		return fuse.EPERM
	}
	return f.add(in.NodeId, entry, out, nil)
}

// Mkdir implements fuse.RawFileSystem.
func (f *FS) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return f.add(in.NodeId, mount.Entry{Name: name, Mode: fs.ModeDir | fs.FileMode(in.Mode).Perm()}, out, nil)
}

// Symlink implements fuse.RawFileSystem.
func (f *FS) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	link := mount.Entry{Name: name, Mode: fs.ModeSymlink | fs.ModePerm, Size: int64(len(target)), Target: target}
	return f.add(in.NodeId, link, out, nil)
}

// Link implements fuse.RawFileSystem. A node has one name, so this fails as on other file systems without hard links, and
// most programs then copy.
func (f *FS) Link(<-chan struct{}, *fuse.LinkIn, string, *fuse.EntryOut) fuse.Status {
	return fuse.EPERM
}

// removable returns the node at a name, if the task may take it from there.
func (f *FS) removable(folder uint64, name string) (*node, fuse.Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	parent := f.nodes[folder]
	switch n := parent.children[name]; {
	case !f.mayWrite(parent, name):
		return nil, fuse.EROFS
	case n == nil:
		return nil, fuse.ENOENT
	case n.fixed:
		return nil, fuse.EBUSY
	default:
		return n, fuse.OK
	}
}

// checkEmpty refuses a folder that holds anything.
func (f *FS) checkEmpty(n *node) fuse.Status {
	f.mu.Lock()
	isFolder := n.entry.Mode.IsDir()
	f.mu.Unlock()
	if !isFolder {
		return fuse.OK
	}
	entries, err := f.from(&openFolder{node: n}, 0)
	if len(entries) > 0 {
		return fuse.Status(unix.ENOTEMPTY)
	}
	return f.status(err)
}

// vacate hides the home's entry at the name that a node is about to leave. The caller must hold mu.
func (f *FS) vacate(n *node) {
	f.markChanged(n)
	if n.parent != nil {
		n.parent.entry.Modified = time.Now().UnixNano()
	}
	if parent := n.parent; parent != nil && !parent.whole {
		if parent.gone == nil {
			parent.gone = map[string]bool{}
		}
		parent.gone[n.entry.Name] = true
	}
}

// Unlink implements fuse.RawFileSystem.
func (f *FS) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	n, status := f.removable(in.NodeId, name)
	if status.Ok() {
		status = f.checkEmpty(n)
	}
	if status.Ok() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.vacate(n)
		f.detach(n)
	}
	return status
}

// Rmdir implements fuse.RawFileSystem. The kernel has checked that the name is that of a folder.
func (f *FS) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.Unlink(cancel, in, name)
}

// Rename implements fuse.RawFileSystem.
func (f *FS) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if in.Flags&^unix.RENAME_NOREPLACE != 0 {
		return fuse.EINVAL
	}
	n, status := f.removable(in.NodeId, oldName)
	if !status.Ok() {
		return status
	}
	overwritten, status := f.removable(in.Newdir, newName)
	if status.Ok() {
		status = f.checkEmpty(overwritten)
	}
	if !status.Ok() && status != fuse.ENOENT {
		return status
	}
	room := maxNodes
	if status := f.load(n, &room); !status.Ok() {
		return status
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if n.parent == nil {
		return fuse.ENOENT
	}
	if overwritten != nil {
		f.vacate(overwritten)
		f.detach(overwritten)
	}
	f.vacate(n)
	f.markAllChanged(n)
	delete(n.parent.children, oldName)
	f.nodes[in.Newdir].adopt(n, newName)
	n.parent.keep()
	n.parent.entry.Modified = time.Now().UnixNano()
	return fuse.OK
}

// load gives all that lies below a folder a node, so that each can move. It refuses a folder with more than there is room
// for in the way that makes mv copy it.
func (f *FS) load(n *node, room *int) fuse.Status {
	f.mu.Lock()
	isFolder := n.entry.Mode.IsDir()
	n.keep()
	f.mu.Unlock()
	if !isFolder {
		return fuse.OK
	}
	o := &openFolder{node: n}
	for offset := uint64(0); ; {
		entries, err := f.from(o, offset)
		if len(entries) == 0 {
			return f.status(err)
		}
		offset, *room = offset+uint64(len(entries)), *room-len(entries)
		for _, entry := range entries {
			if *room < 0 {
				return fuse.EXDEV
			}
			f.mu.Lock()
			f.refresh(n, entry.Name, entry, true)
			child := n.children[entry.Name]
			child.keep()
			f.mu.Unlock()
			if child == nil {
				continue
			} else if status := f.load(child, room); !status.Ok() {
				return status
			}
		}
	}
}

// markAllChanged is markChanged for a node that load has been given, and all below it. The caller must hold mu.
func (f *FS) markAllChanged(n *node) {
	f.markChanged(n)
	n.whole, n.gone = true, nil
	for _, child := range n.children {
		if child.kept {
			f.markAllChanged(child)
		} else {
			f.detach(child) // the home no longer has it
		}
	}
}
