package mounts

import (
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"forage/internal/mount"
	"forage/job"
)

// These bound what is remembered under one key, and so what is sent ahead to a task that turns out not to need it.
const maxHabits, maxHabitBytes = 2048, 32 << 20

// habits remembers what the first task of each job has asked for. What it has read of its own mounts serves that job's other
// tasks. What it has read of the system also serves later jobs with the same owner and name. Nothing here is stored.
type habits struct {
	mu    sync.Mutex
	byKey *lru.Cache[habitKey, *remembered]
}

// habitKey has either a job, or an owner and a name.
type habitKey struct {
	job         job.ID
	owner, name string
}

type remembered struct {
	// first is the attempt that is watched. Only the key with a job has one.
	first job.AttemptID
	all   []habit
	known map[habit]bool
	bytes int64
}

// habit names its mount by path, since that is the same in all jobs.
type habit struct {
	mount, path string
	isFolder    bool
	block       int64
}

func newHabits() *habits {
	byKey, _ := lru.New[habitKey, *remembered](recentJobs / 4) // the size is valid
	return &habits{byKey: byKey}
}

// under returns what is remembered under a key. The caller must hold mu.
func (hs *habits) under(key habitKey, asker job.AttemptID) *remembered {
	r, found := hs.byKey.Get(key)
	if !found {
		r = &remembered{first: asker, known: map[habit]bool{}}
		hs.byKey.Add(key, r)
	}
	return r
}

func (hs *habits) note(request *mount.Request, j *servedJob) {
	h := habit{mount: request.Root.Path, path: request.Path, isFolder: request.Op == mount.List}
	var bytes int64
	if request.Op == mount.Read && len(request.Spans) == 1 {
		span := request.Spans[0]
		h.path, h.block, bytes = span.Path, span.Offset/mount.BlockBytes, span.Length
	} else if !h.isFolder {
		return
	}
	if request.Ahead || request.Root.Kind == job.EnvironmentMount && !request.Root.OnDemand() {
		return
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	r := hs.under(habitKey{job: request.Attempt.Job}, request.Attempt)
	if r.first != request.Attempt {
		return
	} else if request.Root.Kind == job.SystemMount {
		r = hs.under(habitKey{owner: j.owner, name: j.name}, job.AttemptID{})
	}
	if !r.known[h] && len(r.all) < maxHabits && r.bytes+bytes <= maxHabitBytes {
		r.all, r.known[h], r.bytes = append(r.all, h), true, r.bytes+bytes
	}
}

func (hs *habits) recall(asker job.AttemptID, j *servedJob) (all []mount.Habit) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, key := range [...]habitKey{{job: asker.Job}, {owner: j.owner, name: j.name}} {
		r, found := hs.byKey.Get(key)
		if !found {
			continue
		}
		for _, h := range r.all {
			if index := slices.IndexFunc(j.mounts, func(m job.Mount) bool { return m.Path == h.mount }); index >= 0 {
				all = append(all, mount.Habit{Mount: index, Path: h.path, IsFolder: h.isFolder, Block: h.block})
			}
		}
	}
	return all
}
