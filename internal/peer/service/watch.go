package service

import (
	"context"
	"sync"

	"forage/job"
	"forage/scheduling"
)

// Watchers wakes the requests that wait for a job to change. The zero value is ready.
type Watchers struct {
	mu      sync.Mutex
	waiting map[job.ID]map[*watcher]bool
}

type watcher struct {
	task int
	wake context.CancelFunc
}

// noTask makes watch wait only for the job's end.
const noTask = -1

// watch returns a context that ends when the job does, or when one of the task's attempts changes.
// Call it before reading the store, or a change in between is missed.
func (w *Watchers) watch(ctx context.Context, id job.ID, task int) (changed context.Context, stop func()) {
	changed, wake := context.WithCancel(ctx)
	entry := &watcher{task, wake}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[job.ID]map[*watcher]bool{}
	}
	if w.waiting[id] == nil {
		w.waiting[id] = map[*watcher]bool{}
	}
	w.waiting[id][entry] = true
	return changed, func() {
		wake()
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.waiting[id], entry)
		if len(w.waiting[id]) == 0 {
			delete(w.waiting, id)
		}
	}
}

// Stepped implements engine.Observer. It wakes those who watch the jobs that a commit has changed.
func (w *Watchers) Stepped(out *scheduling.Output) {
	changes := &out.Changes
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, tally := range changes.Tallies {
		if tally.State.Ended() {
			for entry := range w.waiting[tally.Job] {
				entry.wake()
			}
		}
	}
	for _, attempt := range changes.Attempts {
		for entry := range w.waiting[attempt.ID.Job] {
			if entry.task == attempt.ID.Task {
				entry.wake()
			}
		}
	}
}
