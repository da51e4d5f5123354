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
		Long:  "Wait for jobs to end, even if the peer restarts meanwhile. The exit status is 0 if all succeeded, else 1.",
		Args:  someJobs,
	}
	command.Flags().Var(console.TimeFlag(&timeout), "timeout", "give up after this long, like 10m; the jobs go on")
	command.Flags().BoolVar(&lines, "progress", false,
		"print a line whenever the count of tasks at a site changes, instead of progress bars")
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
			stop, stopTelling := a.showProgress(ctx, id, lines), a.tellRefusals(ctx, client, id)
			jobs[i], err = client.Wait(ctx, id)
			stopTelling()
			stop()
			if errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("timed out after %s: job %s has not ended; it goes on, and `forage why %s` says where it stands",
					job.FormatDuration(timeout), id, id)
			} else if err != nil {
				return err
			}
			a.sayWarnings(ctx, client, &jobs[i])
			if jobs[i].State != job.Succeeded {
				a.Say("job %s %s", jobs[i].ID, describeEnd(&jobs[i]))
				a.sayReturning(&jobs[i])
				failure = exitStatus(1)
			}
		}
		return errors.Join(a.Result(jobs, func() {}), failure)
	})
}

// sayWarnings prints those of a job that has ended. The job's own record has only the first.
func (a *app) sayWarnings(ctx context.Context, client *api.Client, j *api.Job) {
	if j.Warning == "" {
		return
	}
	all := []string{j.Warning}
	if details, err := client.Brief(ctx, j.ID, 0); err == nil {
		all = warningsOf(&details)
	}
	for _, warning := range all {
		a.Say("warning: job %s: %s", j.ID, warning)
	}
}

// warningsOf lists the different warnings of the results in a page of details, as far as they fit on a screen.
func warningsOf(details *api.Details) []string {
	const mostShown = 20
	all, seen := []string{details.Warning}, map[string]bool{details.Warning: true}
	for _, attempt := range details.Attempts {
		for _, warning := range attempt.Warnings {
			if attempt.Final && !seen[warning] {
				all, seen[warning] = append(all, warning), true
			}
		}
	}
	if len(all) > mostShown {
		more := fmt.Sprintf("and %d more; `forage show %s --json` has each task's", len(all)-mostShown, details.ID)
		all = append(all[:mostShown], more)
	}
	return all
}

// findJobs resolves the arguments to IDs before any waiting begins. A wrong ID or directory is then reported at
// once, and not after hours of waiting for earlier jobs, by when "last" might also mean another job. If the peer is
// not running, the arguments are returned as they are.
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
