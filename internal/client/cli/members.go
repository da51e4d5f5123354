package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/clock"
)

func (a *app) members() *cobra.Command {
	var former bool
	command := &cobra.Command{
		Use: "members", Short: "List the members, with who invited each, when, and its version",
		Long: "List the members, with who invited each, when, and its version. This site's jobs and files go only to those that\n" +
			"are approved. --json adds each one's ID and present key.",
	}
	command.Flags().BoolVar(&former, "all", false, "also list the sites that are no longer members")
	command.AddCommand(
		a.approval("approve SITE", "Let this site's jobs and files go to a member", (*api.Client).Approve),
		a.approval("unapprove SITE", "Take this site's tasks back from a member, and send it no further job or file",
			(*api.Client).Unapprove))
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		members, err := a.client().Members(ctx, former)
		if err != nil {
			return err
		}
		return a.Result(members, func() {
			rows := a.Table("NAME", "ROLE", "INVITED BY", "JOINED", "VERSION", "APPROVED")
			for _, m := range members {
				role, approved := m.Role, "no"
				if m.InQuorum {
					role += ", in the quorum"
				}
				if m.Self {
					approved = "this site"
				} else if m.Approved {
					approved = "yes"
				}
				rows.Row(m.Name, role, cmp.Or(m.InvitedBy, "-"), m.JoinedAt.Local().Format(toTheMinute), cmp.Or(m.Version, "-"), approved)
			}
			rows.Print()
		})
	})
}

func (a *app) approval(use, short string, set func(*api.Client, context.Context, string) (api.Membership, error)) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: console.Arguments("a member's name or ID", 1, 1)}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		member, err := set(a.client(), ctx, args[0])
		if err != nil {
			return err
		}
		return a.Result(member, func() {
			if member.Approved {
				a.Say("%s is approved; its ID is %s", member.Name, member.ID)
			} else {
				a.Say("no further job goes to %s; tasks that ran there have been taken back, and start again elsewhere", member.Name)
			}
		})
	})
}

func (a *app) rotateKey() *cobra.Command {
	var forWorkers bool
	command := &cobra.Command{
		Use: "rotate-key", Short: "Give this site a new key",
		Long: "Give this site a new key, and end the old one. The site keeps its name, ID, jobs and balances, and its tasks run\n" +
			"on. Its peer must be running, and so must that of the site that invited it. If this is cut short, run it again.",
	}
	command.Flags().BoolVar(&forWorkers, "workers", false,
		"also replace the key by which workers know the peer; their tasks start again, and machines need new tokens")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		key, err := a.client().RotateKey(ctx, forWorkers)
		if err != nil {
			return err
		}
		if err := a.awaitKey(ctx, key.Key); err != nil {
			return err
		}
		return a.Result(key, func() {
			a.Warn(key.Warnings)
			a.Say("site %s has the new key %s, and keeps its ID", key.Name, key.Key)
			a.Say("take a new backup, since earlier ones hold the old key; invitations that were not yet used are void")
			if forWorkers {
				a.Say("all workers' tokens have ended; give each machine a new one from `forage worker token`, and start its worker again")
			}
		})
	})
}

// awaitKey returns once the peer has started again with a key.
func (a *app) awaitKey(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	hasKey := func(m api.Membership) bool { return m.Self && m.Key == key }
	for client := a.client(); clock.Sleep(ctx, 50*time.Millisecond); {
		if members, _ := client.Members(ctx, false); slices.ContainsFunc(members, hasKey) {
			return nil
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return fmt.Errorf("the site has its new key, but its peer has not come back; see its log, and run %s", a.howToStart())
}
