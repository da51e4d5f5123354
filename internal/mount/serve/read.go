package serve

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"forage/internal/mount"
)

// clockTick is the most by which the times of files lag on Linux. Two writes within one tick can leave the same time.
const clockTick = 12 * time.Millisecond

// heldFiles are the large files that were read last. If one is replaced or removed, a task that is in the middle of it can
// go on with the version that it began with, as it would on the home's own disk.
type heldFiles = lru.Cache[heldKey, heldFile]

type heldKey struct {
	path    string
	version uint64
	public  bool
}

type heldFile struct {
	*os.File
	// modified and size are from when the file still had its name.
	modified, size int64
}

func newHeldFiles() *heldFiles {
	const most = 128
	held, _ := lru.NewWithEvict(most, func(_ heldKey, f heldFile) { _ = f.Close() }) // the size is valid
	return held
}

func (v *view) read(spans []mount.Span) ([]byte, error) {
	var total int64
	for _, span := range spans {
		total += span.Length
		if span.Offset < 0 || span.Length <= 0 || span.Length > mount.BlockBytes || total > mount.MaxReadBytes {
			return nil, errors.New("the lender asked for more than one request may")
		}
	}
	if len(spans) > mount.MaxSpans {
		return nil, errors.New("the lender asked for too many files at once")
	}
	r := &reader{view: v, in: folder{fd: -1}}
	defer func() { r.in.close() }()
	plain := make([]byte, total)
	rest := plain
	for _, span := range spans {
		if err := r.readSpan(span, rest[:span.Length]); err != nil {
			return nil, err
		}
		rest = rest[span.Length:]
	}
	return plain, nil
}

// reader reads the spans of one request, of which neighbours mostly lie in one folder.
type reader struct {
	*view
	in folder
}

func (r *reader) readSpan(span mount.Span, into []byte) error {
	name, err := r.absolute(span.Path)
	if err != nil {
		return err
	}
	changed := mount.Faultf(mount.Changed,
		"%s was changed at home while the task was reading it; send a file that keeps changing with --input", name)
	key := heldKey{name, span.Version, r.isPublic()}
	f, err := r.openVersion(key)
	switch {
	case err == nil && f.size > mount.BlockBytes:
		err = f.read(span, into)
		if known, _ := r.held.ContainsOrAdd(key, f); known {
			_ = f.Close()
		}
	case err == nil:
		defer f.Close()
		err = f.read(span, into)
	case mount.KindOf(asFault(err)) == mount.Missing:
		held, isHeld := r.held.Get(key)
		if !isHeld || !r.showsAll(name) {
			return changed
		}
		err = held.read(span, into)
	}
	if errors.Is(err, errOtherVersion) {
		return changed
	}
	return err
}

// showsAll is shows for a file and for each folder of the mount above it.
func (v *view) showsAll(name string) bool {
	for isFolder := false; len(name) > len(v.root.Path); name, isFolder = path.Dir(name), true {
		if !v.shows(name, isFolder) {
			return false
		}
	}
	return true
}

var errOtherVersion = errors.New("the file has another version")

// openVersion returns fs.ErrNotExist unless the path still has that version of a plain file.
func (r *reader) openVersion(key heldKey) (f heldFile, err error) {
	if r.in.path != path.Dir(key.path) {
		in, err := r.open(path.Dir(key.path))
		if err != nil {
			return f, err
		}
		r.in.close()
		r.in = in
	}
	// The look before opening keeps a device or a pipe from being opened at all.
	e, err := r.describe(r.in, path.Base(key.path))
	switch {
	case err != nil:
		return f, err
	case !e.Mode.IsRegular() || e.Version != key.version:
		return f, fs.ErrNotExist
	case e.Mode&0o400 == 0 && r.isPublic():
		return f, fs.ErrPermission
	}
	fd, err := unix.Openat(r.in.fd, e.Name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return f, &fs.PathError{Op: "open", Path: key.path, Err: err}
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || mount.VersionOf(&stat) != key.version {
		_ = unix.Close(fd)
		return f, fs.ErrNotExist
	}
	if age := time.Since(time.Unix(stat.Ctim.Unix())); age >= 0 && age < clockTick {
		time.Sleep(clockTick - age) // after this, any further write changes the version
	}
	return heldFile{os.NewFile(uintptr(fd), key.path), e.Modified, e.Size}, nil
}

// read fills a buffer, and then makes sure that nobody has written to the file.
func (f heldFile) read(span mount.Span, into []byte) error {
	_, err := f.ReadAt(into, span.Offset)
	if errors.Is(err, io.EOF) || errors.Is(err, os.ErrClosed) {
		return errOtherVersion
	} else if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &stat); err != nil {
		return errOtherVersion
	}
	onlyLostItsName := stat.Nlink == 0 && stat.Mtim.Nano() == f.modified && stat.Size == f.size
	if mount.VersionOf(&stat) != span.Version && !onlyLostItsName {
		return errOtherVersion
	}
	return nil
}
