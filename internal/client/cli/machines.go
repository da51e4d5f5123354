package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/site/setup"
	"forage/internal/task/workerwire"
	"forage/internal/words"
)

func (a *app) workerToken() *cobra.Command {
	var enrolment setup.Enrolment
	command := &cobra.Command{
		Use: "token NAME", Short: "Print the token with which a machine, or a fleet of them, joins this site",
		Long: "Print the token with which one machine joins this site. Any earlier token for that name stops working.\n" +
			"With --uses, NAME is a fleet: each machine enrols with the same token, and stays after that has expired. While\n" +
			"the token is valid, the same command prints it again. After that, --expires makes a new one.\n" +
			"Whoever has a token can run and read this site's tasks, so send it privately.",
		Args: console.Arguments("a name for the machine or the fleet", 1, 1),
	}
	command.Flags().Var(console.CountFlag(&enrolment.Uses, 1), "uses", "how many machines the token enrols")
	command.Flags().Var(console.TimeFlag(&enrolment.Lasts), "expires",
		"with --uses, for how long from now it enrols them (default 7d)")
	return a.reporting(command, func(_ context.Context, args []string) (err error) {
		var result struct {
			Token   string    `json:"token"`
			Expires time.Time `json:"expires,omitzero"`
		}
		switch {
		case enrolment.Uses > 0:
			result.Token, result.Expires, err = setup.FleetToken(string(a.Dir), args[0], enrolment)
		case enrolment.Lasts > 0:
			err = console.Usage("only a fleet's token expires; add --uses N")
		default:
			result.Token, err = setup.MachineToken(string(a.Dir), args[0])
		}
		if err != nil {
			return err
		}
		return a.Result(result, func() {
			fmt.Fprintln(a.Stdout, result.Token)
			if enrolment.Uses > 0 {
				a.Say("it enrols %s until %s", words.Count(enrolment.Uses, "machine"), result.Expires.Format(toTheMinute))
			}
		})
	})
}

func (a *app) workerRevoke() *cobra.Command {
	var tokenOnly bool
	command := &cobra.Command{
		Use: "revoke NAME", Short: "End the token of a machine or a fleet, and drop its machines",
		Long: "End the token of a machine or a fleet, and drop its machines. FLEET+NAME drops one machine of a fleet, which can\n" +
			"then not enrol again under that name.",
		Args: console.Arguments("the name of the machine or the fleet", 1, 1),
	}
	command.Flags().BoolVar(&tokenOnly, "token-only", false, "let no further machine enrol in the fleet, and keep those that have")
	return a.command(command, func(_ context.Context, args []string) error {
		return setup.RevokeMachine(string(a.Dir), args[0], tokenOnly)
	})
}

func (a *app) workerList() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the machines that may join this site, and whether each lends"}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		machines, err := a.client().Machines(ctx)
		if err != nil {
			return err
		}
		return a.Result(machines, func() {
			rows := a.Table("MACHINE", "KIND", "STATE")
			for _, m := range machines {
				rows.Row(workerwire.InFleet(m.Fleet, m.Name), cmp.Or(m.Kind, "-"), m.State)
			}
			rows.Print()
		})
	})
}
