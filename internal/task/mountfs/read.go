package mountfs

import (
	"path"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"forage/internal/mount"
)

// reading is what goes on with a file's bytes, or with the files of a folder. It is under the FS's mu.
type reading struct {
	// last is the block, or the place in the folder, that was read last. run counts those that were read in order up to it.
	// All before askedTo have been asked for.
	last, run, askedTo int64
	// copying is held while a file is copied to the layer, and without mu.
	copying sync.Mutex
}

func (n *node) reads() *reading {
	if n.reading == nil {
		n.reading = &reading{last: -1}
	}
	return n.reading
}

// Open implements fuse.RawFileSystem. The first open decides which version of a file the task sees.
func (f *FS) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	const tries = 20 // for a file that is being written at the home
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	access := in.Flags & unix.O_ACCMODE
	f.mu.Lock()
	n := f.nodes[in.NodeId]
	entry, kept, denied := n.entry, n.kept, access != unix.O_RDONLY && !f.mayWrite(n, "")
	f.mu.Unlock()
	if n.isLog {
		out.OpenFlags = fuse.FOPEN_DIRECT_IO
	}
	if denied {
		return fuse.EROFS
	} else if kept {
		return fuse.OK
	}
	var err error
	if n.origin == "." { // no lookup ever refreshes a mount that is a single file
		entry, err = f.ask(n.in, n.origin)
	}
	for try := 0; err == nil && access != unix.O_WRONLY && entry.HasContent(); try++ {
		_, err = f.Blocks.get(blockKey{f, n.in.index, entry.Block(n.origin, 0)})
		if mount.KindOf(err) != mount.Changed || try == tries {
			break
		}
		n.in.forget(path.Dir(n.origin))
		entry, err = f.ask(n.in, n.origin)
	}
	if err != nil {
		return f.status(err)
	} else if !entry.Mode.IsRegular() {
		return fuse.Status(unix.ESTALE) // the kernel then looks the name up again
	}
	if f.pin(n, entry) {
		const onlyAttributes = -1
		f.server.InodeNotify(n.id, onlyAttributes, 0)
	}
	f.readNeighbours(n)
	return fuse.OK
}

// pin gives a file its version for good, and reports whether that differs from what the kernel has been told.
func (f *FS) pin(n *node, entry mount.Entry) (differs bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n.kept {
		return false
	}
	entry.Name, differs = n.entry.Name, entry.Version != n.entry.Version
	n.entry = entry
	n.keep()
	return differs
}

// Read implements fuse.RawFileSystem.
func (f *FS) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	buffer = buffer[:in.Size]
	f.mu.Lock()
	n := f.nodes[in.NodeId]
	entry, copied := n.entry, n.copied
	f.mu.Unlock()
	if copied {
		var size int
		status := f.inLayer(n, func(fd int) (err error) {
			size, err = unix.Pread(fd, buffer, int64(in.Offset))
			return err
		})
		return fuse.ReadResultData(buffer[:max(size, 0)]), status
	}
	filled := 0
	for offset := int64(in.Offset); filled < len(buffer) && offset < entry.Size; offset = int64(in.Offset) + int64(filled) {
		block, err := f.block(n, &entry, offset/mount.BlockBytes)
		if err != nil {
			return nil, f.status(err)
		}
		filled += copy(buffer[filled:], block[offset%mount.BlockBytes:])
	}
	return fuse.ReadResultData(buffer[:filled]), fuse.OK
}

// block returns one block of a file that is not in the layer.
func (f *FS) block(n *node, entry *mount.Entry, index int64) ([]byte, error) {
	f.readAhead(n, entry, index)
	return f.Blocks.get(blockKey{f, n.in.index, entry.Block(n.origin, index)})
}
