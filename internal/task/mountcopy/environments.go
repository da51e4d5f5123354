package mountcopy

import (
	"context"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/job"
)

// lifetime is how long an environment is kept after its last use, if the disk has room.
const lifetime = 24 * time.Hour

// Key names one user's environment, as one account has it here.
type Key struct {
	Home, Owner, Path string
	UID               int
}

// Environments keeps the environments that have been unpacked on a node. It is safe for concurrent use.
type Environments struct {
	// Scratch is the folder in which each gets a folder of its own.
	Scratch string
	// unpacking lets one task at a time look for an environment, so that it is unpacked once.
	unpacking clock.Turns[Key]

	mu     sync.Mutex
	all    map[*Environment]bool
	latest map[Key]*Environment
	made   int
}

// Environment is one version of an environment. Tasks get it beneath a layer of their own, or read-only.
type Environment struct {
	// Place is where it lies.
	Place  string
	IsFile bool

	key    Key
	folder string
	bytes  int64
	// version is the Sum of its listing, or the CID of its archive.
	version string
	// These fields are under the mu of its Environments. checkedFor is the last job for which its version was current.
	checkedFor job.ID
	users      int
	used       time.Time
}

// Fetch finds an environment's present version. If that differs from the one that the node has, it calls unpack first.
type Fetch func(have string, unpack func(*Tree) error) (version string, err error)

// Acquire returns an environment, which stays until Release. All tasks of a job on this node get the same version.
// With no job, the version is always checked.
func (s *Environments) Acquire(ctx context.Context, key Key, id job.ID, account *sandbox.Account, fetch Fetch,
) (*Environment, error) {
	end, err := s.unpacking.Take(ctx, key)
	if err != nil {
		return nil, err
	}
	defer end()
	old, current := s.hold(key, id)
	if current {
		return old, nil
	}
	var have string
	if old != nil {
		have = old.version
	}
	found := old
	version, err := fetch(have, func(tree *Tree) (err error) {
		found, err = s.unpack(ctx, key, tree, account)
		return err
	})
	if old != nil && (found != old || err != nil) {
		s.Release(old)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found.version, found.checkedFor, s.latest[key] = version, id, found
	return found, nil
}

// hold returns the latest version with one more user, or nil, and whether that is known to be the job's.
func (s *Environments) hold(key Key, id job.ID) (e *Environment, current bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all, s.latest = map[*Environment]bool{}, map[Key]*Environment{}
	}
	e = s.latest[key]
	if e == nil {
		return nil, false
	}
	e.users++
	return e, id != "" && e.checkedFor == id
}

func (s *Environments) unpack(ctx context.Context, key Key, tree *Tree, account *sandbox.Account) (*Environment, error) {
	s.Trim(tree.Size())
	s.mu.Lock()
	s.made++
	folder := filepath.Join(s.Scratch, "environment-"+strconv.Itoa(s.made))
	s.mu.Unlock()
	if err := tree.Unpack(ctx, folder, account); err != nil {
		_ = proc.RemoveAll(folder) // at worst it goes with the worker
		return nil, err
	}
	e := &Environment{Place: Place(folder), IsFile: tree.IsFile(), key: key, folder: folder, bytes: tree.Size(), users: 1}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[e] = true
	return e, nil
}

// Release ends one use of an environment.
func (s *Environments) Release(e *Environment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.users--
	e.used = time.Now()
}

// Trim removes the unused environments that are old or superseded. It then removes the least recently used, until all
// take at most a quarter of the disk, and some coming bytes fit beside a margin for the running tasks.
func (s *Environments) Trim(coming int64) {
	for e := s.takeUnwanted(coming); e != nil; e = s.takeUnwanted(coming) {
		_ = proc.RemoveAll(e.folder) // at worst it goes with the worker
	}
}

func (s *Environments) takeUnwanted(coming int64) (oldest *Environment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var bytes int64
	for e := range s.all {
		bytes += e.bytes
		if e.users == 0 && s.latest[e.key] != e {
			e.used = time.Time{}
		}
		if e.users == 0 && (oldest == nil || e.used.Before(oldest.used)) {
			oldest = e
		}
	}
	if oldest == nil || time.Since(oldest.used) < lifetime && !files.Crowded(s.Scratch, bytes, coming) {
		return nil
	}
	delete(s.all, oldest)
	if s.latest[oldest.key] == oldest {
		delete(s.latest, oldest.key)
	}
	return oldest
}
