package userfiles

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/moby/patternmatcher"
	"golang.org/x/sys/unix"

	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/words"
)

// merger puts what one task has returned among the user's files, one entry at a time. A name is absolute if it lies in a
// mount, and is otherwise relative to the job's folder.
type merger struct {
	*Delivery
	folders *folders
	// changes is in the order of the names, so each folder comes before what it holds.
	changes []mount.Change
	// asFound has the files of mounts that were what the task had found, when the delivery began.
	asFound map[string]fs.FileInfo
	// held has, for each name that is to get the content of another file, a second name of that file. A delivery that
	// fails leaves those for the next, since the first name may have been given to another file.
	held map[string]string
	// spared has the files that could get no second name, and so may not be replaced.
	spared map[string]bool
	// refusedLinks has the targets of the links that were not made.
	refusedLinks map[string]bool
	// arrived has the files of the job's folder that have come with the outputs.
	arrived map[string]bool
	// omitted has the compiled patterns of mounts, by path.
	omitted map[string]*patternmatcher.PatternMatcher
	// markers are the end markers that wait for their names.
	markers  []marker
	warnings []string
	unshown  int
}

func (m *merger) warn(format string, args ...any) {
	const mostWarnings = 20
	if len(m.warnings) < mostWarnings {
		m.warnings = append(m.warnings, fmt.Sprintf(format, args...))
	} else {
		m.unshown++
	}
}

func (m *merger) change(name string) *mount.Change {
	if i, found := m.search(name); found {
		return &m.changes[i]
	}
	return nil
}

func (m *merger) search(name string) (int, bool) {
	return slices.BinarySearchFunc(m.changes, name, func(c mount.Change, name string) int { return cmp.Compare(c.Name, name) })
}

// takeChanges reads the list of changes, and makes those that lie in mounts, except for removals.
func (m *merger) takeChanges(stream io.Reader) (err error) {
	content := bufio.NewReader(files.Cat(stream, m.Changes))
	if m.changes, err = mount.ReadChanges(content); err != nil {
		return err
	}
	m.lookBeforeChanging()
	for i := range m.changes {
		c, carried := &m.changes[i], &io.LimitedReader{R: content}
		if c.Carried() {
			carried.N = c.Size
		}
		if c.InMount() && !c.Removed && m.mayChange(c.Name) {
			if err := m.put(c, carried); err != nil {
				return err
			}
		}
		if _, err := io.Copy(io.Discard, carried); err != nil {
			return err
		}
	}
	_, err = io.Copy(io.Discard, content)
	return err
}

// takeOutputs writes the files of the job's folder.
func (m *merger) takeOutputs(stream io.Reader) error {
	return files.Visit(stream, m.Outputs, func(output files.Visited) error {
		c := &mount.Change{Entry: mount.Entry{Name: output.Path, Mode: output.Mode, Target: output.Target}}
		c.Modified = time.Now().UnixNano()
		if known := m.change(output.Path); known != nil && known.Mode.Type() == output.Mode.Type() && !known.Removed {
			c.Modified, c.Rewritten = known.Modified, known.Rewritten
		}
		m.arrived[output.Path] = true
		if m.goesElsewhere(output.Path) {
			return nil
		}
		return m.put(c, output.Content)
	})
}

func (m *merger) goesElsewhere(name string) bool {
	return slices.ContainsFunc(m.Elsewhere, func(pattern string) bool { return covers(pattern, name, false) })
}

// finish makes the links that the outputs could not hold, and then the removals. Those come last, so that a delivery which
// fails has not removed the only copy of anything.
func (m *merger) finish() error {
	complete := true
	m.dropHeld()
	for i := range m.changes {
		switch c := &m.changes[i]; {
		case c.InMount() || c.Removed || m.arrived[c.Name] || !m.mayChange(c.Name):
		case c.Mode.Type() == fs.ModeSymlink:
			if err := m.put(c, nil); err != nil {
				return err
			}
		default:
			complete = false // it could not be read, and may be the new name of a file that is to be removed
		}
	}
	for _, c := range slices.Backward(m.changes) {
		switch {
		case !m.mayChange(c.Name) || !c.InMount() && m.goesElsewhere(c.Name):
		case c.Removed && (complete || c.InMount()):
			m.remove(&c)
		case c.Mode.IsDir():
			m.finishFolder(&c)
		}
	}
	if m.unshown > 0 {
		m.warnings = append(m.warnings, "and "+words.Count(m.unshown, "more file")+" in the same way")
	}
	return nil
}

