package bench

import (
	"bufio"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

//go:embed framework.py
var frameworkScript []byte

// framework is a running Dask or Ray, which takes batches of no-ops from framework.py.
type framework struct {
	name, title string
	process     *exec.Cmd
	batches     io.Writer
	answers     *os.File
	// dir has its script, its log and its own files.
	dir string
}

// startFrameworks starts those that the python3 on the PATH can import, and notes the others as skipped.
func (r *run) startFrameworks(ctx context.Context) (started []*framework, err error) {
	for _, kind := range []struct{ name, title, module, condaPackage string }{
		{"dask", "Dask", "distributed", "distributed"},
		{"ray", "Ray", "ray", "ray-core"},
	} {
		if exec.CommandContext(ctx, "python3", "-c", "import "+kind.module).Run() != nil {
			r.Skipped = append(r.Skipped, fmt.Sprintf("%s is not measured, since the python3 on the PATH cannot import %s; "+
				"install conda-forge's %s", kind.title, kind.module, kind.condaPackage))
			continue
		}
		if err := execute(isolated(ctx, "true")); err != nil {
			r.Skipped = append(r.Skipped, fmt.Sprintf("%s is not measured, since it cannot have its own network: %v", kind.title, err))
			continue
		}
		f := &framework{name: kind.name, title: kind.title}
		if err := f.start(ctx); err != nil {
			return nil, errors.Join(err, stopFrameworks(append(started, f)))
		}
		started = append(started, f)
	}
	return started, nil
}

// isolated gives a command a network that leads nowhere, and a PID namespace, so that none of its processes outlives it.
func isolated(ctx context.Context, command ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "unshare", append([]string{
		"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", `ip link set lo up && exec "$@"`, "sh",
	}, command...)...)
}

func (f *framework) start(ctx context.Context) (err error) {
	// Ray makes sockets below this folder, so its path must be short.
	if f.dir, err = os.MkdirTemp("/tmp", f.name); err != nil {
		return err
	}
	script := filepath.Join(f.dir, "framework.py")
	if err := os.WriteFile(script, frameworkScript, 0o600); err != nil {
		return err
	}
	log, err := os.Create(f.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	answers, answering, err := os.Pipe()
	if err != nil {
		return err
	}
	f.answers = answers
	f.process = isolated(ctx, "python3", script, f.name, strconv.Itoa(slots))
	f.process.Env = append(os.Environ(), "RAY_USAGE_STATS_ENABLED=0", "HOME="+f.dir, "TMPDIR="+f.dir)
	f.process.Stdout, f.process.Stderr, f.process.ExtraFiles = log, log, []*os.File{answering}
	if f.batches, err = f.process.StdinPipe(); err == nil {
		err = f.process.Start()
	}
	if err = errors.Join(err, answering.Close()); err != nil {
		return fmt.Errorf("start %s: %w", f.title, err)
	}
	if err := f.awaitReady(); err != nil {
		return err
	}
	return f.runNoOps(4 * slots) // The first batch is not timed, because it starts the framework's workers.
}

func (f *framework) logPath() string { return filepath.Join(f.dir, "log") }

func (f *framework) awaitReady() error {
	if _, err := bufio.NewReader(f.answers).ReadString('\n'); err != nil {
		said, _ := os.ReadFile(f.logPath())
		return fmt.Errorf("%s has ended: %s", f.title, said[max(len(said)-2000, 0):])
	}
	return nil
}

func (f *framework) runNoOps(count int) error {
	if _, err := fmt.Fprintln(f.batches, count); err != nil {
		return err
	}
	return f.awaitReady()
}

func (f *framework) noOps(count int) method {
	return method{
		name: f.name, measure: fmt.Sprintf("%s: %d tasks on 8 slots, each starting /bin/true", f.title, count),
		run: func() error { return f.runNoOps(count) },
	}
}

func stopFrameworks(frameworks []*framework) (err error) {
	for _, f := range frameworks {
		if f.process != nil && f.process.Process != nil {
			_ = f.process.Process.Kill()
			_ = f.process.Wait()
			// The last process of the namespace closes the pipe, and only then does nothing write to the folder.
			_, _ = io.Copy(io.Discard, f.answers)
		}
		_ = f.answers.Close()
		err = errors.Join(err, os.RemoveAll(f.dir))
	}
	return err
}
