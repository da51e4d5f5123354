package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs"
	pb "github.com/ipfs/boxo/ipld/unixfs/pb"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"
)

// UnixFS gives these modes to a node that states none.
const (
	defaultFileMode   fs.FileMode = 0o644
	defaultFolderMode fs.FileMode = 0o755
)

// node is a block that has been read: a folder, a symbolic link, or part of a file.
type node struct {
	kind  pb.Data_DataType
	mode  fs.FileMode
	data  []byte // a file's first bytes, or a link's target
	links []*ipld.Link
	bytes uint64 // of a file, as the node states it
	below uint64 // this block and all below, as DAG-PB links state it
	room  int    // what remains of maxOpenBytes for the blocks below
}

func (s *stream) node(id cid.Cid, room int) (*node, error) {
	if id.Type() == cid.Raw {
		data, err := s.block(id, maxLeafBytes)
		return &node{kind: pb.Data_File, mode: defaultFileMode, data: data, bytes: uint64(len(data)), below: uint64(len(data))}, err
	}
	encoded, err := s.block(id, room)
	if err != nil {
		return nil, err
	}
	outer, err := merkledag.DecodeProtobuf(encoded)
	if err != nil {
		return nil, corrupt("a block is not DAG-PB")
	}
	inner, err := unixfs.FromBytes(outer.Data())
	if err != nil {
		return nil, corrupt("a block is not UnixFS")
	}
	n := &node{kind: inner.GetType(), mode: defaultFileMode, data: inner.GetData(), links: outer.Links(), room: room - len(encoded)}
	n.bytes, n.below = inner.GetFilesize(), uint64(len(encoded))
	for _, link := range n.links {
		n.below += link.Size
	}
	if inner.Mode != nil {
		n.mode = fs.FileMode(inner.GetMode()).Perm()
	} else if n.kind == pb.Data_Directory {
		n.mode = defaultFolderMode
	}
	return n, nil
}

// check refuses a node that is unsafe to unpack inside depth folders.
func (n *node) check(depth int) error {
	switch n.kind {
	case pb.Data_File:
		return nil
	case pb.Data_Symlink:
		if len(n.links) > 0 || !StaysInside(string(n.data), depth) {
			return corrupt(fmt.Sprintf("a link to %.80q could lead out of its folder", n.data))
		}
		return nil
	case pb.Data_Directory:
		if depth >= maxDepth {
			return corrupt("its folders are nested too deeply")
		}
		previous := ""
		for _, link := range n.links {
			name := link.Name
			if name <= previous || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
				return corrupt(fmt.Sprintf("a folder has an entry called %.80q, which is repeated, out of order or no file name", name))
			}
			previous = name
		}
		return nil
	default:
		return corrupt("a block is no file, folder or link")
	}
}

// StaysInside reports whether a link that lies inside depth folders cannot lead out of them. It
// allows .. only at the start: after a name, which may be another link, .. could lead anywhere.
func StaysInside(target string, depth int) bool {
	if target == "" || target[0] == '/' || strings.ContainsRune(target, 0) {
		return false
	}
	named := false
	for part := range strings.SplitSeq(target, "/") {
		switch part {
		case "", ".":
		case "..":
			if named {
				return false
			}
			depth--
		default:
			named = true
		}
	}
	return depth > 0
}

// content reads the bytes of one file.
type content struct {
	stream *stream
	open   []*node // from the file's top node down; what has been read is cut from each
	err    error
}

func (s *stream) content(top *node) *content { return &content{stream: s, open: []*node{top}} }

// next returns a node that has unread bytes.
func (c *content) next() (*node, error) {
	for c.err == nil {
		if len(c.open) == 0 {
			return nil, io.EOF
		}
		switch n := c.open[len(c.open)-1]; {
		case n.kind != pb.Data_File || len(c.open) > maxFileDepth:
			c.err = corrupt("a file's blocks are malformed")
		case len(n.data) > 0:
			return n, nil
		case len(n.links) == 0:
			c.open = c.open[:len(c.open)-1]
		default:
			var child *node
			child, c.err = c.stream.node(n.links[0].Cid, n.room)
			n.links, c.open = n.links[1:], append(c.open, child)
		}
	}
	return nil, c.err
}

func (c *content) Read(p []byte) (int, error) {
	n, err := c.next()
	if err != nil {
		return 0, err
	}
	count := copy(p, n.data)
	n.data = n.data[count:]
	return count, nil
}

// WriteTo saves io.Copy a buffer for each file.
func (c *content) WriteTo(w io.Writer) (int64, error) {
	var total int64
	for {
		n, err := c.next()
		if errors.Is(err, io.EOF) {
			return total, nil
		} else if err != nil {
			return total, err
		}
		count, err := w.Write(n.data)
		n.data, total = n.data[count:], total+int64(count)
		if err != nil {
			return total, err
		}
	}
}

// Cat returns the bytes of the single file whose stream is r. Each is verified before it is given.
func Cat(r io.Reader, cid string) io.Reader {
	s, top, err := openStream(r, cid, io.Discard)
	if err == nil && top.kind != pb.Data_File {
		err = fmt.Errorf("%s is not a single file; give a folder to write it to", cid)
	}
	if err != nil {
		return &content{err: err}
	}
	return s.content(top)
}

// verify copies the stream of root from r to w, as far as it is sound.
func verify(w io.Writer, r io.Reader, root string) error {
	return (&stream{from: buffered(r), verified: w}).whole(root)
}

// Relay writes the stream of cid to w, as far as it is sound, from one reader after another.
func Relay(w io.Writer, cid string, source Source) error {
	r, err := source(0, nil)
	if err != nil {
		return err
	}
	return (&stream{from: buffered(r), again: source, verified: w}).whole(cid)
}

func (s *stream) whole(root string) error {
	top, err := s.top(root)
	if err != nil {
		return err
	}
	return s.skip(top, 0)
}

func (s *stream) skip(n *node, depth int) error {
	return s.walk(n, depth, func(file *node) error {
		_, err := s.content(file).WriteTo(io.Discard)
		return err
	})
}

// walk reads all blocks below n. For each file it calls read, which must read that file's blocks.
func (s *stream) walk(n *node, depth int, read func(file *node) error) error {
	if err := n.check(depth); err != nil {
		return err
	}
	if n.kind == pb.Data_File {
		return read(n)
	}
	for _, link := range n.links {
		child, err := s.node(link.Cid, n.room)
		if err != nil {
			return err
		}
		if err := s.walk(child, depth+1, read); err != nil {
			return err
		}
	}
	return nil
}
