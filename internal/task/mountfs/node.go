package mountfs

import (
	"hash/fnv"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"forage/internal/mount"
)

// maxNodes bounds the files that a task makes, and also those that it has looked at, of which the kernel is asked to forget
// the rest. That bounds the worker's memory.
const maxNodes = 100_000

// node is a file, folder or link that the kernel knows of, or that the task has opened or changed.
type node struct {
	id     uint64
	parent *node // nil once it is removed
	entry  mount.Entry
	// in is nil for the top. origin is the path in that mount at which the home has it, or "" if the task has made it.
	in     *shown
	origin string

	children map[string]*node
	// gone has the names of the home's folder that the task has removed or replaced.
	gone map[string]bool
	// reading is nil until the file has been read.
	reading *reading
	// lookups counts the kernel's references.
	lookups uint64

	// fixed nodes can be neither removed nor renamed.
	fixed bool
	// kept nodes stay as they are, whatever happens at the home. Those are the ones that the task has opened or changed,
	// and the folders above them.
	kept bool
	// changed says that the task has made, moved or changed it.
	changed bool
	// whole says that a folder holds only its children, and copied that a file's bytes are in the layer.
	whole, copied bool
	// isLog says that the worker adds to the file too, so the kernel may keep nothing of it. It is set before the task starts.
	isLog bool
}

// newNode adds a node to the tree. The caller must hold mu.
func (f *FS) newNode(parent *node, entry mount.Entry) *node {
	f.lastID++
	n := &node{id: f.lastID, entry: entry}
	f.nodes[n.id] = n
	if parent != nil {
		n.in = parent.in
		parent.adopt(n, entry.Name)
	}
	return n
}

func (n *node) adopt(child *node, name string) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[name], child.parent, child.entry.Name = child, n, name
}

// detach takes a node out of the tree. It lives on for as long as the kernel knows it. The caller must hold mu.
func (f *FS) detach(n *node) {
	if n.parent != nil {
		delete(n.parent.children, n.entry.Name)
		n.parent = nil
	}
	if n.lookups > 0 || f.nodes[n.id] == nil {
		return
	}
	delete(f.nodes, n.id)
	if n.changed {
		f.changed--
	}
	if n.copied {
		_ = unix.Unlink(f.layerFile(n)) // at worst it goes with the layer
	}
	for _, child := range n.children {
		f.detach(child)
	}
}

func (n *node) keep() {
	for ; n != nil && !n.kept; n = n.parent {
		n.kept = true
	}
}

// path returns where a node is for the task.
func (n *node) path() string {
	if n.parent == nil || n.parent.in == nil {
		return n.in.Path
	}
	return path.Join(n.parent.path(), n.entry.Name)
}

func (f *FS) layerFile(n *node) string { return filepath.Join(f.Layer, strconv.FormatUint(n.id, 10)) }

// current returns a node's entry. A copied file has its size and time in the layer.
func (f *FS) current(n *node) mount.Entry {
	entry := n.entry
	var stat unix.Stat_t
	if n.copied && unix.Stat(f.layerFile(n), &stat) == nil {
		entry.Size, entry.Modified = stat.Size, stat.Mtim.Nano()
	}
	return entry
}

// inode gives a file of the home the same number each time that it is looked up.
func inode(in *shown, origin string) uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(in.Path + "\x00" + origin))
	return sum.Sum64()>>2 | 1<<62
}

func (n *node) inode() uint64 {
	if n.origin == "" {
		return n.id
	}
	return inode(n.in, n.origin)
}

// fileTypes has the kernel's number for each type of file that a mount can hold.
var fileTypes = map[fs.FileMode]uint32{
	0: unix.S_IFREG, fs.ModeDir: unix.S_IFDIR, fs.ModeSymlink: unix.S_IFLNK,
	fs.ModeNamedPipe: unix.S_IFIFO, fs.ModeSocket: unix.S_IFSOCK,
}

func (f *FS) attributes(n *node) fuse.Attr {
	entry := f.current(n)
	attr := fuse.Attr{
		Ino: n.inode(), Size: uint64(entry.Size), Blocks: uint64(entry.Size+511) / 512, Blksize: 128 << 10,
		Mode: fileTypes[entry.Mode.Type()] | uint32(entry.Mode.Perm()), Nlink: 1, Owner: f.Owner,
	}
	modified := time.Unix(0, entry.Modified)
	attr.SetTimes(&modified, &modified, &modified)
	return attr
}

// trust is how long the kernel may keep a node's attributes.
func (n *node) trust() time.Duration {
	if n.isLog {
		return 0
	}
	return n.in.trust()
}

// tell gives the kernel a reference to a node. The caller must hold mu.
func (f *FS) tell(n *node, out *fuse.EntryOut) fuse.Status {
	n.lookups++
	out.NodeId, out.Attr = n.id, f.attributes(n)
	out.SetEntryTimeout(n.in.trust())
	out.SetAttrTimeout(n.trust())
	if len(f.nodes)-f.changed > maxNodes && !f.shrinking {
		f.shrinking = true
		go f.shrink()
	}
	return fuse.OK
}

// Forget implements fuse.RawFileSystem.
func (f *FS) Forget(id, lookups uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.nodes[id]
	if n == nil {
		return
	}
	n.lookups -= min(lookups, n.lookups)
	// The version of a file that was opened is remembered for as long as there is room.
	remembered := n.kept && (n.entry.Mode.IsDir() || !f.shrinking)
	if n.lookups == 0 && (n.parent == nil && n != f.top || !n.fixed && !n.changed && !remembered) {
		f.detach(n)
	}
}

// shrink asks the kernel to forget half of the unchanged files. It forgets only those that are not in use.
func (f *FS) shrink() {
	type name struct {
		parent uint64
		text   string
	}
	var names []name
	f.mu.Lock()
	for _, n := range f.nodes {
		switch {
		case n.changed || n.fixed || n.parent == nil || n.entry.Mode.IsDir() || len(names) == maxNodes/2:
		case n.lookups == 0:
			f.detach(n)
		default:
			names = append(names, name{n.parent.id, n.entry.Name})
		}
	}
	f.mu.Unlock()
	for i := 0; i < len(names) && f.ctx.Err() == nil; i++ {
		f.server.EntryNotify(names[i].parent, names[i].text)
	}
	time.Sleep(freshFor) // the kernel's answers are still on their way, and all that is left may be in use
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shrinking = false
}

// GetAttr implements fuse.RawFileSystem. It never waits for the home, since the worker itself looks at its tasks' files.
func (f *FS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.nodes[in.NodeId]
	out.Attr = f.attributes(n)
	out.SetTimeout(n.trust())
	return fuse.OK
}

// Readlink implements fuse.RawFileSystem.
func (f *FS) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return []byte(f.nodes[in.NodeId].entry.Target), fuse.OK
}

// StatFs implements fuse.RawFileSystem. What a task can write is bounded by the node's disk.
func (f *FS) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	var disk unix.Statfs_t
	err := unix.Statfs(f.Layer, &disk)
	*out = fuse.StatfsOut{
		Blocks: disk.Blocks, Bfree: disk.Bavail, Bavail: disk.Bavail, Files: disk.Files, Ffree: disk.Ffree,
		Bsize: uint32(disk.Bsize), Frsize: uint32(disk.Bsize), NameLen: unix.NAME_MAX,
	}
	return fuse.ToStatus(err)
}
