package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/job"
)

func (a *app) cancel() *cobra.Command {
	return a.controlling(&cobra.Command{
		Use:   "cancel ID...",
		Short: "Cancel jobs",
		Long:  "Cancel jobs. Their tasks get SIGTERM, then SIGKILL. A site that is out of reach is told when it is back.",
	}, (*api.Client).Cancel)
}

func (a *app) release() *cobra.Command {
	return a.controlling(&cobra.Command{
		Use:   "release ID...",
		Short: "Let jobs run that a restore has held",
		Long:  "Let no-rerun jobs run that `forage restore` has held. Do so once you know that they did not run after the backup.",
	}, (*api.Client).Release)
}

func (a *app) retry() *cobra.Command {
	return a.controlling(&cobra.Command{
		Use:   "retry ID...",
		Short: "Run again what failed or was cancelled",
		Long: `Run again the tasks of a job, or the steps of a workflow, that failed or were cancelled. What succeeded is
kept, and what was cancelled because it awaited them goes on too. A task with a checkpoint resumes from it.`,
	}, (*api.Client).Retry)
}

// controlling is a command that does one thing to each of several jobs.
func (a *app) controlling(command *cobra.Command, do func(*api.Client, context.Context, job.ID) (api.Job, error)) *cobra.Command {
	command.Args = someJobs
	return a.reporting(command, func(ctx context.Context, args []string) error {
		var failure error
		client, jobs := a.client(), []api.Job{}
		for _, id := range args {
			j, err := do(client, ctx, job.ID(id))
			if isRefusal(err) {
				a.Say("%v", err) // one wrong ID should not keep it from the other jobs
				failure = exitStatus(1)
				continue
			} else if err != nil {
				return err
			}
			if jobs = append(jobs, j); j.State == job.Succeeded || j.State == job.Failed {
				a.Say("job %s had already %s", j.ID, j.State)
			}
		}
		return errors.Join(a.Result(jobs, func() {}), failure)
	})
}
