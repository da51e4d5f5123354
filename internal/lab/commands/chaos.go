package commands

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/lab/chaos"
)

func (l lab) testnetChaos() *cobra.Command {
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
	flags.Var(console.CountFlag(&o.Sites, 2), "sites", "how many sites (default 6)")
	flags.Var(console.CountFlag(&o.Jobs, 1), "jobs", "how many jobs (default 1000)")
	flags.Var(console.CountFlag(&o.Faults, 0), "faults", "how many faults (default 30)")
	flags.StringSliceVar(&only, "only", nil, "the `kinds` of fault: kill, restart, pause, worker, cut (default all)")
	flags.Var(console.CountFlag(&o.Partitions, 0), "partitions",
		"how many times to cut the federation in two until its connections drop (default 1, or 0 with --only)")
	flags.DurationVar(&o.Apart, "apart", 15*time.Second, "how much longer the halves then stay apart")
	flags.Uint64Var(&o.Seed, "seed", 0, "fixes the jobs and faults, though not their timing (default random)")
	return l.reporting(command, func(ctx context.Context, _ []string) (err error) {
		if o.Sites > chaos.MaxSites {
			return console.Usage("--sites may be %d at most", chaos.MaxSites)
		}
		for _, kind := range only {
			o.Kinds = append(o.Kinds, chaos.Fault(kind))
			if !slices.Contains(chaos.Faults, chaos.Fault(kind)) {
				return console.Usage("there is no fault %q; the kinds are %v", kind, chaos.Faults)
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
		return l.runChaos(ctx, o, again)
	})
}

func (l lab) runChaos(ctx context.Context, o chaos.Options, again string) (err error) {
	if o.Program, err = os.Executable(); err != nil {
		return err
	}
	o.Dir = string(l.Dir)
	if l.DirFlag == "" {
		if o.Dir, err = os.MkdirTemp("", "forage-chaos-"); err != nil {
			return err
		}
		defer os.Remove(o.Dir) // This removes only an empty folder, which is what remains if the run never began.
	}
	bar := l.Progress("jobs", o.Jobs)
	o.OnEnd = bar.Step
	report, err := chaos.Run(ctx, o)
	bar.End()
	if err != nil {
		return err
	}
	if report.NoCuts != "" {
		l.Warn([]string{"no link was cut: " + report.NoCuts})
	}
	if err := l.Result(report, func() { l.printChaos(report) }); err != nil || len(report.Broken) == 0 {
		return err
	}
	return fmt.Errorf("the run failed; its ledger, logs and stores are in %s, which `forage testnet down --dir %s` removes; "+
		"to repeat the run: %s",
		report.Evidence, console.ShellWord(report.Evidence), again)
}

func (l lab) printChaos(r *chaos.Report) {
	var kinds []string
	for _, kind := range chaos.Faults {
		kinds = append(kinds, fmt.Sprint(r.Faults[kind], " ", kind))
	}
	rows := l.Table()
	rows.Field("run", fmt.Sprintf("%d sites, seed %d, %.0f s", r.Sites, r.Seed, r.Seconds))
	rows.Field("faults", fmt.Sprintf("%d (%s); %d struck a busy site", r.FaultCount(), strings.Join(kinds, ", "), r.Busy))
	for _, p := range r.Partitions {
		rows.Field("partition", fmt.Sprintf("apart for %.0f s; jobs crossed between all sites %.1f s after healing",
			p.Seconds, p.RejoinSeconds))
	}
	rows.Field("jobs", fmt.Sprintf("%d: %d succeeded, %d cancelled, %d failed as meant, "+
		"%d failed by a fault (no-rerun or out of attempts), %d lost",
		r.Jobs, r.Succeeded, r.Cancelled, r.Exited, r.Abandoned, r.Lost))
	rows.Field("starts", fmt.Sprintf("%d: %d away from home, %d reruns; %d attempts outlasted lost_after",
		r.Starts, r.Forwarded, r.Reruns, r.GivenUp))
	rows.Field("outputs", fmt.Sprintf("%d fetched and compared; %d mounts compared", r.Fetched, r.Mounted))
	rows.Field("plans", fmt.Sprintf("%d gangs, %d reservations, %d kept jobs", r.Gangs, r.Reservations, r.Kept))
	const shown = 20
	for _, broken := range r.Broken[:min(len(r.Broken), shown)] {
		rows.Field("broken", broken)
	}
	if len(r.Broken) > shown {
		rows.Field("broken", fmt.Sprintf("and %d more, which --json lists", len(r.Broken)-shown))
	} else if len(r.Broken) == 0 {
		rows.Field("verdict", "every promise held")
	}
	rows.Print()
}
