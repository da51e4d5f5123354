package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/job"
)

func (a *app) show() *cobra.Command {
	task := noTask
	command := &cobra.Command{Use: "show ID", Short: "Show a job's record and history", Args: oneJob}
	command.Flags().Var(console.CountFlag(&task, 0), "task", "show the history of the array task of this index")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		details, err := details(ctx, a.client(), job.ID(args[0]), task, a.JSON)
		if err != nil {
			return err
		}
		return a.Result(details, func() {
			fields := a.Table()
			fields.Field("Job", string(details.ID))
			fields.Field("Name", details.Name)
			fields.Field("Owner", details.Owner)
			fields.Field("State", strings.TrimPrefix(describeState(&details.Job), "is "))
			fields.Field("Workflow", string(details.Workflow))
			if !details.IsWorkflow {
				describeSpec(fields, &details.Spec)
			}
			fields.Field("Warning", details.Warning)
			if details.KeptUntil != nil {
				fields.Field("Kept until", details.KeptUntil.Local().Format(time.DateTime))
			}
			fields.Print()
			fmt.Fprintln(a.Stdout)
			switch {
			case details.IsWorkflow:
				a.printSteps(details.ID, details.Steps)
			case len(details.Spec.Array) > 0 && task == noTask:
				a.printTasks(&details)
			default:
				a.printHistory(&details)
			}
		})
	})
}

// details gets a job's details, for one task if --task was given. Only the whole spec has the rows of a sweep.
func details(ctx context.Context, client *api.Client, id job.ID, task int, wholeSpec bool) (api.Details, error) {
	page, one := client.Brief, client.TaskBrief
	if wholeSpec {
		page, one = client.Details, client.TaskDetails
	}
	if task == noTask {
		return page(ctx, id, 0)
	}
	return one(ctx, id, task)
}

func (a *app) printHistory(details *api.Details) {
	rows := a.Table("TIME", "EVENT", "ATTEMPT", "SITE", "DETAIL")
	for _, event := range details.Events {
		attempt := ""
		if event.Attempt > 0 {
			attempt = strconv.Itoa(event.Attempt)
		}
		rows.Row(event.Time.Local().Format(time.DateTime+".000"), event.Event, attempt, event.Site, event.Detail)
	}
	rows.Print()
	for _, attempt := range details.Attempts {
		a.Warn(attempt.Warnings)
		if attempt.Left {
			a.Say("the outputs (%s) stay at %s as %s", job.FormatBytes(attempt.OutputBytes), attempt.Site, attempt.Outputs)
		}
		if attempt.Checkpoint != "" {
			a.Say("its last checkpoint is %s", attempt.Checkpoint)
		}
	}
}

func (a *app) printTasks(details *api.Details) {
	rows := a.Table("TASK", "ATTEMPT", "SITE", "PHASE", "TIME", "EXIT", "REASON")
	for _, attempt := range details.Attempts {
		exit, until := "", time.Now()
		if attempt.ExitCode != nil {
			exit = strconv.Itoa(*attempt.ExitCode)
		}
		if attempt.EndedAt != nil {
			until = *attempt.EndedAt
		}
		rows.Row(strconv.Itoa(attempt.Task), strconv.Itoa(attempt.Number), attempt.Site, attempt.Phase,
			roughly(until.Sub(attempt.BoundAt)), exit, attempt.Reason)
	}
	rows.Print()
	if details.Warning != "" {
		a.Warn(warningsOf(details)[1:])
	}
	if details.NextTask != nil {
		a.Say("tasks from %d on are left out; --task shows any one", *details.NextTask)
	}
}
