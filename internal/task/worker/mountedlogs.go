package worker

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"forage/internal/mount"
	"forage/internal/task/mountcopy"
	"forage/job"
)

// This file is about logs whose files lie in a mount. They go home among the task's changes.

// mountedLogPath returns where a log lies in one of the task's mounts, or "" if the worker can open it like any file.
func (a *attempt) mountedLogPath(name string) string {
	switch {
	case path.IsAbs(name) && a.Task.Dir == "" && a.Confined:
		return name
	case a.hasLiveFolder():
		return path.Join(a.Task.Origin.Folder, name)
	}
	return ""
}

func (a *attempt) openMountedLog(name string) (file *os.File, err error) {
	m, in := &a.mounted, a.Task.MountOf(name)
	m.logs = append(m.logs, name)
	i := slices.IndexFunc(m.copies, func(c *writableCopy) bool { return c.Path == in.Path })
	switch {
	case i >= 0:
		return a.openLogInCopy(m.copies[i], path.Join(mountcopy.Top, strings.TrimPrefix(name, in.Path)))
	case m.served != nil:
		return m.served.OpenLog(in.Path, name, a.Task.AppendLogs)
	}
	return nil, fs.ErrNotExist
}

// openLogInCopy gives what it makes to the task's account, which may not be able to reach the copy by this path.
func (a *attempt) openLogInCopy(copied *writableCopy, name string) (file *os.File, err error) {
	rootErr := copied.inRoot(func(root *os.Root) {
		if err = root.MkdirAll(path.Dir(name), 0o755); err == nil {
			file, err = openStream(root, name, a.logFlags())
		}
		for at := name; err == nil && at != "." && a.account.Credential() != nil; at = path.Dir(at) {
			err = root.Lchown(at, a.account.UID, a.account.GID)
		}
	})
	if rootErr != nil {
		return nil, rootErr
	}
	return file, err
}

// countAsNew has the logs that lie in a copy go home with their folders, even if they stay empty.
func (c *writableCopy) countAsNew(logs []string) {
	for _, log := range logs {
		for at := log; job.Within(at, c.Path) && at != c.Path; at = path.Dir(at) {
			delete(c.before, path.Join(mountcopy.Top, strings.TrimPrefix(at, c.Path)))
		}
	}
}

// written lists the mounts in which a running task has changed more than its logs and Python's caches.
func (a *attempt) written() (mounts []string) {
	changes, _ := a.mounted.changes() // a copy that cannot be read fails the task when it ends
	changes = slices.DeleteFunc(changes, func(c mount.Written) bool {
		return strings.Contains(c.Name+"/", "/__pycache__/") || c.Mode.IsDir() && c.Base != nil ||
			slices.ContainsFunc(a.mounted.logs, func(log string) bool { return job.Within(log, c.Name) })
	})
	for i := range changes {
		if in := a.Task.MountOf(changes[i].Name); in != nil && !slices.Contains(mounts, in.Path) {
			mounts = append(mounts, in.Path)
		}
	}
	return mounts
}
