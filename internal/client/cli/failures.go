package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"forage/api"
	"forage/internal/words"
	"forage/job"
)

// showFailed prints a job's failed tasks, in groups that have failed alike.
func (a *app) showFailed(ctx context.Context, id job.ID) error {
	failures, err := a.client().Failures(ctx, id)
	if err != nil {
		return err
	}
	return a.Result(failures, func() {
		if len(failures.Groups) == 0 {
			a.Say("no task has failed by itself; job %s %s", failures.ID, describeState(&failures.Job))
		}
		a.printFailures(&failures)
	})
}

// causesFirst moves the tasks that were only stopped, like the rest of a gang, behind those that have failed by themselves.
func causesFirst(groups []api.Failure) []api.Failure {
	var causes, stopped []api.Failure
	for _, group := range groups {
		if group.First.Cause == job.CauseRecalled {
			stopped = append(stopped, group)
		} else {
			causes = append(causes, group)
		}
	}
	return append(causes, stopped...)
}

func (a *app) printFailures(failures *api.Failures) {
	failures.Groups = causesFirst(failures.Groups)
	for i := range failures.Groups {
		if i > 0 {
			fmt.Fprintln(a.Stdout)
		}
		group, fields := &failures.Groups[i], a.Table()
		fields.Field("Step", group.StepName)
		fields.Field("Failed", words.Count(group.Count, "task")+": "+describeTasks(group))
		fields.Field("Reason", describeFailure(group))
		fields.Field("Last line", group.LastLine)
		name, task := strconv.FormatInt(failures.Number, 10), ""
		if failures.Home != "" {
			name = string(failures.ID)
		}
		if failures.Tasks.Total > 1 && !failures.IsWorkflow || group.First.Task > 0 {
			task = " --task " + strconv.Itoa(group.First.Task)
		}
		fields.Field("Log",
			fmt.Sprintf("forage logs %s%s (at %s)", cmp.Or(string(group.Step), name), task, describePlace(&group.First)))
		fields.Print()
	}
	if failures.OtherTasks > 0 && len(failures.Groups) > 0 {
		a.Say("%s failed in other ways", words.Count(failures.OtherTasks, "more task"))
	}
}

// describeTasks lists as many of a group's indexes as fit on a few lines.
func describeTasks(group *api.Failure) string {
	const mostBytes = 300
	switch {
	case len(group.Tasks) > mostBytes:
		return group.Tasks[:strings.LastIndex(group.Tasks[:mostBytes], ",")] + " and more, which --json lists"
	case group.Unlisted > 0:
		return fmt.Sprintf("%s and %d more", group.Tasks, group.Unlisted)
	}
	return group.Tasks
}

func describeFailure(group *api.Failure) string {
	if group.ExitCode == nil {
		return group.Reason
	}
	return strings.TrimSuffix(fmt.Sprintf("exit code %d: %s", *group.ExitCode, group.Reason), ": ")
}

func describePlace(attempt *api.Attempt) string {
	if attempt.Node == "" {
		return attempt.Site
	}
	return attempt.Site + ", on " + attempt.Node
}
