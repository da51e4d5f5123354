package srun

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// share is what the task has of its node.
type share struct {
	cores int
	// ranks is the number of copies by default, and threads the cores of each.
	ranks, threads int
}

func ownShare() (share, error) {
	number := func(names ...string) int {
		for _, name := range names {
			if n, err := strconv.Atoi(os.Getenv(name)); err == nil && n > 0 {
				return n
			}
		}
		return 0
	}
	s := share{cores: number("FORAGE_CORES"), ranks: number("SLURM_NTASKS", "FORAGE_NTASKS")}
	s.threads = max(number("SRUN_CPUS_PER_TASK"), 1)
	if s.cores == 0 || s.ranks == 0 {
		return s, errors.New("this srun works only in a Forage task")
	}
	return s, nil
}

// step is one srun line.
type step struct {
	// number counts the task's steps from 0.
	number                int
	command               []string
	ranks, threads        int
	input, output, errors string
	appends               bool
	dir, export, mpi      string
	limit                 time.Duration
	label, killOnBadExit  bool
	// overlap says that it need not wait for cores that other steps have.
	overlap bool
}

// These options place, bind or describe a step within the task's share, and change no result. They are accepted and
// ignored. A letter after a colon is the option's short form.
var (
	ignoredSwitches = []string{
		"exclusive", "exact", "whole", "unbuffered:u", "verbose:v", "quiet:Q", "preserve-env:E", "no-kill:k", "propagate",
		"contiguous", "pty",
		"use-min-nodes", "disable-status:X", "quit-on-interrupt", "immediate:I", "resv-ports", "gres-flags",
	}
	ignoredOptions = []string{
		"job-name:J", "cpu-bind", "cpu_bind", "mem-bind", "mem_bind", "gpu-bind", "accel-bind", "hint", "distribution:m",
		"threads-per-core",
		"ntasks-per-core", "ntasks-per-socket", "cpu-freq", "mem", "mem-per-cpu", "mem-per-gpu", "gres", "gpus:G", "gpus-per-node",
		"partition:p", "account:A", "qos:q", "constraint:C", "comment", "wait:W", "jobid", "network",
	}
)

func parse(args []string, own share) (*step, error) {
	s := &step{}
	var nodes, hosts, limit, mode, kill string
	var perNode, gpusEach int
	var overcommit, spare bool
	flags := pflag.NewFlagSet("srun", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	flags.IntVarP(&s.ranks, "ntasks", "n", 0, "")
	flags.IntVar(&perNode, "ntasks-per-node", 0, "")
	flags.IntVar(&perNode, "tasks-per-node", 0, "")
	flags.IntVarP(&s.threads, "cpus-per-task", "c", 0, "")
	flags.IntVar(&gpusEach, "gpus-per-task", 0, "")
	flags.StringVarP(&nodes, "nodes", "N", "1", "")
	flags.StringVarP(&hosts, "nodelist", "w", "", "")
	flags.StringVarP(&s.input, "input", "i", "all", "")
	flags.StringVarP(&s.output, "output", "o", "", "")
	flags.StringVarP(&s.errors, "error", "e", "", "")
	flags.StringVar(&mode, "open-mode", "truncate", "")
	flags.StringVarP(&s.dir, "chdir", "D", "", "")
	flags.StringVar(&s.export, "export", "ALL", "")
	flags.StringVar(&s.mpi, "mpi", "", "")
	flags.StringVarP(&limit, "time", "t", "0", "")
	flags.BoolVarP(&s.label, "label", "l", false, "")
	flags.BoolVar(&s.overlap, "overlap", false, "")
	flags.BoolVarP(&s.overlap, "oversubscribe", "s", false, "")
	flags.BoolVarP(&overcommit, "overcommit", "O", false, "")
	flags.StringVarP(&kill, "kill-on-bad-exit", "K", "0", "")
	flags.Lookup("kill-on-bad-exit").NoOptDefVal = "1"
	flags.BoolP("after-K-1", "1", false, "") // -K1 and -K0 are read as two letters each
	flags.BoolVarP(&spare, "after-K-0", "0", false, "")
	for _, option := range slices.Concat(ignoredSwitches, ignoredOptions) {
		name, letter, _ := strings.Cut(option, ":")
		flags.StringP(name, letter, "", "")
		if slices.Contains(ignoredSwitches, option) {
			flags.Lookup(name).NoOptDefVal = "yes"
		}
	}
	if err := flags.Parse(args); err != nil {
		return nil, fmt.Errorf("%w; on one node Forage stands in for Slurm's srun, and takes only its usual options", err)
	}
	s.command, s.appends, s.killOnBadExit = flags.Args(), mode == "append", kill != "0" && !spare
	s.overlap = s.overlap || overcommit || os.Getenv(stepVariable) != ""
	var err error
	s.limit, err = parseTime(limit)
	host, _ := os.Hostname()
	switch least, _, _ := strings.Cut(nodes, "-"); {
	case err != nil:
		return nil, err
	case len(s.command) == 0:
		return nil, errors.New("no command was given")
	case least != "1" || hosts != "" && !strings.HasPrefix(host+".", hosts+"."):
		return nil, fmt.Errorf("the job has only the node %s; ask for more with --nodes where it is submitted", host)
	case min(s.ranks, perNode, s.threads) < 0:
		return nil, errors.New("the numbers of tasks and of their cores must be above 0")
	}
	if s.ranks == 0 {
		s.ranks = perNode
	}
	if err := s.fit(own, overcommit); err != nil {
		return nil, err
	}
	if gpusEach > 0 && s.ranks > 1 {
		return nil, errors.New("--gpus-per-task cannot divide the job's GPUs among copies here; have each choose by SLURM_LOCALID")
	}
	return s, nil
}

// fit fills in what was left out, and holds the step to the task's cores.
func (s *step) fit(own share, overcommit bool) error {
	const mostOvercommitted = 512
	if s.ranks == 0 {
		s.ranks = min(own.ranks, max(own.cores/max(s.threads, 1), 1))
	}
	if s.threads == 0 {
		s.threads = min(own.threads, max(own.cores/s.ranks, 1))
	}
	if max(s.ranks, s.threads) > own.cores || s.ranks*s.threads > own.cores {
		if !overcommit || s.ranks > mostOvercommitted {
			return fmt.Errorf("%d tasks of %d cores do not fit in the job's %d; "+
				"start fewer, or ask for more cores where it is submitted", s.ranks, s.threads, own.cores)
		}
	}
	return nil
}

// parseTime reads Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
func parseTime(text string) (limit time.Duration, err error) {
	if strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "infinite") {
		return 0, nil
	}
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	fields := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	switch {
	case strings.Contains(text, "-"):
	case len(fields) == 3:
		units = units[1:]
	default:
		units = units[2:]
	}
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 16)
		if err != nil || i >= len(units) {
			return 0, fmt.Errorf("%q is not a time; write it like 30, 1:30:00 or 2-12", text)
		}
		limit += time.Duration(n) * units[i]
	}
	return limit, nil
}
