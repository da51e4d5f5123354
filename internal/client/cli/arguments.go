package cli

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/submit"
	"forage/internal/site/sitedir"
	"forage/job"
)

var (
	oneJob   = cobra.MatchAll(console.Arguments(`a job's ID, or "last"`, 1, 1), checkIDs)
	someJobs = cobra.MatchAll(console.Arguments(`a job's ID, or "last"`, 1, console.Unlimited), checkIDs)
)

func checkIDs(_ *cobra.Command, ids []string) error { return submit.CheckIDs(ids) }

// completeJob offers the IDs of the latest jobs to the shell's completion. It never opens the tunnel of --via, and
// gives up after a second.
func (a *app) completeJob(command *cobra.Command, _ []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), time.Second)
	defer cancel()
	a.Dir, _ = sitedir.FindDir(a.DirFlag)
	jobs, _ := a.client().Jobs(ctx, api.Filter{Search: typed, Limit: 30})
	for _, j := range jobs {
		if strings.HasPrefix(string(j.ID), typed) {
			ids = append(ids, cobra.CompletionWithDesc(string(j.ID), console.Printable(j.Name)+", "+string(j.State)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// lastIndex asks for a job's details without its attempts.
const lastIndex = math.MaxInt32

// slurmTask matches Slurm's name for a task of an array, as in the log slurm-57_3.out.
var slurmTask = draft.Pattern(`^([0-9a-z]+)_(\d+)$`)

// takeTask moves the index in a first argument like 57_3 to --task, for a command that is about one task.
func takeTask(command *cobra.Command, args []string) error {
	flag := command.Flags().Lookup("task")
	if flag == nil || flag.Value.Type() != "N" || len(args) == 0 {
		return nil
	}
	match := slurmTask().FindStringSubmatch(args[0])
	if match == nil {
		return nil
	} else if flag.Changed {
		return console.Usage("%s names a task already; leave out --task", args[0])
	}
	args[0] = match[1]
	return command.Flags().Set("task", match[2])
}

func tasksFlag(tasks *job.Array) pflag.Value {
	return console.ParsedFlag(tasks, func(text string) (job.Array, error) {
		given, _, err := draft.Indexes(text)
		if err == nil && len(*tasks) > 0 {
			given, _, err = draft.Indexes(tasks.String() + "," + text)
		}
		return given, err
	}, "indexes")
}

// withTasks returns the job and the tasks that an argument like 57_3 names. For any other, the tasks are those of --task.
func withTasks(name job.ID, ofFlag job.Array) (job.ID, job.Array, error) {
	match := slurmTask().FindStringSubmatch(string(name))
	if match == nil {
		return name, ofFlag, nil
	} else if ofFlag != nil {
		return "", nil, console.Usage("%s names a task already; leave out --task", name)
	}
	tasks, err := job.ParseArray(match[2])
	return job.ID(match[1]), tasks, err
}
