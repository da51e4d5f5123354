package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"forage/internal/client/userfiles"
	"forage/internal/words"
	"forage/job"
)

func (a *app) fetch() *cobra.Command {
	var to string
	command := &cobra.Command{
		Use:   "fetch ID",
		Short: "Write a job's outputs",
		Long: "Write a job's outputs into a folder, replacing files of the same name. For an array, each task that has\n" +
			"ended gets a subfolder named by its index. For a workflow, each step gets one named after it. Outputs\n" +
			"that were left at a lender are downloaded from there.",
		Args: oneJob,
	}
	command.Flags().StringVar(&to, "to", "",
		"the `folder` that gets the outputs (default: a batch script's submit folder, else the current one)")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		fetched, err := userfiles.Fetcher{Client: a.client(), Dir: to, Meter: a.meter}.Fetch(ctx, job.ID(args[0]))
		if err != nil {
			return err
		}
		j := &fetched.Job
		if !j.State.Ended() && j.Tasks.Succeeded+j.Tasks.Failed+len(fetched.Folders) == 0 {
			return fmt.Errorf("job %s %s and has no result yet; run `forage wait %s` first", j.ID, describeState(j), j.ID)
		}
		return a.Result(fetched, func() {
			a.Warn(fetched.Warnings)
			a.sayReturning(j)
			switch {
			case !fetched.Declared:
				a.Say("job %s has no --output, so there are no files; `forage logs %s` shows what it printed", j.ID, j.ID)
			case j.State != job.Succeeded:
				a.Say("wrote the outputs of %s; job %s %s", words.Count(len(fetched.Folders), "task"), j.ID, describeState(j))
			}
		})
	})
}
