package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"forage/job"
)

// buildRoot carries out the plan's mounts, and moves the whole process into them.
func (w *warden) buildRoot() error {
	// From here on no mount reaches the machine, while the machine's automounter can still reach the jail.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the machine's mounts: %w", err)
	}
	if w.Probe != "" {
		w.probe(w.Probe)
	}
	if w.Served != "" {
		if err := w.mountServed(); err != nil {
			return err
		}
	}
	for i, m := range w.Mounts {
		if err := w.make(m, w.Stage, w.Mounts[:i]); err != nil {
			return err
		}
	}
	steps := []func() error{w.makeLinks, w.pivot, w.replaceFiles, w.cover, w.seal}
	if w.Walls.Contained {
		steps = []func() error{w.makeLinks, w.replaceProcAndDev}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// replaceProcAndDev is all that changes in the root of a jail for a container's runtime.
func (w *warden) replaceProcAndDev() error {
	err := w.make(mount{To: "/proc", Type: "proc"}, "/", nil)
	if err == nil && slices.Contains(w.Mounts, skeleton("/dev")) {
		err = w.make(mount{To: "/dev", From: filepath.Join(w.Stage, "dev")}, "/", nil)
	}
	return err
}

// pivot makes the stage the root, and lets go of the machine's.
func (w *warden) pivot() error {
	err := unix.Chdir(w.Stage)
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

// makeLinks makes those that lie in a skeleton or in the task's HOME. The others have come with the folders that hold them.
func (w *warden) makeLinks() error {
	for _, l := range w.Links {
		outer := holder(w.Mounts, l.Path)
		if inHome := outer.Own && slices.Contains(w.View.Symlinks, job.Symlink(l)); outer != skeleton(outer.To) && !inHome {
			continue
		}
		folder, err := w.openPlace(w.Stage, filepath.Dir(l.Path), true, w.Mounts)
		if err != nil {
			continue // an earlier link is on the way, and decides where the path leads
		}
		err = cmp.Or(unix.Symlinkat(l.Target, folder, filepath.Base(l.Path)), unix.Close(folder))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("make the link %s: %w", l.Path, err)
		}
	}
	return nil
}

func (w *warden) replaceFiles() error {
	folder := filepath.Join(ToolsPath, ".files")
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	for _, f := range w.Files {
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
func (w *warden) cover() error {
	for _, path := range w.Covered {
		if holder(w.Mounts, path).OfView {
			continue
		}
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
func (w *warden) seal() error {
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
		if outer := holder(w.Mounts, path); !outer.Writable || outer.Type == "proc" && path != outer.To {
			flags |= unix.MS_RDONLY
		}
		if !job.Within(path, "/dev") {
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
