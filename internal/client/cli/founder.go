package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/identity"
	"forage/internal/client/console"
	"forage/internal/words"
)

func (a *app) founder() *cobra.Command {
	command := &cobra.Command{
		Use: "founder", Short: "Show who has the founder's role, and which quorum can replace it",
		Long: "Show who has the founder's role, and which quorum of inviters can replace it. Each command below first only shows\n" +
			"what it would do. Add --yes to sign it.",
	}
	command.AddCommand(a.handOver(), a.fixQuorum(), a.replaceFounder(), a.signProposal())
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		charter, err := a.client().Charter(ctx)
		if err != nil {
			return err
		}
		return a.Result(charter, func() {
			fields := a.Table()
			addCharter(fields, &charter)
			fields.Print()
		})
	})
}

func addCharter(fields *console.Table, charter *api.Charter) {
	fields.Field("Founder", charter.Founder.Name+" ("+charter.Founder.ID+")")
	if charter.Needed == 0 {
		fields.Field("Quorum", "none, so a founder whose key is lost cannot be replaced; see `forage founder quorum`")
	} else {
		fields.Field("Quorum", fmt.Sprintf("any %d of %s", charter.Needed, listNames(charter.Quorum)))
	}
}

func listNames(members []api.Member) string {
	names := make([]string, len(members))
	for i, member := range members {
		names[i] = member.Name
	}
	return strings.Join(names, ", ")
}

func (a *app) handOver() *cobra.Command {
	var motion api.Motion
	command := &cobra.Command{
		Use: "hand-over SITE", Short: "Give the founder's role to another inviter",
		Long: "Give the founder's role to another inviter. That site may then revoke any other, and none may revoke it. The\n" +
			"present founder stays as an inviter.",
		Args: console.Arguments("the inviter's name or ID", 1, 1),
	}
	return a.amending(command, &motion, func(args []string) error {
		motion.HandOverTo = args[0]
		return nil
	})
}

func (a *app) fixQuorum() *cobra.Command {
	var motion api.Motion
	command := &cobra.Command{
		Use: "quorum SITE...", Short: "Fix the inviters that can replace the founder",
		Long: "Fix the inviters that can together replace the founder. The founder fixes the first quorum. After that only the\n" +
			"quorum can change itself, so that a thief of the founder's key cannot.",
		Args: console.Arguments("up to 16 inviters", 1, 16),
	}
	command.Flags().Var(console.CountFlag(&motion.Needed, 1), "needed", "how many of them must sign (default: more than half)")
	return a.amending(command, &motion, func(args []string) error {
		motion.Quorum = args
		return nil
	})
}

func (a *app) replaceFounder() *cobra.Command {
	var motion api.Motion
	command := &cobra.Command{
		Use: "replace FOUNDER --with SITE", Short: "Propose to replace a founder whose key is lost or stolen",
		Long: "At a site of the quorum, propose to replace a founder whose key is lost or stolen. The old founder is then no longer\n" +
			"a member, and any handover that it has made is undone. This works even if a thief has revoked this site.",
		Args: console.Arguments("the founder's name or ID", 1, 1),
	}
	flags := command.Flags()
	flags.StringVar(&motion.With, "with", "", "the `inviter` that becomes the founder (required)")
	flags.StringSliceVar(&motion.Remove, "remove", nil, "a `site` that the old key has invited, and that does not stay (repeatable)")
	flags.StringSliceVar(&motion.Restore, "restore", nil, "a `site` that the old key has revoked, and that comes back (repeatable)")
	flags.BoolVar(&motion.RestoreAll, "restore-all", false, "undo all revocations by the old key")
	return a.amending(command, &motion, func(args []string) error {
		motion.Replace = args[0]
		if motion.With == "" {
			return console.Usage("name the new founder with --with")
		}
		return nil
	})
}

func (a *app) signProposal() *cobra.Command {
	var motion api.Motion
	command := &cobra.Command{
		Use: "sign PROPOSAL", Short: "Sign another site's proposal",
		Args: console.Arguments("the proposal that another admin has sent, or - to read it from standard input", 1, 1),
	}
	return a.amending(command, &motion, func(args []string) (err error) {
		text := []byte(args[0])
		if args[0] == "-" {
			text, err = io.ReadAll(io.LimitReader(a.Stdin, 2*identity.MaxCharterBytes))
		}
		motion.Proposal = string(text)
		if err == nil && motion.Proposal == "" {
			return errors.New("the proposal is empty; the command that proposes prints one only with --yes")
		}
		return err
	})
}

// amending gives a command what all changes of the charter share. The function complete puts the arguments into the motion.
func (a *app) amending(command *cobra.Command, motion *api.Motion, complete func(args []string) error) *cobra.Command {
	command.Flags().BoolVar(&motion.Sign, "yes", false, "sign it; this cannot be undone")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if err := complete(args); err != nil {
			return err
		}
		amendment, err := a.client().Amend(ctx, motion)
		if err != nil {
			return err
		}
		if err := a.Result(amendment, func() { a.printAmendment(&amendment) }); err != nil || motion.Sign {
			return err
		}
		return errors.New("nothing has changed; if that is what you want, run this again with --yes")
	})
}

// printAmendment keeps standard output for the proposal alone, once there is one.
func (a *app) printAmendment(amendment *api.Amendment) {
	a.Warn(amendment.Warnings)
	if amendment.Proposal != "" {
		fmt.Fprintln(a.Stdout, amendment.Proposal)
		a.Say("signed; %s of the quorum must still run `forage founder sign` on that proposal, each passing it to the next",
			words.Count(amendment.Missing, "more site"))
		return
	}
	fields := a.Table()
	addCharter(fields, &amendment.Charter)
	fields.Field("Members", listNames(amendment.Members))
	fields.Field("Removed", listNames(amendment.Removed))
	fields.Field("Restored", listNames(amendment.Restored))
	fields.Print()
	if amendment.InForce {
		a.Say("that is in force; %s confirmed it, and the others learn of it when they next connect",
			words.Count(amendment.Told, "other member"))
	}
}
