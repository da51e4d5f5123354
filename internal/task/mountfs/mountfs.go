// Package mountfs shows one task its mounts through FUSE, and reads them from its home as they are needed.
//
// The file system has one entry at its top for each mount, which the task's jail binds at the mount's own path. Below
// that is a tree of nodes (node.go), which grows as the task looks names up (lookup.go) in the folders' listings
// (listings.go). A file keeps the version that it had when the task first opened it (read.go).
//
// Nothing that a task writes reaches its home while it runs. A changed file is copied to a folder on the node, the layer,
// and changed names are kept in the tree (write.go, names.go). Changes lists the difference at the end (changes.go). The
// kernel's overlay would do the same, but it remembers for ever that a name was missing, cannot rename a folder, and
// cannot be mounted without root before Linux 5.11.
//
// FS.mu guards the whole tree, and is never held while the home is asked. Each request has a goroutine of its own.
package mountfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sync/errgroup"

	"forage/internal/mount"
	"forage/job"
)

// Options describe the file system of one task.
type Options struct {
	// Source should wait for a home that is away.
	Source mount.Source
	// Mounts has the mounts to show, by their places in the job's list.
	Mounts map[int]job.Mount
	// HomeFolder is the owner's HOME. Programs keep caches in its hidden folders, so those are writable in any mount that
	// holds it, and what is written there is thrown away.
	HomeFolder string
	// Layer is an empty folder that only the worker can reach.
	Layer string
	// Owner is the task's account, to which all files seem to belong.
	Owner fuse.Owner
	// Blocks is the worker's. System is shared by the tasks of one home.
	Blocks *Blocks
	System *Listings
	// Failed is called when a read has failed in a way that the task is not to blame for. It must not block.
	Failed func(error)
}

// FS is the file system of one task.
type FS struct {
	fuse.RawFileSystem
	Options
	// ctx ends on Abort, and ends every wait for the home.
	ctx   context.Context
	abort context.CancelFunc
	// listings are those of the task's own mounts.
	listings *Listings
	server   *fuse.Server
	serving  sync.WaitGroup

	mu      sync.Mutex
	top     *node
	nodes   map[uint64]*node
	lastID  uint64
	folders map[uint64]*openFolder // by handle
	// replaced has what the task found at each path that it has since changed or removed.
	replaced map[string]*mount.Base
	// changed counts the nodes that the task has made or changed.
	changed   int
	shrinking bool
	failure   error
}

// shown is one mount in the file system.
type shown struct {
	job.Mount
	index    int
	listings *Listings
}

// Shown says where a mount lies below the top of the file system.
type Shown struct {
	job.Mount
	Name   string
	IsFile bool
}

// New asks the home for the top of each mount. It leaves out those that are gone, or that this lender may not read.
func New(ctx context.Context, options Options) (*FS, []Shown, error) {
	f := &FS{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), Options: options, listings: NewListings(),
		nodes: map[uint64]*node{}, folders: map[uint64]*openFolder{}, replaced: map[string]*mount.Base{},
	}
	f.ctx, f.abort = context.WithCancel(context.WithoutCancel(ctx))
	f.top = f.newNode(nil, mount.Entry{Mode: fs.ModeDir | 0o755})
	f.top.fixed, f.top.whole = true, true
	go f.followHabits()
	var all []Shown
	asking, ctx := errgroup.WithContext(ctx)
	for index, m := range f.Mounts {
		asking.Go(func() error {
			entry, err := mount.Get[mount.Entry](ctx, f.Source, mount.Request{Op: mount.Stat, Mount: index, Path: "."})
			if kind := mount.KindOf(err); kind == mount.Missing || kind == mount.Denied || err == nil && entry.Target != "" {
				return nil
			} else if err != nil {
				return err
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			entry.Name = strconv.Itoa(index)
			n := f.newNode(f.top, entry)
			n.in, n.origin, n.fixed = f.show(index), ".", true
			all = append(all, Shown{m, entry.Name, !entry.Mode.IsDir()})
			return nil
		})
	}
	if err := asking.Wait(); err != nil {
		f.abort()
		return nil, nil, err
	}
	return f, all, nil
}

func (f *FS) show(index int) *shown {
	if m := f.Mounts[index]; m.Kind == job.SystemMount {
		return &shown{m, index, f.System}
	}
	return &shown{f.Mounts[index], index, f.listings}
}

// Reserve makes a place on which something else can be mounted, in each mount that holds the path. The kernel would undo
// such a mount if the place changed, so the place and the folders above it stay whatever happens at the home.
func (f *FS) Reserve(name string, isFile bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.top.children {
		below, inside := strings.CutPrefix(name, n.in.Path+"/")
		for parts := strings.Split(below, "/"); inside && len(parts) > 0 && n.entry.Mode.IsDir(); parts = parts[1:] {
			if n.children[parts[0]] == nil {
				entry := mount.Entry{Name: parts[0], Mode: fs.ModeDir | 0o755, Modified: n.entry.Modified}
				if isFile && len(parts) == 1 {
					entry.Mode = 0o444
				}
				child := f.newNode(n, entry)
				child.origin, child.fixed = path.Join(n.origin, parts[0]), true
			}
			n = n.children[parts[0]]
		}
	}
}

// Serve answers the kernel on a descriptor of /dev/fuse, until the file system is unmounted. It takes the descriptor over.
func (f *FS) Serve(fd int) (err error) {
	f.server, err = fuse.NewServer(f, fmt.Sprint("/dev/fd/", fd), &fuse.MountOptions{
		MaxBackground: 32, DisableXAttrs: true, DisableReadDirPlus: true, DisableSplice: true, EnableSymlinkCaching: true,
		Logger: log.New(io.Discard, "", 0),
	})
	if err == nil {
		f.serving.Go(f.server.Serve)
	}
	return err
}

// Abort makes all that waits for the home fail, now and later. Until then, a process that waits cannot even be killed.
func (f *FS) Abort() { f.abort() }

// Wait aborts the file system, and returns when the kernel has let go of it. Its jail must have been closed.
func (f *FS) Wait() {
	f.Abort()
	f.serving.Wait()
	f.Blocks.forget(f)
}

// Err returns the first failure that the task is not to blame for.
func (f *FS) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// status returns what a task is told of an error from its home. The caller must not hold mu.
func (f *FS) status(err error) fuse.Status {
	switch kind := mount.KindOf(err); {
	case err == nil:
		return fuse.OK
	case kind == mount.Missing:
		return fuse.ENOENT
	case kind == mount.Denied:
		return fuse.EACCES
	case errors.Is(err, context.Canceled):
		return fuse.EIO
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil {
		f.failure = err
		f.Failed(err)
	}
	return fuse.EIO
}

// trust is how long the kernel may keep what it has been told of a mount.
func (s *shown) trust() time.Duration {
	if s == nil || s.Kind == job.SystemMount {
		return time.Minute
	}
	return freshFor
}
