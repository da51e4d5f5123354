package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	pb "github.com/ipfs/boxo/ipld/unixfs/pb"
)

// ErrNoFolder marks a file that was to be unpacked at ".".
var ErrNoFolder = errors.New("is no folder")

// Unpack verifies the stream of cid and puts its file or folder at path below root; a folder may
// go to ".". Folders that exist are merged into and keep their own modes. A file is replaced only
// once its new content is whole. Nothing is written outside root, and no link leads out of it.
func Unpack(r io.Reader, cid string, root *os.Root, path string) error {
	return UnpackSplit(r, cid, root, path, nil)
}

// UnpackSplit is Unpack for what Split wrote, if large is not nil.
func UnpackSplit(r io.Reader, cid string, root *os.Root, path string, large Placer) error {
	if !filepath.IsLocal(path) {
		return fmt.Errorf("%q lies outside %s; give a path below it", path, root.Name())
	}
	s, top, err := openStream(r, cid, io.Discard)
	if err != nil {
		return err
	}
	path = filepath.Clean(path)
	if path == "." && top.kind == pb.Data_File {
		return fmt.Errorf("%s %w, so it needs a name of its own", cid, ErrNoFolder)
	}
	if err := root.MkdirAll(filepath.Dir(path), defaultFolderMode); err != nil {
		return unwritable(filepath.Dir(path), err)
	}
	u := &unpacker{stream: s, large: large}
	err = u.entry(top, place{root, path, path}, 0)
	// A new link can still lead out by way of one that was there before.
	for _, link := range u.links {
		if _, statErr := root.Stat(link); escapes(statErr) {
			err = errors.Join(err, unwritable(link, statErr), root.Remove(link))
		}
	}
	return err
}

type unpacker struct {
	*stream
	links []string // the paths of the links made so far
	large Placer
	taken int // how many large files have been placed
}

// place is where an entry goes: at name in folder, which is path below the root.
type place struct {
	folder     *os.Root
	name, path string
}

func (p place) temporary() string {
	return filepath.Join(filepath.Dir(p.name), ".forage-"+rand.Text())
}

// Special reports whether a mode is that of a device, pipe or socket, which no file may replace.
func Special(mode fs.FileMode) bool { return mode&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0 }

// replace moves a finished temporary entry into place.
func (p place) replace(temporary string) error {
	var err error = syscall.EEXIST
	if there, statErr := p.folder.Lstat(p.name); statErr != nil || !Special(there.Mode()) {
		err = p.folder.Rename(temporary, p.name)
	}
	if err != nil {
		_ = p.folder.Remove(temporary)
		return unwritable(p.path, err)
	}
	return nil
}

func (u *unpacker) entry(n *node, at place, depth int) error {
	if err := n.check(depth); err != nil {
		return err
	}
	switch n.kind {
	case pb.Data_Directory:
		return u.folder(n, at, depth)
	case pb.Data_Symlink:
		temporary := at.temporary()
		if err := at.folder.Symlink(string(n.data), temporary); err != nil {
			return unwritable(at.path, err)
		}
		u.links = append(u.links, at.path)
		return at.replace(temporary)
	default:
		if u.large != nil && n.bytes >= SplitBytes {
			return u.largeFile(n, at)
		}
		return u.file(n, at)
	}
}

func (u *unpacker) file(n *node, at place) error {
	temporary := at.temporary()
	f, err := at.folder.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return unwritable(at.path, err)
	}
	bytes := u.content(n)
	if _, err = bytes.WriteTo(f); err == nil {
		_ = f.Chmod(n.mode) // some file systems have no modes
	}
	if err = errors.Join(err, f.Close()); err == nil {
		return at.replace(temporary)
	}
	_ = at.folder.Remove(temporary)
	if bytes.err != nil {
		return fmt.Errorf("%s: %w", at.path, bytes.err)
	}
	return unwritable(at.path, err)
}

func (u *unpacker) folder(n *node, at place, depth int) error {
	const owner = 0o700
	final, current := n.mode, fs.FileMode(owner)
	if err := at.folder.Mkdir(at.name, owner); errors.Is(err, fs.ErrExist) {
		// Below the top, a link would put entries at another depth than their own links assume.
		stat := at.folder.Lstat
		if depth == 0 {
			stat = at.folder.Stat
		}
		info, err := stat(at.name)
		if err != nil {
			return unwritable(at.path, err)
		} else if !info.IsDir() {
			return unwritable(at.path, syscall.ENOTDIR)
		}
		final, current = info.Mode(), info.Mode()|owner
		if current != final {
			_ = at.folder.Chmod(at.name, current) // if it is another's folder, writing tells
		}
	} else if err != nil {
		return unwritable(at.path, err)
	}
	if current != final {
		// Also after a failure, since a second try finds the folder there.
		defer func() { _ = at.folder.Chmod(at.name, final) }()
	}
	inside, err := at.folder.OpenRoot(at.name)
	if err != nil {
		return unwritable(at.path, err)
	}
	defer inside.Close()
	for _, link := range n.links {
		child, err := u.node(link.Cid, n.room)
		if err != nil {
			return fmt.Errorf("%s: %w", join(at.path, link.Name), err)
		}
		if err := u.entry(child, place{inside, link.Name, join(at.path, link.Name)}, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func unwritable(path string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case escapes(err):
		return fmt.Errorf("cannot write %s: a link that is already there leads out of the folder; "+
			"remove it or choose another folder", path)
	case errno == syscall.EEXIST || errno == syscall.EISDIR || errno == syscall.ENOTDIR || errno == syscall.ENOTEMPTY:
		return fmt.Errorf("cannot write %s: another kind of entry is in the way; move it or choose another folder", path)
	default:
		return fmt.Errorf("cannot write %s: %w", path, errno)
	}
}
