package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/submit"
	"forage/job"
)

const retryHelp = `Run a job's tasks, or a workflow's steps, again if they failed or were cancelled. The rest of an array may
still be running. Results that succeeded are kept. Jobs that were cancelled because they depended on this
one run too. A task with a checkpoint resumes from it. A retry discards the files that the task had
returned, so fetch them first if you want them.

New needs apply to the tasks that run again. If the whole job has ended and --task is left out, they become
the job's own. The tasks get the files as they were at submit, unless you add --refresh. That reads the
folder, the script and the inputs again, for all tasks that start from now on, but not a script's directives.`

// retrying is one `forage retry`.
type retrying struct {
	*app
	tasks   job.Array
	resize  job.Resize
	refresh bool
	builder jobfile.Builder
}

func (a *app) retry() *cobra.Command {
	r := &retrying{app: a}
	command := &cobra.Command{
		Use: "retry ID...", Short: "Run again what failed or was cancelled", Long: retryHelp,
		Example: "  forage retry 57 --task 3,10-19 --memory 8G\n  forage retry last --refresh",
	}
	flags := command.Flags()
	flags.Var(tasksFlag(&r.tasks), "task", "only the array's tasks with these indexes, like 3,10-19")
	submit.RegisterResize(flags, &r.resize)
	flags.BoolVar(&r.refresh, "refresh", false, "send the job's folder, script and input files as they are now")
	flags.Var(console.SizeFlag(&r.builder.FolderLimit), "folder-limit", "the largest folder that --refresh sends (default 1G)")
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return submit.ByLetter(err) })
	return a.controlling(command, func(client *api.Client, ctx context.Context, name job.ID) (api.Job, error) {
		return r.one(ctx, client, name)
	})
}

func (r *retrying) one(ctx context.Context, client *api.Client, name job.ID) (api.Job, error) {
	id, tasks, err := withTasks(name, r.tasks)
	if err != nil {
		return api.Job{}, err
	}
	read := client.Brief
	if r.refresh {
		read = client.Details
	}
	before, err := read(ctx, id, lastIndex)
	if err != nil {
		return api.Job{}, err
	}
	repair := api.Repair{Tasks: tasks.String(), Resize: r.resize}
	if r.refresh {
		if repair.Refresh, err = r.sendFiles(ctx, client, &before); err != nil {
			return api.Job{}, err
		}
	}
	var j api.Job
	if repair == (api.Repair{}) {
		j, err = client.Retry(ctx, before.ID)
	} else {
		j, err = client.Repair(ctx, before.ID, &repair)
	}
	if err == nil && !r.refresh && hasCopies(&before.Spec) {
		r.Say("job %s runs again with your files as they were when it took them; "+
			"`forage retry --refresh` sends them as they are now", j.ID)
	}
	return j, err
}

func hasCopies(spec *job.Spec) bool { return slices.ContainsFunc(spec.Inputs, job.Input.Refreshable) }

// sendFiles uploads a job's files as they are now. It returns nil if the job reads them as it runs.
func (r *retrying) sendFiles(ctx context.Context, client *api.Client, j *api.Details) (_ *job.Refresh, err error) {
	if j.IsWorkflow {
		return nil, fmt.Errorf("job %s is a workflow; name the step to refresh, as in %[1]s.NAME", j.ID)
	}
	plan, err := draft.NewPlan()
	if err != nil {
		return nil, err
	}
	builder := jobfile.Builder{FolderLimit: r.builder.FolderLimit, Servers: r.servers(ctx, client)}
	defer func() { builder.Servers.Close(err == nil) }()
	r.connect(ctx, &builder, client)
	refresh, err := builder.Refresh(ctx, plan, &j.Spec)
	r.Warn(plan.Warnings)
	switch {
	case errors.Is(err, jobfile.ErrNothingToRefresh) && (j.Spec.InPlace || len(j.Spec.Inputs) == 0):
		return nil, nil
	case errors.Is(err, jobfile.ErrNothingToRefresh):
		return nil, fmt.Errorf("%w; leave out --refresh, or submit it again", err)
	case err != nil:
		return nil, err
	}
	return refresh, builder.Inputs.Upload(ctx, client)
}
