package files

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	pb "github.com/ipfs/boxo/ipld/unixfs/pb"

	"forage/job"
)

// ErrClash marks two different files that would have one path.
var ErrClash = errors.New("two different files would have the path")

// piece is an entry of a folder that is being put together. It is either a run of blocks in a
// cached stream, or a folder that has been opened up to take more entries.
type piece struct {
	*block   // with no children while it is a run
	folder   bool
	stream   string
	offset   int64
	depth    int // in that stream
	mode     fs.FileMode
	children map[string]*piece // not nil once it is opened up
}

func newFolder() *piece {
	return &piece{folder: true, mode: defaultFolderMode, children: map[string]*piece{}}
}

// Join stores a folder that holds each CID at its name. The name "" puts a folder's entries at the
// top. Folders that meet are merged, and two different files that meet give ErrClash. An empty CID
// is skipped. Like Put, it may wait for Keep.
func (c *Cache) Join(names, cids []string) (job.File, error) {
	top := newFolder()
	for i, cid := range cids {
		if cid == "" {
			continue
		}
		p, err := c.pieceAt(names[i], cid)
		if err == nil {
			err = c.merge(top, p, ".")
		}
		if err != nil {
			return job.File{}, err
		}
	}
	if err := top.seal(); err != nil {
		return job.File{}, err
	}
	joined := job.File{CID: top.id.String(), Size: int64(len(header(top.id))) + top.streamBytes}
	if c.Has(joined.CID) {
		return joined, nil
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		to := bufio.NewWriterSize(w, 64<<10)
		_, _ = to.Write(header(top.id)) // Flush reports any error
		w.CloseWithError(cmp.Or(c.writePiece(to, top), to.Flush()))
	}()
	return joined, c.Store(Arrival{File: joined, Result: true}, r)
}

// pieceAt returns a folder that holds a stream's content at a path.
func (c *Cache) pieceAt(name, root string) (*piece, error) {
	name = path.Clean(name)
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%q lies outside the folder", name)
	}
	from, err := c.Open(root)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	_, n, err := openStream(from, root, io.Discard)
	if err != nil {
		return nil, err
	}
	id, _ := parseCID(root)
	offset := int64(len(header(id)))
	p := &piece{
		block:  &block{id: id, dagBytes: n.below, streamBytes: from.Size - offset},
		folder: n.kind == pb.Data_Directory, stream: root, offset: offset,
	}
	if name == "." {
		return p, nil
	}
	for _, part := range slices.Backward(strings.Split(name, "/")) {
		above := newFolder()
		above.children[part], p = p, above
	}
	return p, nil
}

func (c *Cache) merge(into, from *piece, at string) error {
	if into.children == nil && from.children == nil && into.id == from.id {
		return nil
	}
	if !into.folder || !from.folder {
		return fmt.Errorf("%w %q", ErrClash, at)
	}
	if err := errors.Join(c.openUp(into), c.openUp(from)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(from.children)) {
		if there := into.children[name]; there == nil {
			into.children[name] = from.children[name]
		} else if err := c.merge(there, from.children[name], join(at, name)); err != nil {
			return err
		}
	}
	return nil
}

// openUp finds where each entry of a folder lies in its stream.
func (c *Cache) openUp(p *piece) error {
	if p.children != nil {
		return nil
	}
	from, err := c.OpenAt(p.stream, p.offset)
	if err != nil {
		return err
	}
	defer from.Close()
	s := &stream{from: buffered(from), verified: io.Discard, offset: p.offset}
	n, err := s.node(p.id, maxOpenBytes)
	if err != nil {
		return err
	}
	p.mode, p.children = n.mode, map[string]*piece{}
	for _, link := range n.links {
		offset := s.offset
		child, err := s.node(link.Cid, n.room)
		if err == nil {
			err = s.skip(child, p.depth+1)
		}
		if err != nil {
			return err
		}
		p.children[link.Name] = &piece{
			block:  &block{id: link.Cid, dagBytes: link.Size, streamBytes: s.offset - offset},
			folder: child.kind == pb.Data_Directory, stream: p.stream, offset: offset, depth: p.depth + 1,
		}
	}
	return nil
}

// seal gives each folder that was opened up its new block.
func (p *piece) seal() (err error) {
	if p.children == nil {
		return nil
	}
	names := slices.Sorted(maps.Keys(p.children))
	blocks := make([]*block, len(names))
	for i, name := range names {
		if err := p.children[name].seal(); err != nil {
			return err
		}
		blocks[i] = p.children[name].block
	}
	if p.block, err = folderBlock(p.mode, names, blocks); err == nil && p.openBytes > maxOpenBytes {
		return fmt.Errorf("%w for one folder", ErrTooMany)
	}
	return err
}

func (c *Cache) writePiece(w io.Writer, p *piece) error {
	if p.children == nil {
		from, err := c.OpenAt(p.stream, p.offset)
		if err != nil {
			return err
		}
		defer from.Close()
		_, err = io.CopyN(w, from, p.streamBytes)
		return err
	}
	if _, err := w.Write(append(blockHeader(p.id, p.size), p.encoded...)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(p.children)) {
		if err := c.writePiece(w, p.children[name]); err != nil {
			return err
		}
	}
	return nil
}
