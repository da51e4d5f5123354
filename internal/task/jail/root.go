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
func (k *keeper) buildRoot() error {
	// From here on no mount reaches the machine, while the machine's automounter can still reach the jail.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the machine's mounts: %w", err)
	}
	if k.Probe != "" {
		k.probe(k.Probe)
	}
	if k.Served != "" {
		if err := k.mountServed(); err != nil {
			return err
		}
	}
	for i, m := range k.Mounts {
		if err := k.make(m, k.Stage, k.Mounts[:i]); err != nil {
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
	err := k.make(mount{To: "/proc", Type: "proc"}, "/", nil)
	if err == nil && slices.Contains(k.Mounts, skeleton("/dev")) {
		err = k.make(mount{To: "/dev", From: filepath.Join(k.Stage, "dev")}, "/", nil)
	}
	return err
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

// makeLinks makes those that lie in a skeleton or in the task's HOME. The others have come with the folders that hold them.
func (k *keeper) makeLinks() error {
	for _, l := range k.Links {
		outer := holder(k.Mounts, l.Path)
		if inHome := outer.Own && slices.Contains(k.View.Symlinks, job.Symlink(l)); outer != skeleton(outer.To) && !inHome {
			continue
		}
		folder, err := k.openPlace(k.Stage, filepath.Dir(l.Path), true, k.Mounts)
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
		if holder(k.Mounts, path).OfView {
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
