package sandbox

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The first version of Landlock forbids moving or linking a file into another folder. A guard does that for the task,
// within the task's own folders.

// move is a call that gives a file a new name. It takes each name as an open folder and an entry of that.
type move func(fromFolder int, from string, toFolder int, to string, flags int) error

func rename(fromFolder int, from string, toFolder int, to string, flags int) error {
	return unix.Renameat2(fromFolder, from, toFolder, to, uint(flags))
}

func link(fromFolder int, from string, toFolder int, to string, flags int) error {
	if flags != 0 { // the source could then lie anywhere
		return unix.EXDEV
	}
	return unix.Linkat(fromFolder, from, toFolder, to, 0)
}

func moveCalls() map[uint32]call {
	from, to := naming{folder: 0, path: 1, flags: absent}, naming{folder: 2, path: 3, flags: absent}
	calls := legacyMoves()
	calls[unix.SYS_RENAMEAT2] = moving(rename, from, to, 4)
	calls[unix.SYS_LINKAT] = moving(link, from, to, 4)
	return calls
}

// moving lets a call proceed for Landlock to judge, unless it is between two different folders of the task's own.
func moving(apply move, from, to naming, flagsArgument int) call {
	return call{filter: ask, judge: func(r *request) answer {
		result, flags := proceed, 0
		if flagsArgument != absent {
			flags = r.integer(flagsArgument)
		}
		_ = r.account.Do(func() error {
			source, target := from.ownEntry(r), to.ownEntry(r)
			defer source.close()
			defer target.close()
			if source != nil && target != nil && source.folderPath != target.folderPath {
				result = outcome(apply(source.folder, source.name, target.folder, target.name, flags))
			}
			return nil
		})
		return result
	}}
}

// entry is a name in an open folder.
type entry struct {
	folder           int
	folderPath, name string
}

func (e *entry) close() {
	if e != nil {
		_ = unix.Close(e.folder)
	}
}

// ownEntry finds the name that a call gives. It returns nil unless that lies within the task's own folders.
func (n naming) ownEntry(r *request) *entry {
	path, err := r.path(n.path)
	if err != nil {
		return nil
	}
	cut := strings.LastIndexByte(strings.TrimRight(path, "/"), '/') + 1
	e := &entry{name: path[cut:]}
	if strings.HasPrefix(e.name, "/") { // the path is the root
		return nil
	}
	if e.folder, err = r.openPath(n.start(r), path[:cut]+".", unix.O_DIRECTORY); err != nil {
		return nil
	}
	if e.folderPath, err = os.Readlink(descriptorPath(e.folder)); err != nil || !r.owns(e.folderPath) {
		e.close()
		return nil
	}
	return e
}
