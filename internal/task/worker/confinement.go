package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"forage/internal/task/gate"
	"forage/internal/task/gpu"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
)

// share is what a task has of its node, and what keeps it to that.
type share struct {
	// walls and processors are set only for a confined task.
	walls      sandbox.Walls
	processors []int
	gpus       gpu.Grant
	// gate is set if the worker's own guard makes the task's connections.
	gate           *gate.Gate
	freeProcessors func()
}

// chooseWalls refuses a task whose restrictions this worker cannot enforce.
func (a *attempt) chooseWalls() (err error) {
	switch {
	case a.Task.Dir != "" && (a.Confined || a.Apart || !filepath.IsAbs(a.Task.Dir)):
		return &failure{
			code: exitCannotRun,
			reason: "it is to run in its submit folder, which takes a worker at its home that runs as its owner; " +
				"send what it needs as inputs, or ask the site's admin to run the peer as root or with batch.shared",
		}
	case !a.Confined && a.Apart && a.Policy.NoNetwork:
		return errors.New("the site forbids network use, and a task of several nodes cannot be held to that; run it at another site")
	case !a.Confined:
		return nil
	case a.account.UID == 0:
		return sandbox.ErrRoot
	}
	situation := sandbox.Situation{
		Separate: a.Apart || a.account.Credential() != nil, InBatchJob: a.worker.inBatchJob(), Contained: a.Task.Image != "",
		Nested: a.Task.StartsContainers && a.Software.Apptainer != "",
	}
	if a.walls, err = sandbox.Choose(a.worker.node.Load(), &a.Policy, situation); err == nil {
		a.preferOwnNetwork(situation)
		a.insistOnOwnNetwork(situation)
	}
	return err
}

// takeShare gives the task its GPUs and processors, and a gate if it needs one.
func (a *attempt) takeShare() (err error) {
	gpus := a.worker.gpus
	if len(a.GPUs) > 0 {
		gpus = gpu.Find() // a driver makes some of its devices only when they are first used
	}
	// A container that is not in a jail is shown every GPU by its runtime.
	request := gpu.Request{Indexes: a.GPUs, InBatchJob: a.worker.inBatchJob()}
	request.HasAll = a.worker.setup.WholeNode || (len(gpus.GPUs) > 0 && a.worker.setup.GPUs >= len(gpus.GPUs))
	request.Confined = a.walls.Jail || a.walls.Landlock > 0 && !a.walls.Contained
	if a.gpus, err = gpus.Grant(request, os.LookupEnv); err != nil || !a.Confined {
		return err
	}
	a.processors, a.freeProcessors = a.worker.processors.Claim(a.Task.Cores)
	if a.walls.Network == sandbox.GuardedNetwork && !a.walls.Jail {
		if a.gate, err = gate.New(a.Policy.Reach.Entries); err == nil {
			a.gate.Redirects = a.reach.redirects
		}
	}
	return err
}

func (s *share) giveBack() {
	if s.freeProcessors != nil {
		s.freeProcessors()
	}
	if s.gate != nil {
		s.gate.Close()
	}
}

// confine calls fork within the task's walls, for a task that has no jail.
func (a *attempt) confine(fork func() error, processes func() []proc.Process) error {
	return a.worker.sandbox.Confine(a.account, sandbox.Confinement{
		Walls: a.walls, Folders: []string{a.work, a.tmp}, Tmp: a.tmp, Readable: a.Policy.Readable, Writable: a.Policy.Writable,
		Devices: a.gpus.Devices, OtherGPUs: a.gpus.Others, Processors: a.processors, Gate: a.gate, Processes: processes,
	}, fork)
}

// limit bounds what a process can take between two polls.
func (a *attempt) limit(process limited) {
	if limit := a.fileLimit(); limit > 0 {
		process.Limit(unix.RLIMIT_FSIZE, uint64(limit))
	}
	if limit := a.accountProcessLimit(); limit > 0 {
		process.Limit(unix.RLIMIT_NPROC, limit)
	}
}

// fileLimit is a little over the disk limit, so that the next poll names that limit. It is 0 if there is none.
func (a *attempt) fileLimit() int64 {
	if limit := a.diskLimit(); limit > 0 {
		return limit + noticeableBytes
	}
	return 0
}

// accountProcessLimit returns an RLIMIT_NPROC for a task that has no cgroup, or 0. That limit counts all threads of the
// account, so it must leave room for those that exist and for other tasks.
func (a *attempt) accountProcessLimit() uint64 {
	if a.processLimit() == 0 || a.cgroup != nil {
		return 0
	}
	existing, err := proc.MachineThreads()
	if err != nil {
		return 0
	}
	return uint64(existing + a.processLimit() + a.Policy.ProcessesPerCore*runtime.NumCPU())
}

// explainDenial tells the owner of a task that has failed what the site kept it from. The task's own error seldom does.
func (a *attempt) explainDenial(denied string) {
	if denied != "" && a.outcome.ExitCode != 0 {
		a.warn(fmt.Sprintf("the site %s did not let the task reach %s; send what it needs as an input, "+
			"or ask that site's admin to add it to confinement.reach", a.worker.setup.Site, denied))
	}
}
