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
		Long: "Start no more tasks of other sites until `forage resume`, through any restart. Running tasks finish.",
	}
	command.Flags().BoolVar(&drain.All, "all", false, "start none of this site's own either; they are forwarded")
	command.Flags().BoolVar(&drain.Evict, "evict", false, "send other sites' running tasks back to their homes")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		return a.sayLending(a.client().Drain(ctx, drain))
	})
}

func (a *app) resume() *cobra.Command {
	return a.reporting(&cobra.Command{Use: "resume", Short: "End a drain"}, func(ctx context.Context, _ []string) error {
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
