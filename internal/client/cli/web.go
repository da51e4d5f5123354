package cli

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/peer/web"
)

func (a *app) web() *cobra.Command {
	command := &cobra.Command{
		Use:   "web",
		Short: "Print a link that signs you in to the dashboard",
		Long: "Print a link that signs you in to the site's dashboard. It works once, within ten minutes.\n" +
			"With --via the dashboard is served on this machine, until Ctrl-C.",
		Example: "  xdg-open \"$(forage web)\"\n  forage web --via login.example.org",
	}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		if a.tunnel != nil {
			return a.webHere(ctx)
		}
		link, err := a.client().SignIn(ctx)
		if err != nil {
			return err
		}
		return a.printLink(link, "from another machine, use `forage web --via HOST` there")
	})
}

func (a *app) printLink(link api.Link, note string) error {
	return a.Result(link, func() {
		fmt.Fprintln(a.Stdout, link.URL)
		a.Say("the link signs one browser in as you, within %s; %s", roughly(time.Until(link.ExpiresAt)), note)
	})
}

// webHere serves the dashboard on this machine, through the tunnel of --via. So no port has to be forwarded, and the
// peer needs none open.
func (a *app) webHere(ctx context.Context) error {
	peer, err := a.client().Peer(ctx)
	if err != nil {
		return err
	}
	pages, err := web.Open(ctx, "127.0.0.1:0", "", slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	link := pages.SignIn(peer.User, web.Through(a.tunnel.Dial))
	if err := a.printLink(link, "the dashboard lasts until Ctrl-C"); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
