package worker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"forage/job"

	"golang.org/x/sys/unix"
)

// folder is where the worker opens a task's files for it: an *os.Root, or ownFolder.
type folder interface {
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	MkdirAll(name string, perm fs.FileMode) error
}

// ownFolder is the directory of a task that runs in place. Its paths may lead wherever the task's owner can go.
type ownFolder string

func (f ownFolder) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(below(string(f), name), flag, perm)
}

func (f ownFolder) MkdirAll(name string, perm fs.FileMode) error {
	return os.MkdirAll(below(string(f), name), perm)
}

// below returns the path of name in dir. An absolute name stays as it is.
func below(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// inRoot calls use with the task's directory, and with its account's rights.
func (a *attempt) inRoot(use func(*os.Root) error) error {
	return a.account.Do(func() error {
		root, err := os.OpenRoot(a.dir())
		if err != nil {
			return err
		}
		defer root.Close()
		return use(root)
	})
}

// prepareFiles makes the folder in which the command starts, and opens the files of its streams.
func (a *attempt) prepareFiles() error {
	t := &a.Task
	if t.Dir != "" {
		return a.account.Do(func() error {
			if info, err := os.Stat(t.Dir + "/."); err != nil || !info.IsDir() {
				return &failure{code: exitCannotRun, reason: fmt.Sprintf("the folder %.200q is gone, or %s cannot enter it on this node; "+
					"submit from one that the site's nodes share",
					t.Dir, a.account.Name)}
			}
			return a.openFiles(ownFolder(t.Dir))
		})
	}
	if t.Stdin == "" && t.Stdout == "" && t.Stderr == "" && t.WorkDir == "" {
		return nil
	}
	return a.inRoot(func(root *os.Root) error {
		for _, name := range [...]string{t.Stdout, t.Stderr} {
			if name != "" && name != t.Stdin && !t.AppendLogs {
				_ = root.Remove(name) // the log of an earlier run came along, and may be read-only
			}
		}
		return a.openFiles(root)
	})
}

func (a *attempt) openFiles(in folder) (err error) {
	t := &a.Task
	if t.WorkDir != "" {
		if err := in.MkdirAll(t.WorkDir, 0o755); err != nil {
			return fileFailure("make the working folder", t.WorkDir, err, "choose another")
		}
	}
	if t.Stdin != "" {
		if a.stdin, err = openStream(in, t.Stdin, os.O_RDONLY); err != nil {
			return fileFailure("read standard input from", t.Stdin, err, "send that file as an input")
		}
	}
	create := func(l *log, name string) error {
		if name == "" {
			return nil
		}
		if a.Confined { // no poll finds the file once the task has removed it
			l.fileLimit = a.fileLimit()
		}
		in := in
		if mounted := a.mountedLogPath(name); mounted != "" {
			return fileFailure("write the log to", name, asWorker(func() (err error) {
				l.file, err = a.openMountedLog(mounted)
				return err
			}), "choose another file")
		} else if filepath.IsAbs(name) {
			in = ownFolder("/")
		}
		err := in.MkdirAll(path.Dir(name), 0o755)
		if err == nil {
			l.file, err = openStream(in, name, a.logFlags())
		}
		return fileFailure("write the log to", name, err, "choose another file")
	}
	if err := create(a.stdout, t.Stdout); err != nil || a.logsMerged() {
		return err
	}
	return create(a.stderr, t.Stderr)
}

// logFlags are those with which a log's file is opened.
func (a *attempt) logFlags() int {
	const adding = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if a.Task.AppendLogs {
		return adding
	}
	return adding | os.O_TRUNC
}

// openStream opens a file for a task's standard stream. It cannot hang on a pipe that has no other end.
func openStream(in folder, name string, flag int) (*os.File, error) {
	f, err := in.OpenFile(name, flag|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return nil, errors.Join(syscall.EISDIR, f.Close())
	}
	return f, nil
}

// fileFailure explains why a file of the task could not be opened. The fault is the job's, unless the machine is short
// of something or is failing.
func fileFailure(action, name string, err error, fix string) error {
	if err == nil {
		return nil
	}
	if errno, numbered := errors.AsType[syscall.Errno](err); numbered {
		if err = errno; errno == unix.ENOSPC || errno == unix.EIO || errno == unix.EMFILE {
			return fmt.Errorf("%s %.200q: %w", action, name, err)
		}
	}
	return &failure{code: exitCannotRun, reason: fmt.Sprintf("cannot %s %.200q: %v; %s", action, name, err, fix)}
}

// logsMerged says that both streams go to one file. They then share a pipe, which keeps their order.
func (a *attempt) logsMerged() bool {
	return a.Task.Stdout != "" && path.Clean(a.Task.Stdout) == path.Clean(a.Task.Stderr)
}

// descriptors are those that a command starts with.
type descriptors struct {
	all   []uintptr
	piped []int // the task's ends of pipes
}

func (d *descriptors) addPipe(end int, err error) error {
	if err != nil {
		return fmt.Errorf("make a pipe for the task: %w", err)
	}
	d.all, d.piped = append(d.all, uintptr(end)), append(d.piped, end)
	return nil
}

func (d *descriptors) close() {
	for _, end := range d.piped {
		_ = unix.Close(end)
	}
}

func (a *attempt) openStreams(d *descriptors) error {
	switch {
	case a.Task.Terminal != nil:
		return nil
	case a.stdin != nil:
		d.all = append(d.all, a.stdin.Fd())
		_ = unix.SetNonblock(int(d.all[0]), false) // programs expect to wait
	case a.Task.Fed:
		if err := d.addPipe(a.feed.open(a.account)); err != nil {
			return err
		}
	default:
		d.all = append(d.all, a.worker.null.Fd())
	}
	if err := d.addPipe(a.stdout.open(a.account, a.firstReadDelay())); err != nil {
		return err
	}
	if a.logsMerged() {
		d.all = append(d.all, d.all[1])
		return nil
	}
	return d.addPipe(a.stderr.open(a.account, a.firstReadDelay()))
}

// A task is quick if it ends within quickTask. Its pipes are then cheapest to read in one go, after its end.
const quickTask = 20 * time.Millisecond

// firstReadDelay saves a quick task four of the worker's wake-ups. A task that fills a pipe has to wait for the delay, so there
// is one only if the last task in its jail was quick and printed little.
func (a *attempt) firstReadDelay() time.Duration {
	if a.lodging != nil && a.lodging.lastWasQuick {
		return quickTask
	}
	return 0
}

func (a *attempt) closeStdin() {
	if a.stdin != nil {
		_ = a.stdin.Close()
		a.stdin = nil
	}
}

// concludeErrors notes the last line of a failed task's standard error. If the task was ended for a limit, it then says so there,
// since the log's file is all that some users look at.
func (a *attempt) concludeErrors() {
	l := a.stderr
	if a.logsMerged() || a.terminal != nil {
		l = a.stdout
	}
	l.stopReading()
	tail := l.tail(a.logCtx)
	a.outcome.LastLine = job.LastLine(tail)
	if a.outcome.Passed == "" {
		return
	}
	if len(tail) > 0 && tail[len(tail)-1] != '\n' {
		l.take([]byte("\n"))
	}
	l.take([]byte("forage: the task was ended, since it " + a.outcome.Reason + "\n"))
}

// closeStreams completes the logs. The task's processes must be gone.
func (a *attempt) closeStreams() {
	a.closeStdin()
	a.feed.close()
	if a.terminal != nil {
		a.terminal.close()
	}
	if a.outcome.Started && !a.outcome.Succeeded() {
		a.concludeErrors()
	}
	for _, l := range [...]*log{a.stdout, a.stderr} {
		if err := l.end(); err != nil {
			a.warn("a log's file is incomplete, and `forage logs` may have more: " + err.Error())
		}
	}
	if a.lodging != nil {
		a.lodging.lastWasQuick = a.outcome.Ran < quickTask && !a.stdout.isSpooled() && !a.stderr.isSpooled()
	}
}
