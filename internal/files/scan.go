package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// maxEntries bounds the memory of a scan.
const maxEntries = 1_000_000

// ErrTooMany marks a folder with more entries than one stream can carry.
var ErrTooMany = errors.New("too many files")

// Scan names the file or folder at path. It follows symbolic links, except relative ones that stay
// inside the folder, which it keeps as links. It refuses what fails CheckSize, before it reads any of it.
func Scan(ctx context.Context, path string) (*Tree, error) { return ScanVetted(ctx, path, nil) }

// ScanVetted is Scan with a vet.
func ScanVetted(ctx context.Context, path string, vet Vet) (*Tree, error) {
	return strictScanner().run(ctx, vet, whole(path))
}

// Measure returns how many bytes Scan would read.
func Measure(ctx context.Context, path string) (int64, error) {
	return strictScanner().measure(ctx, whole(path))
}

func whole(path string) walk {
	return func(ctx context.Context, s *scanner) (*block, error) { return s.entry(ctx, path, 0) }
}

// strictScanner returns one that may look anywhere, and leaves nothing out.
func strictScanner() *scanner {
	return &scanner{from: anywhere{}, leaveOut: func(err error) error { return err }}
}

// ScanFileAs is ScanVetted for a regular file, which it gives another mode.
func ScanFileAs(ctx context.Context, path string, mode fs.FileMode, vet Vet) (*Tree, error) {
	return strictScanner().run(ctx, vet, func(ctx context.Context, s *scanner) (*block, error) {
		info, err := os.Stat(path)
		if err != nil {
			return nil, unreadable(path, err)
		}
		return s.file(ctx, path, info.Size(), mode)
	})
}

// ScanAs names a file of the given mode that holds what open returns, which must not change.
func ScanAs(ctx context.Context, name string, mode fs.FileMode, open func() (io.ReadCloser, error)) (*Tree, error) {
	content, err := open()
	if err != nil {
		return nil, unreadable(name, err)
	}
	defer content.Close()
	top, err := fileBlock(ctx, content, mode, &origin{name, open})
	if err != nil {
		return nil, err
	}
	return &Tree{top}, nil
}

// ScanBytes names a file of the usual mode that holds the first size bytes of r.
func ScanBytes(ctx context.Context, r io.ReaderAt, size int64) (*Tree, error) {
	return ScanAs(ctx, "the file", defaultFileMode, func() (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(r, 0, size)), nil
	})
}

// source is where a scan may look: an *os.Root, or anywhere.
type source interface {
	Lstat(name string) (fs.FileInfo, error)
	Stat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
}

type anywhere struct{}

func (anywhere) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }
func (anywhere) Stat(name string) (fs.FileInfo, error)  { return os.Stat(name) }
func (anywhere) Readlink(name string) (string, error)   { return os.Readlink(name) }
func (anywhere) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}

type scanner struct {
	from    source
	watcher io.Writer // may be nil
	// leaveOut hears why an entry cannot be taken, and ends the scan by returning an error.
	leaveOut func(error) error
	above    []fs.FileInfo // the folders being scanned
	entries  int
	// A scanner that is measuring reads no file and makes no block. It only adds to bytes.
	measuring bool
	bytes     int64
}

// entry scans what is at path. A link there is kept if it stays within the innermost depth folders.
func (s *scanner) entry(ctx context.Context, path string, depth int) (*block, error) {
	s.entries++
	if s.entries > maxEntries {
		return nil, fmt.Errorf("%w: the limit is %d; pack them into an archive", ErrTooMany, maxEntries)
	}
	info, err := s.from.Lstat(path)
	if err == nil && info.Mode().Type() == fs.ModeSymlink {
		target, linkErr := s.from.Readlink(path)
		info, err = s.from.Stat(path)
		dangles := errors.Is(err, fs.ErrNotExist)
		if linkErr == nil && StaysInside(target, depth) && (err == nil || dangles) {
			return linkBlock(target)
		} else if dangles {
			return nil, fmt.Errorf("%s is a link to %s, which does not exist; repair or remove the link", path, target)
		}
		depth = 0 // what lies above the target is not what lies above the link
	}
	switch {
	case err != nil:
		return nil, unreadable(path, err)
	case info.IsDir():
		return s.folder(ctx, path, info, depth)
	case info.Mode().IsRegular():
		return s.file(ctx, path, info.Size(), info.Mode().Perm())
	default:
		return nil, fmt.Errorf("%s is a pipe, socket or device; only files and folders can be sent", path)
	}
}

