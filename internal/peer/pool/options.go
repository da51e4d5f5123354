package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/owner"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/lrms"
)

// Events hears what workers do. The calls for one worker come one at a time and in order, on the
// pool's goroutines, perhaps before New returns. They may call the pool, and may block until the
// peer shuts down.
type Events interface {
	// WorkerUp lists all attempts that the worker has or is about to be sent, finished or not. Their
	// phases and outcomes follow again. An attempt that it lacks has never started there.
	WorkerUp(worker string, self *workerwire.Self, attempts []job.AttemptID)
	// NodeExamined replaces what the worker said of its node when it came up.
	NodeExamined(worker string, node *workerwire.Node)
	// OutlookChanged replaces what a workstation said of its owner when it came up.
	OutlookChanged(worker string, outlook workerwire.Outlook)
	// WorkerDown says that the link is lost, or that the worker is leaving. Its tasks may go on.
	WorkerDown(worker string)
	// WorkerGone says that the worker and its tasks have ended, or have long been out of reach. It
	// is the last call for a worker, and the only one for a worker that never came up.
	WorkerGone(worker string, cause job.Cause, reason string)
	// Progress reports running, and returning if there are files to return.
	Progress(worker string, attempt job.AttemptID, phase job.Phase)
	// Traced brings what the worker has seen of an audited attempt.
	Traced(worker string, attempt job.AttemptID, trace *workerwire.Trace)
	// Ready says that a task of a gang waits for its cue. It may be repeated.
	Ready(worker string, attempt job.AttemptID)
	// Checkpointed comes once the checkpoint is durably in the cache. It may be repeated.
	Checkpointed(worker string, attempt job.AttemptID, checkpoint job.Checkpoint)
	// Finished comes once every file that the outcome names is durably in the cache.
	Finished(worker string, attempt job.AttemptID, outcome job.Outcome)
}

// Options configure a pool. A worker keeps the Site, Scratch and Hidden that it was started with.
type Options struct {
	// Dir is a private folder for the socket and the workers' state. A local driver must have the same.
	Dir  string
	Site string // its name
	// Secret gives each worker its token, so it must stay the same across restarts.
	Secret []byte
	Driver lrms.Driver
	// Command starts a worker.
	Command []string
	// KeepLocal keeps one standing worker: one that lives already, or else a new one.
	KeepLocal bool
	// LocalCores is how many cores the standing worker lends.
	LocalCores int
	// OpenFiles is how many descriptors the peer can have. With 0 it is the limit of this process.
	OpenFiles int
	// Scratch, if set, is where task directories go; see ScratchParent.
	Scratch string
	// Hidden are paths that a confined task must not reach, besides Dir.
	Hidden []string
	Cache  *files.Cache
	// Fetch brings into Cache an input that an owner may read. It is tried again for FetchPatience, and then
	// the attempt ends as recalled. With files.ErrCorrupt or a full disk, the
	// attempt soon ends as the site's failure, and with files.ErrMissing as the job's.
	Fetch         func(ctx context.Context, home, owner, cid string) error
	FetchPatience time.Duration // two minutes if 0
	// CallHome connects to the API of a task's home, after checking that the call names the attempt's real home.
	CallHome func(context.Context, *workerwire.Call) (io.ReadWriteCloser, error)
	// ReachHome is like CallHome, for a stream to one of the home's ports.
	ReachHome func(context.Context, *workerwire.HomePort) (net.Conn, error)
	// OpenMounts returns the source of an attempt's mounts, after the same check.
	OpenMounts func(context.Context, *workerwire.Call) (mount.Source, error)
	// Remote, if set, accepts workers on other machines, which find it at Endpoint. The pool closes it.
	Remote   net.Listener
	Endpoint workerwire.Endpoint
	// LostAfter is how long a worker on another machine may be silent before its attempts are given up.
	LostAfter time.Duration
	// FleetTerms says when the machines of a fleet are free. It is called with a lock held.
	FleetTerms func() owner.Terms
	// Batch is used if it has a Driver.
	Batch Batch
	// Known are the workers that had attempts before a restart. Each gets WorkerUp or WorkerGone.
	Known  []string
	Events Events
	Log    *slog.Logger
}

func (o *Options) complete() error {
	if len(o.Secret) == 0 {
		return errors.New("the pool needs a secret for its workers' tokens")
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.FetchPatience == 0 {
		o.FetchPatience = 2 * time.Minute
	}
	// A worker has another working directory.
	var err error
	o.Hidden = append(slices.Clone(o.Hidden), o.Dir)
	for i, path := range o.Hidden {
		if o.Hidden[i], err = filepath.Abs(path); err != nil {
			return err
		}
	}
	o.Dir = o.Hidden[len(o.Hidden)-1]
	if err := errors.Join(os.MkdirAll(o.Dir, 0o700), os.Chmod(o.Dir, 0o700)); err != nil {
		return fmt.Errorf("make the workers' folder: %w", err)
	}
	if o.KeepLocal {
		o.Scratch, err = ScratchParent(o.Dir, o.Scratch)
	}
	return err
}

func (o *Options) socket() string { return filepath.Join(o.Dir, "socket") }
