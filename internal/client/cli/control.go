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
		Short: "Let jobs run that a restore has put on hold",
		Long: "`forage restore` puts jobs marked --no-rerun on hold, because they may have run after the backup was\n" +
			"made. Release them once you know that they did not.",
	}, (*api.Client).Release)
}

func (a *app) retry() *cobra.Command {
	return a.controlling(&cobra.Command{
		Use:   "retry ID...",
		Short: "Run again what failed or was cancelled",
		Long: `Run a job's tasks, or a workflow's steps, again if they failed or were cancelled. Results that succeeded
are kept. Steps that were cancelled because they depended on a failed step run too. A task with a
checkpoint resumes from it.`,
	}, (*api.Client).Retry)
}

// jobChange is a method of the client that changes one job.
type jobChange func(*api.Client, context.Context, job.ID) (api.Job, error)

// controlling makes a command that does one thing to each of several jobs.
func (a *app) controlling(command *cobra.Command, do jobChange) *cobra.Command {
	command.Args = someJobs
	return a.reporting(command, func(ctx context.Context, args []string) error {
		var failure error
		client, jobs := a.client(), []api.Job{}
		for _, id := range args {
			j, err := do(client, ctx, job.ID(id))
			if isRefusal(err) {
				a.Say("%v", err) // One wrong ID should not stop the command for the other jobs.
				failure = exitStatus(1)
				continue
			} else if err != nil {
				return err
			}
			jobs = append(jobs, j)
			if j.State == job.Succeeded || j.State == job.Failed {
				a.Say("job %s had already %s", j.ID, j.State)
			}
		}
		return errors.Join(a.Result(jobs, func() {}), failure)
	})
}
