package commands

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/lab/compare"
	"forage/internal/words"
	"forage/testnet/sim"
)

type compareFlags struct {
	scenarioFlags
	compare.Sweep
	policies []string
	seeds    int
	out      string
	csv      string
}

func (l lab) testnetCompare() *cobra.Command {
	flags := compareFlags{seeds: 3, csv: "first"}
	command := &cobra.Command{
		Use:   "compare (--scenario hotspot|FILE | --trace FILE)",
		Short: "Compare policies over a sweep of settings and seeds",
		Long: "Simulate policies at each combination of gossip period, load and sites, for several seeds. Print a table\n" +
			"with 95% confidence intervals, and write report.html, staleness.svg and per-job CSV files.",
		Example: "  forage testnet compare --scenario hotspot --jobs 50000 --load 0.9,0.95",
	}
	set := command.Flags()
	flags.register(set)
	set.Var(console.ListFlag(&flags.policies, parsePolicy, "names"), "policy", "the policies (default: all)")
	set.Var(console.ListFlag(&flags.Gossip, console.ParseTime, "times"), "gossip", "gossip periods (default 10s,60s,300s,900s)")
	set.Var(console.ListFlag(&flags.Loads, parseLoad, "shares"), "load", "loads, like 0.8,0.9")
	set.Var(console.ListFlag(&flags.Sites, console.CountParser(1), "counts"), "sites", "numbers of sites, like 10,50")
	set.Var(console.CountFlag(&flags.seeds, 1), "seeds", "how many seeds, from --seed on (default 3)")
	set.StringVar(&flags.out, "out", "forage-compare", "the `folder` for the report")
	set.Var(console.CheckedFlag(&flags.csv, checkCSVChoice, "seeds"), "csv",
		"which seeds get per-job CSV files: first, all or none (default first)")
	return l.reporting(command, func(ctx context.Context, _ []string) error {
		tuneForSimulation()
		if err := flags.plan(); err != nil {
			return err
		}
		report, err := l.runSweep(ctx, &flags)
		if err != nil {
			return err
		}
		l.Warn(report.Notes)
		defer l.Say("the report is in %s", filepath.Join(flags.out, "report.html"))
		return l.Result(report, func() {
			for _, c := range report.Cases {
				fmt.Fprintf(l.Stdout, "%s: %s, %s\n\n", console.Printable(report.Workload), c.Title(), words.Count(len(report.Seeds), "seed"))
				rows := l.Table()
				for _, row := range c.Table() {
					rows.Row(row...)
				}
				rows.Print()
				fmt.Fprintln(l.Stdout)
			}
		})
	})
}

func parsePolicy(name string) (string, error) {
	_, err := sim.FindPolicy(name, "")
	return name, err
}

func checkCSVChoice(which string) error {
	if !slices.Contains([]string{"first", "all", "none"}, which) {
		return errors.New("give first, all or none")
	}
	return nil
}

// plan completes the sweep, and checks all its settings before any run is made.
func (f *compareFlags) plan() (err error) {
	if f.Scenario, err = f.load(); err != nil {
		return err
	}
	if len(f.Gossip) == 0 {
		f.Gossip = []time.Duration{10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute}
	}
	for _, policy := range sim.Policies() {
		byDefault := policy.Name != sim.NoData || f.Scenario.Data.Files > 0
		if (len(f.policies) == 0 && byDefault) || slices.Contains(f.policies, policy.Name) {
			policy, _ = sim.FindPolicy(policy.Name, f.Scenario.Weight)
			f.Policies = append(f.Policies, policy)
		}
	}
	for i := range f.seeds {
		f.Seeds = append(f.Seeds, f.seed+uint64(i))
	}
	for _, extreme := range []func([]float64) float64{slices.Min[[]float64], slices.Max[[]float64]} {
		s := *f.Scenario
		s.Gossip.Duration = slices.Min(f.Gossip)
		if len(f.Loads) > 0 {
			s.Workload.Load = extreme(f.Loads)
		}
		override(&s.Workload.Sites, slices.Max(append(f.Sites, 0)))
		if err := checkScenario(&s); err != nil {
			return err
		}
	}
	return nil
}

func (l lab) runSweep(ctx context.Context, f *compareFlags) (*compare.Report, error) {
	if err := os.MkdirAll(f.out, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the report's folder: %w; name another with --out", err)
	}
	defer os.Remove(f.out) // This removes the folder only if it is still empty.
	bar := l.Progress("runs", f.Runs())
	written := make(chan string, f.Runs())
	f.OnRun = func(run compare.Run) error {
		defer bar.Step()
		if f.csv == "none" || (f.csv == "first" && run.Seed != f.seed) {
			return nil
		}
		name := fmt.Sprintf("case%d-%s", run.Case+1, run.Policy)
		if run.UsesGossip {
			name += fmt.Sprintf("-%gs", run.GossipSeconds)
		}
		path := filepath.Join(f.out, fmt.Sprintf("%s-seed%d.csv", name, run.Seed))
		written <- path
		return run.WriteCSV(path)
	}
	report, err := f.Run(ctx)
	bar.End()
	close(written)
	if err != nil {
		for path := range written { // The files of a partial sweep could be mistaken for a whole one.
			_ = os.Remove(path)
		}
		return nil, err
	}
	var page bytes.Buffer
	if err := report.WriteHTML(&page); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(f.out, "report.html"), page.Bytes(), 0o666); err != nil {
		return nil, err
	}
	return report, os.WriteFile(filepath.Join(f.out, "staleness.svg"), report.Cases[0].StalenessPlot(), 0o666)
}
