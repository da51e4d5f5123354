package files

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	chunker "github.com/ipfs/boxo/chunker"
	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs/importer/balanced"
	"github.com/ipfs/boxo/ipld/unixfs/importer/helpers"
	pb "github.com/ipfs/boxo/ipld/unixfs/pb"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"
	"google.golang.org/protobuf/proto"
)

// Tree is a scanned file or folder. It holds the DAG without the files' bytes, which WriteTo reads
// a second time.
type Tree struct{ top *block }

// CID returns the name of the content.
func (t *Tree) CID() string { return t.top.id.String() }

// Size returns the number of bytes that WriteTo writes.
func (t *Tree) Size() int64 { return int64(len(header(t.top.id))) + t.top.streamBytes }

// WriteTo writes the stream. It fails if a file has changed since the scan.
func (t *Tree) WriteTo(w io.Writer) (int64, error) {
	p := &packer{to: bufio.NewWriterSize(w, int(min(t.Size(), 64<<10))), leaf: make([]byte, min(t.Size(), chunkBytes))}
	err := p.write(header(t.top.id))
	if err == nil {
		err = p.block(t.top, nil)
	}
	if err == nil {
		err = p.to.Flush()
	}
	return p.written - int64(p.to.Buffered()), err
}

// block is one block of a scanned DAG. A leaf keeps only its CID and size, and its bytes are read again when needed.
type block struct {
	id       cid.Cid
	size     int
	encoded  []byte // nil for a leaf
	children []*block
	file     *origin // set on the top block of a file's bytes

	dagBytes    uint64 // this block and all below, as DAG-PB links state it
	streamBytes int64  // the same with their headers
	openBytes   int    // the most that a reader holds from here down
}

// origin says where a file's bytes can be read again.
type origin struct {
	name string
	open func() (io.ReadCloser, error)
}

func newBlock(n ipld.Node, children []*block) *block {
	size := len(n.RawData())
	b := &block{
		id: n.Cid(), size: size, children: children,
		dagBytes: uint64(size), streamBytes: int64(len(blockHeader(n.Cid(), size)) + size),
	}
	for _, child := range children {
		b.dagBytes += child.dagBytes
		b.streamBytes += child.streamBytes
		b.openBytes = max(b.openBytes, child.openBytes)
	}
	if b.id.Type() != cid.Raw {
		b.encoded = n.RawData()
		b.openBytes += size
	}
	return b
}

// encode makes a DAG-PB block. The names, one for each child, must be sorted.
func encode(data *pb.Data, names []string, children []*block) (*block, error) {
	inner, err := proto.Marshal(data)
	if err != nil {
		return nil, err
	}
	links := make([]*ipld.Link, len(children))
	for i, child := range children {
		links[i] = &ipld.Link{Name: names[i], Cid: child.id, Size: child.dagBytes}
	}
	outer := merkledag.NodeWithData(inner)
	if err := errors.Join(outer.SetCidBuilder(prefix(cid.DagProtobuf)), outer.SetLinks(links)); err != nil {
		return nil, err
	}
	return newBlock(outer, children), nil
}

func linkBlock(target string) (*block, error) {
	return encode(&pb.Data{Type: pb.Data_Symlink.Enum(), Data: []byte(target)}, nil, nil)
}

func folderBlock(mode fs.FileMode, names []string, children []*block) (*block, error) {
	data := &pb.Data{Type: pb.Data_Directory.Enum()}
	if mode != defaultFolderMode {
		data.Mode = new(uint32(mode))
	}
	return encode(data, names, children)
}

func fileBlock(ctx context.Context, r io.Reader, mode fs.FileMode, from *origin) (*block, error) {
	blocks := &collector{done: ctx.Err, seen: map[cid.Cid]*block{}}
	params := helpers.DagBuilderParams{Dagserv: blocks, Maxlinks: linksPerNode, RawLeaves: true, CidBuilder: prefix(cid.DagProtobuf)}
	builder, err := params.New(chunker.NewSizeSplitter(r, chunkBytes))
	if err != nil {
		return nil, err
	}
	n, err := balanced.Layout(builder)
	if err != nil {
		return nil, err
	}
	top := blocks.seen[n.Cid()]
	top.file = from
	if mode == defaultFileMode {
		return top, nil
	}
	// A raw leaf has no place for a mode, so the mode goes in a node above the bytes.
	size := top.leafBytes()
	data := &pb.Data{Type: pb.Data_File.Enum(), Filesize: &size, Blocksizes: []uint64{size}, Mode: new(uint32(mode))}
	return encode(data, []string{""}, []*block{top})
}

func (b *block) leafBytes() uint64 {
	if b.encoded == nil {
		return b.dagBytes
	}
	var total uint64
	for _, child := range b.children {
		total += child.leafBytes()
	}
	return total
}

// collector stands in for a block store while boxo lays out a file. The layout calls only Add,
// for children before their parents.
type collector struct {
	ipld.DAGService
	done func() error
	seen map[cid.Cid]*block
}

func (c *collector) Add(_ context.Context, n ipld.Node) error {
	var children []*block
	for _, link := range n.Links() {
		children = append(children, c.seen[link.Cid])
	}
	c.seen[n.Cid()] = newBlock(n, children)
	return c.done()
}

// packer writes a Tree as a stream.
type packer struct {
	to      *bufio.Writer
	leaf    []byte
	written int64
}

var errChanged = errors.New("changed while it was being sent; try again once nothing writes to it")

func (p *packer) write(data []byte) error {
	n, err := p.to.Write(data)
	p.written += int64(n)
	return err
}

// block writes b and all below it, taking the bytes of leaves from file.
func (p *packer) block(b *block, file io.Reader) (err error) {
	if b.file != nil {
		opened, openErr := b.file.open()
		if openErr != nil {
			return unreadable(b.file.name, openErr)
		}
		defer func() {
			_ = opened.Close()
			if errors.Is(err, errChanged) {
				err = fmt.Errorf("%s %w", b.file.name, err)
			}
		}()
		file = opened
	}
	data := b.encoded
	if data == nil {
		data = p.leaf[:b.size]
		_, err := io.ReadFull(file, data)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && !matches(b.id, data) {
			return errChanged
		} else if err != nil {
			return err
		}
	}
	if err := p.write(blockHeader(b.id, b.size)); err != nil {
		return err
	}
	if err := p.write(data); err != nil {
		return err
	}
	for _, child := range b.children {
		if err := p.block(child, file); err != nil {
			return err
		}
	}
	return nil
}
