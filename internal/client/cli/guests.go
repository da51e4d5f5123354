package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/words"
	"forage/job"
)

const reasonHelp = "the `text` that the tasks' owners are told"

func (a *app) guests() *cobra.Command {
	command := &cobra.Command{
		Use: "guests", Short: "List other sites' tasks here",
		Long: "List other sites' tasks here: whose they are, where and for how long they have run, and what they use. CPU is\n" +
			"the processor time so far. --json adds each task's processes.",
	}
	command.AddCommand(a.killGuest())
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		guests, err := a.client().Guests(ctx)
		if err != nil {
			return err
		}
		return a.Result(guests, func() { a.printGuests(guests) })
	})
}

func (a *app) printGuests(guests []api.Guest) {
	if len(guests) == 0 {
		a.Say("no other site has a task here")
		return
	}
	rows := a.Table("ID", "OWNER", "STATE", "NODE", "BATCH JOB", "TIME", "CORES", "GPUS", "CPU", "PEAK MEMORY", "COMMAND")
	for _, guest := range guests {
		cpu, peak := "-", "-"
		if use := guest.Use; use != nil {
			cpu, peak = roughly(seconds(use.CPUSeconds)), job.FormatBytes(use.PeakMemory)
		}
		rows.Row(guest.ID, guest.Owner, guest.State, cmp.Or(guest.Node, "-"), cmp.Or(guest.BatchJob, "-"),
			roughly(time.Since(guest.Since))+" of "+roughly(seconds(guest.TimeSeconds)), strconv.Itoa(guest.Cores),
			strconv.Itoa(guest.GPUs), cpu, peak+" of "+job.FormatBytes(guest.Memory),
			fmt.Sprintf("%.40s", console.ShellWords(guest.Command)))
	}
	rows.Print()
}

func (a *app) killGuest() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use: "kill GUEST", Short: "End another site's task, for good",
		Long: "End another site's task. It gets SIGTERM, and SIGKILL 3 s later. The task fails, and can never run here again.\n" +
			"To keep its owner's other tasks out too, use `forage ban`.",
		Args: console.Arguments("an ID that `forage guests` lists", 1, 1),
	}
	command.Flags().StringVar(&reason, "reason", "", reasonHelp)
	return a.reporting(command, func(ctx context.Context, args []string) error {
		guest, err := a.client().KillGuest(ctx, args[0], reason)
		if err != nil {
			return err
		}
		return a.Result(guest, func() { a.Say("killing task %s of %s", guest.ID, guest.Owner) })
	})
}

func (a *app) ban() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use: "ban [USER@]SITE", Short: "Refuse the tasks of a site or of one of its users, and evict those that run",
		Long: "Refuse the tasks of another site, or of one of its users, until `forage unban`. Those that run are stopped at\n" +
			"once, and go back to their home. The ban outlasts a restart, and a new key of that site's.",
		Args: console.Arguments("a site, or user@site", 1, 1),
	}
	command.Flags().StringVar(&reason, "reason", "", reasonHelp)
	return a.reporting(command, func(ctx context.Context, args []string) error {
		banned, err := a.client().Ban(ctx, args[0], reason)
		if err != nil {
			return err
		}
		return a.Result(banned, func() { a.Say("%s is banned; evicting %s", banned.Who, words.Count(banned.Evicted, "task")) })
	})
}

func (a *app) unban() *cobra.Command {
	command := &cobra.Command{Use: "unban [USER@]SITE", Short: "Lift a ban", Args: console.Arguments("a site, or user@site", 1, 1)}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		remaining, err := a.client().Unban(ctx, args[0])
		if err != nil {
			return err
		}
		return a.Result(remaining, func() {
			a.Say("the ban of %s is lifted", args[0])
			if len(remaining) > 0 {
				a.Say("`forage bans` lists %s in force", words.Count(len(remaining), "other ban"))
			}
		})
	})
}

func (a *app) bans() *cobra.Command {
	return a.reporting(&cobra.Command{Use: "bans", Short: "List the bans in force"}, func(ctx context.Context, _ []string) error {
		bans, err := a.client().Bans(ctx)
		if err != nil {
			return err
		}
		return a.Result(bans, func() {
			rows := a.Table("WHO", "SINCE", "BY", "REASON")
			for _, ban := range bans {
				rows.Row(ban.Who, ban.Since.Local().Format(toTheMinute), ban.By, ban.Reason)
			}
			rows.Print()
		})
	})
}

func (a *app) budgets() *cobra.Command {
	command := &cobra.Command{
		Use: "budgets", Short: "Show how much of each budget other sites have spent",
		Long: "Show the budgets that [[limit]] tables set in config.toml. Promised is what the running tasks would add, if each\n" +
			"ran to its time limit. A further task starts only while spent and promised together are under the budget.",
	}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		budgets, err := a.client().Budgets(ctx)
		if err != nil {
			return err
		}
		return a.Result(budgets, func() {
			rows := a.Table("FOR", "BUDGET", "SPENT", "PROMISED", "RENEWS")
			for _, b := range budgets {
				rows.Row(b.For, fmt.Sprintf("%g %s a %s", b.Hours, b.Unit, b.Per), fmt.Sprintf("%.2f", b.Spent),
					fmt.Sprintf("%.2f", b.Promised), b.Renews.Format(time.DateOnly))
			}
			rows.Print()
		})
	})
}
