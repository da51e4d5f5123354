package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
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
			a.printVerdicts(explanation.Sites)
			if explanation.IsWorkflow && !explanation.State.Ended() {
				a.Say("`forage show %s` draws its steps, and `forage why %[1]s.NAME` says why one waits", explanation.ID)
			}
		})
	})
}

func (a *app) printVerdicts(verdicts []api.Verdict) {
	if len(verdicts) == 0 {
		return
	}
	fmt.Fprintln(a.Stdout)
	rows := a.Table("SITE", "STATUS", "DETAIL")
	for _, v := range verdicts {
		if v.FetchBytes > 0 {
			fetch := max(time.Duration(v.FetchSeconds*float64(time.Second)), time.Second)
			v.Detail += fmt.Sprintf("; it lacks %s of the inputs, about %s to bring", job.FormatBytes(v.FetchBytes), roughly(fetch))
		}
		rows.Row(v.Site, v.Status, v.Detail)
	}
	rows.Print()
}
