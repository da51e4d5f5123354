package serve

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"forage/identity"
	"forage/internal/mount"
	"forage/job"
)

// folder is an open folder, which need not be readable.
type folder struct {
	fd   int
	path string
}

func (f folder) close() { _ = unix.Close(f.fd) }

// below returns an absolute path relative to the mount.
func (v *view) below(name string) string {
	if name == v.root.Path {
		return "."
	}
	return strings.TrimPrefix(name, v.root.Path+"/")
}

// shows reports whether a lender may know of an absolute path, given that it may know of the folder above.
func (v *view) shows(name string, isFolder bool) bool {
	omitted := len(name) > len(v.root.Path) && (slices.Contains(v.withheld, name) || v.omit.matches(v.below(name)))
	return !mount.IsCredential(name, isFolder) && !slices.Contains(v.hidden, name) && !omitted
}

// isPublic says that the mount is served only as far as every account can read it. A system is cached for all of its
// home's users, and is read by the peer itself.
func (v *view) isPublic() bool { return v.root.Kind == job.SystemMount }

// enter opens a folder in another.
func (v *view) enter(parent folder, name string) (folder, error) {
	inner := folder{path: path.Join(parent.path, name)}
	if !v.shows(inner.path, true) {
		return inner, fs.ErrNotExist
	}
	var err error
	if inner.fd, err = unix.Openat(parent.fd, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
		return inner, &fs.PathError{Op: "open", Path: inner.path, Err: err}
	}
	var stat unix.Stat_t
	holds := func(name string) bool { return unix.Fstatat(inner.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil }
	isSite := holds(identity.KeyFile) && holds("config.toml")
	if isSite || v.isPublic() && (!holds(".") || stat.Mode&0o001 == 0) {
		inner.close()
		return inner, fs.ErrPermission
	}
	return inner, nil
}

// open opens the folder at an absolute path.
func (v *view) open(name string) (folder, error) {
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	at := folder{fd, "/"}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		parent := at
		at, err = v.enter(parent, part)
		parent.close()
	}
	return at, err
}

// absolute returns the path that a lender means.
func (v *view) absolute(below string) (string, error) {
	if !mount.ValidPath(below) {
		return "", fs.ErrNotExist
	}
	return path.Join(v.root.Path, below), nil
}

// describe returns the entry of a name in a folder. Pipes, sockets and devices are as if they were not there.
func (v *view) describe(in folder, name string) (mount.Entry, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(in.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return mount.Entry{}, err
	}
	kind := stat.Mode & unix.S_IFMT
	if !v.shows(path.Join(in.path, name), kind == unix.S_IFDIR) {
		return mount.Entry{}, fs.ErrNotExist
	}
	e := mount.Entry{Name: name, Modified: stat.Mtim.Nano()}
	switch kind {
	case unix.S_IFDIR:
		e.Mode = fs.ModeDir | v.rights(in, name, &stat)
	case unix.S_IFREG:
		e.Mode, e.Size, e.Version = v.rights(in, name, &stat), stat.Size, mount.VersionOf(&stat)
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		length, err := unix.Readlinkat(in.fd, name, target)
		if err != nil {
			return e, fs.ErrNotExist // it has just been replaced
		}
		e.Mode, e.Size, e.Version, e.Target = fs.ModeSymlink|fs.ModePerm, int64(length), mount.VersionOf(&stat), string(target[:length])
	default:
		return e, fs.ErrNotExist
	}
	return e, nil
}

// rights returns a file's permissions, with those that this process has in the place of the file's owner's. At the
// lender, all files belong to the task's account.
func (v *view) rights(in folder, name string, stat *unix.Stat_t) fs.FileMode {
	mode := fs.FileMode(stat.Mode).Perm()
	switch {
	case v.isPublic():
		return mode&0o055 | mode&0o005<<6
	case stat.Uid == v.uid:
		return mode
	}
	var own fs.FileMode
	for _, right := range [...]fs.FileMode{unix.R_OK, unix.W_OK, unix.X_OK} {
		forGroup, forOthers := mode>>3&right != 0, mode&right != 0
		// A right that group and others agree on needs no question, unless it is root that lacks it.
		if forGroup && forOthers || (forGroup || forOthers || v.uid == 0) && unix.Faccessat(in.fd, name, uint32(right), 0) == nil {
			own |= right
		}
	}
	return mode&0o077 | own<<6
}
