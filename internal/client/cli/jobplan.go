package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/sweep"
	"forage/internal/client/userfiles"
	"forage/job"
)

// plan reads the file that the arguments name, or else takes them for a command.
func (f *jobFlags) plan(args []string, beforeDash int, format string) (*draft.Plan, error) {
	afterDash := 0
	if beforeDash >= 0 {
		afterDash = len(args) - beforeDash
	}
	switch args = f.takeAddress(args, len(args)-afterDash); {
	case len(args) == 0:
		return nil, usage("give a command after --, or a job file")
	case len(args) == afterDash:
		return commandPlan(args)
	case f.each != "" && !strings.ContainsAny(f.each, "*?["):
		return nil, usage("put the pattern of --each in quotes, or the shell replaces it with the files")
	}
	if err := jobfile.CheckFormat(format); format != "" && err != nil {
		return nil, usageError{err}
	}
	if _, err := os.Stat(args[0]); errors.Is(err, os.ErrNotExist) {
		if _, err := exec.LookPath(args[0]); err == nil {
			return nil, usage("there is no job file %s; put -- before the command, as in `forage submit -- %s`", args[0], shellWords(args))
		}
	}
	plan, err := draft.NewPlan()
	if err != nil {
		return nil, err
	}
	file, err := draft.Open(args[0])
	if err == nil {
		err = jobfile.Read(plan, file, format)
	}
	switch {
	case err != nil || len(args) == 1:
	case plan.Jobs[0].Script == "":
		err = usage("unexpected argument %q; only a script takes arguments", args[1])
	default:
		plan.Jobs[0].Command = append(plan.Jobs[0].Command, args[1:]...)
	}
	return plan, err
}

// takeAddress lets --notify have its address as the next word, which the flag parser leaves among the arguments.
func (f *jobFlags) takeAddress(args []string, beforeDash int) []string {
	i := slices.IndexFunc(args[:beforeDash], func(arg string) bool { _, err := os.Stat(arg); return strings.Contains(arg, "@") && err != nil })
	if f.mail != toOwner || i < 0 {
		return args
	}
	f.mail = args[i]
	return slices.Delete(slices.Clone(args), i, i+1)
}

// build makes the submission that of a command, and scans its inputs.
func (f *jobFlags) build(ctx context.Context, command []string) (*userfiles.Inputs, error) {
	if f.mail == toOwner && strings.Contains(command[0], "@") {
		return nil, usage("write --notify=%s", command[0])
	}
	plan, err := commandPlan(command)
	if err == nil {
		err = f.complete(ctx, plan)
		f.builder.Inputs.Warnings = plan.Warnings
	}
	return &f.builder.Inputs, err
}

func commandPlan(command []string) (*draft.Plan, error) {
	plan, err := draft.NewPlan()
	if err == nil {
		plan.Jobs = []*draft.Job{draft.NewJob(draft.Place{})}
		plan.Jobs[0].Command = slices.Clone(command)
	}
	return plan, err
}

// complete applies the flags to a plan, and makes the submission that of the plan.
func (f *jobFlags) complete(ctx context.Context, plan *draft.Plan) error {
	if err := f.check(plan); err != nil {
		return err
	}
	whole := cmp.Or(plan.Workflow, &plan.Jobs[0].Spec)
	whole.Name, whole.After = cmp.Or(f.Name, whole.Name), append(whole.After, f.After...)
	if f.mail != "" || f.mailOnFailure {
		whole.Notify = &job.Notify{Email: cmp.Or(whole.Notify, &job.Notify{}).Email, OnFailure: f.mailOnFailure}
		if f.mail != "" && f.mail != toOwner {
			whole.Notify.Email = f.mail
		}
	}
	for _, j := range plan.Jobs {
		f.overrideNeeds(j)
		f.overrideWishes(j)
		if err := cmp.Or(f.overrideTasks(plan, j), f.addFiles(plan, j)); err != nil {
			return err
		}
		if j.Checkpoint != nil && j.Checkpoint.Path == "" && f.checkpoint != (job.Checkpointing{}) {
			return usage("the job has no checkpoint; add --checkpoint with the path of its state")
		}
	}
	submission, err := f.builder.Build(ctx, plan)
	if _, invalid := errors.AsType[jobfile.InvalidError](err); invalid && plan.Format == "" {
		return usageError{err}
	} else if err == nil {
		f.Submission = *submission
		warnOfSlips(plan)
	}
	return err
}

// refuseEmpty catches a shell variable that was not set. The job would else run without its checkpoints, say.
func (f *jobFlags) refuseEmpty() error {
	for _, flag := range []struct {
		name   string
		values []string
	}{
		{"each", []string{f.each}}, {"table", []string{f.table}}, {"checkpoint", []string{f.checkpoint.Path}},
		{"input", f.inputs}, {"output", f.Outputs}, {"env", f.Env}, {"site", f.Sites},
	} {
		if f.set.Changed(flag.name) && slices.Contains(flag.values, "") {
			return usage("--%s is empty; give it a value, or leave it out", flag.name)
		}
	}
	return nil
}

