package files

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	pb "github.com/ipfs/boxo/ipld/unixfs/pb"
)

// Item is one entry of a folder, at any depth. An item that is a folder stands for none of what it holds.
type Item struct {
	Path string
	// Target makes the item a link, which must satisfy StaysInside. Any other link on the Path is followed.
	Target string
}

// ScanItems names a folder that holds only some items of the folder at a path, and the folders on the way to them.
// The vet may be nil.
func ScanItems(ctx context.Context, folder string, items []Item, vet Vet) (*Tree, error) {
	return strictScanner().run(ctx, vet, selectionOf(items).in(folder))
}

func selectionOf(items []Item) *selection {
	chosen := &selection{}
	for _, item := range items {
		chosen.at(item.Path).target = item.Target
	}
	return chosen
}

// Visited is an entry of a stream. Content is set for a file, and is valid until the visit returns.
type Visited struct {
	Item
	Mode    fs.FileMode
	Content io.Reader
	// Size is the length of Content, as the stream states it.
	Size int64
}

// Visit verifies the stream of a folder, and calls visit for each entry below it. A folder comes before what it holds.
func Visit(r io.Reader, cid string, visit func(Visited) error) error {
	s, top, err := openStream(r, cid, io.Discard)
	if err == nil && top.kind != pb.Data_Directory {
		err = fmt.Errorf("%s %w", cid, ErrNoFolder)
	}
	if err != nil {
		return err
	}
	return s.visit(top, ".", 0, visit)
}

func (s *stream) visit(n *node, path string, depth int, visit func(Visited) error) error {
	if err := n.check(depth); err != nil {
		return err
	}
	switch n.kind {
	case pb.Data_Symlink:
		return visit(Visited{Item: Item{path, string(n.data)}, Mode: os.ModeSymlink})
	case pb.Data_File:
		content := s.content(n)
		err := visit(Visited{Item: Item{Path: path}, Mode: n.mode, Content: content, Size: int64(min(n.bytes, math.MaxInt64))})
		if err == nil {
			_, err = content.WriteTo(io.Discard)
		}
		return err
	default: // check has let only folders through besides
	}
	if depth > 0 {
		if err := visit(Visited{Item: Item{Path: path}, Mode: os.ModeDir | n.mode}); err != nil {
			return err
		}
	}
	for _, link := range n.links {
		child, err := s.node(link.Cid, n.room)
		if err == nil {
			err = s.visit(child, join(path, link.Name), depth+1, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ScanWritten names a file that holds what a function writes. The function is called again whenever the tree is written,
// and must write the same bytes.
func ScanWritten(ctx context.Context, name string, write func(io.Writer) error) (*Tree, error) {
	return ScanAs(ctx, name, defaultFileMode, func() (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(write(w)) }()
		return r, nil
	})
}
