package files

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	pb "github.com/ipfs/boxo/ipld/unixfs/pb"
	"github.com/ipfs/go-cid"

	"forage/job"
)

// Set is a file or folder that is served from where it lies. Only its outline is stored: its stream
// without the bytes of its files. Those are read in place, and verified each time.
type Set struct {
	job.File
	path, outline string
	stamp         string
	changed       atomic.Bool // a read has found other bytes than the scan
}

// LoadSet returns the set at path. It hashes the files only if the outline is missing or out of date.
func LoadSet(ctx context.Context, path, outline string) (*Set, error) {
	stamp, err := stampOf(ctx, path)
	if err != nil {
		return nil, err
	}
	s := &Set{path: path, outline: outline}
	if f, err := os.Open(outline); err == nil {
		_, err = fmt.Fscanln(f, &s.stamp, &s.CID, &s.Size)
		_ = f.Close()
		if err == nil && s.stamp == stamp {
			return s, nil
		}
	}
	top, err := strictScanner().entry(ctx, path, 0) // a set is never stored, so its size has no limit
	if err != nil {
		return nil, err
	}
	tree := &Tree{top}
	s.stamp, s.File = stamp, job.File{CID: tree.CID(), Size: tree.Size()}
	return s, s.save(tree)
}

func (s *Set) save(tree *Tree) error {
	if err := os.MkdirAll(filepath.Dir(s.outline), 0o700); err != nil {
		return err
	}
	f, err := os.Create(s.outline + ".new")
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f) // which keeps the first error for Flush
	fmt.Fprintln(w, s.stamp, s.CID, s.Size)
	var write func(*block)
	write = func(b *block) {
		if b.encoded != nil {
			_, _ = w.Write(append(blockHeader(b.id, b.size), b.encoded...))
		}
		for _, child := range b.children {
			write(child)
		}
	}
	write(tree.top)
	if err := errors.Join(w.Flush(), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), s.outline)
}

// stampOf hashes what the file system says of everything at path, which any change to it alters.
func stampOf(ctx context.Context, path string) (string, error) {
	sum := sha256.New()
	var visit func(path string, above []fs.FileInfo) error
	visit = func(path string, above []fs.FileInfo) error {
		target, _ := os.Readlink(path)
		info, err := os.Stat(path)
		if err != nil && (target == "" || above == nil) {
			return unreadable(path, err)
		}
		fmt.Fprintf(sum, "%q %q\n", path, target)
		if err != nil || StaysInside(target, len(above)) || len(above) > maxDepth {
			return ctx.Err() // the link is all there is to it
		}
		if !info.IsDir() {
			fmt.Fprintln(sum, info.Mode(), info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ctim.Nano())
			return ctx.Err()
		}
		fmt.Fprintln(sum, info.Mode())
		for _, folder := range above {
			if os.SameFile(folder, info) {
				return nil // the scan reports the loop
			}
		}
		entries, err := os.ReadDir(path)
		for i := 0; i < len(entries) && err == nil; i++ {
			err = visit(join(path, entries[i].Name()), append(above, info))
		}
		return err
	}
	err := visit(path, nil)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// Damaged reports whether a read has found that the files are not what they were.
func (s *Set) Damaged() bool { return s.changed.Load() }

// Current reports whether the files seem to be what they were. It reads none of them.
func (s *Set) Current(ctx context.Context) bool {
	stamp, err := stampOf(ctx, s.path)
	return ctx.Err() != nil || err == nil && stamp == s.stamp && !s.Damaged()
}

// Register makes the cache serve a set until the returned function is called.
func (c *Cache) Register(s *Set) (withdraw func()) {
	c.mu.Lock()
	c.sets[s.CID] = append(c.sets[s.CID], s)
	c.mu.Unlock()
	c.changed(s.CID, s.Size)
	return func() {
		c.mu.Lock()
		c.sets[s.CID] = slices.DeleteFunc(c.sets[s.CID], func(other *Set) bool { return other == s })
		c.mu.Unlock()
		c.changed(s.CID, s.Size)
	}
}

// set returns an undamaged data set with the CID, or nil. The caller must hold mu.
func (c *Cache) set(cid string) *Set {
	for _, s := range c.sets[cid] {
		if !s.Damaged() {
			return s
		}
	}
	return nil
}

func (s *Set) open(offset int64) *Stream {
	r, w := io.Pipe()
	go func() {
		err := s.write(w, offset)
		if err != nil && !errors.Is(err, io.ErrClosedPipe) && s.changed.CompareAndSwap(false, true) {
			_ = os.Remove(s.outline) // so that the files are hashed again, even if their times are the same
		}
		w.CloseWithError(err)
	}()
	return &Stream{from: r, close: r.Close, Size: s.Size}
}

func (s *Set) write(w io.Writer, offset int64) error {
	f, err := os.Open(s.outline)
	if err != nil {
		return err
	}
	defer f.Close()
	outline := bufio.NewReader(f)
	if _, err := outline.ReadString('\n'); err != nil {
		return err
	}
	id, err := parseCID(s.CID)
	if err != nil {
		return err
	}
	to := bufio.NewWriterSize(w, 64<<10)
	fill := &filler{to: Skipping{To: to, Bytes: offset}, leaf: make([]byte, chunkBytes)}
	fill.outline = &stream{from: outline, verified: &fill.to}
	_, _ = fill.to.Write(header(id)) // Flush reports any error
	var size int64                   // of a set that is one leaf
	if info, err := os.Stat(s.path); err == nil {
		size = info.Size()
	}
	if err := fill.block(id, uint64(size), s.path, nil); err != nil {
		return err
	}
	return to.Flush()
}

// filler puts the bytes of files back into an outline.
type filler struct {
	outline *stream
	to      Skipping
	leaf    []byte
}

// block writes a block of what is at path, and all below it. A file that is open is read on.
func (f *filler) block(id cid.Cid, size uint64, path string, file *os.File) (err error) {
	n := &node{kind: pb.Data_File}
	if id.Type() != cid.Raw {
		if n, err = f.outline.node(id, maxOpenBytes); err != nil {
			return err
		}
	}
	if n.kind == pb.Data_File && file == nil {
		if file, err = open(anywhere{}, path); err != nil {
			return corrupt(unreadable(path, err).Error())
		}
		defer file.Close()
	}
	if id.Type() == cid.Raw {
		return f.bytes(id, int(min(size, chunkBytes)), file)
	}
	for _, link := range n.links {
		below := path
		if file == nil {
			below = join(path, link.Name)
		}
		if err := f.block(link.Cid, link.Size, below, file); err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) bytes(id cid.Cid, size int, file *os.File) error {
	if _, err := f.to.Write(blockHeader(id, size)); err != nil {
		return err
	}
	if f.to.Bytes >= int64(size) {
		f.to.Bytes -= int64(size)
		_, err := file.Seek(int64(size), io.SeekCurrent)
		return err
	}
	data := f.leaf[:size]
	if _, err := io.ReadFull(file, data); err != nil || !matches(id, data) {
		return corrupt(file.Name() + " has changed since it was registered")
	}
	_, err := f.to.Write(data)
	return err
}
