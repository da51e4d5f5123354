package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
	"forage/job"
)

const mountsHelp = `A standing mount is a file or folder of this site that all of your scripts see at the same path, wherever
they run. A site that runs one of your tasks can read all that is in it for as long as the task is there,
except for credentials such as .ssh and .env. With :rw, what a task changes comes back when it ends.`

func (a *app) mounts() *cobra.Command {
	command := &cobra.Command{Use: "mounts", Short: "List the folders that your scripts take along", Long: mountsHelp}
	command.AddCommand(a.addMounts(), a.removeMounts())
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		listed, err := a.client().Mounts(ctx)
		if err != nil {
			return err
		}
		return a.printMounts(listed.Standing)
	})
}

func (a *app) printMounts(standing []job.Mount) error {
	return a.Result(standing, func() {
		if len(standing) == 0 {
			a.Say("you have no standing mounts; allow a folder with `forage mounts add PATH`")
			return
		}
		rows := a.Table("PATH", "ACCESS", "SITES")
		for _, m := range standing {
			access, sites := "read", "all"
			if m.Writable {
				access = "read, write"
			}
			if len(m.Sites) > 0 {
				sites = strings.Join(m.Sites, ", ")
			}
			rows.Row(m.Path, access, sites)
		}
		rows.Print()
	})
}

func (a *app) addMounts() *cobra.Command {
	var sites []string
	command := &cobra.Command{
		Use: "add PATH[:rw]...", Short: "Let all of your scripts take a file or folder along", Long: mountsHelp,
		Example: "  forage mounts add ~/project:rw /data/genomes\n  forage mounts add /data/patients --site clinic",
		Args:    console.Arguments("a file or folder", 1, console.Unlimited),
	}
	command.Flags().StringArrayVar(&sites, "site", nil, "let only the site of this `name` read it (repeatable)")
	return a.reporting(command, func(ctx context.Context, args []string) (err error) {
		mounts := make([]job.Mount, len(args))
		for i, arg := range args {
			if mounts[i], _, err = jobfile.CheckMount(draft.ParseMount(arg)); err != nil {
				return err
			}
			mounts[i].Sites = sites
		}
		var listed api.Mounts
		for client := a.client(); len(mounts) > 0; mounts = mounts[1:] {
			if listed, err = client.AddMount(ctx, mounts[0]); err != nil {
				return err
			}
		}
		return a.printMounts(listed.Standing)
	})
}

func (a *app) removeMounts() *cobra.Command {
	command := &cobra.Command{
		Use: "rm PATH...", Short: "Stop taking a file or folder along",
		Long: "Remove a standing mount. The jobs that you have already submitted keep it, until they end or you cancel them.",
		Args: console.Arguments("the path of a standing mount", 1, console.Unlimited),
	}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		client := a.client()
		listed, err := client.Mounts(ctx)
		for i := 0; i < len(args) && err == nil; i++ {
			path, _ := filepath.Abs(draft.ParseMount(args[i]).Path) // the site refuses an empty one
			if !slices.ContainsFunc(listed.Standing, func(m job.Mount) bool { return m.Path == path }) {
				path, _ = mount.Resolve(path)
			}
			listed, err = client.RemoveMount(ctx, path)
		}
		if err != nil {
			return err
		}
		return a.printMounts(listed.Standing)
	})
}
