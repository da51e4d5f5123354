package cli

import (
	"context"

	"github.com/spf13/cobra"

	"forage/api"
)

func (a *app) drain() *cobra.Command {
	var drain api.Drain
	command := &cobra.Command{
		Use: "drain", Short: "Start no more tasks of other sites",
		Long: "Stop starting other sites' tasks until `forage resume`. Running tasks finish. The site stays drained if\n" +
			"its peer restarts.",
	}
	command.Flags().BoolVar(&drain.All, "all", false, "stop starting this site's own tasks too; they go to other sites")
	command.Flags().BoolVar(&drain.Evict, "evict", false, "send other sites' running tasks back to their homes")
	command.Flags().StringVar(&drain.Reason, "reason", "", reasonHelp)
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		return a.sayLending(a.client().Drain(ctx, drain))
	})
}

func (a *app) resume() *cobra.Command {
	command := &cobra.Command{Use: "resume", Short: "Start tasks again after a drain"}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		return a.sayLending(a.client().Resume(ctx))
	})
}

func (a *app) sayLending(peer api.Peer, err error) error {
	if err != nil {
		return err
	}
	return a.Result(peer, func() {
		if peer.NotLending == "" {
			a.Say("site %s lends", peer.Name)
		} else {
			a.Say("site %s does not lend: %s", peer.Name, peer.NotLending)
		}
	})
}
