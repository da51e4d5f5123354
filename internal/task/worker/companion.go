package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/streams"
	"forage/internal/task/jail"
	"forage/internal/task/proc"
)

// companion is a command that the owner runs inside a task: a *proc.Companion, or a *jail.Companion.
type companion interface {
	Status() unix.WaitStatus
	HangUp()
}

// companionEnds are the worker's ends of a companion's standard streams. On a terminal, input and output are its master.
type companionEnds struct {
	input, output, errors *os.File
}

func (e *companionEnds) close() { _, _, _ = e.input.Close(), e.output.Close(), e.errors.Close() }

// runCompanion runs a command inside the task, until that ends or its owner goes away.
func (a *attempt) runCompanion(ctx context.Context, opening *streams.Opening, accept func() *streams.Conn) error {
	var ends companionEnds
	defer ends.close()
	command := proc.Command{Args: opening.Command, Env: lastOfEach(slices.Concat(a.env, opening.Env)), Dir: a.startDir()}
	running, err := a.startCompanion(command, opening, &ends)
	if notRunnable, isOwnFault := errors.AsType[*proc.NotRunnable](err); isOwnFault {
		refuseCompanion(accept(), opening.Command[0], notRunnable)
		return nil
	} else if errors.Is(err, proc.ErrEnded) {
		return streams.NotRunning
	} else if err != nil {
		return err
	}
	ctx, ownerGone := context.WithCancel(ctx)
	defer ownerGone()
	context.AfterFunc(ctx, func() {
		running.HangUp()
		_ = ends.input.Close() // its outputs stay open, so that it can tidy up
	})
	owner := accept()
	go owner.KeepBeating(ctx, ownerGone)
	go func() {
		defer ownerGone()
		takeInput(owner, ends.input, opening.Terminal != nil)
	}()
	var outputs sync.WaitGroup
	outputs.Go(func() { sendOutput(owner, streams.Data, ends.output) })
	outputs.Go(func() { sendOutput(owner, streams.Errors, ends.errors) })
	status := running.Status()
	_, _ = ends.output.SetReadDeadline(time.Now()), ends.errors.SetReadDeadline(time.Now())
	_ = ends.input.SetWriteDeadline(time.Now())
	outputs.Wait()
	if owner.Send(streams.Exit, []byte{byte(exitCodeOf(status))}) == nil {
		<-ctx.Done() // closing first could throw away frames that the owner has yet to read
	}
	return nil
}

// refuseCompanion answers as a shell would for a command that cannot run.
func refuseCompanion(owner *streams.Conn, name string, why *proc.NotRunnable) {
	code, text := exitCannotRun, why.Error()
	if why.Errno == 0 {
		code, text = exitNotFound, fmt.Sprintf("the task has no command %.200q", name)
	}
	err := errors.Join(owner.Send(streams.Errors, []byte("forage: "+text+"\n")), owner.Send(streams.Exit, []byte{byte(code)}))
	for err == nil {
		_, _, err = owner.Receive()
	}
}

// startCompanion forks a command within all that confines and limits the task, and fills in the ends of its streams.
func (a *attempt) startCompanion(command proc.Command, opening *streams.Opening, ends *companionEnds) (running companion,
	err error,
) {
	// The task's cgroup and walls are given up once it has ended, so none may start after that.
	a.admitting.RLock()
	defer a.admitting.RUnlock()
	if a.admitsNoMore {
		return nil, proc.ErrEnded
	}
	if a.Task.Image != "" {
		if command, err = a.contain(command); err != nil {
			return nil, err
		}
	}
	var theirs descriptors
	defer theirs.close()
	command.Terminal = opening.Terminal
	if command.Terminal == nil {
		if err := a.openPipes(ends, &theirs); err != nil {
			return nil, err
		}
	}
	master := -1
	switch tree := a.tree.(type) {
	case *jail.Task:
		running, master, err = tree.StartCompanion(command, theirs.all, a.accountProcessLimit())
	case *proc.Tree:
		running, master, err = a.forkCompanion(tree, command, theirs.all)
	}
	if master >= 0 {
		ends.output = pollable(master)
		ends.input = ends.output
	}
	return running, err
}

func (a *attempt) openPipes(ends *companionEnds, theirs *descriptors) error {
	for i, end := range [...]**os.File{&ends.input, &ends.output, &ends.errors} {
		kept := readEnd
		if i == 0 {
			kept = writeEnd
		}
		ours, other, err := newPipe(a.account, kept)
		if err := theirs.addPipe(other, err); err != nil {
			return err
		}
		*end = pollable(ours)
	}
	return nil
}

func (a *attempt) forkCompanion(tree *proc.Tree, command proc.Command, files []uintptr) (running *proc.Companion, master int,
	err error,
) {
	master, err = a.fork(command, files,
		func(program string, args []string, attr *syscall.ProcAttr, cgroup proc.Entrance) (limited, error) {
			var err error
			running, err = tree.StartCompanion(program, args, attr, cgroup)
			return running, err
		}, tree.Processes)
	return running, master, err
}

// pollable returns a file whose reads and writes can be ended by a deadline or by closing it.
func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "a task's stream")
}

// takeInput passes on what the owner sends, until the stream ends. Input that the command does not take is dropped.
func takeInput(owner *streams.Conn, input *os.File, isTerminal bool) {
	for inLine := false; ; {
		switch kind, data, err := owner.Receive(); {
		case err != nil:
			return
		case kind == streams.Data:
			_, _ = input.Write(data)
			inLine = !bytes.HasSuffix(data, []byte("\n"))
		case kind == streams.End && isTerminal:
			const endOfFile = 4 // Ctrl-D
			if inLine {         // the first only passes on the unfinished line
				_, _ = input.Write([]byte{endOfFile})
			}
			_, _ = input.Write([]byte{endOfFile})
		case kind == streams.End:
			_ = input.Close()
		case kind == streams.Resize && isTerminal:
			size, isWhole := streams.SizeIn(data)
			if raw, err := input.SyscallConn(); err == nil && isWhole {
				_ = raw.Control(func(fd uintptr) { proc.ResizeTerminal(int(fd), size) })
			}
		}
	}
}

// sendOutput sends a stream of a companion's. After a read's deadline it sends only what is there already, since a process
// that the companion has left behind may keep the other end open.
func sendOutput(owner *streams.Conn, kind streams.Kind, from *os.File) {
	if from == nil || !errors.Is(owner.SendFrom(kind, from), os.ErrDeadlineExceeded) {
		return
	}
	if raw, err := from.SyscallConn(); err == nil {
		_ = owner.SendFrom(kind, io.LimitReader(whatIsThere{raw}, pipeBytes))
	}
}

// whatIsThere reads a file without ever waiting.
type whatIsThere struct{ raw syscall.RawConn }

func (w whatIsThere) Read(p []byte) (n int, _ error) {
	_ = w.raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), p) })
	if n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
