package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/words"
	"forage/job"
)

func (a *app) cancel() *cobra.Command {
	var all bool
	var order api.Cancellation
	command := &cobra.Command{
		Use:   "cancel ID...",
		Short: "Cancel jobs, or some of their tasks",
		Long: "Cancel jobs, or some of their tasks. Running tasks get SIGTERM, then SIGKILL, and the files that they have written\n" +
			"come back as any results do. A site that is out of reach is told when it is back.",
		Example: "  forage cancel 57 --task 3,10-19\n  forage cancel --all --discard",
	}
	command.Args = func(c *cobra.Command, args []string) error {
		if all && (len(args) > 0 || order.Tasks != nil) {
			return console.Usage("--all goes with no ID and no --task")
		} else if all {
			return nil
		}
		return someJobs(c, args)
	}
	command.Flags().Var(tasksFlag(&order.Tasks), "task", "only the array's tasks with these indexes, like 3,10-19")
	command.Flags().BoolVar(&all, "all", false, "all of your own jobs that have not ended")
	command.Flags().BoolVar(&order.Discard, "discard", false, "throw away the files of the tasks that are running")
	return a.reporting(command, func(ctx context.Context, names []string) (err error) {
		if all {
			if names, err = a.openJobs(ctx); err != nil {
				return err
			}
		}
		var returning []job.ID
		err = a.changeEach(ctx, names, func(client *api.Client, ctx context.Context, name job.ID) (api.Job, error) {
			id, tasks, err := withTasks(name, order.Tasks)
			if err != nil {
				return api.Job{}, err
			}
			j, err := client.CancelTasks(ctx, id, api.Cancellation{Tasks: tasks, Discard: order.Discard})
			if j.Returning > 0 && j.State.Ended() {
				returning = append(returning, j.ID)
			}
			return j, err
		})
		if len(returning) == 1 { // a script that cancels one job may look for its files next
			if j, err := a.client().Job(ctx, returning[0]); err == nil {
				a.awaitReturning(ctx, &j)
			}
		}
		return err
	})
}

// openJobs lists the user's own jobs that have not ended. The newest come first, so that none starts because a job that it
// awaits is cancelled.
func (a *app) openJobs(ctx context.Context) (ids []string, err error) {
	client := a.client()
	peer, err := client.Peer(ctx)
	var open []api.Job
	for _, state := range [...]job.State{job.Waiting, job.Running, job.Waiting} { // a job may change its state meanwhile
		if err != nil {
			return nil, err
		}
		var jobs []api.Job
		jobs, _, err = listJobs(ctx, client, api.Filter{Owner: peer.User, State: state}, 0)
		open = append(open, jobs...)
	}
	slices.SortFunc(open, func(a, b api.Job) int {
		return cmp.Or(int(b.Number-a.Number), b.SubmittedAt.Compare(a.SubmittedAt), cmp.Compare(a.ID, b.ID))
	})
	for _, j := range open {
		ids = append(ids, string(j.ID))
	}
	ids = slices.Compact(ids)
	a.Say("cancelling %s", words.Count(len(ids), "job"))
	return ids, err
}

// awaitReturning gives the cancelled tasks of an ended job a few seconds to return their files.
func (a *app) awaitReturning(ctx context.Context, j *api.Job) {
	ctx, cancel := context.WithTimeout(ctx, returningPatience)
	defer cancel()
	if after, err := a.client().Wait(ctx, j.ID); err == nil {
		*j = after
	}
	a.sayReturning(j)
}

// returningPatience is a little over the time that a task has between SIGTERM and SIGKILL.
const returningPatience = 5 * time.Second

func (a *app) sayReturning(j *api.Job) {
	if j.Returning > 0 {
		a.Say("the files of %s are still on their way; `forage show %s` says when they have come",
			words.Count(j.Returning, "cancelled task"), j.ID)
	}
}
