package worker

import (
	"cmp"
	"path/filepath"

	"forage/internal/task/jail"
)

// containerHome is where a container finds the task's TMPDIR under a short name.
const containerHome = "/home/task"

// places are a task's folders under the names by which the task itself knows them. The worker may know them by others.
type places struct {
	// work has the inputs. dir is the task's directory, which is the same unless the task runs in its submit folder.
	work, dir, tmp string
	// home is empty unless the task has a HOME at the path of its owner's.
	home  string
	tools tools
}

func (a *attempt) places() places {
	p := places{work: a.work, tmp: a.tmp, tools: a.worker.tools}
	switch {
	case a.Task.Image != "":
		p.tmp = containerHome
	case a.walls.Jail:
		view := &a.mounted.view
		p = places{work: cmp.Or(view.Work, jail.WorkPath), tmp: jail.TmpPath, home: view.Home, tools: jail.ToolsPath}
		if a.hasLiveFolder() {
			p.dir = a.Task.Origin.Folder
		}
	case a.Task.Nodes == 1: // the shortcut is only on this node
		p.tmp = filepath.Join(a.worker.family.ShortScratch(), filepath.Base(a.tmp))
	}
	p.dir = cmp.Or(a.Task.Dir, p.dir, p.work)
	return p
}
