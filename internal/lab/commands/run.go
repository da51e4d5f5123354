package commands

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/lab/replay"
	"forage/internal/words"
	"forage/job"
	"forage/testnet/sim"
)

// realRun sets what real peers measured beside what the simulator predicts.
type realRun struct {
	Jobs           int     `json:"jobs"`
	Sites          int     `json:"sites"`
	Speed          float64 `json:"speed"`
	MeanTurnaround float64 `json:"mean_turnaround_s"`
	MeanWait       float64 `json:"mean_wait_s"`
	P99Wait        float64 `json:"p99_wait_s"`
	Forwarded      float64 `json:"forwarded_share"`
	// Difference is real mean turnaround over simulated, less 1.
	Difference float64     `json:"difference"`
	Simulated  *sim.Result `json:"simulated"`
}

func (l lab) testnetRun() *cobra.Command {
	var flags singleRun
	speed := 100
	command := &cobra.Command{
		Use:   "run (--scenario hotspot|FILE | --trace FILE)",
		Short: "Run a scenario on real peers, beside the simulator",
		Long: "Run a scenario on real peers on loopback, with jobs that sleep and a faster clock, and compare\n" +
			"the outcome with the simulator's. Links have no delay, and gossip keeps its real period.",
		Example: "  forage testnet run --scenario examples/scenarios/eight-sites.toml",
	}
	flags.register(command.Flags())
	command.Flags().Var(console.CountFlag(&speed, 1), "speed",
		"how many of the scenario's seconds pass in one real second (default 100)")
	return l.reporting(command, func(ctx context.Context, _ []string) error {
		s, w, err := flags.build()
		if err != nil {
			return err
		}
		l.Warn(w.Notes)
		r, err := l.replay(ctx, replay.Options{Workload: w, Speed: float64(speed), Weight: s.Weight})
		if err == nil && flags.csv != "" {
			err = r.WriteCSV(flags.csv)
		}
		if err != nil {
			return err
		}
		policy, _ := sim.FindPolicy("forage", s.Weight) // Validating the scenario has checked the weight.
		simulated, err := sim.Run(ctx, w, policy, sim.Options{Gossip: s.Gossip.Duration, Seed: flags.seed})
		if err != nil {
			return err
		}
		difference := r.MeanTurnaround/max(simulated.MeanTurnaround, 1e-9) - 1
		report := realRun{
			Jobs: r.Jobs, Sites: r.Sites, Speed: float64(speed), MeanTurnaround: r.MeanTurnaround, MeanWait: r.MeanWait,
			P99Wait: r.P99Wait, Forwarded: r.Forwarded, Difference: difference, Simulated: simulated,
		}
		return l.Result(report, func() {
			fields := l.runFields(s, r)
			describeRun(fields, r)
			fields.Field("Simulated", fmt.Sprintf("%.1f s turnaround on average; the real peers differ by %+.1f%%",
				simulated.MeanTurnaround, 100*difference))
			fields.Print()
		})
	})
}

func (l lab) replay(ctx context.Context, options replay.Options) (*sim.Result, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "forage-run-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(dir)
	w, jobs := options.Workload, 0
	for _, j := range w.Jobs {
		if !j.Local {
			jobs++
		}
	}
	l.Say("jobs will come to %s for %s", words.Count(len(w.Sites), "real peer"),
		job.FormatDuration(time.Duration(float64(w.Span())/options.Speed).Round(time.Second)))
	bar := l.Progress("jobs", jobs)
	defer bar.End()
	options.OnEnd = bar.Step
	return replay.Run(ctx, program, dir, options)
}
