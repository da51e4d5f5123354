package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/words"
	"forage/job"
)

func (a *app) reserve() *cobra.Command {
	var wanted api.ReservationRequest
	var length time.Duration
	command := &cobra.Command{
		Use: "reserve --cores N --at TIME --for DURATION", Short: "Reserve cores for a time to come, and print the reservation's ID",
		Long: "Reserve cores, at one site or split over several, all or nothing. If the time cannot be had, the answer gives the\n" +
			"earliest that can. Run jobs in it with --reservation. It is charged whether or not tasks come.",
		Example: "  id=$(forage reserve --cores 64 --at 09:00 --for 2h)\n" +
			"  forage submit --reservation $id --array 1-64 -- ./exercise {task}",
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(console.CountFlag(&wanted.Cores, 1), "cores", "cores in all")
	flags.Func("at", "when it begins: a `time` like +90s, 09:00 or 2030-01-31T09:00", func(text string) (err error) {
		wanted.At, err = draft.Begin(text, time.Now())
		return err
	})
	flags.Var(console.TimeFlag(&length), "for", "how long it lasts, like 2h")
	flags.StringArrayVar(&wanted.Sites, "site", nil, "reserve only at the site of this `name` (repeatable)")
	flags.Var(console.CountFlag(&wanted.TaskCores, 1), "task-cores", "keep so many cores together on one machine (default 1)")
	flags.Var(console.SizeFlag(&wanted.Memory), "memory", "memory in all (default: the site's, per core)")
	flags.Var(console.SizeFlag(&wanted.Disk), "disk", "disk space for the tasks' directories, in all")
	flags.Func("gpus", "GPUs in all: `[TYPE:]N`", func(text string) (err error) {
		wanted.GPUs, wanted.GPUType, err = draft.GPUs(text)
		return err
	})
	flags.StringVar(&wanted.Require, "require", "", "reserve only where this `expression` holds")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		if wanted.Cores == 0 || wanted.At.IsZero() || length == 0 {
			return console.Usage("give --cores, --at and --for")
		}
		wanted.Seconds = length.Seconds()
		made, err := a.client().Reserve(ctx, &wanted)
		if err != nil {
			return err
		}
		return a.Result(made, func() {
			fmt.Fprintln(a.Stdout, made.ID)
			a.Say("reserved %s, from %s until %s", describeParts(&made),
				made.BeginsAt.Local().Format(time.DateTime), made.EndsAt.Local().Format(time.DateTime))
			if slices.ContainsFunc(made.Parts, func(part api.ReservationPart) bool { return part.BestEffort }) {
				a.Warn([]string{"a batch system promises no time: its workers are submitted early, and may still start late"})
			}
		})
	})
}

func describeParts(r *api.Reservation) string {
	var parts []string
	for _, part := range r.Parts {
		text := words.Count(part.Cores, "core") + " at " + part.Site
		if part.Silent {
			text += " (silent)"
		} else if part.BestEffort {
			text += " (best effort)"
		}
		parts = append(parts, text)
	}
	if r.MissingCores > 0 {
		parts = append(parts, strconv.Itoa(r.MissingCores)+" missing")
	}
	return strings.Join(parts, ", ")
}

func (a *app) reservations() *cobra.Command {
	var filter api.ReservationFilter
	command := &cobra.Command{Use: "reservations", Short: "List your reservations, with what has happened to them"}
	command.Flags().BoolVar(&filter.All, "all", false, "also list those that have ended")
	command.Flags().BoolVar(&filter.Here, "here", false, "for the admin: list what this site has pledged, to any site's users")
	command.AddCommand(a.cancelReservation())
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		found, err := a.client().Reservations(ctx, filter)
		if err != nil {
			return err
		}
		return a.Result(found, func() { a.printReservations(found) })
	})
}

func (a *app) printReservations(found []api.Reservation) {
	if len(found) == 0 {
		a.Say("there is no reservation")
		return
	}
	rows := a.Table("ID", "OWNER", "STATE", "BEGINS", "LASTS", "CORES", "GPUS", "MEMORY", "WHERE")
	for i := range found {
		r := &found[i]
		rows.Row(string(r.ID), r.Owner, r.State, r.BeginsAt.Local().Format(time.DateTime), job.FormatDuration(r.EndsAt.Sub(r.BeginsAt)),
			strconv.Itoa(r.Cores), strconv.Itoa(r.GPUs), job.FormatBytes(r.Memory), describeParts(r))
	}
	rows.Print()
	for i := range found {
		for _, note := range found[i].Notes {
			a.Say("%s: %s", found[i].ID, note)
		}
	}
}

func (a *app) cancelReservation() *cobra.Command {
	command := &cobra.Command{
		Use: "cancel RESERVATION", Short: "Give a reservation up",
		Long: "Give a reservation up. Only the time that has passed since its beginning is charged. Its running tasks are evicted,\n" +
			"and its jobs go on like any other. The admin can also end this site's part of another site's reservation.",
		Args: console.Arguments("an ID that `forage reservations` lists", 1, 1),
	}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		cancelled, err := a.client().CancelReservation(ctx, job.ID(args[0]))
		if err != nil {
			return err
		}
		return a.Result(cancelled, func() { a.Say("reservation %s is %s", cancelled.ID, cancelled.State) })
	})
}
