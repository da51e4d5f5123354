package submit

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/sweep"
	"forage/internal/client/remote"
	"forage/job"
)

// Build merges the flags into a plan, and returns the submission for it. It adds any warnings to the plan, even
// when it fails.
func (f *Flags) Build(ctx context.Context, plan *draft.Plan) (*api.Submission, error) {
	if err := f.merge(plan); err != nil {
		return nil, err
	}
	submission, err := f.Builder.Build(ctx, plan)
	if _, invalid := errors.AsType[jobfile.InvalidError](err); invalid && plan.Format == "" {
		return nil, console.UsageError{Err: err} // Without a file, the fault can only be in the flags.
	} else if err != nil {
		return nil, err
	}
	warnOfMistakes(plan)
	return submission, nil
}

// merge changes a plan as the flags say. The name, --notify and what says when to start apply to a workflow as a whole,
// and all other flags to each of its steps.
func (f *Flags) merge(plan *draft.Plan) error {
	if err := f.check(plan); err != nil {
		return err
	}
	whole := cmp.Or(plan.Workflow, &plan.Jobs[0].Spec)
	whole.Name, whole.After = cmp.Or(f.given.Name, whole.Name), append(whole.After, f.given.After...)
	whole.AfterAny = append(whole.AfterAny, f.given.AfterAny...)
	whole.AfterFailure = append(whole.AfterFailure, f.given.AfterFailure...)
	ifGiven(f, "begin", &whole.BeginAt, f.given.BeginAt)
	ifGiven(f, "home", &plan.Home, f.given.Home)
	ifGiven(f, "hold", &whole.Hold, f.given.Hold)
	if f.mail != "" || f.mailOnFailure {
		whole.Notify = &job.Notify{Email: cmp.Or(whole.Notify, &job.Notify{}).Email, OnFailure: f.mailOnFailure}
		if f.mail != "" && f.mail != toOwner {
			whole.Notify.Email = f.mail
		}
	}
	for _, j := range plan.Jobs {
		f.overrideNeeds(j)
		f.overrideBySlurm(j)
		f.overrideOthers(j)
		if err := cmp.Or(f.overrideTasks(plan, j), f.addFiles(plan, j)); err != nil {
			return err
		}
		if j.Checkpoint != nil && j.Checkpoint.Path == "" && f.checkpoint != (job.Checkpointing{}) {
			return console.Usage("the job has no checkpoint; add --checkpoint with the path of its state")
		}
	}
	return nil
}

// ifGiven sets a value if its flag was given.
func ifGiven[T any](f *Flags, flag string, target *T, value T) {
	if f.set.Changed(flag) {
		*target = value
	}
}

// overrideNeeds applies the flags for resources and time.
func (f *Flags) overrideNeeds(j *draft.Job) {
	ranks := draft.Spread(j.NTasks, j.Nodes)
	threads := max(j.Cores/max(ranks, 1), 1)
	if f.given.Nodes > 0 && j.RanksPerNode {
		j.NTasks = ranks * f.given.Nodes
	}
	ifGiven(f, "nodes", &j.Nodes, f.given.Nodes)
	ifGiven(f, "cores", &j.Cores, f.given.Cores)
	ifGiven(f, "cores", &j.WholeNode, false)
	ifGiven(f, "ntasks", &j.NTasks, f.given.NTasks)
	// Ranks, cores and nodes must still fit together, so the file's other values are adjusted to the flags.
	switch nodes := max(j.Nodes, 1); {
	case f.given.NTasks+f.given.Nodes > 0 && f.given.Cores == 0 && j.Cores > 0 && j.NTasks > 0 && j.Dialect == job.Slurm:
		// Each rank of a Slurm script keeps its number of cores.
		j.NTasks = cmp.Or(f.given.NTasks, max(j.NTasks, nodes))
		j.Cores = draft.Spread(j.NTasks, nodes) * threads
	case f.given.NTasks > 0 && f.given.Cores == 0 && j.Cores > 0:
		// Each rank needs a core.
		j.Cores = max(j.Cores, draft.Spread(j.NTasks, nodes))
	case f.given.NTasks == 0 && f.given.Cores+f.given.Nodes > 0 && j.NTasks > 0 && j.Cores > 0:
		// There is at least one rank for each node, and at most one for each core.
		j.NTasks = min(max(j.NTasks, nodes), nodes*j.Cores)
	}
	ifGiven(f, "memory", &j.Memory, f.given.Memory)
	ifGiven(f, "max-memory", &j.MaxMemory, f.given.MaxMemory)
	ifGiven(f, "disk", &j.Disk, f.given.Disk)
	ifGiven(f, "gpus", &j.GPUs, f.given.GPUs)
	ifGiven(f, "gpus", &j.GPUType, f.given.GPUType)
	if f.set.Changed("gpus") && j.GPUs == 0 {
		j.GPUMemory = 0
	}
	ifGiven(f, "gpu-memory", &j.GPUMemory, f.given.GPUMemory)
	if j.GPUChoice != (job.GPUChoice{}) && !f.set.Changed("gpus") {
		j.GPUs = max(j.GPUs, 1)
	}
	ifGiven(f, "time", &j.Time, f.given.Time)
}

