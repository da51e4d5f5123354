package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/job"
)

func (a *app) jobs() *cobra.Command {
	var filter api.Filter
	var limit int
	command := &cobra.Command{
		Use:   "jobs",
		Short: "List jobs, newest first",
		Long:  "List your jobs, newest first. The site's admin sees everyone's.",
	}
	command.Flags().Var(console.ParsedFlag(&filter.State, job.ParseState, "state"), "state",
		"only jobs that are waiting, running, succeeded, failed or cancelled")
	command.Flags().StringVar(&filter.Owner, "owner", "", "only this `user`'s jobs")
	command.Flags().StringVar(&filter.Search, "search", "",
		"only jobs with this `text` in their name, or at the start of their ID, or with this number")
	command.Flags().Var(console.CountFlag(&limit, 1), "limit", "list at most so many (default: 100, or all with --json)")
	command.Flags().StringVar((*string)(&filter.Before), "before", "", "only jobs older than the one with this `ID`")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		if limit == 0 && !a.JSON {
			limit = 100
		}
		client := a.client()
		jobs, more, err := listJobs(ctx, client, filter, limit)
		if err != nil {
			return err
		}
		if peer, _ := client.Peer(ctx); peer.Warning != "" {
			defer a.Warn([]string{peer.Warning})
		}
		return a.Result(jobs, func() {
			a.printJobs(jobs)
			if more {
				a.Say("there are older jobs; add --before %s, or raise --limit", jobs[len(jobs)-1].ID)
			}
		})
	})
}

// listJobs gathers up to limit jobs, or all of them if limit is 0, and reports whether there are more.
func listJobs(ctx context.Context, client *api.Client, filter api.Filter, limit int) (jobs []api.Job, more bool, err error) {
	jobs, filter.Limit = []api.Job{}, 1000
	if limit > 0 {
		filter.Limit = min(filter.Limit, limit+1)
	}
	for {
		page, err := client.Jobs(ctx, filter)
		jobs = append(jobs, page...)
		if limit > 0 && len(jobs) > limit {
			return jobs[:limit], true, nil
		}
		if err != nil || len(page) < filter.Limit {
			return jobs, false, err
		}
		filter.Before = page[len(page)-1].ID
	}
}

func (a *app) printJobs(jobs []api.Job) {
	rows := a.Table("ID", "NAME", "OWNER", "STATE", "SITE", "DONE", "EXIT", "AGE", "NUMBER")
	for _, j := range jobs {
		exit := ""
		if j.ExitCode != nil {
			exit = strconv.Itoa(*j.ExitCode)
		}
		done := fmt.Sprintf("%d/%d", j.Tasks.Succeeded+j.Tasks.Failed, j.Tasks.Total)
		state := string(j.State)
		if j.Held {
			state += " (held)"
		}
		rows.Row(string(j.ID), j.Name, j.Owner, state, j.Site, done, exit, roughly(time.Since(j.SubmittedAt)),
			numberOrHome(&j))
	}
	rows.Print()
}

// numberOrHome says where a job is kept if that is another site, since it then has no number here.
func numberOrHome(j *api.Job) string {
	if j.Home != "" {
		return "at " + j.Home
	}
	return strconv.FormatInt(j.Number, 10)
}
