// Package srun stands in for Slurm's srun in a task of one node, with or without a batch system around it.
//
// One srun line is a step, which starts several copies of a command. Run parses the options and fits the step to the
// task's cores (options.go), waits until no other step is using those cores (cores.go), connects each copy's
// standard streams (streams.go), and waits for the copies. They are the task's own processes, so they stay within
// the task's limits. An MPI program is started through mpirun instead.
package srun

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"forage/internal/task/proc"
)

// stepVariable is set within a step, whose own srun lines must not wait for the cores that it holds.
const stepVariable = "FORAGE_STEP"

// Run returns the highest exit code of the copies.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	own, err := ownShare()
	if err != nil {
		return 0, err
	}
	s, err := parse(args, own)
	if err != nil {
		return 0, err
	}
	if s.number, err = takeNumber(); err != nil {
		return 0, err
	}
	signal.Reset() // a step that is still waiting has nothing to tidy
	if !s.overlap {
		release, err := takeCores(s.ranks*s.threads, own.cores)
		if err != nil {
			return 0, err
		}
		defer release()
	}
	// The task's signals reach every copy by themselves, and srun stays to report how those end.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	copies := s.ranks
	if s.dir != "" {
		if err := os.Chdir(s.dir); err != nil {
			return 0, err
		}
	}
	if s.ranks > 1 && s.needsLauncher() {
		if _, err := exec.LookPath("mpirun"); err != nil {
			return 0, fmt.Errorf("%s is an MPI program, whose ranks are started with mpirun here, and that is not on PATH; "+
				"load the MPI's module first", s.command[0])
		}
		copies, s.command = 1, slices.Concat([]string{"mpirun", "-n", strconv.Itoa(s.ranks)}, s.command)
	}
	streams, err := s.openStreams(copies, stdin, stdout, stderr)
	if err != nil {
		return 0, err
	}
	defer streams.close()
	return s.run(copies, streams)
}

// needsLauncher reports whether plain copies of the command would each take itself for the only rank.
func (s *step) needsLauncher() bool {
	if s.mpi != "" {
		return s.mpi != "none"
	}
	path, _ := exec.LookPath(s.command[0])
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer program.Close()
	libraries, _ := program.ImportedLibraries()
	return slices.ContainsFunc(libraries, func(name string) bool { return strings.HasPrefix(name, "libmpi") })
}

func (s *step) run(copies int, streams *streams) (int, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if s.limit > 0 {
		ctx, cancel = context.WithTimeout(ctx, s.limit)
		defer cancel()
	}
	codes, problems := make([]int, copies), make([]error, copies)
	var running sync.WaitGroup
	for rank := range copies {
		running.Go(func() {
			code, err := s.runCopy(ctx, rank, streams)
			if errors.Is(ctx.Err(), context.Canceled) {
				return // the copy that failed first says why
			}
			codes[rank], problems[rank] = code, err
			if code != 0 && s.killOnBadExit {
				cancel()
			}
		})
	}
	running.Wait()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && slices.Max(codes) != 0 {
		return slices.Max(codes), errors.New("the step passed its --time")
	}
	return slices.Max(codes), cmp.Or(problems...)
}

func (s *step) runCopy(ctx context.Context, rank int, streams *streams) (int, error) {
	const cannotRun, signalled = 2, 128 // as Slurm's
	start := func(command ...string) (*exec.Cmd, error) {
		c := exec.CommandContext(ctx, command[0], command[1:]...)
		if errors.Is(c.Err, exec.ErrDot) {
			c.Err = nil
		} else if _, err := os.Stat(command[0]); c.Err != nil && err == nil { // Slurm looks in the working folder too
			c.Path, c.Err = "./"+command[0], nil
		}
		c.Env, c.Stdin, c.Stdout, c.Stderr = s.environment(rank), streams.in[rank], streams.out[rank], streams.err[rank]
		// The copies stay in srun's process group, so that whatever signals that reaches them.
		c.Cancel = func() error { return proc.KillWithDescendants(c.Process.Pid) }
		return c, c.Start()
	}
	c, err := start(s.command...)
	if errors.Is(err, syscall.ENOEXEC) {
		c, err = start(append([]string{"/bin/sh"}, s.command...)...)
	}
	streams.started(rank)
	if err != nil {
		return cannotRun, err
	}
	_ = c.Wait() // ProcessState has all that the error would say
	if status := c.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return signalled + int(status.Signal()), nil
	}
	return c.ProcessState.ExitCode(), nil
}

func (s *step) environment(rank int) []string {
	exported := strings.Split(s.export, ",")
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		always := name == "TMPDIR" || strings.HasPrefix(name, "SLURM") || strings.HasPrefix(name, "FORAGE_") ||
			name == "CUDA_VISIBLE_DEVICES"
		return !always && !strings.EqualFold(exported[0], "ALL") && !slices.Contains(exported, name)
	})
	env = append(env, slices.DeleteFunc(exported, func(entry string) bool { return !strings.Contains(entry, "=") })...)
	set := func(value int, names ...string) {
		for _, name := range names {
			env = append(env, name+"="+strconv.Itoa(value))
		}
	}
	set(rank, "SLURM_PROCID", "SLURM_LOCALID")
	set(0, "SLURM_NODEID")
	set(1, stepVariable, "SLURM_STEP_NUM_NODES")
	set(s.number, "SLURM_STEP_ID", "SLURM_STEPID")
	env = append(env, "SLURM_STEP_NODELIST="+os.Getenv("SLURM_JOB_NODELIST"))
	if gpus := os.Getenv("SLURM_JOB_GPUS"); gpus != "" {
		env = append(env, "SLURM_STEP_GPUS="+gpus)
	}
	set(s.ranks, "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE")
	set(s.threads, "SLURM_CPUS_PER_TASK")
	return env
}
