package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

func (a *app) show() *cobra.Command {
	task, failed := noTask, false
	command := &cobra.Command{Use: "show ID", Short: "Show a job's record and history", Args: oneJob}
	command.Flags().Var(console.CountFlag(&task, 0), "task", "show the history of the array task of this index")
	command.Flags().BoolVar(&failed, "failed", false, "show only the failed tasks, grouped by reason")
	command.MarkFlagsMutuallyExclusive("task", "failed")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if failed && task != noTask {
			return console.Usage("--failed is about a whole job; name that, and not one of its tasks")
		} else if failed {
			return a.showFailed(ctx, job.ID(args[0]))
		}
		details, err := details(ctx, a.client(), job.ID(args[0]), task, a.JSON)
		if err != nil {
			return err
		}
		return a.Result(details, func() {
			a.printRecord(&details)
			fmt.Fprintln(a.Stdout)
			switch {
			case details.IsWorkflow:
				a.printSteps(details.ID, details.Steps)
			case len(details.Spec.Array) > 0 && task == noTask:
				a.printTasks(ctx, &details)
			default:
				a.printHistory(&details)
			}
			a.sayReturning(&details.Job)
		})
	})
}

func (a *app) printRecord(details *api.Details) {
	fields, number := a.Table(), strconv.FormatInt(details.Number, 10)
	fields.Field("Job", string(details.ID))
	if details.Home != "" {
		number = "NUMBER"
		fields.Field("Home", details.Home)
	} else {
		fields.Field("Number", number)
	}
	fields.Field("Name", details.Name)
	fields.Field("Owner", details.Owner)
	fields.Field("State", strings.TrimPrefix(describeState(&details.Job), "is "))
	fields.Field("Workflow", string(details.Workflow))
	if !details.IsWorkflow {
		spec, ofTask := details.Spec, number
		if spec.Numbers() > 1 {
			ofTask = "NUMBER"
		}
		for _, log := range [...]*string{&spec.Stdout, &spec.Stderr} {
			*log = draft.ShowLog(strings.ReplaceAll(*log, "{job}", string(details.ID)), number, ofTask)
		}
		describeSpec(fields, &spec)
	}
	for _, warning := range details.Spec.Warnings {
		fields.Field("At submit", warning)
	}
	fields.Field("Warning", details.Warning)
	if details.KeptUntil != nil {
		fields.Field("Kept until", details.KeptUntil.Local().Format(time.DateTime))
	}
	fields.Print()
}

// inUsersWords names a phase or an event. The API's word for the first phase is the scheduler's.
func inUsersWords(phase string) string {
	if phase == job.PhaseBound.String() {
		return "sent"
	}
	return phase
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
		rows.Row(event.Time.Local().Format(time.DateTime+".000"), inUsersWords(event.Event), attempt, event.Site, event.Detail)
	}
	rows.Print()
	for _, attempt := range details.Attempts {
		if attempt.PeakMemory > 0 {
			fmt.Fprintln(a.Stdout, console.Printable(fmt.Sprintf("attempt %d ran for %s on %s, "+
				"and used %s of its %s of memory, %s of CPU time and %s of disk",
				attempt.Number, formatSeconds(attempt.RunSeconds), attempt.Node, job.FormatBytes(attempt.PeakMemory),
				job.FormatBytes(attempt.Asked.Memory), formatSeconds(attempt.CPUSeconds), job.FormatBytes(attempt.PeakDisk))))
		}
		a.Warn(attempt.Warnings)
		if attempt.Left {
			a.Say("the outputs (%s) stay at %s as %s", job.FormatBytes(attempt.OutputBytes), attempt.Site, attempt.Outputs)
		}
		if attempt.Checkpoint != "" {
			a.Say("its last checkpoint is %s", attempt.Checkpoint)
		}
	}
}

func (a *app) printTasks(ctx context.Context, details *api.Details) {
	rows := a.Table("TASK", "ATTEMPT", "SITE", "PHASE", "TIME", "EXIT", "MEMORY", "REASON")
	for _, attempt := range details.Attempts {
		exit, ran, memory := "", "", ""
		if attempt.ExitCode != nil {
			exit = strconv.Itoa(*attempt.ExitCode)
		}
		if attempt.StartedAt != nil {
			ran = roughly(cmp.Or(attempt.EndedAt, new(time.Now())).Sub(*attempt.StartedAt))
		}
		if attempt.PeakMemory > 0 {
			memory = job.FormatBytes(attempt.PeakMemory)
		}
		rows.Row(strconv.Itoa(attempt.Task), strconv.Itoa(attempt.Number), attempt.Site, inUsersWords(attempt.Phase),
			ran, exit, memory, attempt.Reason)
	}
	rows.Print()
	if details.Tasks.Failed > 0 {
		if failures, err := a.client().Failures(ctx, details.ID); err == nil {
			fmt.Fprintln(a.Stdout)
			a.printFailures(&failures)
		}
	}
	if details.Warning != "" {
		a.Warn(warningsOf(details)[1:])
	}
	if details.NextTask != nil {
		a.Say("tasks from %d on are left out; --task shows any one", *details.NextTask)
	}
}
