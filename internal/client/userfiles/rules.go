package userfiles

import (
	"io/fs"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/patternmatcher"

	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
	"forage/job"
)

// Nobody watches a delivery, so this file says what a lender may write, replace and link to.

// mayChange reports whether this delivery deals with a name at all.
func (m *merger) mayChange(name string) bool {
	if !path.IsAbs(name) {
		return m.Folder != "" && name != "."
	}
	return m.WritesTo(name)
}

// isOmitted reports whether a path of a mount is one that the task could not see, and so cannot have meant to replace.
func (m *merger) isOmitted(name string) bool {
	in := m.MountOf(name)
	if in == nil || len(in.Omit) == 0 || name == in.Path {
		return false
	}
	if m.omitted[in.Path] == nil {
		m.omitted[in.Path], _ = patternmatcher.New(in.Omit) // the task could read nothing of a mount with a bad pattern
	}
	matcher := m.omitted[in.Path]
	if matcher == nil {
		return true
	}
	omitted, _ := matcher.MatchesOrParentMatches(strings.TrimPrefix(name, in.Path+"/"))
	return omitted
}

// wrote reports whether this task or one that it follows delivered a file, and nobody has changed it since.
func (m *merger) wrote(at place, existing fs.FileInfo) bool {
	if !existing.Mode().IsRegular() {
		return false
	}
	file, err := at.OpenFile(at.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	hasMark := func(task string) bool { return mount.HasMark(file, task) }
	return hasMark(m.Task) || slices.ContainsFunc(m.Follows, hasMark)
}

// mayReplace reports whether an entry is unchanged since the submit or since the task saw it, or is a task's own work.
func (m *merger) mayReplace(at place, name string, existing fs.FileInfo) bool {
	isTasksLink := existing.Mode().Type() == fs.ModeSymlink && !at.isUsersLink()
	isOld := changedAt(existing).Before(m.Submitted) && !m.isOmitted(name)
	return isOld || m.isAsFound(name, existing) || isTasksLink || m.wrote(at, existing)
}

// mayLeadTo reports whether a task may leave a link at a place. The user's own programs will follow it, so it must lead to
// something that the task was given, or to the system.
func (m *merger) mayLeadTo(at place, target string) bool {
	if !path.IsAbs(target) {
		target = at.actualPath() + "/" + target
	}
	// A .. after a name that does not exist yet could lead anywhere once it does.
	if i := strings.LastIndex(target+"/", "/../"); i > 0 {
		if _, err := os.Stat(target[:i]); err != nil {
			return false
		}
	}
	actual, _ := mount.Resolve(target)
	for name := actual; name != "/"; name = path.Dir(name) {
		if slices.Contains(sensitiveNames, path.Base(name)) || mount.IsCredential(name, name != actual) {
			return false
		}
	}
	given := slices.Concat([]string{m.Folder, m.SubmitFolder}, m.Linked)
	return m.MountOf(actual) != nil || draft.IsSystem(actual) || slices.ContainsFunc(given, func(folder string) bool {
		top, _ := mount.Resolve(draft.Join(m.Folder, folder))
		return folder != "" && job.Within(actual, top)
	})
}

// changedAt returns the inode's change time. Unlike the modification time, it cannot be set back by `cp -p` or by a
// stamp.
func changedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// sensitiveNames are the files and folders whose content other programs obey without asking.
var sensitiveNames = []string{".git", ".hg", ".svn", ".ssh", ".envrc", ".forageignore", ".vscode"}

// whyRefused returns the reason why a returned path may not be written under its own name, or "" if it may. Nobody
// watches a delivery, so a lender may write only what the job asked for.
func (d *Delivery) whyRefused(name string, isFolder bool) string {
	literal := func(pattern string) bool { return pattern == name || strings.HasPrefix(pattern, name+"/") }
	inMount, base := path.IsAbs(name), path.Base(name)
	switch {
	case !inMount && !d.Untrusted && slices.ContainsFunc(d.Declared, literal):
		return ""
	case slices.Contains(sensitiveNames, base) || mount.IsCredential(name, isFolder) || base[0] == '.' && d.isHome(path.Dir(name)):
		return "other programs act on what it holds, and the job does not name it as an output"
	case inMount || d.Changed ||
		slices.ContainsFunc(d.Declared, func(pattern string) bool { return covers(pattern, name, isFolder) }):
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

// isHome reports whether a folder of the delivery is the user's home folder.
func (d *Delivery) isHome(name string) bool {
	if !path.IsAbs(name) {
		name = filepath.Join(d.Folder, name)
	}
	owner, err := user.Current()
	if err != nil {
		return true // it may be the home folder, so the stricter rule applies
	}
	folder, err := os.Stat(name)
	return err == nil && slices.ContainsFunc([]string{owner.HomeDir, d.HomeFolder}, func(path string) bool {
		home, err := os.Stat(path)
		return err == nil && os.SameFile(home, folder)
	})
}