// overrideOthers applies the flags that are not about resources, tasks or files.
func (f *Flags) overrideOthers(j *draft.Job) {
	ifGiven(f, "require", &j.Require, f.given.Require)
	ifGiven(f, "rank", &j.Rank, f.given.Rank)
	ifGiven(f, "site", &j.Sites, f.given.Sites)
	ifGiven(f, "partition", &j.Route.Partition, f.given.Route.Partition)
	ifGiven(f, "account", &j.Route.Account, f.given.Route.Account)
	ifGiven(f, "qos", &j.Route.QOS, f.given.Route.QOS)
	ifGiven(f, "hold-for-site", &j.HoldForSite, f.given.HoldForSite)
	ifGiven(f, "reservation", &j.Reservation, f.given.Reservation)
	ifGiven(f, "together", &j.Together, f.given.Together)
	ifGiven(f, "port", &j.Port, f.given.Port)
	ifGiven(f, "priority", &j.Priority, f.given.Priority)
	ifGiven(f, "no-rerun", &j.NoRerun, f.given.NoRerun)
	ifGiven(f, "retries", &j.Retries, f.given.Retries)
	ifGiven(f, "output-size", &j.OutputBytes, f.given.OutputBytes)
	ifGiven(f, "leave-over", &j.LeaveOver, f.given.LeaveOver)
	ifGiven(f, "allow-data", &j.AllowData, f.given.AllowData)
	ifGiven(f, "reach", &j.Reach, f.given.Reach)
	ifGiven(f, "in-place", &j.InPlace, f.given.InPlace)
	ifGiven(f, "image", &j.Container, draft.Mention{Text: f.image})
	if f.checkpoint != (job.Checkpointing{}) {
		old := cmp.Or(j.Checkpoint, &job.Checkpointing{})
		j.Checkpoint = &job.Checkpointing{
			Path: cmp.Or(f.checkpoint.Path, old.Path), Every: cmp.Or(f.checkpoint.Every, old.Every),
			Signal: cmp.Or(f.checkpoint.Signal, old.Signal), Grace: cmp.Or(f.checkpoint.Grace, old.Grace),
		}
	}
	ifGiven(f, "system", &j.System, f.given.System)
	j.Secrets = slices.Concat(j.Secrets, f.given.Secrets)
	j.Env, j.Mounts = slices.Concat(j.Env, f.given.Env), slices.Concat(j.Mounts, f.given.Mounts)
}

// overrideTasks applies the flags that say which tasks the job has.
func (f *Flags) overrideTasks(plan *draft.Plan, j *draft.Job) error {
	j.AtOnce = cmp.Or(f.given.AtOnce, j.AtOnce)
	ifGiven(f, "array", &j.Array, f.given.Array)
	switch {
	case f.set.Changed("each"):
		return sweep.Each(plan, j, draft.Place{}, ".", f.each)
	case f.set.Changed("table"):
		return sweep.Rows(plan, j, draft.Place{}, f.table)
	}
	return nil
}

// sendResults applies one --to. It overrides what the file, or an earlier flag, has said of the same outputs.
func sendResults(plan *draft.Plan, j *draft.Job, to string) error {
	path, url, isURL := remote.CutURL(to)
	if to == "" {
		return nil
	} else if !isURL {
		path, j.Folder = "", plan.Abs(to)
	}
	j.Targets = slices.DeleteFunc(j.Targets, func(t remote.Target) bool { return filepath.Clean(t.Path) == filepath.Clean(path) })
	switch {
	case !isURL:
		return nil
	case plan.Workflow == nil:
		return plan.AddURLOutput(j, draft.Place{}, path, url)
	case path != "":
		return errors.New("every step would write " + path + " to one URL; give --to only the URL, or name the output in its step")
	}
	return plan.AddStepsURL(j, draft.Place{}, url)
}

// addFiles adds the flags' inputs, outputs and programs to those of the file.
func (f *Flags) addFiles(plan *draft.Plan, j *draft.Job) error {
	j.Inputs, j.Outputs = slices.Concat(j.Inputs, f.given.Inputs), slices.Concat(j.Outputs, f.given.Outputs)
	for _, to := range f.to {
		if err := sendResults(plan, j, draft.WithoutFileScheme(to)); err != nil {
			return console.UsageError{Err: err}
		}
	}
	for _, source := range f.inputs {
		if err := plan.AddInput(j, draft.Place{}, ".", source); err != nil {
			return err
		}
	}
	if plan.Format != "" && len(f.given.Programs) == 0 {
		return nil // The file's reader has already added the program.
	}
	j.Programs = slices.Clone(f.given.Programs)
	return plan.AddPrograms(j, draft.Place{}, ".")
}