func (f *jobFlags) check(plan *draft.Plan) error {
	if err := f.refuseEmpty(); err != nil {
		return err
	}
	for i, entry := range f.Env {
		if !strings.Contains(entry, "=") {
			value, set := os.LookupEnv(entry)
			if !set {
				return usage("--env %s has no value and is not in your environment; write --env %s=VALUE", entry, entry)
			}
			f.Env[i] += "=" + value
		}
	}
	sweeps := slices.DeleteFunc([]string{"array", "each", "table"}, func(name string) bool { return !f.set.Changed(name) })
	switch {
	case len(sweeps) > 1:
		return usage("--%s and --%s both say what the tasks are; keep one", sweeps[0], sweeps[1])
	case len(sweeps) > 0 && (plan.Workflow != nil || plan.Jobs[0].Folded):
		return usage("--%s cannot change a file that lists its own jobs; change the file", sweeps[0])
	}
	return nil
}

// ifGiven sets a value if its flag was given.
func ifGiven[T any](f *jobFlags, flag string, target *T, value T) {
	if f.set.Changed(flag) {
		*target = value
	}
}

func (f *jobFlags) overrideNeeds(j *draft.Job) {
	ranks := draft.Spread(j.NTasks, j.Nodes)
	threads := max(j.Cores/max(ranks, 1), 1)
	if f.Nodes > 0 && j.RanksPerNode {
		j.NTasks = ranks * f.Nodes
	}
	ifGiven(f, "nodes", &j.Nodes, f.Nodes)
	ifGiven(f, "cores", &j.Cores, f.Cores)
	ifGiven(f, "ntasks", &j.NTasks, f.NTasks)
	// What the file says of ranks and cores gives way to the flag that it would contradict.
	switch nodes := max(j.Nodes, 1); {
	case f.NTasks+f.Nodes > 0 && f.Cores == 0 && j.Cores > 0 && j.NTasks > 0 && j.Dialect == job.Slurm:
		j.NTasks = cmp.Or(f.NTasks, max(j.NTasks, nodes))
		j.Cores = draft.Spread(j.NTasks, nodes) * threads
	case f.NTasks > 0 && f.Cores == 0 && j.Cores > 0:
		j.Cores = max(j.Cores, draft.Spread(j.NTasks, nodes))
	case f.NTasks == 0 && f.Cores+f.Nodes > 0 && j.NTasks > 0 && j.Cores > 0:
		j.NTasks = min(max(j.NTasks, nodes), nodes*j.Cores)
	}
	ifGiven(f, "memory", &j.Memory, f.Memory)
	ifGiven(f, "disk", &j.Disk, f.Disk)
	ifGiven(f, "gpus", &j.GPUs, f.GPUs)
	ifGiven(f, "time", &j.Time, f.Time)
}

func (f *jobFlags) overrideWishes(j *draft.Job) {
	ifGiven(f, "require", &j.Require, f.Require)
	ifGiven(f, "rank", &j.Rank, f.Rank)
	ifGiven(f, "site", &j.Sites, f.Sites)
	ifGiven(f, "hold-for-site", &j.HoldForSite, f.HoldForSite)
	ifGiven(f, "priority", &j.Priority, f.Priority)
	ifGiven(f, "no-rerun", &j.NoRerun, f.NoRerun)
	ifGiven(f, "retries", &j.Retries, f.Retries)
	ifGiven(f, "output-size", &j.OutputBytes, f.OutputBytes)
	ifGiven(f, "leave-over", &j.LeaveOver, f.LeaveOver)
	ifGiven(f, "allow-data", &j.AllowData, f.AllowData)
	ifGiven(f, "in-place", &j.InPlace, f.InPlace)
	ifGiven(f, "image", &j.Container, draft.Mention{Text: f.image})
	if f.checkpoint != (job.Checkpointing{}) {
		old := cmp.Or(j.Checkpoint, &job.Checkpointing{})
		j.Checkpoint = &job.Checkpointing{
			Path: cmp.Or(f.checkpoint.Path, old.Path), Every: cmp.Or(f.checkpoint.Every, old.Every),
			Signal: cmp.Or(f.checkpoint.Signal, old.Signal), Grace: cmp.Or(f.checkpoint.Grace, old.Grace),
		}
	}
	j.Env = slices.Concat(j.Env, f.Env)
}

func (f *jobFlags) overrideTasks(plan *draft.Plan, j *draft.Job) error {
	j.AtOnce = cmp.Or(f.AtOnce, j.AtOnce)
	ifGiven(f, "array", &j.Array, f.Array)
	switch {
	case f.set.Changed("each"):
		return sweep.Each(plan, j, draft.Place{}, ".", f.each)
	case f.set.Changed("table"):
		return sweep.Rows(plan, j, draft.Place{}, f.table)
	}
	return nil
}

func (f *jobFlags) addFiles(plan *draft.Plan, j *draft.Job) error {
	j.Inputs, j.Outputs = slices.Concat(j.Inputs, f.Inputs), slices.Concat(j.Outputs, f.Outputs)
	if f.folder != "" {
		j.Folder = plan.Abs(f.folder)
	}
	for _, source := range f.inputs {
		if err := plan.AddInput(j, draft.Place{}, ".", source); err != nil {
			return err
		}
	}
	if plan.Format != "" && len(f.Programs) == 0 {
		return nil // its reader has seen to the program
	}
	j.Programs = slices.Clone(f.Programs)
	return plan.AddPrograms(j, draft.Place{}, ".")
}
