package userfiles

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/mount"
	"forage/job"
)

// This file has the part of a delivery that moves, touches and removes what the user has already.

// lookBeforeChanging compares the files of mounts with what the task found, and gives each file that the task has moved
// a second name. Both must come first, since the task may have swapped two names.
func (m *merger) lookBeforeChanging() {
	look := func(name string, version uint64) {
		m.folders.trim()
		var stat unix.Stat_t
		at, found := m.existing(name)
		if found && unix.Fstatat(at.fd(), at.name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && mount.VersionOf(&stat) == version {
			m.asFound[name], _ = at.Lstat(at.name)
		}
	}
	moved := func(c *mount.Change) bool {
		return c.From != "" && c.InMount() && m.mayChange(c.Name) && m.WritesTo(c.From)
	}
	for i := range m.changes {
		c := &m.changes[i]
		if c.InMount() && c.Base != nil && m.mayChange(c.Name) {
			look(c.Name, c.Base.Version)
		}
		if moved(c) && mount.CredentialIn(c.From, false) == "" {
			look(c.From, c.Version)
		}
	}
	for i := range m.changes {
		c := &m.changes[i]
		if !moved(c) || c.From == c.Name || mount.CredentialIn(c.From, false) != "" {
			continue
		}
		m.folders.trim()
		if source, found := m.existing(c.From); found {
			m.hold(c, source, m.heldPrefix()+strconv.Itoa(i))
		}
	}
}

// heldPrefix begins each second name. It is the same whoever delivers the task.
func (m *merger) heldPrefix() string { return ".forage-" + m.Task + ".held" }

// hold gives the source of a move a second name, or takes up the one that an earlier delivery has left.
func (m *merger) hold(c *mount.Change, source place, name string) {
	left, err := source.Lstat(name)
	switch {
	case err == nil && left.Mode().IsRegular():
		m.asFound[c.From] = left
	case m.asFound[c.From] == nil:
		return
	case source.Link(source.name, name) != nil:
		name, m.spared[c.From] = source.name, true
	}
	m.held[c.Name] = path.Join(path.Dir(c.From), name)
}

// dropHeld removes the second names.
func (m *merger) dropHeld() {
	for _, name := range m.held {
		m.folders.trim()
		if at, found := m.existing(name); found && strings.HasPrefix(at.name, m.heldPrefix()) {
			_ = at.remove()
		}
	}
	clear(m.held)
}

// isAsFound reports whether a file of a mount is still what the task found.
func (m *merger) isAsFound(name string, now fs.FileInfo) bool {
	then := m.asFound[name]
	return then != nil && os.SameFile(then, now) && then.Size() == now.Size() && then.ModTime().Equal(now.ModTime())
}

// putMoved gives a file that the user has already another name. The old name goes with the removals.
func (m *merger) putMoved(at, temporary place, c *mount.Change) error {
	held, found := m.existing(m.held[c.Name])
	var info fs.FileInfo
	if found {
		info, _ = held.Lstat(held.name)
	}
	if info == nil || !m.isAsFound(c.From, info) {
		// A file of the right size and time is the work of an earlier delivery.
		if there, err := at.Lstat(at.name); err != nil || there.Size() != c.Size || there.ModTime().UnixNano() != c.Modified {
			m.warn("%s was not renamed to %s, since it has changed, or is one that no task may move", c.From, c.Name)
		}
		delete(m.asFound, c.From)
		return nil
	}
	if unix.Linkat(held.fd(), held.name, at.fd(), temporary.name, 0) != nil {
		source, err := held.Open(held.name)
		if err != nil {
			m.warn("%s was not renamed to %s, since you may neither read it nor link to it", c.From, c.Name)
			delete(m.asFound, c.From)
			return nil
		}
		defer source.Close()
		if err := m.writeFile(temporary, c, source); err != nil {
			return err
		}
	}
	setModeAndTime(temporary, c)
	m.asFound[c.From], _ = held.Lstat(held.name)
	return m.commit(temporary, at, c.Name)
}

// touch gives a file the time and the mode that the task gave it.
func (m *merger) touch(at place, c *mount.Change) {
	if now, err := at.Lstat(at.name); err == nil && m.isAsFound(c.Name, now) && m.whyRefused(c.Name, false) == "" {
		setModeAndTime(at, c)
	}
}

// setModeAndTime has no effect on what belongs to another user.
func setModeAndTime(at place, c *mount.Change) {
	if info, err := at.Lstat(at.name); err == nil && info.Mode().Type() == c.Mode.Type() {
		_ = at.Chtimes(at.name, time.Time{}, time.Unix(0, c.Modified))
		if info.Mode().Perm() != c.Mode.Perm() {
			_ = at.Chmod(at.name, info.Mode()&fs.ModeSetgid|c.Mode.Perm())
		}
	}
}

// finishFolder gives a folder its time, once nothing more is made in it. A folder that the user had keeps its own, unless
// the task set its time or mode on purpose.
func (m *merger) finishFolder(c *mount.Change) {
	m.folders.trim()
	at, found := m.existing(c.Name)
	if found && (m.folders.made[c.Name] || c.Rewritten) && m.whyRefused(c.Name, true) == "" {
		usable := *c
		usable.Mode |= 0o700
		setModeAndTime(at, &usable)
	}
}

// remove removes what the task has removed, unless the user has changed it. A folder goes only if it is empty.
func (m *merger) remove(c *mount.Change) {
	m.folders.trim()
	if i := slices.IndexFunc(m.Linked, func(link string) bool { return strings.HasPrefix(c.Name, link+"/") }); i >= 0 {
		// The task could not tell the link from a folder. Removing the link at home would have spared what it leads to.
		if link := m.change(m.Linked[i]); link == nil || link.Rewritten {
			m.warn("%s was not removed, since it lies behind the link %s", c.Name, m.Linked[i])
		}
		return
	}
	at, found := m.existing(c.Name)
	if !found || c.Base == nil || m.holdsMount(c.Name) {
		return
	}
	target, _ := at.Readlink(at.name) // most are no link
	switch existing, err := at.Lstat(at.name); {
	case err != nil:
	case m.whyRefused(c.Name, existing.IsDir()) != "":
		m.warn("%s was not removed, since %s", c.Name, m.whyRefused(c.Name, existing.IsDir()))
	case m.refusedLinks[target]:
		m.warn("the link %s was not removed, since it could not be made under its new name", c.Name)
	case existing.IsDir():
		m.folders.forget(c.Name)
		_ = at.remove()
	case m.mayRemove(at, c, existing):
		_ = at.remove()
	default:
		m.warn("%s was not removed, since you or another task have written it since the job was submitted", c.Name)
	}
}

// mayRemove asks for the size and time of what is to be removed, so that a lender can remove only what it was given.
func (m *merger) mayRemove(at place, c *mount.Change, existing fs.FileInfo) bool {
	if c.InMount() {
		return m.isAsFound(c.Name, existing)
	}
	known := existing.Size() == c.Base.Size && existing.ModTime().Unix() == time.Unix(0, c.Base.Modified).Unix()
	return m.wrote(at, existing) || (known || slices.Contains(m.Linked, c.Name)) && changedAt(existing).Before(m.Submitted)
}

// holdsMount reports whether a path is a mount, or a folder above one.
func (m *merger) holdsMount(name string) bool {
	return slices.ContainsFunc(m.Mounts, func(one job.Mount) bool { return job.Within(one.Path, name) })
}

// removeReplacedFolder removes a folder in whose place the task has put a file or a link, and reports whether it is gone.
func (m *merger) removeReplacedFolder(at place, name string) bool {
	if c := m.change(name); c == nil || c.Base == nil || m.holdsMount(name) {
		return false
	}
	first, _ := m.search(name + "/")
	last, _ := m.search(name + "0") // which is the next character after the slash
	defer m.folders.hold()()
	for _, c := range slices.Backward(m.changes[first:last]) {
		if c.Removed {
			m.remove(&c)
		}
	}
	m.folders.forget(name)
	return at.remove() == nil
}
