package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"forage/api"
	"forage/internal/words"

	"github.com/spf13/cobra"
)

func (a *app) status() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the site's health, its queue and its work with other sites",
		Long: "Show the site's health, its queue, and the tasks that run between it and each other site.\n" +
			"The exit status is 1 if it has a problem.",
	}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		status, err := a.client().Status(ctx)
		if err != nil {
			return err
		}
		err = a.Result(status, func() {
			fields := a.Table()
			fields.Field("peer", "version "+status.Version+", up for "+roughly(time.Since(status.StartedAt)))
			for _, problem := range status.Problems {
				fields.Field("problem", problem)
			}
			for _, warning := range status.Warnings {
				fields.Field("warning", warning)
			}
			fields.Field("not lending", status.NotLending)
			for _, news := range status.News {
				fields.Field("members", news)
			}
			for _, machine := range status.SetAside {
				fields.Field("set aside", describeSetAside(machine))
			}
			fields.Field("open jobs", strconv.Itoa(status.OpenJobs))
			fields.Field("own tasks", fmt.Sprintf("%d waiting, %d running here", status.WaitingTasks, status.OwnTasks))
			fields.Print()
			if len(status.Flows) == 0 {
				return
			}
			fmt.Fprintln(a.Stdout)
			rows := a.Table("SITE", "ITS TASKS HERE", "OURS THERE", "ITS TICKETS", "OUR TICKETS")
			for _, f := range status.Flows {
				rows.Row(f.Site, strconv.Itoa(f.Lent), strconv.Itoa(f.Borrowed), strconv.Itoa(f.TicketsHere), strconv.Itoa(f.TicketsThere))
			}
			rows.Print()
		})
		if err == nil && len(status.Problems) > 0 {
			return exitStatus(1)
		}
		return err
	})
}

func describeSetAside(machine api.SetAside) string {
	whose, trial := "", "with the next task"
	if machine.OneUser {
		whose = " for one user's tasks"
	}
	if machine.Gone {
		trial = "if it joins again"
	} else if rest := time.Until(machine.TrialAt); rest >= time.Second {
		trial = "in " + roughly(rest)
	}
	return fmt.Sprintf("%s%s, after %s; it is tried again %s: %s",
		machine.Machine, whose, words.Count(machine.Failures, "failure"), trial, machine.Reason)
}