// put makes one folder, link or file.
func (m *merger) put(c *mount.Change, content io.Reader) (err error) {
	defer func() {
		if failure, is := errors.AsType[*fs.PathError](err); is { // its path may be a temporary one
			err = failure.Err
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", c.Name, err)
		}
	}()
	m.folders.trim()
	if c.Mode.IsDir() {
		_, err := m.folderAt(c.Name, c.Mode.Perm())
		return err
	}
	at, err := m.placeOf(c)
	if err != nil {
		return err
	}
	temporary := place{at.folder, m.temporaryName("part")}
	_ = temporary.remove() // an earlier delivery may have been cut short
	defer func() { _ = temporary.remove() }()
	switch {
	case c.Mode.Type() == fs.ModeSymlink && !m.mayLeadTo(at, c.Target):
		m.warn("the link %s was not made, since %.200s is none of the job's own places", c.Name, c.Target)
		m.refusedLinks[c.Target] = true
		return nil
	case c.Mode.Type() == fs.ModeSymlink:
		err = writeLink(temporary, c)
	case !c.Mode.IsRegular():
		return nil
	case c.From == c.Name:
		m.touch(at, c)
		return nil
	case c.From != "":
		return m.putMoved(at, temporary, c)
	default:
		err = m.writeFile(temporary, c, content)
	}
	if err != nil || m.holdBack(temporary, c.Name) {
		return err
	}
	return m.commit(temporary, at, c.Name)
}

// temporaryName is the same whenever the peer delivers a task, so that it clears up after itself if it was cut short.
func (m *merger) temporaryName(purpose string) string {
	return ".forage-" + m.Task + m.Writer + "." + purpose
}

func writeLink(at place, c *mount.Change) error {
	if err := at.Symlink(c.Target, at.name); err != nil {
		return err
	}
	marked := unix.NsecToTimespec(mount.LinkTime(time.Unix(0, c.Modified), c.Target).UnixNano())
	return unix.UtimesNanoAt(at.fd(), at.name, []unix.Timespec{marked, marked}, unix.AT_SYMLINK_NOFOLLOW)
}

func (m *merger) writeFile(at place, c *mount.Change, content io.Reader) error {
	file, err := at.OpenFile(at.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, content)
	if err == nil && c.Carried() && size != c.Size {
		err = io.ErrUnexpectedEOF
	}
	if err == nil {
		_ = mount.SetTime(file, time.Unix(0, c.Modified)) // some file systems have neither times nor modes
		mount.Mark(file, m.Task)
		_ = file.Chmod(c.Mode.Perm())
	}
	return errors.Join(err, file.Close())
}

// commit gives a finished temporary entry its name. If it may not replace what is there, it is set aside under another.
func (m *merger) commit(temporary, at place, name string) error {
	if reason := m.whyRefused(name, false); reason != "" && !at.isAside {
		return m.setAside(temporary, at, name, reason)
	}
	// Linking is tried first because it fails if the name exists. A rename could replace a file that has just appeared.
	if at.Link(temporary.name, at.name) == nil {
		return nil
	}
	switch existing, err := at.Lstat(at.name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case existing.IsDir() && !m.removeReplacedFolder(at, name):
		return m.setAside(temporary, at, name, "a folder has that name")
	case existing.IsDir():
	case files.Special(existing.Mode()):
		return m.setAside(temporary, at, name, "a device, pipe or socket has that name")
	case m.spared[name]:
		return m.setAside(temporary, at, name, "the task has also moved it, and it can have no second name meanwhile")
	case m.mayReplace(at, name, existing):
		if err := m.keepUnseen(temporary, at, name, existing); err != nil {
			return err
		}
	case temporary.sameAs(at):
		return nil
	default:
		return m.setAside(temporary, at, name, "you or another task have written it since the job was submitted")
	}
	return at.Rename(temporary.name, at.name)
}

// keepUnseen saves a file of the submit folder that was not sent along, before the task's file takes its name. The task may
// have meant to add to it.
func (m *merger) keepUnseen(temporary, at place, name string, existing fs.FileInfo) error {
	c := m.change(name)
	if c == nil || c.InMount() || c.Base != nil || !existing.Mode().IsRegular() || slices.Contains(m.Declared, name) {
		return nil
	} else if folder, _ := mount.Resolve(m.Folder); folder != m.SubmitFolder || m.wrote(at, existing) || temporary.sameAs(at) {
		return nil
	}
	const ending = ".old"
	kept := m.asideName(at.name[:min(len(at.name), unix.NAME_MAX/2)], 1) + ending
	m.warn("%s was not sent along, so the task has made it anew; the earlier one is %s", name, path.Join(path.Dir(name), kept))
	return at.Rename(at.name, kept)
}

// asideName returns NAME.forage-TASK, with a number after the first. It shortens NAME if need be.
func (m *merger) asideName(name string, number int) string {
	ending := ".forage-" + m.Task
	if number > 1 {
		ending += fmt.Sprint(".", number)
	}
	return name[:min(len(name), unix.NAME_MAX-len(ending))] + ending
}

// setAside saves a returned file under a name that no different file has, and adds a warning.
func (m *merger) setAside(temporary, at place, name, because string) error {
	for number := 1; ; number++ {
		aside := place{at.folder, m.asideName(at.name, number)}
		if _, err := aside.Lstat(aside.name); err != nil || temporary.sameAs(aside) {
			m.warnOfAside(name, aside.name, because)
			return at.Rename(temporary.name, aside.name)
		}
	}
}

func (m *merger) warnOfAside(name, aside, because string) {
	advice := ""
	if m.OfArray {
		advice = "; tasks cannot share a file, so give each its own, with the task's index in its name"
	}
	m.warn("%s is left as it is, since %s; the task's version is %s%s", name, because, path.Join(path.Dir(name), aside), advice)
}
