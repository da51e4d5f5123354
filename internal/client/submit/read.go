package submit

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
)

// Read turns the arguments of `forage submit` into a plan. They name a job file, with arguments if it is a script,
// or else are a command after --. dashAt is the number of arguments before --, and is negative without one.
func (f *Flags) Read(args []string, dashAt int) (*draft.Plan, error) {
	if f.given.InPlace && (f.Builder.Anywhere || len(f.to) > 0) {
		return nil, console.Usage("--in-place goes with neither --anywhere nor --to; keep one")
	}
	afterDash := 0
	if dashAt >= 0 {
		afterDash = len(args) - dashAt
	}
	args = f.takeAddress(args, len(args)-afterDash)
	switch {
	case f.set.Changed("wrap") && (len(args) > 0 || strings.TrimSpace(f.wrap) == ""):
		return nil, console.Usage("--wrap takes the place of a job file; put the whole command after it, in quotes")
	case f.set.Changed("wrap"):
		return wrapPlan(f.wrap)
	case len(args) == 0:
		return nil, console.Usage("give a command after --, or a job file")
	case len(args) == afterDash:
		return commandPlan(args)
	case f.each != "" && !strings.ContainsAny(f.each, "*?["):
		return nil, console.Usage("put the pattern of --each in quotes, or the shell replaces it with the files")
	}
	return f.readFile(args)
}

// ReadCommand turns the arguments of `forage run`, which are always a command, into a plan.
func (f *Flags) ReadCommand(command []string) (*draft.Plan, error) {
	if f.mail == toOwner && strings.Contains(command[0], "@") {
		return nil, console.Usage("write --notify=%s", command[0])
	}
	return commandPlan(command)
}

// readFile reads the job file args[0]. If that is a script, the remaining arguments become the script's.
func (f *Flags) readFile(args []string) (*draft.Plan, error) {
	if err := jobfile.CheckFormat(f.format); f.format != "" && err != nil {
		return nil, console.UsageError{Err: err}
	}
	if _, err := os.Stat(args[0]); errors.Is(err, os.ErrNotExist) {
		if _, err := exec.LookPath(args[0]); err == nil {
			return nil, console.Usage("there is no job file %s; put -- before the command, as in `forage submit -- %s`",
				args[0], console.ShellWords(args))
		}
	}
	plan, err := draft.NewPlan()
	if err != nil {
		return nil, err
	}
	file, err := draft.Open(args[0])
	if err != nil {
		return nil, err
	}
	if err := jobfile.Read(plan, file, f.format); err != nil {
		return nil, err
	}
	if len(args) > 1 {
		if plan.Jobs[0].Script == "" {
			return nil, console.Usage("unexpected argument %q; only a script takes arguments", args[1])
		}
		plan.Jobs[0].Command = append(plan.Jobs[0].Command, args[1:]...)
	}
	return plan, nil
}

// takeAddress lets people write "--notify ada@example.org". The flag's value is optional, so the parser leaves the
// address among the arguments. takeAddress moves it to the flag, and returns the other arguments.
func (f *Flags) takeAddress(args []string, beforeDash int) []string {
	i := slices.IndexFunc(args[:beforeDash], func(arg string) bool {
		_, notAFile := os.Stat(arg)
		return strings.Contains(arg, "@") && notAFile != nil
	})
	if f.mail != toOwner || i < 0 {
		return args
	}
	f.mail = args[i]
	return slices.Delete(slices.Clone(args), i, i+1)
}

// wrapPlan makes the plan of a script for Slurm that holds one shell command.
func wrapPlan(command string) (*draft.Plan, error) {
	plan, err := draft.NewPlan()
	if err != nil {
		return nil, err
	}
	return plan, jobfile.Read(plan, &draft.File{Name: "wrap", Text: "#!/bin/sh\n" + command + "\n", IsMadeUp: true}, script.Slurm)
}

// commandPlan makes the plan of one job that runs a command.
func commandPlan(command []string) (*draft.Plan, error) {
	plan, err := draft.NewPlan()
	if err == nil {
		plan.Jobs = []*draft.Job{draft.NewJob(draft.Place{})}
		plan.Jobs[0].Command = slices.Clone(command)
	}
	return plan, err
}
