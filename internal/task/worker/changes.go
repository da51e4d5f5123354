package worker

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"forage/internal/mount"
	"forage/internal/task/mountcopy"
	"forage/internal/task/proc"
)

// changesSince describes how the entries below a root differ from some earlier stamps.
func (s stamps) changesSince(before stamps, root *os.Root) (all []mount.Change) {
	base := func(at string) *mount.Base {
		if then, existed := before[at]; existed {
			return &mount.Base{Size: then.size, Modified: then.modified}
		}
		return nil
	}
	for at, now := range s {
		then := before[at]
		if now == then || now.mode&(fs.ModeNamedPipe|fs.ModeSocket|fs.ModeDevice) != 0 {
			continue
		}
		c := mount.Change{Entry: mount.Entry{Name: at, Mode: now.mode & (fs.ModeType | fs.ModePerm), Size: now.size}, Base: base(at)}
		c.Rewritten = now.file == then.file && now.mode.Type() == then.mode.Type()
		if info, err := root.Lstat(at); err == nil {
			c.Modified = info.ModTime().UnixNano()
			c.Target, _ = root.Readlink(at) // most are no link
			all = append(all, c)
		}
	}
	for at := range before {
		if s.lacks(at, root) {
			all = append(all, mount.Change{Entry: mount.Entry{Name: at}, Removed: true, Base: base(at)})
		}
	}
	return all
}

// lacks reports whether a path is certainly gone. One that could merely not be looked at must not be removed at the home.
func (s stamps) lacks(at string, root *os.Root) bool {
	if _, present := s[at]; present || at == "." {
		return false
	}
	above, present := s[path.Dir(at)]
	if !present && path.Dir(at) != "." {
		return s.lacks(path.Dir(at), root)
	} else if present && !above.mode.IsDir() {
		return true
	}
	_, err := root.Lstat(at)
	return errors.Is(err, fs.ErrNotExist)
}

// inRoot calls use with the folder above the copy. The worker can read all that is there, and follows no link out of it.
func (c *writableCopy) inRoot(use func(*os.Root)) error {
	root, err := os.OpenRoot(filepath.Dir(c.place))
	if err != nil {
		return err
	}
	defer root.Close()
	use(root)
	return nil
}

// changes lists what the task has done to a mount that was copied.
func (c *writableCopy) changes() (all []mount.Written, err error) {
	found := make(map[string]*mount.Entry, len(c.tree.Entries))
	for i := range c.tree.Entries {
		found[path.Join(mountcopy.Top, c.tree.Entries[i].Name)] = &c.tree.Entries[i]
	}
	// A file that its owner may not read was copied empty. If the task has moved it, the content is still that at the home.
	unread := map[proc.FileID]*mount.Entry{}
	for at, entry := range found {
		if entry.Mode.IsRegular() && entry.Size > 0 && !entry.HasContent() {
			unread[c.before[at].file] = entry
		}
	}
	err = c.inRoot(func(root *os.Root) {
		now := takeStamps(root, mountcopy.Top)
		for _, change := range now.changesSince(c.before, root) {
			at := change.Name
			if entry := unread[now[at].file]; entry != nil && !change.Removed && change.Modified == entry.Modified {
				change.From, change.Size, change.Version = path.Join(c.Path, entry.Name), entry.Size, entry.Version
			}
			change.Name, change.Base = c.Path+strings.TrimPrefix(at, mountcopy.Top), nil
			if entry := found[at]; entry != nil {
				change.Base = entry.AsBase()
			}
			all = append(all, mount.Written{Change: change, Open: func() (file io.ReadCloser, err error) {
				rootErr := c.inRoot(func(root *os.Root) { file, err = root.OpenFile(at, os.O_RDONLY|syscall.O_NONBLOCK, 0) })
				return file, errors.Join(rootErr, err)
			}})
		}
	})
	return all, err
}

// changes lists all that the task has done to its mounts.
func (m *mounted) changes() (all []mount.Written, err error) {
	if m.served != nil {
		all = m.served.Changes()
	}
	for _, copied := range m.copies {
		changes, err := copied.changes()
		if err != nil {
			return nil, err
		}
		all = append(all, changes...)
	}
	return all, nil
}
