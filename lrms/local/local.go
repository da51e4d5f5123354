// Package local runs workers on the peer's own machine.
//
// Each worker has a state directory, named by its tag. The worker inherits a lock on a file there, so the lock
// shows whether it is alive, and the file names its process. The driver keeps nothing in memory, and a restarted
// peer therefore finds the workers of the last one.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/site/machine"
	"forage/internal/task/proc"
	"forage/lrms"
)

// A worker's state directory holds these, and the footprint that the worker leaves.
const (
	// lockFile is locked for as long as the worker lives, and names its process.
	lockFile = "lock"
	logFile  = "log"
)

// cancelGrace lets a worker end its tasks, which takes it a few seconds at most, before it is killed.
const cancelGrace = 10 * time.Second

// driver keeps the state directories in dir.
type driver struct{ dir string }

// New returns a driver that gives each worker a state directory in dir, named by its tag.
func New(dir string) lrms.Driver { return &driver{dir} }

// Capacity returns the machine as one node.
func (d *driver) Capacity(context.Context) ([]lrms.Kind, error) {
	m := machine.Detect()
	return []lrms.Kind{{Name: "local", Attributes: m.Attributes, Node: m.Resources, Nodes: 1, Free: m.Resources}}, nil
}

func (d *driver) stateDir(tag string) (string, error) {
	if tag == "" || strings.ContainsAny(tag, "/.") {
		return "", fmt.Errorf("%q is not a worker's tag", tag)
	}
	return filepath.Abs(filepath.Join(d.dir, tag))
}

// Submit starts a worker in its state directory, in a session of its own so that it outlives the peer.
func (d *driver) Submit(_ context.Context, request lrms.Request) error {
	dir, err := d.stateDir(request.Tag)
	if err != nil {
		return err
	}
	if len(request.Command) == 0 {
		return errors.New("no command was given to start a worker with")
	}
	if err = os.Mkdir(dir, 0o700); err == nil {
		if err = start(dir, request); err == nil {
			return nil
		}
		_ = os.RemoveAll(dir)
	}
	return fmt.Errorf("start a worker: %w", err)
}

func start(dir string, request lrms.Request) error {
	lock, err := os.Create(filepath.Join(dir, lockFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w; keep the site on a file system that has locks", lock.Name(), err)
	}
	log, err := os.Create(filepath.Join(dir, logFile))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(request.Command[0], request.Command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = dir, log, log, []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// The worker gets its input only once its process is on record. Without input it exits, so no worker runs that
	// Cancel could not find.
	process, err := proc.Read(cmd.Process.Pid)
	if err == nil {
		_, err = fmt.Fprintln(lock, process.PID, process.Start)
	}
	if err == nil {
		_, _ = input.Write(request.Input) // if it has died already, its log says why
	}
	_ = input.Close()
	go func() { _ = cmd.Wait() }()
	return err
}

// alive reports whether the worker in dir still has its lock.
func alive(dir string) (bool, error) {
	lock, err := os.Open(filepath.Join(dir, lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// List includes workers that have ended, until they are cancelled.
func (d *driver) List(context.Context) ([]lrms.Worker, error) {
	entries, err := os.ReadDir(d.dir)
	if err != nil {
		return nil, fmt.Errorf("list the workers: %w", err)
	}
	var workers []lrms.Worker
	for _, entry := range entries {
		dir, err := d.stateDir(entry.Name())
		if err != nil || !entry.IsDir() {
			continue
		}
		running, err := alive(dir)
		switch {
		case err != nil:
			return nil, fmt.Errorf("ask whether worker %s lives: %w", entry.Name(), err)
		case running:
			workers = append(workers, lrms.Worker{Tag: entry.Name(), State: lrms.Running})
		default:
			workers = append(workers, lrms.Worker{Tag: entry.Name(), State: lrms.Ended, Reason: whyEnded(dir)})
		}
	}
	return workers, nil
}

func whyEnded(dir string) string {
	log, _ := os.ReadFile(filepath.Join(dir, logFile))
	// The start of a crash report names its cause.
	if text := strings.Join(strings.Fields(string(log)), " "); text != "" {
		return fmt.Sprintf("the worker failed: %.300s", text)
	}
	if _, found, _ := proc.LoadFootprint(dir); found {
		return "the worker was killed, or its machine restarted"
	}
	return "the worker exited"
}

// Cancel also ends the tasks of a worker that was killed, and removes their directories.
func (d *driver) Cancel(ctx context.Context, tag string) error {
	dir, err := d.stateDir(tag)
	if err != nil {
		return err
	}
	if err := end(ctx, dir); err != nil {
		return fmt.Errorf("end worker %s: %w", tag, err)
	}
	footprint, found, err := proc.LoadFootprint(dir)
	if found && !worksElsewhere(footprint, dir) {
		err = footprint.Erase(ctx)
	}
	if err != nil {
		return fmt.Errorf("clean up after worker %s: %w", tag, err)
	}
	return os.RemoveAll(dir)
}

// worksElsewhere reports whether a footprint belongs to a living worker of another directory. That happens when a
// site's directory has been copied, and the copy must not end the original's tasks.
func worksElsewhere(footprint proc.Footprint, dir string) bool {
	process, err := proc.Read(footprint.PID)
	theirs, theirErr := os.Stat(fmt.Sprintf("/proc/%d/cwd", footprint.PID))
	ours, ourErr := os.Stat(dir)
	return errors.Join(err, theirErr, ourErr) == nil && process.Start == footprint.Start && !os.SameFile(theirs, ours)
}

// end signals the worker in dir until it has gone: first with SIGTERM, and after cancelGrace with SIGKILL.
func end(ctx context.Context, dir string) error {
	var worker proc.Process
	text, _ := os.ReadFile(filepath.Join(dir, lockFile))
	_, scanErr := fmt.Sscan(string(text), &worker.PID, &worker.Start)
	var sent syscall.Signal
	for began := time.Now(); ; {
		if running, err := alive(dir); !running {
			return err
		}
		due := syscall.SIGTERM
		if time.Since(began) > cancelGrace {
			due = syscall.SIGKILL
		}
		if scanErr == nil && due != sent {
			worker.Signal(due)
			sent = due
		}
		if !clock.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("process %d still runs: %w", worker.PID, ctx.Err())
		}
	}
}
