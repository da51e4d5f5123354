package userfiles

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"forage/internal/files"
)

// merger moves the outputs from the temporary folder, where they were unpacked, to their places among the user's
// files.
type merger struct {
	*Delivery
	root *os.Root
	// from is the name of the temporary folder, which is inside root.
	from     string
	warnings []string
}

func (m *merger) merge(folder string) error {
	_ = m.root.Chmod(path.Join(m.from, folder), 0o700) // the task may have made the folder read-only
	entries, err := fs.ReadDir(m.root.FS(), path.Join(m.from, folder))
	for _, entry := range entries {
		err = cmp.Or(err, m.place(path.Join(folder, entry.Name())))
	}
	return err
}

// place moves one returned file or folder to its name. If it may not replace what is there, it is set aside under
// another name.
func (m *merger) place(name string) error {
	source := path.Join(m.from, name)
	returned, err := m.root.Lstat(source)
	if err != nil {
		return err
	}
	if reason := m.whyRefused(name, returned.IsDir()); reason != "" {
		return m.setAside(name, reason)
	}
	if returned.IsDir() {
		_ = m.root.Mkdir(name, returned.Mode().Perm()|0o700)
		if existing, err := m.root.Stat(name); err == nil && existing.IsDir() {
			return m.merge(name)
		}
		return m.setAside(name, "something else has that name")
	}
	if returned.Mode().IsRegular() {
		_ = m.root.Chtimes(source, time.Time{}, stamp(time.Now(), returned.Size(), m.Task))
	}
	// Linking is tried first because it fails if the name exists. A rename could replace a file that has just appeared.
	if m.root.Link(source, name) == nil {
		return nil
	}
	switch existing, err := m.root.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case existing.IsDir():
		return m.setAside(name, "a folder has that name")
	case files.Special(existing.Mode()):
		return m.setAside(name, "a device, pipe or socket has that name")
	case m.mayReplace(existing):
	case m.same(source, name):
		return nil
	default:
		return m.setAside(name, "you or another task have written it since the job was submitted")
	}
	return m.root.Rename(source, name)
}

// stamp returns the modification time to give a delivered file. Its nanoseconds are a hash of the seconds, the file's
// size and the task. So a later delivery can tell which task wrote a file, and that nobody has changed it since,
// without keeping any record.
func stamp(at time.Time, size int64, task string) time.Time {
	hash := fnv.New32a()
	fmt.Fprint(hash, at.Unix(), size, task)
	return time.Unix(at.Unix(), int64(hash.Sum32()%1e9))
}

// mayReplace reports whether this task or one that it follows delivered the file, or the file is unchanged since the
// submit.
func (m *merger) mayReplace(existing fs.FileInfo) bool {
	wrote := func(task string) bool {
		return existing.ModTime().Equal(stamp(existing.ModTime(), existing.Size(), task))
	}
	return wrote(m.Task) || slices.ContainsFunc(m.Follows, wrote) || changedAt(existing).Before(m.Submitted)
}

// changedAt returns the inode's change time. Unlike the modification time, it cannot be set back by `cp -p` or by a
// stamp.
func changedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

func (m *merger) same(a, b string) bool {
	first, second := m.digest(a), m.digest(b)
	return first != nil && bytes.Equal(first, second)
}

// digest returns the hash of a file or the target of a link. It returns nil for anything that cannot be read.
func (m *merger) digest(name string) []byte {
	if target, err := m.root.Readlink(name); err == nil {
		return []byte(target)
	}
	if info, err := m.root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := m.root.Open(name)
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

// setAside saves a returned file as NAME.forage-TASK, and adds a warning. It numbers the name if a different file has
// it already.
func (m *merger) setAside(name, because string) error {
	const mostWarnings = 20
	source, aside := path.Join(m.from, name), name+".forage-"+m.Task
	for n := 2; ; n++ {
		if _, err := m.root.Lstat(aside); err != nil || m.same(source, aside) {
			break
		}
		aside = fmt.Sprintf("%s.forage-%s.%d", name, m.Task, n)
	}
	if len(m.warnings) < mostWarnings {
		m.warnings = append(m.warnings, fmt.Sprintf("%s is left as it is, since %s; the task's version is %s", name, because, aside))
	} else if len(m.warnings) == mostWarnings {
		m.warnings = append(m.warnings, "more files were set aside in the same way")
	}
	return m.root.Rename(source, aside)
}

// sensitiveNames are the files and folders whose content other programs obey without asking.
var sensitiveNames = []string{".git", ".hg", ".svn", ".ssh", ".envrc", ".forageignore", ".vscode"}

// whyRefused returns the reason why a returned path may not be written under its own name, or "" if it may. Nobody
// watches a delivery, so a lender may write only what the job asked for.
func (d *Delivery) whyRefused(name string, isFolder bool) string {
	literal := func(pattern string) bool { return pattern == name || strings.HasPrefix(pattern, name+"/") }
	switch {
	case slices.ContainsFunc(d.Declared, literal):
		return ""
	case slices.Contains(sensitiveNames, path.Base(name)) || (name[0] == '.' && !strings.Contains(name, "/") && d.isHome()):
		return "other programs act on what it holds, and the job does not name it as an output"
	case d.Changed || slices.ContainsFunc(d.Declared, func(pattern string) bool { return covers(pattern, name, isFolder) }):
		return ""
	}
	return "it is none of the job's outputs"
}

// covers reports whether a path matches a pattern, lies below a match, or is a folder on the way to one.
func covers(pattern, name string, isFolder bool) bool {
	patterns, names := strings.Split(pattern, "/"), strings.Split(name, "/")
	for i := range min(len(patterns), len(names)) {
		if pattern == "." {
			return true
		}
		if matches, _ := path.Match(patterns[i], names[i]); !matches && patterns[i] != names[i] {
			return false
		}
	}
	return isFolder || len(names) >= len(patterns)
}

// isHome reports whether the delivery's folder is the user's home folder.
func (d *Delivery) isHome() bool {
	owner, err := user.Current()
	if err != nil {
		return true // it may be the home folder, so the stricter rule applies
	}
	home, homeErr := os.Stat(owner.HomeDir)
	folder, folderErr := os.Stat(d.Folder)
	return homeErr == nil && folderErr == nil && os.SameFile(home, folder)
}
