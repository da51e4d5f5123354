package worker

import (
	"context"
	"fmt"

	"forage/internal/task/proc"
	"forage/internal/words"
)

// A worker that ran out of descriptors would fail healthy tasks, so it holds only as many as fit in the worst case.
const (
	// descriptorsPerTask covers a task's dearest moment. Its jail takes 9 with the cgroup and the tunnel, and its mounts 2.
	// Staging adds 9 connections for inputs, and about 6 files and folders. Running adds 7 for the pipes, the logs' files and
	// the socket, and one for each linked folder. Returning keeps 2 of those, and adds about 5.
	descriptorsPerTask = 32
	// ownDescriptors is for the worker's link, its cache of inputs and Landlock's rules.
	ownDescriptors = 64
	// One descriptor in reserveShare is kept for idle cgroups, deep folders and the connections that tasks make.
	reserveShare = 8
)

// MaxTasks returns how many tasks a worker can hold under this process's limit of open files.
func MaxTasks() int {
	openFiles := proc.OpenFileLimit()
	return max((openFiles-openFiles/reserveShare-ownDescriptors)/descriptorsPerTask, 1)
}

// shortage is the warning of a worker that was started by hand, if it can hold fewer tasks than it has cores.
func (w *worker) shortage() string {
	if cap(w.holding) >= w.machine.Size.Cores {
		return ""
	}
	return fmt.Sprintf("this worker's %d descriptors allow only %s at once; %s",
		proc.OpenFileLimit(), words.Count(cap(w.holding), "task"), proc.RaiseOpenFiles)
}

// awaitDescriptors holds a task back while the worker has all that it can hold. Only a peer that ignores Self.MaxTasks sends
// so many.
func (a *attempt) awaitDescriptors() error {
	select {
	case a.worker.holding <- struct{}{}:
		a.held = true
		return nil
	case <-a.runCtx.Done():
		return context.Cause(a.runCtx)
	}
}

// freeDescriptors lets the next task have the descriptors of this one.
func (a *attempt) freeDescriptors() {
	if a.held {
		<-a.worker.holding
	}
}

// vacancies returns how many more tasks the worker could hold now.
func (w *worker) vacancies() int { return cap(w.holding) - len(w.holding) }
