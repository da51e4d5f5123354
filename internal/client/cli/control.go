package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/submit"
	"forage/job"
)

func (a *app) hold() *cobra.Command {
	return a.controlling(&cobra.Command{
		Use:   "hold ID...",
		Short: "Keep jobs' waiting tasks from starting",
		Long:  "Keep the waiting tasks of jobs from starting, until `forage release`. Tasks that are running go on.",
	}, (*api.Client).Hold)
}

func (a *app) release() *cobra.Command {
	return a.controlling(&cobra.Command{
		Use:   "release ID...",
		Short: "Let held jobs run",
		Long: "Let jobs run that `forage hold` or --hold has held. `forage restore` also holds jobs marked --no-rerun, because\n" +
			"they may have run after the backup was made. Release those once you know that they did not.",
	}, (*api.Client).Release)
}

func (a *app) update() *cobra.Command {
	command := &cobra.Command{
		Use:   "update ID... [flags]",
		Short: "Change jobs for the tasks that still wait",
		Long: "Change what the waiting tasks of jobs ask for, and where and when they may run. Tasks that are running " +
			"keep\nwhat they have.",
		Example: "  forage update last --memory 8G --at-once 20",
	}
	flags := submit.RegisterAmending(command.Flags())
	command.SetFlagErrorFunc(explainUnchangeable)
	return a.controlling(command, func(client *api.Client, ctx context.Context, id job.ID) (api.Job, error) {
		if _, err := flags.For(job.Route{}); err != nil {
			return api.Job{}, err
		}
		details, err := client.Brief(ctx, id, lastIndex)
		if err != nil {
			return api.Job{}, err
		}
		amendment, _ := flags.For(details.Spec.Route)
		changed, err := client.Update(ctx, details.ID, amendment)
		a.Warn(changed.Warnings)
		return changed.Job, err
	})
}

// jobChange is a method of the client that changes one job.
type jobChange func(*api.Client, context.Context, job.ID) (api.Job, error)

// controlling makes a command that does one thing to each of several jobs.
func (a *app) controlling(command *cobra.Command, do jobChange) *cobra.Command {
	command.Args = someJobs
	return a.reporting(command, func(ctx context.Context, args []string) error {
		return a.changeEach(ctx, args, do)
	})
}

func (a *app) changeEach(ctx context.Context, ids []string, do jobChange) error {
	var failure error
	client, jobs := a.client(), []api.Job{}
	for _, id := range ids {
		j, err := do(client, ctx, job.ID(id))
		if isRefusal(err) {
			a.Say("%v", err) // One wrong ID should not stop the command for the other jobs.
			failure = exitStatus(1)
			continue
		} else if err != nil {
			return err
		}
		jobs = append(jobs, j)
		if hadEnded := j.State == job.Succeeded || j.State == job.Failed; hadEnded && j.Tasks.Cancelled == 0 {
			a.Say("job %s had already %s", j.ID, j.State)
		}
	}
	return errors.Join(a.Result(jobs, func() {}), failure)
}
