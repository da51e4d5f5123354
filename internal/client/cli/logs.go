package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/internal/client/console"
	"forage/job"
)

// noTask is the value of --task when the flag is not given.
const noTask = -1

func (a *app) logs() *cobra.Command {
	var follow bool
	task := noTask
	command := &cobra.Command{
		Use:   "logs ID",
		Short: "Print a job's output",
		Long: "Print a job's standard output and standard error, from whichever site runs it.\n" +
			"An array's tasks are shown in order.",
		Args: oneJob,
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the job ends")
	command.Flags().Var(console.CountFlag(&task, 0), "task", "only the array task of this index")
	return a.command(command, func(ctx context.Context, args []string) error {
		client := a.client()
		details, err := details(ctx, client, job.ID(args[0]), task, false)
		if err != nil {
			return err
		}
		if details.IsWorkflow {
			return console.Usage("job %s is a workflow; name one of the steps that `forage show %[1]s` lists, as in %[1]s.NAME",
				details.ID)
		}
		tasks := details.Spec.Array
		if task != noTask {
			tasks = job.Array{{First: task, Last: task, Step: 1}}
		}
		if len(details.Attempts) == 0 && !follow {
			a.Say("job %s is %s, and has printed nothing", details.ID, details.State)
			return nil
		}
		return a.copyLogs(ctx, client, details.ID, tasks, follow)
	})
}

// copyLogs shows both streams of each task in turn.
func (a *app) copyLogs(ctx context.Context, client *api.Client, id job.ID, tasks job.Array, follow bool) error {
	lastBegun := -1 // the highest index that is known to have had an attempt
	for position := range tasks.Count() {
		task := tasks.Index(position)
		if position > 0 && position%100 == 0 && task > lastBegun {
			// Tasks get their first attempts in order. If this one has had none, the rest have nothing to show either.
			switch rest, err := client.Brief(ctx, id, task); {
			case len(rest.Attempts) > 0:
				lastBegun = rest.Attempts[len(rest.Attempts)-1].Task
			case err == nil && (!follow || rest.State.Ended()):
				return nil
			}
		}
		both, ctx := errgroup.WithContext(ctx)
		copyTo := func(w io.Writer, request api.LogRequest) {
			request.Job, request.Task, request.Follow = id, task, follow
			both.Go(func() error { return client.Log(ctx, request, w) })
		}
		copyTo(a.Stdout, api.LogRequest{Stream: job.Stdout})
		copyTo(a.Stderr, api.LogRequest{Stream: job.Stderr, OnRerun: func(attempt int, site string) {
			a.Say("attempt %d begins at %s; `forage show %s` says what became of the last", attempt, site, id)
		}})
		if err := both.Wait(); err != nil {
			return err
		}
	}
	return nil
}
