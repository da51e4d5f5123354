package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/site/setup"
	"forage/internal/words"
)

func (a *app) invite() *cobra.Command {
	var admin bool
	var withdrawn string
	uses, lasts := 1, 7*24*time.Hour
	command := &cobra.Command{
		Use:   "invite",
		Short: "Print an invitation for a new site",
		Long: "Print an invitation for one new site, or for several. Whoever has it can join, so send it privately.\n" +
			"This site's peer must be running when it is used.",
	}
	command.Flags().BoolVar(&admin, "admin", false, "let the new site invite others")
	command.Flags().Var(console.TimeFlag(&lasts), "expires", "how long the invitation is valid (default 7d)")
	command.Flags().Var(console.CountFlag(&uses, 1), "uses", "how many sites may join with it (default 1)")
	command.Flags().StringVar(&withdrawn, "withdraw", "", "print none, and let no further site use this `invitation`")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		const maxUses = 1000
		if command.Flags().Changed("withdraw") {
			return a.withdraw(withdrawn)
		} else if uses > maxUses {
			return console.Usage("an invitation admits at most %d sites; to add many machines to one site, see `forage worker token`",
				maxUses)
		}
		expires := time.Now().Add(lasts).Truncate(time.Second)
		token, err := setup.Invite(string(a.Dir), expires, admin, uses)
		if err != nil {
			return err
		}
		if _, err := a.client().Peer(ctx); errors.Is(err, api.ErrUnreachable) {
			a.Say("run %s before the invitation is used", a.howToStart())
		}
		return a.Result(struct {
			Invitation string    `json:"invitation"`
			Expires    time.Time `json:"expires"`
		}{token, expires}, func() { fmt.Fprintln(a.Stdout, token) })
	})
}

func (a *app) withdraw(invitation string) error {
	if err := setup.WithdrawInvitation(string(a.Dir), invitation); err != nil {
		return err
	}
	return a.Result(struct{}{}, func() { a.Say("the invitation is withdrawn; sites that have used it stay members") })
}

func (a *app) revoke() *cobra.Command {
	command := &cobra.Command{
		Use: "revoke SITE", Short: "End another site's membership, for good",
		Long: "End the membership of a site, given by name or ID. This cannot be undone. Its connections are closed and\n" +
			"its tasks at other sites are stopped. Other sites' tasks that it was running run again elsewhere. A new\n" +
			"site can then take its name.",
		Args: console.Arguments("the name or ID of the site to revoke", 1, 1),
	}
	return a.departing(command, "is revoked", func(ctx context.Context, args []string, keep api.Keep) (api.Departure, error) {
		return a.client().Revoke(ctx, args[0], keep)
	})
}

func (a *app) leave() *cobra.Command {
	command := &cobra.Command{
		Use: "leave", Short: "End this site's membership, for good",
		Long: "End this site's membership, for good. Other sites' tasks here stop; to let them finish, run\n" +
			"`forage drain` first and wait. The site keeps its jobs, and goes on running those that it can.",
	}
	return a.departing(command, "has left", func(ctx context.Context, _ []string, keep api.Keep) (api.Departure, error) {
		return a.client().Leave(ctx, keep)
	})
}

// departFunc asks the peer to end a membership.
type departFunc func(ctx context.Context, args []string, keep api.Keep) (api.Departure, error)

// departing gives a command what revoke and leave share. The text done follows the site's name in the report.
func (a *app) departing(command *cobra.Command, done string, depart departFunc) *cobra.Command {
	var keep api.Keep
	flags := command.Flags()
	flags.StringSliceVar(&keep.Sites, "keep", nil,
		"keep this `site`, which the departing site invited; its other invitees are removed (repeatable)")
	flags.BoolVar(&keep.All, "keep-all", false, "keep all of its invitees that this site knows of")
	flags.BoolVar(&keep.None, "keep-none", false, "remove all of the sites that it invited")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		departure, err := depart(ctx, args, keep)
		if err != nil {
			return err
		}
		if err := a.Result(departure, func() { a.printDeparture(&departure, done) }); err != nil || len(departure.Undecided) == 0 {
			return err
		}
		return fmt.Errorf("nothing has changed: %s invited %s; say which stay with --keep SITE, --keep-all or --keep-none",
			departure.Name, words.Count(len(departure.Undecided), "site"))
	})
}

func (a *app) printDeparture(departure *api.Departure, done string) {
	if len(departure.Undecided) > 0 {
		rows := a.Table("INVITEE", "ID")
		for _, invitee := range departure.Undecided {
			rows.Row(invitee.Name, invitee.ID)
		}
		rows.Print()
		return
	}
	a.Say("site %s %s; %s confirmed it", departure.Name, done, words.Count(departure.Told, "other member"))
	for _, site := range departure.Kept {
		a.Say("site %s stays", site.Name)
	}
	for _, site := range departure.Removed {
		a.Say("site %s goes with it", site.Name)
	}
	if departure.Told == 0 {
		a.Say("keep this peer running: any other members learn of it when they next connect")
	}
}
