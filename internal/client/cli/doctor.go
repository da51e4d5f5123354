package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/site/doctor"
	"forage/internal/site/probe"
	"forage/internal/task/worker"
)

func (a *app) doctor() *cobra.Command {
	var noProbe bool
	options := probe.Options{Patience: 2 * time.Minute}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the site, and say how to fix what is wrong",
		Long: "Check the config, directory, disk and confinement, whether other sites can reach this one, its relay and its\n" +
			"batch system. Then run a probe job, which reports how a task is confined on a compute node.\n" +
			"The exit status is 1 if a check fails.",
	}
	command.Flags().BoolVar(&noProbe, "no-probe", false, "run the checks, but not the probe job")
	command.Flags().StringVar(&options.Kind, "kind", "",
		"`name` of the kind of node to probe (default: any; a batch node if the site has a batch system)")
	command.Flags().Var(console.TimeFlag(&options.Patience), "timeout", "how long to wait for the probe (default 2m)")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		var checks []api.Check
		note := func(more ...api.Check) {
			checks = append(checks, more...)
			if !a.JSON {
				a.printChecks(more)
			}
		}
		client := a.client()
		found, err := client.Examine(ctx)
		switch {
		case errors.Is(err, api.ErrUnreachable) && !errors.Is(err, fs.ErrPermission) && a.tunnel == nil:
			offline, err := doctor.Examine(ctx, a.Dir, worker.Examine)
			if err != nil {
				return err
			}
			note(append(offline, api.Check{
				Name: "peer", Result: api.CheckFailed,
				Detail: "it is not running, so the network and the probe were not tried",
				Fix:    "start it with " + a.howToStart(),
			})...)
		case err != nil:
			return err
		case noProbe:
			note(found.Checks...)
		default:
			note(found.Checks...)
			check, err := probe.Run(ctx, client, &found, options)
			if err != nil {
				return err
			}
			note(check)
		}
		failed := slices.ContainsFunc(checks, func(c api.Check) bool { return c.Result == api.CheckFailed })
		if err = a.Result(checks, func() {}); err == nil && failed {
			return exitStatus(1)
		}
		return err
	})
}

// printChecks uses columns of fixed width, so that the first lines can be printed before the probe has ended.
func (a *app) printChecks(checks []api.Check) {
	for _, check := range checks {
		fmt.Fprintf(a.Stdout, "%-8s %-12s %s\n",
			console.Printable(string(check.Result)), console.Printable(check.Name), console.Printable(check.Detail))
		if check.Fix != "" {
			fmt.Fprintf(a.Stdout, "%21s %s\n", "fix:", console.Printable(check.Fix))
		}
	}
}
