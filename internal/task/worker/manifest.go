package worker

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"forage/internal/mount"
)

// applyManifest completes the copy of a submit folder with its times, and with the links that its parts could not hold.
func (a *attempt) applyManifest() error {
	return a.inRoot(func(root *os.Root) error {
		encoded, err := root.ReadFile(mount.ManifestPath)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		var entries []mount.Entry
		if err == nil {
			_ = root.Remove(mount.ManifestPath) // a folder that is read-only keeps it
			entries, err = mount.DecodeManifest(encoded)
		}
		for _, e := range slices.Backward(entries) { // a folder gets its time once nothing more is made in it
			if e.Target != "" {
				_ = root.Symlink(e.Target, e.Name) // most have come with a part
			}
			setTime(root, e.Name, e.Modified)
		}
		return err
	})
}

// setTime sets the time of a file, a folder or a link itself. An entry that has gone needs none.
func setTime(root *os.Root, name string, modified int64) {
	folder, err := root.Open(path.Dir(name))
	if err != nil {
		return
	}
	defer folder.Close()
	at := unix.NsecToTimespec(modified)
	_ = unix.UtimesNanoAt(int(folder.Fd()), path.Base(name), []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}

// writeStartup gives the task the files that a shell reads from its HOME. A login shell reads a profile.
func (a *attempt) writeStartup() error {
	if a.Task.Startup == "" || !a.mounted.view.HasHome() {
		return nil
	}
	const login = ". ~/.bashrc\n"
	return a.account.Do(func() (err error) {
		for name, text := range map[string]string{".bashrc": a.Task.Startup, ".bash_profile": login, ".profile": login} {
			// A name that exists is the place of a mount, which has the user's real file.
			file, openErr := os.OpenFile(filepath.Join(a.lodging.folder.Home(), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if openErr == nil {
				_, writeErr := file.WriteString(text)
				err = errors.Join(err, writeErr, file.Close())
			}
		}
		return err
	})
}
