package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/jail"
	"forage/internal/task/proc"
	"forage/job"
)

// Exit codes follow the shell.
const (
	exitFailed    = 1
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
)

// processTree is the processes of one task: a *proc.Tree, or a *jail.Task.
type processTree interface {
	Exited() <-chan struct{}
	Status() unix.WaitStatus
	Use() proc.Use
	Running() bool
	Processes() []proc.Process
	Signal(unix.Signal)
	End() error
}

// execute runs the command until all its processes are gone.
func (a *attempt) execute() error {
	a.enterCgroup()
	saver := a.newSaver()
	starting := context.AfterFunc(a.runCtx, a.mounted.abort) // the command's own file may have to come from its home
	tree, err := a.start()
	starting()
	if err != nil {
		return cmp.Or(a.leaveCgroup(false), a.mounted.err(), context.Cause(a.runCtx), err)
	}
	began := time.Now()
	a.outcome.Started = true
	a.worker.mu.Lock()
	a.tree = tree
	a.worker.mu.Unlock()
	a.advance(job.PhaseRunning)
	saver.begin(tree)
	err = a.supervise(tree, saver)
	a.mounted.abort()
	stuck := tree.End()
	a.outcome.Ran = time.Since(began)
	onDisk := a.measureDisk(a.logCtx)
	a.gauge.note(job.Measures{PeakDisk: onDisk.bytes})
	saver.end()
	if stuck != nil {
		a.warn(stuck.Error())
	}
	err = cmp.Or(a.mounted.err(), err, a.leaveCgroup(stuck != nil))
	a.outcome.Measures = a.gauge.conclude(tree.Use())
	status := tree.Status()
	a.outcome.ExitCode = status.ExitStatus()
	if status.Signaled() {
		a.outcome.ExitCode = exitSignal + int(status.Signal())
		a.outcome.Reason = fmt.Sprintf("ended by %s (%s)", unix.SignalName(status.Signal()), status.Signal())
	}
	denied := a.gate.TakeDenied()
	if task, inJail := tree.(*jail.Task); inJail {
		err, denied = cmp.Or(err, task.Lost()), task.Denied()
	}
	a.explainDenial(denied)
	if err == nil {
		err = a.worker.awaitSharedSignal(a.outcome.ExitCode, a.outcome.Ran)
	}
	if err = saver.conclude(err); err == nil {
		err = a.checkPrologue()
	}
	if err == nil && (a.Task.Disk > 0 || a.outcome.ExitCode != 0 && a.diskLimit() > 0) {
		// The disk limit also applies to a task that ends between two polls.
		err = a.checkDisk(onDisk)
	}
	return err
}

// start opens the task's streams, and starts its command.
func (a *attempt) start() (processTree, error) {
	var streams descriptors
	defer streams.close()
	defer a.closeStdin() // the command has a descriptor of its own
	if err := a.openStreams(&streams); err != nil {
		return nil, err
	}
	command, err := a.launch()
	if err = cmp.Or(err, context.Cause(a.runCtx)); err != nil {
		return nil, err
	}
	tree, err := a.startCommand(command, streams.all)
	if notRunnable, isOwnFault := errors.AsType[*proc.NotRunnable](err); isOwnFault {
		err = a.explainNotRunnable(command, notRunnable)
	}
	return tree, err
}

// startCommand forks any command under the task's account, and within its walls if the task is confined.
func (a *attempt) startCommand(command proc.Command, streams []uintptr) (tree processTree, err error) {
	if a.lodging != nil {
		tree, err = a.lodging.Start(command, streams, a.accountProcessLimit())
		return tree, a.cgroup.Explain(err)
	}
	if err := a.worker.family.EnsureJanitor(); err != nil {
		return nil, err
	}
	entrance, err := a.cgroup.OpenEntrance()
	if err != nil {
		return nil, err
	}
	defer entrance.Close()
	fork := func() (*proc.Tree, error) { return a.fork(command, streams, entrance) }
	if a.Confined {
		tree, err = a.startConfined(fork)
	} else {
		err = a.account.Do(func() (err error) {
			tree, err = fork()
			return err
		})
	}
	return tree, a.cgroup.Explain(err)
}

// fork starts the command as a child of the worker, from the calling thread.
func (a *attempt) fork(command proc.Command, streams []uintptr, cgroup proc.Entrance) (tree *proc.Tree, err error) {
	attr := &syscall.ProcAttr{Dir: command.Dir, Env: command.Env, Files: streams}
	attr.Sys = &syscall.SysProcAttr{Credential: a.account.Credential()}
	err = command.Search(func(program string, args []string) (err error) {
		tree, err = a.worker.family.Start(program, args, attr, proc.Variable(command.Env, "TMPDIR"), cgroup)
		return err
	})
	return tree, err
}

func (a *attempt) explainNotRunnable(command proc.Command, why *proc.NotRunnable) error {
	switch name := command.Args[0]; {
	case why.Errno == unix.EACCES:
		return &failure{code: exitCannotRun, reason: fmt.Sprintf("%.200q is not executable, or the task may not read it; "+
			"use chmod +x and send it as an input", why.Program)}
	case why.Errno == unix.ENOENT || why.Errno == unix.ENOTDIR:
		return &failure{code: exitNotFound, reason: fmt.Sprintf("the interpreter or loader of %.200q does not exist here; "+
			"check its #! line, also for a carriage return", why.Program)}
	case why.Errno != 0:
		return &failure{code: exitCannotRun, reason: why.Error()}
	case strings.Contains(name, "/"):
		return &failure{code: exitNotFound, reason: fmt.Sprintf("%.200q does not exist here; send it as an input", name)}
	default:
		path := strings.TrimPrefix(proc.Variable(command.Env, "PATH"), a.seen.tools.path(a.Task.Nodes)+":")
		return &failure{code: exitNotFound, reason: fmt.Sprintf("command %.200q was not found in PATH=%s; "+
			"send it as an input and run it as ./%.200[1]s, or require a site that has it", name, path)}
	}
}
