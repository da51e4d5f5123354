package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/job"
)

func (a *app) wait() *cobra.Command {
	var timeout time.Duration
	var lines bool
	command := &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait for jobs to end",
		Long:  "Wait for jobs to end, through any restart of the peer. The exit status is 0 if all succeeded, else 1.",
		Args:  someJobs,
	}
	command.Flags().Var(console.TimeFlag(&timeout), "timeout", "give up after this long, like 10m; the jobs go on")
	command.Flags().BoolVar(&lines, "progress", false, "print each site's part as it changes; a terminal gets bars without this")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		client := a.client()
		ids, err := a.findJobs(ctx, client, args)
		if err != nil {
			return err
		}
		var failure error
		jobs := make([]api.Job, len(ids))
		for i, id := range ids {
			stop := a.showProgress(ctx, id, lines)
			jobs[i], err = client.Wait(ctx, id)
			if stop(); errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("timed out after %s: job %s has not ended; it goes on, and `forage why %s` says where it stands", job.FormatDuration(timeout), id, id)
			} else if err != nil {
				return err
			}
			if jobs[i].Warning != "" {
				a.Say("warning: job %s: %s", jobs[i].ID, jobs[i].Warning)
			}
			if jobs[i].State != job.Succeeded {
				a.Say("job %s %s", jobs[i].ID, describeState(&jobs[i]))
				failure = exitStatus(1)
			}
		}
		return errors.Join(a.Result(jobs, func() {}), failure)
	})
}

// findJobs finds a wrong ID or directory now, and not after hours of waiting for the jobs before it.
// By then "last" might be another job, too. Names stay as they are while the peer is away.
func (a *app) findJobs(ctx context.Context, client *api.Client, names []string) ([]job.ID, error) {
	ids := make([]job.ID, len(names))
	for i, name := range names {
		ids[i] = job.ID(name)
	}
	for i, id := range ids {
		j, err := client.Job(ctx, id)
		switch {
		case errors.Is(err, api.ErrUnreachable) && !a.holdsSite():
			return nil, a.explain(err)
		case errors.Is(err, api.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded):
			return ids, nil
		case err != nil:
			return nil, err
		}
		ids[i] = j.ID
	}
	return ids, nil
}
