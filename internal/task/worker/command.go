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
	Began() time.Time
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
	a.admitting.Lock()
	tree, err := a.start()
	starting()
	if err == nil {
		a.worker.mu.Lock()
		a.tree = tree
		a.worker.mu.Unlock()
	}
	a.admitting.Unlock()
	if err != nil {
		return cmp.Or(a.leaveCgroup(false), a.mounted.err(), context.Cause(a.runCtx), err)
	}
	a.outcome.Started = true
	a.advance(job.PhaseRunning)
	saver.begin(tree)
	err = a.supervise(tree, saver)
	a.leaveGang()
	a.mounted.abort()
	a.admitting.Lock()
	a.admitsNoMore = true
	a.admitting.Unlock()
	stuck := tree.End()
	a.outcome.Ran = time.Since(tree.Began())
	onDisk := a.finalDiskUse()
	a.gauge.note(job.Measures{PeakDisk: onDisk.bytes})
	saver.end()
	if stuck != nil {
		a.warn(stuck.Error())
	}
	err = cmp.Or(a.mounted.err(), err, a.leaveCgroup(stuck != nil))
	a.outcome.Measures = a.gauge.conclude(tree.Use())
	status := tree.Status()
	a.outcome.ExitCode = exitCodeOf(status)
	if status.Signaled() {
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
	command.Terminal = a.Task.Terminal
	tree, master, err := a.startCommand(command, streams.all)
	if master >= 0 {
		if a.terminal, err = openTerminal(master, a.stdout); err != nil {
			a.stop(&ending{job.CauseSite, "cannot read the task's terminal: " + err.Error()})
			return tree, nil
		}
	}
	if notRunnable, isOwnFault := errors.AsType[*proc.NotRunnable](err); isOwnFault {
		err = a.explainNotRunnable(command, notRunnable)
	}
	return tree, err
}

// startCommand starts any command as the task's first. It also returns the master of the command's terminal, or -1.
func (a *attempt) startCommand(command proc.Command, streams []uintptr) (_ processTree, master int, err error) {
	if a.lodging != nil {
		task, err := a.lodging.Start(command, streams, a.accountProcessLimit())
		if err != nil {
			return nil, -1, a.cgroup.Explain(err)
		}
		return task, task.Master, nil
	}
	if err := a.worker.family.EnsureJanitor(); err != nil {
		return nil, -1, err
	}
	var tree *proc.Tree
	started := make(chan struct{})
	defer close(started)
	master, err = a.fork(command, streams,
		func(program string, args []string, attr *syscall.ProcAttr, cgroup proc.Entrance) (limited, error) {
			var err error
			tree, err = a.worker.family.Start(program, args, attr, proc.Variable(command.Env, "TMPDIR"), cgroup)
			return tree, err
		}, func() []proc.Process {
			<-started
			if tree == nil {
				return nil
			}
			return tree.Processes()
		})
	return tree, master, err
}

// limited is a process that has just been forked.
type limited interface {
	Limit(resource int, value uint64)
}

// forker forks one program from the calling thread.
type forker func(program string, args []string, attr *syscall.ProcAttr, cgroup proc.Entrance) (limited, error)

// fork starts a command as a child of the worker, under the task's account, and within its walls if the task is confined. The
// function processes lists the task's own. fork returns the master of the command's terminal, or -1.
func (a *attempt) fork(command proc.Command, streams []uintptr, start forker, processes func() []proc.Process) (int, error) {
	entrance, err := a.cgroup.OpenEntrance()
	if err != nil {
		return -1, err
	}
	defer entrance.Close()
	attr, master, done, err := command.Prepare(streams, a.account.Credential())
	if err != nil {
		return -1, err
	}
	defer done()
	if master >= 0 && a.account.Credential() != nil {
		_ = unix.Fchown(int(attr.Files[0]), a.account.UID, a.account.GID) // without it, programs cannot open their terminal by name
	}
	var process limited
	search := func() error {
		return command.Search(func(program string, args []string) (err error) {
			process, err = start(program, args, attr, entrance)
			return err
		})
	}
	if !a.Confined {
		err = a.account.Do(search)
	} else if err = a.confine(search, processes); err == nil {
		a.limit(process)
	}
	if err != nil && master >= 0 {
		_ = unix.Close(master)
		master = -1
	}
	return master, a.cgroup.Explain(err)
}

// exitCodeOf follows the shell.
func exitCodeOf(status unix.WaitStatus) int {
	if status.Signaled() {
		return exitSignal + int(status.Signal())
	}
	return status.ExitStatus()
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
		path := strings.TrimPrefix(proc.Variable(command.Env, "PATH"), a.toolsPath()+":")
		return &failure{code: exitNotFound, reason: fmt.Sprintf("command %.200q was not found in PATH=%s; "+
			"send it as an input and run it as ./%.200[1]s, or require a site that has it", name, path)}
	}
}
