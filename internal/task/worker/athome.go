package worker

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"forage/internal/escape"
	"forage/internal/mount"
	"forage/job"
)

// This file is about a task of this site's own users. It needs no mounts on a node that has the home's files anyway.

// A task that runs in its submit folder also has a copy of its results kept, for `forage fetch --to` and for later jobs.
// These bound the folder and the results for which that is worth while.
const maxWatchedEntries, maxCopiedBytes = 20_000, 64 << 20

// settleAtHome decides where a task of this site's own user finds its files. It runs among the real ones if it can, as it
// would under a batch system. On a node that lacks them, it is confined and shown them like a guest.
func (a *attempt) settleAtHome() error {
	t, node := &a.Task, a.worker.node.Load()
	if a.Confined || a.Apart {
		return nil
	}
	origin, seesHome := cmp.Or(t.Origin, &job.Origin{}), a.seesHome()
	if seesHome || t.Dir != "" {
		t.Env = slices.Concat(t.HomeEnv, t.Env)
	}
	canJail := node.NoJails == "" && !a.Policy.NoNamespaces && a.account.UID != 0 && t.Nodes == 1
	switch {
	case t.Dir != "":
	case seesHome && origin.InPlaceAtHome:
		a.runInPlace()
	case canJail && (origin.NeedsPaths || (!seesHome || t.Origin != nil) && len(t.Mounts) > 0):
		a.Confined = true
	case slices.ContainsFunc(t.Mounts, func(m job.Mount) bool { return m.Copy != "" || m.Kind == job.FolderMount }):
		return errors.New("this node lacks the job's files, and it takes namespaces and an account other than root to show them")
	}
	return nil
}

// seesHome reports whether this node has the job's folder and mounts at their own paths.
func (a *attempt) seesHome() bool {
	mounts := a.Task.Mounts
	if origin := a.Task.Origin; origin != nil {
		mounts = append(slices.Clip(mounts), job.Mount{Path: origin.Folder, Inode: origin.Inode})
	}
	if len(mounts) == 0 {
		return true
	}
	errElsewhere := errors.New("the home has other files there")
	return nil == a.account.Do(func() error {
		for _, m := range mounts {
			info, err := os.Stat(m.Path)
			onPeersMachine := a.worker.setup.Peer == nil
			if m.Copy != "" || !onPeersMachine && (err != nil || m.Inode != 0 && m.Inode != info.Sys().(*syscall.Stat_t).Ino) {
				return errElsewhere
			}
		}
		return nil
	})
}

// runInPlace changes the task so that it runs in its submit folder, and not in a copy.
func (a *attempt) runInPlace() {
	t := &a.Task
	t.Dir, a.outcome.InPlace = t.Origin.Folder, true
	t.Inputs = slices.DeleteFunc(slices.Clone(t.Inputs), func(input job.Input) bool { return input.Part })
	a.visit = a.worker.visits.begin(t.Dir)
}

// scriptCommand returns the command of a script whose directory is its real folder. The script's copy lies among the
// inputs, and that is what runs, unless the script looks for other files beside itself.
func (a *attempt) scriptCommand() []string {
	t := &a.Task
	copied := filepath.Join(t.WorkDir, t.Command[0])
	program, inTask := t.Origin.Program, filepath.Join(a.seen.work, copied)
	switch last := len(program) - 1; {
	case last >= 0 && (t.Dir == "" || a.isUnchanged(copied)):
		return slices.Concat(program, t.Command[1:])
	case slices.ContainsFunc(program, isBourneShell): // it reads the copy, and calls itself by the original's name
		return slices.Concat(program[:last], []string{"-c", ". " + escape.Shell(inTask), program[last]}, t.Command[1:])
	}
	return slices.Concat([]string{inTask}, t.Command[1:])
}

func isBourneShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ksh"}, filepath.Base(program))
}

// isUnchanged reports whether a script in the submit folder still says what its copy does. The copy may have been given
// another first line. A script from another folder cannot be compared, and counts as unchanged.
func (a *attempt) isUnchanged(script string) (unchanged bool) {
	_ = a.account.Do(func() error {
		copied, _ := os.ReadFile(filepath.Join(a.work, script))
		original, err := os.ReadFile(filepath.Join(a.Task.Dir, script))
		_, body, _ := bytes.Cut(copied, []byte("\n"))
		first, rest, _ := bytes.Cut(original, []byte("\n"))
		same := bytes.Equal(body, original) || bytes.HasPrefix(first, []byte("#!")) && bytes.Equal(body, rest)
		unchanged = filepath.Dir(script) == ".forage" || err == nil && same
		return nil
	})
	return unchanged
}

// visits knows which tasks run in place in which folders. It is safe for concurrent use.
type visits struct {
	mu   sync.Mutex
	open map[*visit]bool
}

// visit is one task's time in a folder. Its shared says that another task was there too, and is under the visits' mu.
type visit struct {
	folder string
	shared bool
}

func (vs *visits) begin(folder string) *visit {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v := &visit{folder: folder}
	for other := range maps.Keys(vs.open) {
		if job.Within(other.folder, folder) || job.Within(folder, other.folder) {
			v.shared, other.shared = true, true
		}
	}
	if vs.open == nil {
		vs.open = map[*visit]bool{}
	}
	vs.open[v] = true
	return v
}

// end reports whether the task was alone. It accepts nil.
func (vs *visits) end(v *visit) (alone bool) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	delete(vs.open, v)
	return v != nil && !v.shared
}

// watchesFolder reports whether the changes to a folder in which the task runs in place could be known to be its own.
// Workers on other machines know nothing of each other's tasks.
func (a *attempt) watchesFolder() bool {
	return a.outcome.InPlace && a.Task.Array.Count() == 1 && a.worker.setup.Peer == nil
}

// markLogs lets a later attempt at another site replace the logs that this one has written in place.
func (a *attempt) markLogs() {
	_ = a.account.Do(func() error {
		for _, name := range [...]string{a.Task.Stdout, a.Task.Stderr} {
			if file, err := openStream(ownFolder(a.Task.Dir), name, os.O_RDONLY); err == nil {
				if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
					mount.Mark(file, mount.TaskName(a.Attempt.Job, a.Attempt.Task))
				}
				_ = file.Close()
			}
		}
		return nil
	})
}
