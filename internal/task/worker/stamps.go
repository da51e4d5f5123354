package worker

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/clock"
	"forage/internal/task/mountcopy"
	"forage/internal/task/proc"
	"forage/job"
)

// maxStamps bounds the memory of a walk through a folder, together with PathMax. No transfer takes more entries.
const maxStamps = 1 << 20

// stamp is the part of a file's metadata that changes whenever the file does.
type stamp struct {
	file              proc.FileID
	mode              fs.FileMode
	size              int64
	modified, changed int64
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	s := stamp{file: proc.FileID{Device: stat.Dev, Inode: stat.Ino}, mode: info.Mode()}
	if info.IsDir() { // a change in a folder shows in the stamps of its entries
		return s
	}
	s.size, s.modified = info.Size(), stat.Mtim.Nano()
	if stat.Nlink == 1 { // with several links, the time changes whenever one is added or removed
		s.changed = stat.Ctim.Nano()
	}
	return s
}

// stamps describe an entry and all below it, by path. Links are not followed.
type stamps map[string]stamp

// takeStamps skips what it cannot read, since the task may be changing it.
func takeStamps(root *os.Root, name string) stamps { return takeSomeStamps(root, name, maxStamps) }

func takeSomeStamps(root *os.Root, name string, most int) stamps {
	s := stamps{}
	s.add(root, name, path.Clean(name), most)
	return s
}

func (s stamps) add(parent *os.Root, name, at string, most int) {
	info, err := parent.Lstat(name)
	if err != nil || len(s) >= most {
		return
	}
	s[at] = stampOf(info)
	if !info.IsDir() || len(at) > unix.PathMax {
		return
	}
	folder, names, err := list(parent, name)
	if err != nil {
		return
	}
	defer folder.Close()
	for _, name := range names {
		if len(s) < most {
			s.add(folder, name, path.Join(at, name), most)
		}
	}
}

// since lists what is new or different. A new folder stands for all that it holds.
func (s stamps) since(before stamps) (paths []string) {
	for at, now := range s {
		then, existed := before[at]
		if before[path.Dir(at)].mode.IsDir() && (!existed || now != then && (!now.mode.IsDir() || !then.mode.IsDir())) {
			paths = append(paths, at)
		}
	}
	slices.Sort(paths)
	return paths
}

// noteInputs remembers the directory as the task finds it.
func (a *attempt) noteInputs() error {
	for _, copied := range a.mounted.copies {
		if err := copied.inRoot(func(root *os.Root) { copied.before = takeStamps(root, mountcopy.Top) }); err != nil {
			return err
		}
		copied.countAsNew(a.mounted.logs)
		a.awaitFileClock(copied.before)
	}
	if !a.Task.ReturnChanged || a.Task.Dir != "" && !a.watchesFolder() {
		return nil
	}
	return a.inRoot(func(root *os.Root) error {
		a.stampsAtStart = takeSomeStamps(root, ".", a.stampLimit())
		if a.Task.Resume.CID != "" && a.Task.Checkpoint != nil { // an earlier attempt made the state, so it counts as changed
			state := path.Clean(a.Task.Checkpoint.Path)
			maps.DeleteFunc(a.stampsAtStart, func(at string, _ stamp) bool { return job.Within(at, state) })
		}
		a.holdLinkedFolders(root)
		a.awaitFileClock(a.stampsAtStart)
		return nil
	})
}

// holdLinkedFolders keeps open the folders that are links at the home. If the task removes one and makes another of that
// name, the new one then cannot get the old one's inode, and so is not taken for it.
func (a *attempt) holdLinkedFolders(root *os.Root) {
	const most = 16
	if a.Task.Origin == nil || a.outcome.InPlace {
		return
	}
	for _, name := range a.Task.Origin.Linked {
		if len(a.mounted.linked) == most || !a.stampsAtStart[name].mode.IsDir() {
			continue
		} else if folder, err := root.Open(name); err == nil {
			a.mounted.linked = append(a.mounted.linked, folder)
		}
	}
}

func (a *attempt) stampLimit() int {
	if a.outcome.InPlace {
		return maxWatchedEntries
	}
	return maxStamps
}

// awaitFileClock returns once the file system's clock is later than all the stamps. That clock is coarse, so a file
// that changed right after it was stamped could otherwise keep the same time.
func (a *attempt) awaitFileClock(s stamps) {
	var newest int64
	for _, entry := range s {
		newest = max(newest, cmp.Or(entry.changed, entry.modified))
	}
	newest = min(newest, time.Now().UnixNano()) // a time may have come from another machine's clock
	const coarsest = 2 * time.Second
	backoff := clock.Backoff{First: time.Millisecond, Max: coarsest}
	for began := time.Now(); time.Since(began) < coarsest; {
		var stat unix.Stat_t
		if unix.Utimes(a.tmp, nil) != nil || unix.Stat(a.tmp, &stat) != nil || stat.Ctim.Nano() > newest {
			return
		}
		time.Sleep(backoff.Next())
	}
}

// list opens a folder and returns the names in it. The caller closes the folder.
func list(parent *os.Root, name string) (*os.Root, []string, error) {
	// Without the dot, a pipe that has taken the folder's place would be opened, and never answer.
	folder, err := parent.OpenRoot(name + "/.")
	if err != nil {
		return nil, nil, err
	}
	dir, err := folder.Open(".")
	if err != nil {
		return nil, nil, errors.Join(err, folder.Close())
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return folder, names, nil
}
