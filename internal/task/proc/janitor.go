package proc

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"forage/internal/wire"
)

// The kernel ends a jail with its worker, but no other task. So a worker that has other tasks has a janitor: this same
// program, which reads the worker's footprint from a pipe, and erases it when the worker's death closes that pipe.

const janitorName = "forage-janitor"

// A janitor begins here and not in main, so that any program with a worker in it, even a test, can be one.
func init() {
	if len(os.Args) != 1 || os.Args[0] != janitorName {
		return
	}
	if err := outliveWorker(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", janitorName, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func outliveWorker() error {
	// A service manager or a batch system sends these to all of a worker's processes before it kills the worker.
	signal.Ignore(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGXCPU)
	_ = os.WriteFile("/proc/self/comm", []byte(janitorName), 0) // for ps
	data, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	footprint, err := wire.Unmarshal[Footprint](data)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), KillPatience)
	defer cancel()
	return footprint.Erase(ctx)
}

// janitor is a family's handle on its janitor.
type janitor struct {
	mu sync.Mutex
	// process and pipe are nil until a task needs a janitor.
	process *Tree
	pipe    *os.File
}

// EnsureJanitor makes sure that the family's processes will end if this one is killed. The calling thread must not be confined.
func (f *Family) EnsureJanitor() error {
	j := &f.janitor
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.process != nil {
		select {
		case <-j.process.Exited():
			j.dismiss()
		default:
			return nil
		}
	}
	if err := j.start(f); err != nil {
		return fmt.Errorf("start the process that ends the tasks of a killed worker: %w", err)
	}
	return nil
}

// ReplaceJanitor starts a new janitor if the family has had one, and that has been killed.
func (f *Family) ReplaceJanitor() {
	f.janitor.mu.Lock()
	needed := f.janitor.pipe != nil
	f.janitor.mu.Unlock()
	if needed {
		_ = f.EnsureJanitor() // the next call tries again
	}
}

func (j *janitor) start(f *Family) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	j.pipe = ours
	if _, err = ours.Write(wire.Marshal(f.footprint)); err == nil {
		const closed = ^uintptr(0) // Go opens /dev/null in its place
		attr := &syscall.ProcAttr{
			Dir: "/", Env: []string{"GOMAXPROCS=1", "GORACE=" + os.Getenv("GORACE")}, Sys: &syscall.SysProcAttr{},
			Files: []uintptr{theirs.Fd(), closed, uintptr(unix.Stderr)},
		}
		j.process, err = f.Start("/proc/self/exe", []string{janitorName}, attr, "none", nil)
	}
	if err != nil {
		_ = ours.Close()
	}
	return err
}

// dismiss kills the janitor before it closes the pipe, so that nothing is erased.
func (j *janitor) dismiss() {
	if j.process != nil {
		j.process.Kill()
		_ = j.process.End() // it has no children
		_ = j.pipe.Close()
		j.process = nil
	}
}
