package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/job"
)

// aboutTask prepares a command whose first argument is a job's ID. It adds --task, and returns where that flag's
// value is kept.
func aboutTask(command *cobra.Command, what string, least, most int) (task *int) {
	task = new(api.OnlyTask)
	firstIsID := func(c *cobra.Command, args []string) error { return checkIDs(c, args[:1]) }
	command.Args = cobra.MatchAll(console.Arguments(what, least, most), firstIsID)
	command.Flags().Var(console.CountFlag(task, 0), "task", "the index of the array's task")
	return task
}

func (a *app) listTaskFiles() *cobra.Command {
	command := &cobra.Command{
		Use:     "ls ID [PATH]",
		Short:   "List the files of a running task",
		Example: "  forage ls last results --task 3",
	}
	task := aboutTask(command, `a job's ID, or "last"`, 1, 2)
	return a.reporting(command, func(ctx context.Context, args []string) error {
		listing, err := a.client().ListFiles(ctx, job.ID(args[0]), *task, append(args, "")[1])
		if err != nil {
			return err
		}
		if listing.Total > int64(len(listing.Entries)) {
			a.Say("these are the first %d of %d entries", len(listing.Entries), listing.Total)
		}
		return a.Result(listing, func() {
			t := a.Table("NAME", "BYTES", "CHANGED")
			for _, entry := range listing.Entries {
				name, size := entry.Name, strconv.FormatInt(entry.Size, 10)
				if entry.Kind != "file" {
					name, size = name+map[string]string{"folder": "/", "link": "@"}[entry.Kind], "-"
				}
				t.Row(name, size, roughly(max(time.Since(entry.ModifiedAt), 0))+" ago")
			}
			t.Print()
		})
	})
}

func (a *app) readTaskFile() *cobra.Command {
	command := &cobra.Command{
		Use:     "cat ID PATH...",
		Short:   "Print files of a running task",
		Example: "  forage cat last energy.log | tail",
	}
	task := aboutTask(command, "a job's ID and a path below its task's directory", 2, console.Unlimited)
	return a.command(command, func(ctx context.Context, args []string) error {
		client := a.client()
		for _, path := range args[1:] {
			if err := client.ReadFile(ctx, job.ID(args[0]), *task, path, a.Stdout); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *app) signalTask() *cobra.Command {
	command := &cobra.Command{
		Use: "signal ID SIGNAL", Short: "Send a signal to a running task", Example: "  forage signal last USR1",
		Long: "Send a signal to all processes of a running task, on its first node. If that ends the task, it has failed.",
	}
	task := aboutTask(command, "a job's ID and a signal, like USR1", 2, 2)
	return a.reporting(command, func(ctx context.Context, args []string) error {
		running, err := a.client().Signal(ctx, job.ID(args[0]), *task, args[1])
		if err != nil {
			return err
		}
		return a.Result(running, func() { a.Say("sent %s to attempt %d, at %s", args[1], running.Attempt, running.Site) })
	})
}
