package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/clock"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/job"
)

// Exit codes follow the shell.
const (
	exitFailed    = 1
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
)

// execute runs the command until all its processes are gone.
func (a *attempt) execute() error {
	// A batch system has its own cgroups, and must be able to remove them.
	if a.Confined && !a.worker.inBatchJob() {
		a.cgroup = a.worker.family.Cgroup(proc.Limits{Memory: a.Task.Memory, Processes: a.processLimit()})
	}
	saver := a.newSaver()
	tree, err := a.start()
	if err != nil {
		return cmp.Or(a.leaveCgroup(false), err)
	}
	began := time.Now()
	a.outcome.Started = true
	a.worker.mu.Lock()
	a.tree = tree
	a.worker.mu.Unlock()
	a.advance(job.PhaseRunning)
	saver.begin(tree)
	err = a.supervise(tree, saver)
	stuck := tree.End()
	a.outcome.Ran = time.Since(began)
	saver.end()
	if stuck != nil {
		a.warn(stuck.Error())
	}
	err = cmp.Or(err, a.leaveCgroup(stuck != nil))
	status := tree.Status()
	a.outcome.ExitCode = status.ExitStatus()
	if status.Signaled() {
		a.outcome.ExitCode = exitSignal + int(status.Signal())
		a.outcome.Reason = fmt.Sprintf("ended by %s (%s)", unix.SignalName(status.Signal()), status.Signal())
	}
	if err == nil {
		err = a.worker.awaitSharedSignal(a.outcome.ExitCode, a.outcome.Ran)
	}
	if err = saver.conclude(err); err == nil {
		err = a.checkPrologue()
	}
	if err == nil && (a.Task.Disk > 0 || a.outcome.ExitCode != 0 && a.diskLimit() > 0) {
		// The disk limit also applies to a task that ends between two polls.
		err = a.checkDisk(a.measureDisk(a.runCtx))
	}
	return err
}

// start forks the command under the task's account, and in the sandbox if the task is confined.
func (a *attempt) start() (tree *proc.Tree, err error) {
	var streams descriptors
	defer streams.close()
	if err := a.openStreams(&streams); err != nil {
		return nil, err
	}
	l, err := a.launch()
	if err != nil {
		return nil, err
	}
	attr := &syscall.ProcAttr{Dir: l.dir, Env: l.env, Files: streams.all}
	attr.Sys = &syscall.SysProcAttr{Credential: a.account.Credential()}
	fork := func() (err error) {
		if err = context.Cause(a.runCtx); err == nil {
			tree, err = a.search(l.command, attr)
		}
		return err
	}
	if !a.Confined {
		err = a.account.Do(fork)
		return tree, err
	}
	started := make(chan struct{})
	defer close(started)
	c := a.confinement()
	c.Processes = func() []proc.Process {
		<-started
		if tree == nil {
			return nil
		}
		return tree.Processes()
	}
	if err = a.worker.sandbox.Confine(a.account, c, fork); err == nil {
		a.backstop(tree)
	}
	return tree, err
}

func (a *attempt) confinement() sandbox.Confinement {
	return sandbox.Confinement{
		Contained: a.Task.Image != "", Policy: a.Policy, Work: a.work, Tmp: a.tmp,
		GPUs: len(a.GPUs) > 0, Apart: a.Apart, InBatchJob: a.worker.inBatchJob(),
	}
}

// search starts the first program of the command's name in the task's PATH that can run.
func (a *attempt) search(command []string, attr *syscall.ProcAttr) (*proc.Tree, error) {
	name := command[0]
	candidates := []string{name}
	verdict := &failure{exitNotFound, fmt.Sprintf("%.200q does not exist here; send it as an input", name)}
	if !strings.Contains(name, "/") {
		path := variable(attr.Env, "PATH")
		candidates = nil
		for dir := range strings.SplitSeq(path, ":") {
			candidates = append(candidates, cmp.Or(dir, ".")+"/"+name)
		}
		verdict.reason = fmt.Sprintf("command %.200q was not found in PATH=%s; "+
			"send it as an input and run it as ./%.200[1]s, or require a site that has it", name,
			strings.TrimPrefix(path, a.worker.tools.path(a.Task.Nodes)+":"))
	}
	for _, program := range candidates {
		located := program
		if !filepath.IsAbs(program) {
			located = attr.Dir + "/" + program
		}
		// A stat is far cheaper than a fork that fails.
		var stat unix.Stat_t
		if err := unix.Stat(located, &stat); err != nil && (len(candidates) > 1 || !errors.Is(err, unix.EACCES)) {
			continue
		}
		tree, err := a.fork(program, command, attr)
		errno, _ := errors.AsType[unix.Errno](err)
		switch errno {
		case unix.EACCES:
			verdict = &failure{exitCannotRun, fmt.Sprintf("%.200q is not executable, or the task may not read it; "+
				"use chmod +x and send it as an input", program)}
		case unix.ENOENT, unix.ENOTDIR:
			verdict = &failure{exitNotFound, fmt.Sprintf("the interpreter or loader of %.200q does not exist here; "+
				"check its #! line, also for a carriage return", program)}
		case unix.E2BIG, unix.ELOOP, unix.ENAMETOOLONG, unix.ENOEXEC, unix.EISDIR, unix.ELIBBAD:
			return nil, &failure{exitCannotRun, fmt.Sprintf("cannot run %.200q: %v", program, errno)}
		case 0:
			return tree, err
		default:
			return nil, fmt.Errorf("start %.200q: %w", program, err)
		}
	}
	return nil, verdict
}

// fork starts one candidate program. Like a shell, it runs a file that has no #! line with /bin/sh.
func (a *attempt) fork(program string, command []string, attr *syscall.ProcAttr) (*proc.Tree, error) {
	family := a.worker.family
	tree, err := family.Start(program, command, attr, a.tmp, a.cgroup)
	// Another task's fork may briefly share the descriptor through which this input was written.
	for try := 0; errors.Is(err, unix.ETXTBSY) && try < 100 && clock.Sleep(a.runCtx, 5*time.Millisecond); try++ {
		tree, err = family.Start(program, command, attr, a.tmp, a.cgroup)
	}
	if errors.Is(err, unix.ENOEXEC) {
		return family.Start("/bin/sh", append([]string{"sh", "--", program}, command[1:]...), attr, a.tmp, a.cgroup)
	}
	return tree, err
}
