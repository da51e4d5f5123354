package cli

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/clock"
	"forage/internal/words"
	"forage/job"
)

func (a *app) why() *cobra.Command {
	command := &cobra.Command{Use: "why ID", Short: "Say why a job waits, site by site", Args: oneJob}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		explanation, err := a.client().Why(ctx, job.ID(args[0]))
		if err != nil {
			return err
		}
		return a.Result(explanation, func() {
			fmt.Fprintln(a.Stdout, console.Printable(fmt.Sprintf("job %s %s", explanation.ID, describeState(&explanation.Job))))
			a.printProspect(&explanation)
			a.printVerdicts(explanation.Sites)
			if explanation.IsWorkflow && !explanation.State.Ended() {
				a.Say("`forage show %s` draws its steps, and `forage why %[1]s.NAME` says why one waits", explanation.ID)
			}
		})
	})
}

func (a *app) printProspect(explanation *api.Explanation) {
	if place := explanation.Place; place != nil {
		text := fmt.Sprintf("it has place %d among your waiting jobs", place.Position)
		if place.TasksAhead > 0 {
			text += ", behind " + words.Count(place.TasksAhead, "task")
		}
		if place.OthersTasks > 0 {
			text += fmt.Sprintf("; other users here take turns with you, and have %s waiting", words.Count(place.OthersTasks, "task"))
		}
		fmt.Fprintln(a.Stdout, text)
	}
	if start := explanation.EstimatedStart; start != nil && explanation.Place != nil {
		fmt.Fprintf(a.Stdout, "estimated start: in %s, at %s, going by time limits and by the tasks that have ended\n",
			roughly(max(time.Until(*start), time.Second)), start.Local().Format("Mon 15:04"))
	}
}

func (a *app) printVerdicts(verdicts []api.Verdict) {
	if len(verdicts) == 0 {
		return
	}
	fmt.Fprintln(a.Stdout)
	rows := a.Table("SITE", "STATUS", "DETAIL")
	for _, v := range verdicts {
		if v.FetchBytes > 0 {
			fetch := max(seconds(v.FetchSeconds), time.Second)
			v.Detail += fmt.Sprintf("; it lacks %s of the inputs, about %s to bring", job.FormatBytes(v.FetchBytes), roughly(fetch))
		}
		rows.Row(v.Site, v.Status, v.Detail)
	}
	rows.Print()
}

// tellRefusals says when a batch system refuses a job that the user waits for, until stop is called. Such a job may otherwise
// wait for ever in silence.
func (a *app) tellRefusals(ctx context.Context, client *api.Client, id job.ID) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		told, pauses := map[string]bool{}, clock.Backoff{First: 2 * time.Second, Max: 30 * time.Second}
		for clock.Sleep(ctx, pauses.Next()) {
			why, _ := client.Why(ctx, id) // whatever waits for the job reports a peer that is away
			for _, verdict := range why.Sites {
				if verdict.Code == "batch_refused" && !told[verdict.Site] {
					told[verdict.Site] = true
					a.Say("warning: job %s cannot start at %s: %s", id, verdict.Site, verdict.Detail)
				}
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}
