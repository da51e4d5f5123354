package userfiles

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"forage/internal/mount"
)

// This file finds the place of each name in a delivery. It opens one folder at a time, and follows no link that a task
// has made, since a lender has chosen where that leads.

// folder is an open folder of the user's.
type folder struct {
	*os.Root
	self *os.File
	// isAside says that it stands in for one that the task may not write.
	isAside bool
}

func (f *folder) fd() int { return int(f.self.Fd()) }

// actualPath returns where the folder lies, with no link.
func (f *folder) actualPath() string {
	actual, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", f.fd())) // an empty path matches nothing
	return actual
}

func asFolder(root *os.Root, err error) (*folder, error) {
	if err != nil {
		return nil, err
	}
	self, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &folder{Root: root, self: self}, nil
}

func (f *folder) close() { _, _ = f.self.Close(), f.Close() }

// place is a name in a folder.
type place struct {
	*folder
	name string
}

func (p place) remove() error { return p.Remove(p.name) }

func (p place) sameAs(other place) bool {
	digest := p.digest()
	return digest != nil && bytes.Equal(digest, other.digest())
}

// digest returns the hash of a file or the target of a link. It returns nil for anything that cannot be read.
func (p place) digest() []byte {
	if target, err := p.Readlink(p.name); err == nil {
		return []byte(target)
	}
	if info, err := p.Lstat(p.name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := p.Open(p.name)
	if err != nil {
		return nil
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

// isUsersLink reports whether a place has a link that no task has made.
func (p place) isUsersLink() bool {
	info, statErr := p.Lstat(p.name)
	target, err := p.Readlink(p.name)
	return statErr == nil && err == nil && !mount.IsTasksLink(info, target)
}

// folders has the folders that a delivery has open, by name.
type folders struct {
	open  map[string]*folder
	stale []*folder
	holds int
	// made has those that the delivery has made, and aside the names of those that stand in for others.
	made  map[string]bool
	aside map[string]string
}

// trim closes all folders if there are many. No place that was found before may be used afterwards.
func (all *folders) trim() {
	const most = 64
	if len(all.open)+len(all.stale) > most && all.holds == 0 {
		all.closeAll()
	}
}

// hold keeps trim from closing anything, until the returned function is called.
func (all *folders) hold() (release func()) {
	all.holds++
	return func() { all.holds-- }
}

func (all *folders) forget(name string) {
	if f := all.open[name]; f != nil {
		all.stale = append(all.stale, f)
		delete(all.open, name)
	}
}

func (all *folders) closeAll() {
	for name := range all.open {
		all.forget(name)
	}
	for _, f := range all.stale {
		f.close()
	}
	all.stale = nil
}

// onlyExisting is the mode with which folderAt makes nothing.
const onlyExisting = fs.ModeIrregular

// folderAt opens a folder. If that is missing it is made with a mode, and so are those above it.
func (m *merger) folderAt(name string, mode fs.FileMode) (f *folder, err error) {
	if open := m.folders.open[name]; open != nil && (!open.isAside || mode != onlyExisting) {
		return open, nil
	}
	switch in := m.MountOf(name); {
	case name == ".":
		f, err = asFolder(os.OpenRoot(m.Folder))
	case path.IsAbs(name) && (in == nil || in.Path == name || !in.Writable):
		if f, err = asFolder(os.OpenRoot(name)); err == nil && f.actualPath() != name {
			f.close()
			err = fmt.Errorf("%s has become a link", name)
		}
	default:
		f, err = m.enter(name, mode)
	}
	if err != nil {
		return nil, err
	}
	m.folders.forget(name)
	m.folders.open[name] = f
	return f, nil
}

// enter opens a folder that lies in another of the delivery.
func (m *merger) enter(name string, mode fs.FileMode) (*folder, error) {
	modeAbove := onlyExisting
	if mode != onlyExisting {
		modeAbove = 0o755
	}
	parent, err := m.folderAt(path.Dir(name), modeAbove)
	if err != nil {
		return nil, err
	}
	at := place{parent, path.Base(name)}
	reason := m.whyRefused(name, true)
	if mode == onlyExisting && reason != "" { // so nothing in it is removed, moved or touched either
		return nil, fs.ErrPermission
	} else if mode == onlyExisting {
		return m.openAt(at, name)
	}
	if reason == "" || parent.isAside {
		m.removeReplacedFile(at, name)
		if at.Mkdir(at.name, mode|0o700) == nil {
			m.folders.made[name] = true
		}
		f, err := m.openAt(at, name)
		if !errors.Is(err, errNoFolder) {
			return f, err
		}
		reason = "something else has that name"
	}
	at.name = m.asideName(at.name, 1)
	if m.folders.aside[name] == "" {
		m.folders.aside[name] = at.name
		m.warnOfAside(name, at.name, reason)
	}
	_ = at.Mkdir(at.name, mode|0o700) // opening it reports any failure
	f, err := m.openAt(at, "")
	if err == nil {
		f.isAside = true
	}
	return f, err
}

var errNoFolder = errors.New("a file or link is in the way")

// removeReplacedFile removes a file or link in whose place the task has put a new folder.
func (m *merger) removeReplacedFile(at place, name string) {
	c := m.change(name)
	if existing, err := at.Lstat(at.name); err == nil && !existing.IsDir() && c != nil && c.Base != nil && c.Mode.IsDir() &&
		!c.Rewritten && m.mayRemove(at, c, existing) {
		_ = at.remove()
	}
}

// openAt opens the folder at a place. A link of the user's is followed if it stays in the job's folder, or if the job took
// along what it leads to.
func (m *merger) openAt(at place, name string) (f *folder, err error) {
	switch info, statErr := at.Lstat(at.name); {
	case statErr != nil:
		return nil, statErr
	case info.IsDir():
		f, err = asFolder(at.OpenRoot(at.name))
	case name == "" || path.IsAbs(name) || !at.isUsersLink():
		return nil, errNoFolder
	default:
		target, _ := mount.Resolve(filepath.Join(at.actualPath(), at.name))
		top, _ := mount.Resolve(m.Folder)
		if below, err := filepath.Rel(top, target); !slices.Contains(m.Linked, name) && (err != nil || !filepath.IsLocal(below)) {
			return nil, errNoFolder
		}
		if f, err = asFolder(os.OpenRoot(target)); err != nil {
			return nil, errNoFolder
		}
	}
	if err == nil {
		f.isAside = at.isAside
	}
	return f, err
}

// existing returns the place of a name, if its folder exists.
func (m *merger) existing(name string) (at place, found bool) {
	if name == "" {
		return at, false
	}
	f, err := m.folderAt(path.Dir(name), onlyExisting)
	return place{f, path.Base(name)}, err == nil
}

// placeOf returns where a file or link goes. A file that the task has written into goes behind the user's link to it.
func (m *merger) placeOf(c *mount.Change) (place, error) {
	f, err := m.folderAt(path.Dir(c.Name), 0o755)
	at := place{f, path.Base(c.Name)}
	if err != nil || !c.Rewritten || !slices.Contains(m.Linked, c.Name) || !at.isUsersLink() {
		return at, err
	}
	target, _ := mount.Resolve(filepath.Join(at.actualPath(), at.name))
	if f, err = asFolder(os.OpenRoot(filepath.Dir(target))); err == nil {
		m.folders.stale = append(m.folders.stale, f)
	}
	return place{f, filepath.Base(target)}, err
}
