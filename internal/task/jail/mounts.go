package jail

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Only the old call mount(2) is used, because the kernels that most need jails have no other.

func byDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// make carries out one mount below a root. The mounts before it say where folders may be made.
func (w *warden) make(m mount, root string, before []mount) error {
	err := func() error {
		source, isFolder, err := openSource(m.From)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(source) }()
		place, err := w.openPlace(root, m.To, isFolder, before)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(place) }()
		switch {
		case m.Layer != "":
			return w.mountLayer(byDescriptor(source), m.Layer, byDescriptor(place))
		case m.From != "":
			return unix.Mount(byDescriptor(source), byDescriptor(place), "", unix.MS_BIND|unix.MS_REC, "")
		case m.Type == "sysfs": // the kernel insists on this if the machine's is read-only
			return unix.Mount(m.Type, byDescriptor(place), m.Type, unix.MS_NOSUID|unix.MS_RDONLY, m.Options)
		}
		return unix.Mount(m.Type, byDescriptor(place), m.Type, unix.MS_NOSUID, m.Options)
	}()
	if err != nil {
		return fmt.Errorf("mount %s: %w", m.To, err)
	}
	return nil
}

// openSource opens a real path that is to be shown at another place. With no path it returns -1.
func openSource(source string) (fd int, isFolder bool, err error) {
	if source == "" {
		return -1, true, nil
	}
	// A look inside a folder has the automounter mount it. A plain look at its name would not.
	var stat unix.Stat_t
	_ = unix.Stat(source+"/.", &stat)
	if fd, err = unix.Open(source, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return -1, false, err
	}
	// Another task may have put a link on the way, if the admin lets tasks write there.
	if actual, err := os.Readlink(byDescriptor(fd)); err != nil || actual != source || unix.Fstat(fd, &stat) != nil {
		_ = unix.Close(fd)
		return -1, false, errors.New("it has just been replaced")
	}
	return fd, stat.Mode&unix.S_IFMT == unix.S_IFDIR, nil
}

// openPlace opens a path below a root, and makes what is missing of it. It follows no link, since the task's home has
// chosen some of them, and the warden may be root.
func (w *warden) openPlace(root, path string, isFolder bool, mounts []mount) (int, error) {
	at, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	reached, names := "/", strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i := 0; i < len(names) && err == nil; i++ {
		parent := at
		at, err = w.openOrMake(parent, names[i], isFolder || i < len(names)-1, holder(mounts, reached))
		_ = unix.Close(parent)
		reached = filepath.Join(reached, names[i])
	}
	return at, err
}

func (w *warden) openOrMake(parent int, name string, isFolder bool, in mount) (int, error) {
	flags, kind := unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(unix.S_IFREG)
	if isFolder {
		flags, kind = flags|unix.O_DIRECTORY, unix.S_IFDIR
	}
	var stat unix.Stat_t
	switch err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); {
	case err == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK:
		return -1, errors.New("a link is in its place")
	case !errors.Is(err, unix.ENOENT) || in.From == in.To: // nothing is ever made in a folder of the machine
		return unix.Openat(parent, name, flags, 0)
	case isFolder:
		err = unix.Mkdirat(parent, name, 0o755)
		return w.openMade(parent, name, flags, in, err)
	}
	return w.openMade(parent, name, flags, in, unix.Mknodat(parent, name, kind|0o444, 0))
}

// openMade gives the task what has been made among its own files.
func (w *warden) openMade(parent int, name string, flags int, in mount, err error) (int, error) {
	if err == nil && in.OfView {
		err = unix.Fchownat(parent, name, w.Account.UID, w.Account.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return -1, err
	}
	return unix.Openat(parent, name, flags, 0)
}

// mountLayer shows a folder at a place, where all changes go to a layer.
func (w *warden) mountLayer(lower, layer, place string) error {
	fd, err := unix.Open(layer, unix.O_PATH|unix.O_CLOEXEC, 0) // its path may have a comma in it
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", lower, byDescriptor(fd))
	if w.UID != 0 {
		options += ",userxattr"
	}
	// Unless it is volatile, the end of an overlay waits until its whole disk is written out. That option is in Linux 5.10.
	if err = unix.Mount("overlay", place, "overlay", unix.MS_NOSUID, options+",volatile"); errors.Is(err, unix.EINVAL) {
		err = unix.Mount("overlay", place, "overlay", unix.MS_NOSUID, options)
	}
	return err
}

// mountFUSE mounts a file system at a folder, and returns the descriptor on which its server must answer.
func (w *warden) mountFUSE(folder string) (int, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open /dev/fuse: %w", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d,allow_other,default_permissions", fd, w.UID, w.GID)
	if err := unix.Mount("forage", folder, "fuse.forage", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("mount FUSE: %w", err)
	}
	return fd, nil
}

// mountServed hands the worker the file system that it is to serve. The worker answers from then on, so the warden can
// go on to look into it.
func (w *warden) mountServed() error {
	fd, err := w.mountFUSE(w.Served)
	if err != nil {
		return err
	}
	return cmp.Or(send(w.channel, ready{Roles: []role{roleFUSE}}, []int{fd}), unix.Close(fd))
}

// probe tries the two kinds of mount that a jail can do without, on a folder that has been made by MakeLayer.
func (w *warden) probe(layer string) {
	if fd, err := w.mountFUSE(w.Stage); err != nil {
		w.found.NoFUSE = err.Error()
	} else {
		_, _ = unix.Close(fd), unix.Unmount(w.Stage, unix.MNT_DETACH)
	}
	lower, err := unix.Open(w.Stage, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		defer func() { _ = unix.Close(lower) }()
		err = w.mountLayer(byDescriptor(lower), layer, w.Stage)
	}
	if err == nil {
		err = cmp.Or(os.WriteFile(filepath.Join(w.Stage, "written"), nil, 0o600), unix.Unmount(w.Stage, unix.MNT_DETACH))
	}
	if err != nil {
		w.found.NoLayers = "mount an overlay: " + err.Error()
	}
}