// open cannot hang on a pipe that has taken a file's place.
func open(from source, path string) (*os.File, error) {
	return from.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (s *scanner) file(ctx context.Context, path string, size int64, mode fs.FileMode) (*block, error) {
	if s.measuring {
		s.bytes = AddSize(s.bytes, size)
		return nil, nil
	}
	f, err := open(s.from, path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer f.Close()
	var r io.Reader = f
	if s.watcher != nil {
		r = io.TeeReader(f, s.watcher)
	}
	return fileBlock(ctx, r, mode, &origin{path, func() (io.ReadCloser, error) { return open(s.from, path) }})
}

func (s *scanner) folder(ctx context.Context, path string, info fs.FileInfo, depth int) (*block, error) {
	if slices.ContainsFunc(s.above, func(above fs.FileInfo) bool { return os.SameFile(above, info) }) {
		return nil, fmt.Errorf("%s leads back to a folder above it, in a loop; remove the link", path)
	}
	names, err := s.list(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return s.gather(ctx, path, info, names, func(name string) (*block, error) {
		return s.entry(ctx, join(path, name), depth+1)
	})
}

// gather makes a folder of those sorted names that scan can take.
func (s *scanner) gather(
	ctx context.Context, path string, info fs.FileInfo, names []string, scan func(name string) (*block, error),
) (*block, error) {
	if len(s.above) >= maxDepth {
		return nil, fmt.Errorf("%s lies more than %d folders deep; pack it into an archive", path, maxDepth)
	}
	s.above = append(s.above, info)
	defer func() { s.above = s.above[:len(s.above)-1] }()
	var taken []string
	var children []*block
	for _, name := range names {
		switch child, err := scan(name); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil:
			taken, children = append(taken, name), append(children, child)
		case errors.Is(err, ErrTooMany) || s.leaveOut(err) != nil:
			return nil, err
		}
	}
	if s.measuring {
		return nil, nil
	}
	b, err := folderBlock(info.Mode().Perm(), taken, children)
	if err == nil && b.openBytes > maxOpenBytes {
		return nil, fmt.Errorf("%w in %s; spread them over folders or pack them into an archive", ErrTooMany, path)
	}
	return b, err
}

func (s *scanner) list(path string) ([]string, error) {
	f, err := open(s.from, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// join does not clean the path, since that would change what .. means after a link.
func join(folder, name string) string {
	if folder == "." {
		return name
	}
	return strings.TrimSuffix(folder, "/") + "/" + name
}

// escapes reports whether an os.Root refused a path, which is its one error without a number.
func escapes(err error) bool {
	_, numbered := errors.AsType[syscall.Errno](err)
	return err != nil && !numbered
}

func unreadable(path string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case escapes(err):
		return fmt.Errorf("%s is a link that is absolute or leads out of the folder; copy the file instead", path)
	case errno == syscall.ELOOP:
		return fmt.Errorf("%s is a loop of links; remove one of them", path)
	case errno == syscall.ENOENT:
		return fmt.Errorf("%s: %w; check the path", path, errno)
	case errno == syscall.EACCES:
		return fmt.Errorf("%s: %w; make it readable", path, errno)
	default:
		return fmt.Errorf("cannot read %s: %w", path, errno)
	}
}
