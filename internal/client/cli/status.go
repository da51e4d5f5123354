package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) status() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the site's health, queue and flows",
		Long:  "Show the site's health, its queue, and the tasks that run between it and each other site.\nThe exit status is 1 if it has a problem.",
	}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		status, err := a.client().Status(ctx)
		if err != nil {
			return err
		}
		err = result(a, status, func() {
			fields := a.table()
			fields.field("peer", "version "+status.Version+", up for "+roughly(time.Since(status.StartedAt)))
			for _, problem := range status.Problems {
				fields.field("problem", problem)
			}
			fields.field("open jobs", strconv.Itoa(status.OpenJobs))
			fields.field("own tasks", fmt.Sprintf("%d waiting, %d running here", status.WaitingTasks, status.OwnTasks))
			fields.print()
			if len(status.Flows) == 0 {
				return
			}
			fmt.Fprintln(a.stdout)
			rows := a.table("SITE", "ITS TASKS HERE", "OURS THERE", "ITS TICKETS", "OUR TICKETS")
			for _, f := range status.Flows {
				rows.row(f.Site, strconv.Itoa(f.Lent), strconv.Itoa(f.Borrowed), strconv.Itoa(f.TicketsHere), strconv.Itoa(f.TicketsThere))
			}
			rows.print()
		})
		if err == nil && len(status.Problems) > 0 {
			return exitStatus(1)
		}
		return err
	})
}
