package cli

import (
	"context"
	"os"
	"syscall"

	"forage/internal/site/setup"
	"forage/internal/words"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
)

func (a *app) backup() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a consistent copy of the site",
		Long: "Write the site's key, config, store, audit log and files to a new tar file, or with - to standard output.\n" +
			"The peer may go on running. The backup holds the site's key, so keep it secret.",
		Args: console.Arguments("the file to write", 1, 1),
	}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if args[0] == "-" {
			return a.streamBackup(ctx)
		}
		count, err := setup.Backup(ctx, string(a.Dir), args[0])
		if err != nil {
			return err
		}
		return a.Result(struct {
			Path  string `json:"path"`
			Files int    `json:"files"`
		}{args[0], count}, func() {
			a.Say("wrote %s, with the store and %s; it holds the site's key, so keep it secret", args[0], words.Count(count, "file"))
		})
	})
}

func (a *app) streamBackup(ctx context.Context) error {
	if a.JSON || console.IsTerminal(a.Stdout) {
		return console.Usage("a backup holds the site's key; send standard output to a pipe or a file, and leave out --json")
	}
	count, err := setup.StreamBackup(ctx, string(a.Dir), a.Stdout)
	if err == nil {
		a.Say("wrote the store and %s; the backup holds the site's key, so keep it secret", words.Count(count, "file"))
	}
	return err
}

func (a *app) restore() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a site from a backup",
		Long: "Make a site from a backup, in a directory that holds no site yet. Jobs that had not ended run again. Jobs\n" +
			"marked --no-rerun are put on hold instead, until their owners release or cancel them. Invitations that\n" +
			"had not been used stop working.",
		Args: console.Arguments("a file that `forage backup` wrote, or - for standard input", 1, 1),
	}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		var restored setup.Restored
		var err error
		if args[0] == "-" {
			restored, err = setup.RestoreFrom(ctx, string(a.Dir), a.Stdin, "standard input")
		} else {
			restored, err = setup.Restore(ctx, string(a.Dir), args[0])
		}
		if err != nil {
			return err
		}
		return a.Result(restored, func() {
			if info, err := os.Stat(restored.Dir); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
				a.Say("warning: %s is another account's, which cannot read what was restored; if the peer runs as that, "+
					"`chown -R` the directory to it", restored.Dir)
			}
			if restored.Held > 0 {
				a.Say("holding %s marked no-rerun, which may have run since the backup; "+
					"their owners can `forage release` or `forage cancel` them",
					words.Count(restored.Held, "job"))
			}
			a.Say("restored site %s; once its old peer has stopped, start it with `forage serve%s`", restored.Name, a.DirArgument())
		})
	})
}
