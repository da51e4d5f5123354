package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/peer/web"
)

func (a *app) web() *cobra.Command {
	var allow []string
	command := &cobra.Command{
		Use:   "web",
		Short: "Print a link that signs you in to the dashboard",
		Long: "Print a link that signs you in to the site's dashboard. It works once, within ten minutes.\n" +
			"With --via the dashboard is served on this machine, until Ctrl-C.\n\n" +
			"The browser can look at jobs and their logs, and cancel, hold, release and retry them. With --allow downloads it\n" +
			"can also download output files, and with --allow resize it can retry tasks with other cores, memory, disk or time.\n" +
			"With --allow admin, an admin's browser can kill guests, ban, drain, and approve members.\n" +
			"It can never submit a job, or give one other files.",
		Example: "  xdg-open \"$(forage web)\"\n  forage web --allow downloads,resize\n  forage web --via login.example.org",
	}
	command.Flags().StringSliceVar(&allow, "allow", nil, "give the browser further `rights`: any of downloads, resize and admin")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		rights, err := api.ParseRights(strings.Join(allow, ","))
		if err != nil {
			return console.Usage("%v", err)
		}
		if a.tunnel != nil {
			return a.webHere(ctx, rights)
		}
		link, err := a.client().SignInAllowing(ctx, rights...)
		if err != nil {
			return err
		} else if len(link.Allows) < len(rights) {
			return errors.New("the peer is of a version that knows no --allow; restart it after the upgrade, or leave the flag out")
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
func (a *app) webHere(ctx context.Context, rights []api.Right) error {
	peer, err := a.client().Peer(ctx)
	if err != nil {
		return err
	}
	pages, err := web.Open(ctx, &web.Options{Address: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	link := pages.SignIn(web.Account{User: peer.User}, rights, web.Through(a.tunnel.Dial))
	if err := a.printLink(link, "the dashboard lasts until Ctrl-C"); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
