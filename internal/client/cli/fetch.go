package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/remote"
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
			"that were left at a lender are downloaded from there. A job that names URLs for its outputs has them\n" +
			"written there again, with your credentials as they are now.",
		Args: oneJob,
	}
	command.Flags().StringVar(&to, "to", "",
		"the `folder|URL` that gets the outputs (default: the job's own folder or URLs, else the current folder)")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		fetcher, err := a.fetcherTo(a.client(), to)
		if err != nil {
			return err
		}
		fetched, err := fetcher.Fetch(ctx, job.ID(args[0]))
		if err != nil {
			return err
		}
		j := &fetched.Job
		if !j.State.Ended() && j.Tasks.Succeeded+j.Tasks.Failed+fetched.Tasks == 0 {
			return fmt.Errorf("job %s %s and has no result yet; run `forage wait %s` first", j.ID, describeState(j), j.ID)
		}
		return a.Result(fetched, func() {
			a.Warn(fetched.Warnings)
			a.sayReturning(j)
			switch {
			case !fetched.Declared:
				a.Say("job %s has no --output, so there are no files; `forage logs %s` shows what it printed", j.ID, j.ID)
			case j.State != job.Succeeded:
				a.Say("wrote the outputs of %s; job %s %s", words.Count(fetched.Tasks, "task"), j.ID, describeState(j))
			case to == "" && len(fetched.URLs) == 1:
				a.Say("wrote the outputs to %s", fetched.URLs[0])
			case to == "" && len(fetched.URLs) > 1:
				a.Say("wrote the outputs to %s and %s", fetched.URLs[0], words.Count(len(fetched.URLs)-1, "more URL"))
			}
		})
	})
}

// fetcherTo returns a fetcher for the value of --to, which is a folder, a URL or PATH=URL.
func (a *app) fetcherTo(client *api.Client, to string) (userfiles.Fetcher, error) {
	fetcher := userfiles.Fetcher{Client: client, Dir: draft.WithoutFileScheme(to), Meter: a.meter}
	if path, url, isURL := remote.CutURL(fetcher.Dir); isURL {
		target, err := remote.NewTarget(path, url)
		if err != nil {
			return fetcher, console.UsageError{Err: err}
		}
		fetcher.Dir, fetcher.Target = "", &target
	}
	return fetcher, nil
}
