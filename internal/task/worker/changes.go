package worker

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// maxStamps bounds a walk's memory, as does PathMax. No transfer takes more entries than this.
const maxStamps = 1 << 20

// stamp is what changes when an entry does.
type stamp struct {
	file              proc.FileID
	mode              fs.FileMode
	size              int64
	modified, changed int64
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	s := stamp{file: proc.FileID{Device: stat.Dev, Inode: stat.Ino}, mode: info.Mode()}
	if info.IsDir() { // its entries speak for it
		return s
	}
	s.size, s.modified = info.Size(), stat.Mtim.Nano()
	if stat.Nlink == 1 { // otherwise it changes with each link
		s.changed = stat.Ctim.Nano()
	}
	return s
}

// stamps describe an entry and all below it, by path. Links are not followed.
type stamps map[string]stamp

// takeStamps skips what it cannot read, since the task may be changing it.
func takeStamps(root *os.Root, name string) stamps {
	s := stamps{}
	s.add(root, name, path.Clean(name))
	return s
}

func (s stamps) add(parent *os.Root, name, at string) {
	info, err := parent.Lstat(name)
	if err != nil || len(s) >= maxStamps {
		return
	}
	if s[at] = stampOf(info); !info.IsDir() || len(at) > unix.PathMax {
		return
	}
	folder, names, err := list(parent, name)
	if err != nil {
		return
	}
	defer folder.Close()
	for _, name := range names {
		s.add(folder, name, path.Join(at, name))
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
	if !a.Task.ReturnChanged || a.Task.Dir != "" {
		return nil
	}
	return a.inRoot(func(root *os.Root) error {
		a.found = takeStamps(root, ".")
		if a.Task.Resume.CID != "" && a.Task.Checkpoint != nil { // an earlier attempt made that
			state := path.Clean(a.Task.Checkpoint.Path)
			maps.DeleteFunc(a.found, func(at string, _ stamp) bool { return at == state })
		}
		a.awaitTick(a.found)
		return nil
	})
}

// awaitTick returns once the file system's clock has passed all the stamps. It is coarse, and would
// give a quick change the time that the file has already.
func (a *attempt) awaitTick(s stamps) {
	var newest int64
	for _, entry := range s {
		newest = max(newest, entry.modified, entry.changed)
	}
	const coarsest = 2 * time.Second
	for began, delay := time.Now(), time.Millisecond; time.Since(began) < coarsest; delay *= 2 {
		var stat unix.Stat_t
		if unix.Utimes(a.tmp, nil) != nil || unix.Stat(a.tmp, &stat) != nil || stat.Ctim.Nano() > newest {
			return
		}
		time.Sleep(delay)
	}
}

var literally = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// outputPatterns are the declared outputs, the logs' files, and what has changed if that is wanted.
func (a *attempt) outputPatterns() []string {
	t := &a.Task
	if t.Dir != "" {
		return nil
	}
	patterns := slices.Clone(t.Outputs)
	if t.Stdout == "" && t.Stderr == "" && !t.ReturnChanged {
		return patterns
	}
	err := a.inRoot(func(root *os.Root) error {
		names := slices.DeleteFunc([]string{t.Stdout, t.Stderr}, func(name string) bool {
			_, err := root.Lstat(name) // a script may move its own log
			return err != nil
		})
		if t.ReturnChanged {
			names = append(names, takeStamps(root, ".").since(a.found)...)
		}
		for _, name := range names {
			patterns = append(patterns, literally.Replace(name))
		}
		return nil
	})
	if err != nil {
		a.warn("the task has removed or locked its directory: " + err.Error())
	}
	return patterns
}
