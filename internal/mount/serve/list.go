package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"forage/internal/mount"
	"forage/job"
)

const (
	// pageEntries is about the most that is described at once. A folder with more is large, and its names are looked
	// up one by one.
	pageEntries = 4096
	// deepEntries is about the most that a deep List adds from the folders below.
	deepEntries = 2048
)

func (v *view) stat(below string) (mount.Entry, error) {
	name, err := v.absolute(below)
	if err != nil {
		return mount.Entry{}, err
	}
	in, err := v.open(path.Dir(name))
	if err != nil {
		return mount.Entry{}, err
	}
	defer in.close()
	return v.describe(in, path.Base(name))
}

// names reads a folder from a cursor on, until it has more than some number of names. The next cursor is 0 at the end.
func (v *view) names(f folder, cursor int64, most int) (names []string, next int64, err error) {
	fd, err := unix.Openat(f.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if v.isPublic() && (unix.Fstat(fd, &stat) != nil || stat.Mode&0o004 == 0) {
		return nil, 0, fs.ErrPermission
	}
	if _, err := unix.Seek(fd, cursor, io.SeekStart); err != nil {
		return nil, 0, err
	}
	for buffer := make([]byte, 16<<10); len(names) <= most; {
		size, err := unix.Getdents(fd, buffer)
		if size <= 0 {
			return names, 0, err
		}
		_, _, names = unix.ParseDirent(buffer[:size], -1, names)
	}
	next, err = unix.Seek(fd, 0, io.SeekCurrent)
	return names, next, err
}

// describeAll leaves out what has gone since its name was read, and what cannot be looked at.
func (v *view) describeAll(f folder, names []string) (entries []mount.Entry, err error) {
	slices.Sort(names)
	for _, name := range names {
		entry, err := v.describe(f, name)
		if err == nil {
			entries = append(entries, entry)
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return nil, &fs.PathError{Op: "look at", Path: path.Join(f.path, name), Err: err}
		}
	}
	return entries, nil
}

// listing describes a page of a folder. If the folder has more than that, it has entries only with partly.
func (v *view) listing(below string, cursor int64, most int, partly bool) (l mount.Listing, err error) {
	name, err := v.absolute(below)
	if err != nil {
		return l, err
	}
	f, err := v.open(name)
	if err != nil {
		return l, err
	}
	defer f.close()
	names, next, err := v.names(f, cursor, most)
	l = mount.Listing{Path: below, Large: next != 0}
	if errors.Is(err, fs.ErrPermission) && !partly {
		l.Large = true // its owner may still know the names in it
		return l, nil
	}
	if err == nil && (partly || !l.Large) {
		l.Cursor = next
		l.Entries, err = v.describeAll(f, names)
	}
	return l, err
}

func (v *view) page(below string, cursor int64) (mount.Listing, error) {
	return v.listing(below, cursor, pageEntries, true)
}

// list describes a folder. With deep it adds those below, nearest first, since each answer saves a round trip.
func (v *view) list(below string, deep bool) ([]mount.Listing, error) {
	const mostTried = 256
	first, err := v.listing(below, 0, pageEntries, false)
	all, room, tried := []mount.Listing{first}, deepEntries, 0
	for i := 0; i < len(all) && deep && err == nil; i++ {
		for _, e := range all[i].Entries {
			if room <= 0 || tried == mostTried {
				return all, nil
			} else if !e.Mode.IsDir() {
				continue
			}
			tried++
			if l, err := v.listing(path.Join(all[i].Path, e.Name), 0, room, false); err == nil && !l.Large {
				all, room = append(all, l), room-len(l.Entries)
			} else {
				room -= deepEntries / 8 // reading its names took time too
			}
		}
	}
	return all, err
}

// ErrTooLarge says that a mount is over the limits for copying it.
var ErrTooLarge = errors.New("is too large to copy")

// walk is one pass over a whole mount.
type walk struct {
	*view
	ctx     context.Context
	entries []mount.Entry
	// bytes and count are what the mount may hold beyond the entries so far.
	bytes int64
	count int
}

// tree allows twice what a submit does, since the mount may have grown meanwhile.
func (v *view) tree(ctx context.Context) ([]mount.Entry, error) {
	bytes, count := limits(v.root)
	return v.walk(ctx, 2*bytes, min(2*count, mount.MaxEnvironmentEntries*4/3))
}

func limits(m *job.Mount) (bytes int64, count int) {
	if m.Kind == job.EnvironmentMount {
		return mount.MaxEnvironmentBytes, mount.MaxEnvironmentEntries
	}
	return mount.MaxCopiedBytes, mount.MaxCopiedEntries
}

func (v *view) walk(ctx context.Context, bytes int64, count int) ([]mount.Entry, error) {
	in, err := v.open(path.Dir(v.root.Path))
	if err != nil {
		return nil, err
	}
	defer in.close()
	top, err := v.describe(in, path.Base(v.root.Path))
	if err != nil {
		return nil, err
	}
	w := &walk{view: v, ctx: ctx, bytes: bytes, count: count}
	if err = w.add(in, top); errors.Is(err, ErrTooLarge) {
		err = fmt.Errorf("%s %w: the limit is %s in %d files", v.root.Path, err, job.FormatBytes(bytes), count)
	}
	return w.entries, err
}

func (w *walk) add(in folder, e mount.Entry) error {
	name := e.Name
	e.Name = w.below(path.Join(in.path, name))
	w.entries, w.bytes, w.count = append(w.entries, e), w.bytes-e.Size, w.count-1
	if w.bytes < 0 || w.count < 0 {
		return ErrTooLarge
	} else if !e.Mode.IsDir() || len(e.Name) > unix.PathMax-2*unix.NAME_MAX {
		return nil
	}
	f, err := w.enter(in, name)
	if err == nil {
		defer f.close()
		err = w.addAll(f)
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil // the task finds the folder empty
	}
	return err
}

func (w *walk) addAll(f folder) error {
	names, next, err := w.names(f, 0, w.count)
	if next != 0 {
		return ErrTooLarge
	}
	var entries []mount.Entry
	if err == nil {
		entries, err = w.describeAll(f, names)
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		if err = w.ctx.Err(); err == nil {
			err = w.add(f, entries[i])
		}
	}
	return err
}

// Measure returns the Size of a mount, which is 0 if it is too large to copy. It takes a moment however large that is.
func Measure(ctx context.Context, m *job.Mount) (size int64, err error) {
	s := New(nil)
	defer s.Close()
	v, err := s.view(m)
	if err != nil {
		return 0, err
	}
	bytes, count := limits(m)
	entries, err := v.walk(ctx, bytes, count)
	if errors.Is(err, ErrTooLarge) {
		return 0, nil
	}
	for i := range entries {
		size += entries[i].Size
	}
	return max(size, 1), err
}
