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

// merger moves what has been unpacked beside the user's files in among them.
type merger struct {
	*Delivery
	root     *os.Root
	from     string
	warnings []string
}

func (m *merger) merge(folder string) error {
	_ = m.root.Chmod(path.Join(m.from, folder), 0o700) // a task may leave a folder read-only
	entries, err := fs.ReadDir(m.root.FS(), path.Join(m.from, folder))
	for _, entry := range entries {
		err = cmp.Or(err, m.place(path.Join(folder, entry.Name())))
	}
	return err
}

func (m *merger) place(name string) error {
	source := path.Join(m.from, name)
	ours, err := m.root.Lstat(source)
	if err != nil {
		return err
	}
	if reason := m.unwelcome(name, ours.IsDir()); reason != "" {
		return m.setAside(name, reason)
	}
	if ours.IsDir() {
		_ = m.root.Mkdir(name, ours.Mode().Perm()|0o700)
		if theirs, err := m.root.Stat(name); err == nil && theirs.IsDir() {
			return m.merge(name)
		}
		return m.setAside(name, "something else has that name")
	}
	if ours.Mode().IsRegular() {
		_ = m.root.Chtimes(source, time.Time{}, stamp(time.Now(), ours.Size(), m.Task))
	}
	// A link fails where a rename would replace a file that has just appeared.
	if m.root.Link(source, name) == nil {
		return nil
	}
	switch theirs, err := m.root.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case theirs.IsDir():
		return m.setAside(name, "a folder has that name")
	case files.Special(theirs.Mode()):
		return m.setAside(name, "a device, pipe or socket has that name")
	case m.mayReplace(theirs):
	case m.same(source, name):
		return nil
	default:
		return m.setAside(name, "you or another task have written it since the job was submitted")
	}
	return m.root.Rename(source, name)
}

// stamp puts a check on a file's size and writer in the fraction of its time. So a file that a
// delivery wrote, and that nobody has touched since, is known with no record beside it.
func stamp(at time.Time, size int64, task string) time.Time {
	hash := fnv.New32a()
	fmt.Fprint(hash, at.Unix(), size, task)
	return time.Unix(at.Unix(), int64(hash.Sum32()%1e9))
}

func (m *merger) mayReplace(theirs fs.FileInfo) bool {
	wrote := func(task string) bool { return theirs.ModTime().Equal(stamp(theirs.ModTime(), theirs.Size(), task)) }
	return wrote(m.Task) || slices.ContainsFunc(m.Follows, wrote) || changedAt(theirs).Before(m.Submitted)
}

// changedAt goes by the inode's time, which a copy that keeps its old date, or a stamp, cannot set back.
func changedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

func (m *merger) same(a, b string) bool {
	first, second := m.digest(a), m.digest(b)
	return first != nil && bytes.Equal(first, second)
}

// digest is nil for what cannot be read.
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

// steering are names whose content other programs act on unasked.
var steering = []string{".git", ".hg", ".svn", ".ssh", ".envrc", ".forageignore", ".vscode"}

// unwelcome says why a path that a lender has returned may not take its place, if it may not. Results
// are written with nobody watching, so a lender gets to write only what the job asked for.
func (d *Delivery) unwelcome(name string, isFolder bool) string {
	literal := func(pattern string) bool { return pattern == name || strings.HasPrefix(pattern, name+"/") }
	switch {
	case slices.ContainsFunc(d.Declared, literal):
		return ""
	case slices.Contains(steering, path.Base(name)) || (name[0] == '.' && !strings.Contains(name, "/") && d.isHome()):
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

func (d *Delivery) isHome() bool {
	owner, err := user.Current()
	if err != nil {
		return true // as it may be
	}
	home, homeErr := os.Stat(owner.HomeDir)
	folder, folderErr := os.Stat(d.Folder)
	return homeErr == nil && folderErr == nil && os.SameFile(home, folder)
}
