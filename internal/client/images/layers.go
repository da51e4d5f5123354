package images

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"forage/internal/client/squashfs"
	"forage/internal/files"
)

const (
	// An entry whose name begins with whiteout removes one of the lower layers. One called opaque empties its folder.
	whiteout, opaque = ".wh.", ".wh..wh..opq"
	maxPathBytes     = 4096
	maxLinksFollowed = 40
)

// layerOpener opens a layer as a tar archive.
type layerOpener func() (io.ReadCloser, error)

// flatten writes the file system that some layers make, the lowest first. It reads them twice, so that a file which a later
// layer removes or replaces is not in the result at all. The library's own flattening is not used, because it gives a hard
// link the wrong content when a later layer changes the other name.
func flatten(ctx context.Context, layers []layerOpener, env []string, to io.WriterAt) error {
	t := &tree{root: newFolder(), sources: map[*squashfs.Node]source{}}
	for number, open := range layers {
		if err := t.addLayer(ctx, number, open); err != nil {
			return fmt.Errorf("layer %d: %w", number+1, err)
		}
	}
	remaining, writer := map[source]*squashfs.Node{}, squashfs.NewWriter(to)
	if err := t.prepareForApptainer(writer, env); err != nil {
		return err
	}
	t.findFiles(t.root, remaining)
	for number, open := range layers {
		err := eachEntry(ctx, open, func(index int, header *tar.Header, content io.Reader) error {
			if file := remaining[source{number, index}]; file != nil {
				return writer.Store(file, content, header.Size)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return writer.Finish(t.root)
}

func eachEntry(ctx context.Context, open layerOpener, visit func(index int, header *tar.Header, content io.Reader) error) error {
	layer, err := open()
	if err != nil {
		return err
	}
	defer layer.Close()
	archive := tar.NewReader(layer)
	for index := 0; ctx.Err() == nil; index++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if err := visit(index, header, archive); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// tree is an image's file system, without the content of its files.
type tree struct {
	root    *squashfs.Node
	sources map[*squashfs.Node]source
	// entries and bytes count all that the layers have held so far.
	entries int
	bytes   int64
}

// source is the entry of a layer that has a file's content.
type source struct{ layer, index int }

// addition is an entry that a layer adds: a new node, or a further name for the file at linkTo.
type addition struct {
	path, linkTo string
	node         *squashfs.Node
}

func newFolder() *squashfs.Node {
	return &squashfs.Node{Mode: usable(fs.ModeDir), Children: map[string]*squashfs.Node{}}
}

func (t *tree) countEntry() error {
	t.entries++
	if t.entries > maxEntries {
		return errTooManyEntries
	}
	return nil
}

// addLayer makes all of a layer's removals before its additions, since they apply only to the layers below.
func (t *tree) addLayer(ctx context.Context, number int, open layerOpener) error {
	var additions []addition
	err := eachEntry(ctx, open, func(index int, header *tar.Header, _ io.Reader) error {
		if max(len(header.Name), len(header.Linkname)) >= maxPathBytes {
			return fmt.Errorf("the path %.80q is too long", header.Name)
		}
		a := addition{path: path.Clean("/" + header.Name)}
		switch mode := fs.FileMode(header.Mode).Perm(); {
		case strings.HasPrefix(path.Base(a.path), whiteout):
			t.remove(a.path)
		case header.Typeflag == tar.TypeLink:
			a.linkTo = path.Clean("/" + header.Linkname)
		case header.Typeflag == tar.TypeSymlink:
			a.node = &squashfs.Node{Mode: fs.ModeSymlink | fs.ModePerm, Modified: header.ModTime, Target: header.Linkname}
		case header.Typeflag == tar.TypeDir:
			a.node = newFolder()
			a.node.Mode, a.node.Modified = usable(fs.ModeDir|mode), header.ModTime
		case header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse:
			a.node = &squashfs.Node{Mode: usable(mode), Modified: header.ModTime}
			t.sources[a.node], t.bytes = source{number, index}, files.AddSize(t.bytes, header.Size)
		default: // a container can use no device or pipe of its image
		}
		if a.path != "/" && (a.node != nil || a.linkTo != "") {
			additions = append(additions, a)
		}
		return errors.Join(t.countEntry(), files.CheckSize(t.bytes))
	})
	for i := 0; err == nil && i < len(additions); i++ {
		err = t.add(additions[i])
	}
	return err
}

// remove obeys a whiteout. It follows no link, since the same layer may put a folder in that link's place.
func (t *tree) remove(marker string) {
	folder := t.root
	for name := range strings.FieldsFuncSeq(path.Dir(marker), func(r rune) bool { return r == '/' }) {
		folder = folder.Children[name]
		if folder == nil {
			return
		}
	}
	if name := path.Base(marker); name == opaque {
		clear(folder.Children)
	} else {
		delete(folder.Children, strings.TrimPrefix(name, whiteout))
	}
}

func (t *tree) add(a addition) error {
	if a.linkTo != "" {
		folder, err := t.folderAt(path.Dir(a.linkTo))
		if err != nil {
			return err
		}
		a.node = folder.Children[path.Base(a.linkTo)]
		if a.node == nil || a.node.Mode.IsDir() {
			return fmt.Errorf("%.200q is a hard link to %.200q, which is no file", a.path, a.linkTo)
		}
	}
	folder, err := t.folderAt(path.Dir(a.path))
	if err != nil {
		return err
	}
	name := path.Base(a.path)
	if old := folder.Children[name]; old != nil && old.Mode.IsDir() && a.node.Mode.IsDir() {
		a.node.Children = old.Children
	}
	folder.Children[name] = a.node
	return checkName(name)
}

func checkName(name string) error {
	if len(name) > squashfs.MaxNameBytes {
		return fmt.Errorf("the name %.80q is too long", name)
	}
	return nil
}

// folderAt finds a folder, and makes what is missing on the way. It follows links as they lead inside the container.
func (t *tree) folderAt(at string) (*squashfs.Node, error) {
	way, ahead := []*squashfs.Node{t.root}, strings.Split(at, "/")
	for followed := 0; len(ahead) > 0; {
		name, here := ahead[0], way[len(way)-1]
		ahead = ahead[1:]
		switch next := here.Children[name]; {
		case name == "" || name == ".":
		case name == "..":
			way = way[:max(len(way)-1, 1)]
		case len(way) > maxPathBytes/2:
			return nil, fmt.Errorf("the folder %.200q lies too deep", at)
		case next == nil:
			if err := errors.Join(t.countEntry(), checkName(name)); err != nil {
				return nil, err
			}
			here.Children[name] = newFolder()
			way = append(way, here.Children[name])
		case next.Mode.IsDir():
			way = append(way, next)
		case next.Mode.IsRegular() || followed == maxLinksFollowed:
			return nil, fmt.Errorf("%.200q should be a folder, and is not", at)
		default:
			followed, ahead = followed+1, append(strings.Split(next.Target, "/"), ahead...)
			if path.IsAbs(next.Target) {
				way = way[:1]
			}
		}
	}
	return way[len(way)-1], nil
}

// findFiles collects the layers' files that are still in the tree.
func (t *tree) findFiles(n *squashfs.Node, found map[source]*squashfs.Node) {
	if from, isFile := t.sources[n]; isFile {
		found[from] = n
	}
	for _, child := range n.Children {
		t.findFiles(child, found)
	}
}
