package cli

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/internal/lab/chaos"
)

func (a *app) testnetChaos() *cobra.Command {
	o := chaos.Options{Sites: 6, Jobs: 1000, Faults: 30, Partitions: 1}
	var only []string
	command := &cobra.Command{
		Use:   "chaos",
		Short: "Check the promises on real peers under faults",
		Long: "Run jobs on real peers while killing, pausing and restarting them, killing their workers and cutting\n" +
			"their links, and check every promise against a ledger that the tasks write. Cutting links needs root,\n" +
			"ip and nft. Here --dir names an empty folder for the sites, which is kept if a promise is broken.",
	}
	flags := command.Flags()
	flags.Var(countFlag(&o.Sites, 2), "sites", "how many sites (default 6)")
	flags.Var(countFlag(&o.Jobs, 1), "jobs", "how many jobs (default 1000)")
	flags.Var(countFlag(&o.Faults, 0), "faults", "how many faults (default 30)")
	flags.StringSliceVar(&only, "only", nil, "the `kinds` of fault: kill, restart, pause, worker, cut (default all)")
	flags.Var(countFlag(&o.Partitions, 0), "partitions", "how often to split the sites in halves until their connections die (default 1, or 0 with --only)")
	flags.DurationVar(&o.Apart, "apart", 15*time.Second, "how much longer the halves then stay apart")
	flags.Uint64Var(&o.Seed, "seed", 0, "fixes the jobs and faults, though not their timing (default random)")
	return a.reporting(command, func(ctx context.Context, _ []string) (err error) {
		if o.Sites > chaos.MaxSites {
			return usage("--sites may be %d at most", chaos.MaxSites)
		}
		for _, kind := range only {
			if o.Kinds = append(o.Kinds, chaos.Fault(kind)); !slices.Contains(chaos.Faults, chaos.Fault(kind)) {
				return usage("there is no fault %q; the kinds are %v", kind, chaos.Faults)
			}
		}
		if len(only) > 0 && !flags.Changed("partitions") {
			o.Partitions = 0
		}
		if !flags.Changed("seed") {
			o.Seed = rand.Uint64N(1_000_000)
		}
		again := fmt.Sprintf("forage testnet chaos --sites %d --jobs %d --faults %d --partitions %d --apart %v --seed %d",
			o.Sites, o.Jobs, o.Faults, o.Partitions, o.Apart, o.Seed)
		if len(only) > 0 {
			again += " --only " + strings.Join(only, ",")
		}
		return a.runChaos(ctx, o, again)
	})
}

func (a *app) runChaos(ctx context.Context, o chaos.Options, again string) (err error) {
	if o.Program, err = os.Executable(); err != nil {
		return err
	}
	if o.Dir = string(a.dir); a.dirFlag == "" {
		if o.Dir, err = os.MkdirTemp("", "forage-chaos-"); err != nil {
			return err
		}
		defer os.Remove(o.Dir) // if the run never began
	}
	bar := a.progress("jobs", o.Jobs)
	o.OnEnd = bar.step
	report, err := chaos.Run(ctx, o)
	if bar.end(); err != nil {
		return err
	}
	if report.NoCuts != "" {
		a.warn([]string{"no link was cut: " + report.NoCuts})
	}
	if err := result(a, report, func() { a.printChaos(report) }); err != nil || len(report.Broken) == 0 {
		return err
	}
	return fmt.Errorf("the run failed; its ledger, logs and stores are in %s, which `forage testnet down --dir %s` removes; to repeat the run: %s",
		report.Evidence, shellWord(report.Evidence), again)
}

func (a *app) printChaos(r *chaos.Report) {
	var kinds []string
	for _, kind := range chaos.Faults {
		kinds = append(kinds, fmt.Sprint(r.Faults[kind], " ", kind))
	}
	rows := a.table()
	rows.field("run", fmt.Sprintf("%d sites, seed %d, %.0f s", r.Sites, r.Seed, r.Seconds))
	rows.field("faults", fmt.Sprintf("%d (%s); %d struck a busy site", r.FaultCount(), strings.Join(kinds, ", "), r.Busy))
	for _, p := range r.Partitions {
		rows.field("partition", fmt.Sprintf("apart for %.0f s; jobs crossed between all sites %.1f s after healing", p.Seconds, p.RejoinSeconds))
	}
	rows.field("jobs", fmt.Sprintf("%d: %d succeeded, %d cancelled, %d failed as meant, %d failed by a fault (no-rerun or out of attempts), %d lost",
		r.Jobs, r.Succeeded, r.Cancelled, r.Exited, r.Abandoned, r.Lost))
	rows.field("starts", fmt.Sprintf("%d: %d away from home, %d reruns; %d attempts outlasted lost_after", r.Starts, r.Forwarded, r.Reruns, r.GivenUp))
	rows.field("outputs", fmt.Sprintf("%d fetched and compared", r.Fetched))
	const shown = 20
	for _, broken := range r.Broken[:min(len(r.Broken), shown)] {
		rows.field("broken", broken)
	}
	if len(r.Broken) > shown {
		rows.field("broken", fmt.Sprintf("and %d more, which --json lists", len(r.Broken)-shown))
	} else if len(r.Broken) == 0 {
		rows.field("verdict", "every promise held")
	}
	rows.print()
}
