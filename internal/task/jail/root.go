package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"forage/internal/task/sandbox"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Only the old call mount(2) is used, because the kernels that most need jails have no other.

// buildRoot carries out the plan's mounts, and moves the whole process into them.
func (k *keeper) buildRoot() error {
	// From here on no mount reaches the machine, while the machine's automounter can still reach the jail.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the machine's mounts: %w", err)
	}
	for _, m := range k.Mounts {
		if err := m.make(k.Stage); err != nil {
			return err
		}
	}
	steps := []func() error{k.makeLinks, k.pivot, k.replaceFiles, k.cover, k.seal}
	if k.Walls.Contained {
		steps = []func() error{k.makeLinks, k.replaceProcAndDev}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// replaceProcAndDev is all that changes in the root of a jail for a container's runtime.
func (k *keeper) replaceProcAndDev() error {
	err := mount{To: "/proc", Type: "proc"}.make("/")
	if err == nil && len(k.Mounts) > 0 {
		err = mount{To: "/dev", From: filepath.Join(k.Stage, "dev")}.make("/")
	}
	return err
}

func (m mount) make(root string) (err error) {
	place := filepath.Join(root, m.To)
	if m.From != "" {
		err = bind(m.From, place)
	} else if err = os.MkdirAll(place, 0o755); err == nil {
		flags := uintptr(unix.MS_NOSUID)
		if m.Type == "sysfs" { // the kernel insists on this if the machine's is read-only
			flags |= unix.MS_RDONLY
		}
		err = unix.Mount(m.Type, place, m.Type, flags, m.Options)
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", m.To, err)
	}
	return nil
}

// bind shows a real path at another place, with all the mounts below it.
func bind(source, place string) error {
	// A look inside a folder has the automounter mount it. A plain look at its name would not.
	var stat unix.Stat_t
	_ = unix.Stat(source+"/.", &stat)
	fd, err := unix.Open(source, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	// Another task may have put a link on the way, if the admin lets tasks write there.
	opened := "/proc/self/fd/" + strconv.Itoa(fd)
	if actual, err := os.Readlink(opened); err != nil || actual != source || unix.Fstat(fd, &stat) != nil {
		return errors.New("it has just been replaced")
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = os.MkdirAll(place, 0o755)
	} else if _, missing := os.Lstat(place); missing != nil {
		err = cmp.Or(os.MkdirAll(filepath.Dir(place), 0o755), os.WriteFile(place, nil, 0o444))
	}
	if err != nil {
		return err
	}
	return unix.Mount(opened, place, "", unix.MS_BIND|unix.MS_REC, "")
}

// pivot makes the stage the root, and lets go of the machine's.
func (k *keeper) pivot() error {
	err := unix.Chdir(k.Stage)
	if err == nil {
		err = unix.PivotRoot(".", ".")
	}
	if err == nil {
		err = unix.Unmount(".", unix.MNT_DETACH)
	}
	if err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	return unix.Chdir("/")
}

// makeLinks makes those that lie in a skeleton. The others have come with the machine's folders.
func (k *keeper) makeLinks() error {
	for _, l := range k.Links {
		if outer := holder(k.Mounts, l.Path); outer != skeleton(outer.To) {
			continue
		}
		place := filepath.Join(k.Stage, l.Path)
		err := cmp.Or(os.MkdirAll(filepath.Dir(place), 0o755), os.Symlink(l.Target, place))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (k *keeper) replaceFiles() error {
	folder := filepath.Join(ToolsPath, ".files")
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	for _, f := range k.Files {
		source := filepath.Join(folder, filepath.Base(f.Path))
		err := os.WriteFile(source, []byte(f.Text), 0o444)
		if err == nil {
			err = unix.Mount(source, f.Path, "", unix.MS_BIND, "")
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("replace %s: %w", f.Path, err)
		}
	}
	return nil
}

// cover puts /dev/null in the place of each covered socket that is in sight.
func (k *keeper) cover() error {
	for _, path := range k.Covered {
		if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
			continue
		}
		if err := unix.Mount(os.DevNull, path, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("cover %s: %w", path, err)
		}
	}
	return nil
}

// keptFlags are those of a mount that a user namespace may not take away.
var keptFlags = map[string]uintptr{
	"ro": unix.MS_RDONLY, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC, "nosymfollow": unix.MS_NOSYMFOLLOW,
}

// outOfReach are the errors for a mount that lies under another, is in a closed folder, or has died. The task cannot
// reach such a mount either.
var outOfReach = []unix.Errno{unix.ENOENT, unix.EINVAL, unix.EACCES, unix.ESTALE, unix.ENOTCONN}

// seal makes each mount read-only unless the plan says otherwise. A folder's mounts came along with it, each with its own flags.
func (k *keeper) seal() error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	topmost := map[string]*mountinfo.Info{}
	for _, m := range mounts {
		topmost[m.Mountpoint] = m
	}
	for path, m := range topmost {
		flags := uintptr(unix.MS_BIND | unix.MS_REMOUNT | unix.MS_NOSUID) // with no flag for access times, those stay
		for option := range strings.SplitSeq(m.Options, ",") {
			flags |= keptFlags[option]
		}
		if outer := holder(k.Mounts, path); !outer.Writable || outer.Type == "proc" && path != outer.To {
			flags |= unix.MS_RDONLY
		}
		if !sandbox.Within(path, "/dev") {
			flags |= unix.MS_NODEV
		}
		err := unix.Mount("", path, "", flags, "")
		if err == nil && m.FSType != "autofs" && m.Optional != "" { // what the machine mounts later would not be read-only
			err = unix.Mount("", path, "", unix.MS_PRIVATE, "")
		}
		if errno, _ := errors.AsType[unix.Errno](err); err != nil && !slices.Contains(outOfReach, errno) {
			return fmt.Errorf("make %s read-only: %w", path, err)
		}
	}
	return nil
}
