package mountfs

import (
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"forage/internal/mount"
)

// Lookup implements fuse.RawFileSystem.
func (f *FS) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if len(name) > unix.NAME_MAX {
		return fuse.Status(unix.ENAMETOOLONG)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	parent := f.nodes[in.NodeId]
	if !parent.decides(name) {
		f.mu.Unlock()
		entry, err := f.stat(parent.in, path.Join(parent.origin, name))
		status := f.status(err)
		f.mu.Lock()
		if !status.Ok() && status != fuse.ENOENT {
			return status
		}
		f.refresh(parent, name, entry, status.Ok())
	}
	if n := parent.children[name]; n != nil {
		return f.tell(n, out)
	}
	out.SetEntryTimeout(parent.in.trust()) // with no node, the kernel remembers that the name is missing
	return fuse.OK
}

// decides reports whether the tree alone says what a name in a folder is.
func (n *node) decides(name string) bool {
	child := n.children[name]
	return n.whole || n.gone[name] || child != nil && (child.fixed || child.kept)
}

// refresh makes a folder's child what the home has just said. Another version of a file gets another node, so that the
// kernel never has pages of both. The caller must hold mu.
func (f *FS) refresh(parent *node, name string, entry mount.Entry, exists bool) {
	switch old := parent.children[name]; {
	case parent.decides(name):
		return
	case old != nil && exists && old.entry.Mode.Type() == entry.Mode.Type() && old.entry.Version == entry.Version:
		old.entry.Mode, old.entry.Modified = entry.Mode, entry.Modified
		return
	case old != nil:
		f.detach(old)
	}
	if exists {
		entry.Name = name
		f.newNode(parent, entry).origin = path.Join(parent.origin, name)
	}
}

// openFolder is one pass over a folder's names. That of a large folder holds one page at a time.
type openFolder struct {
	*node
	mu sync.Mutex
	// page has the entries from the offset first on, and more says that the home has further ones at the cursor.
	page   []mount.Entry
	first  uint64
	more   bool
	cursor int64
	// decided has the names that the tree has given, or that the task has removed.
	decided map[string]bool
}

// begin starts a pass with the names that the tree decides, and those of a folder that is not large.
func (f *FS) begin(o *openFolder) error {
	o.page, o.first, o.more, o.cursor, o.decided = nil, 0, false, 0, map[string]bool{}
	f.mu.Lock()
	maps.Copy(o.decided, o.gone)
	for _, name := range slices.Sorted(maps.Keys(o.children)) {
		if o.decides(name) {
			o.page, o.decided[name] = append(o.page, o.children[name].entry), true
		}
	}
	whole := o.whole
	f.mu.Unlock()
	if whole {
		return nil
	}
	l, err := f.list(o.in, o.origin, "")
	if mount.KindOf(err) == mount.Missing {
		return nil
	} else if err == nil {
		o.add(l.Entries)
		o.more = l.Large
	}
	return err
}

func (o *openFolder) add(fromHome []mount.Entry) {
	for _, entry := range fromHome {
		if !o.decided[entry.Name] && !unfit(entry) {
			o.page = append(o.page, entry)
		}
	}
}

// from returns the next entries from an offset on, or none at the end.
func (f *FS) from(o *openFolder, offset uint64) ([]mount.Entry, error) {
	if offset == 0 || offset < o.first {
		if err := f.begin(o); err != nil {
			return nil, err
		}
	}
	for offset >= o.first+uint64(len(o.page)) && o.more {
		request := mount.Request{Op: mount.Page, Mount: o.in.index, Path: o.origin, Cursor: o.cursor}
		next, err := mount.Get[mount.Listing](f.ctx, f.Source, request)
		if err != nil {
			return nil, err
		}
		o.first, o.page, o.more, o.cursor = o.first+uint64(len(o.page)), nil, next.Large, next.Cursor
		o.add(next.Entries)
		o.in.learn(o.origin, o.page)
	}
	return o.page[min(offset-o.first, uint64(len(o.page))):], nil
}

// OpenDir implements fuse.RawFileSystem.
func (f *FS) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID++
	out.Fh, f.folders[f.lastID] = f.lastID, &openFolder{node: f.nodes[in.NodeId]}
	return fuse.OK
}

// ReleaseDir implements fuse.RawFileSystem.
func (f *FS) ReleaseDir(in *fuse.ReleaseIn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.folders, in.Fh)
}

// ReadDir implements fuse.RawFileSystem.
func (f *FS) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	f.mu.Lock()
	o := f.folders[in.Fh]
	f.mu.Unlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	dots := []string{".", ".."}
	offset := max(in.Offset, uint64(len(dots))) - uint64(len(dots))
	entries, err := f.from(o, offset)
	if err != nil {
		return f.status(err)
	}
	for _, name := range dots[min(in.Offset, uint64(len(dots))):] {
		out.AddDirEntry(fuse.DirEntry{Name: name, Mode: unix.S_IFDIR, Ino: o.inode()})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, entry := range entries {
		listed := fuse.DirEntry{Name: entry.Name, Mode: fileTypes[entry.Mode.Type()]}
		if n := o.children[entry.Name]; n != nil {
			listed.Ino = n.inode()
		} else {
			listed.Ino = inode(o.in, path.Join(o.origin, entry.Name))
		}
		if !out.AddDirEntry(listed) {
			break
		}
	}
	return fuse.OK
}
