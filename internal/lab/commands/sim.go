package commands

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/job"
	"forage/testnet/sim"
	"forage/testnet/workload"
)

// tuneForSimulation trades memory for speed, unless the user has chosen.
func tuneForSimulation() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(200)
	}
}

func (l lab) testnetSim() *cobra.Command {
	var flags singleRun
	var policyName string
	command := &cobra.Command{
		Use:     "sim (--scenario hotspot|FILE | --trace FILE)",
		Short:   "Simulate one run of a federation",
		Long:    "Simulate one run, with the product's own scheduling code or a baseline. The same seed gives the same result.",
		Example: "  forage testnet sim --scenario hotspot --policy greedy --gossip 900s",
	}
	flags.register(command.Flags())
	command.Flags().StringVar(&policyName, "policy", "forage",
		"`one` of forage, ideal, greedy, weighted, two-choices, random, local, no-data")
	command.Flags().Var(console.TimeFlag(&flags.gossip), "gossip", "the time between a site's summaries (default 10s)")
	return l.reporting(command, func(ctx context.Context, _ []string) error {
		tuneForSimulation()
		s, w, err := flags.build()
		if err != nil {
			return err
		}
		policy, err := sim.FindPolicy(policyName, s.Weight)
		if err != nil {
			return console.UsageError{Err: err}
		}
		r, err := sim.Run(ctx, w, policy, sim.Options{Gossip: s.Gossip.Duration, Seed: flags.seed})
		if err == nil && flags.csv != "" {
			err = r.WriteCSV(flags.csv)
		}
		if err != nil {
			return err
		}
		l.Warn(r.Notes)
		return l.Result(r, func() {
			fields := l.runFields(s, r)
			fields.Field("Policy", fmt.Sprintf("%s, gossip every %v, seed %d", r.Policy, s.Gossip, r.Seed))
			describeRun(fields, r)
			fields.Field("Messages", fmt.Sprintf("%.2f a job to place it, and %.2f others", r.MessagesPerJob, r.OtherMessagesPerJob))
			fields.Print()
		})
	})
}

func (l lab) runFields(s *workload.Scenario, r *sim.Result) *console.Table {
	fields := l.Table()
	fields.Field("Workload", fmt.Sprintf("%v: %d jobs, %d sites, %d cores, load %.2f", s, r.Jobs, r.Sites, r.Cores, r.Load))
	return fields
}

func describeRun(fields *console.Table, r *sim.Result) {
	fields.Field("Turnaround", fmt.Sprintf("%.1f s on average", r.MeanTurnaround))
	fields.Field("Wait", fmt.Sprintf("%.1f s on average, %.1f s at p99, %.1f s at most", r.MeanWait, r.P99Wait, r.MaxWait))
	if r.WideJobs > 0 {
		fields.Field("Wide jobs", fmt.Sprintf("%d of 16 cores or more, with a mean turnaround of %.1f s",
			r.WideJobs, r.WideMeanTurnaround))
	}
	fields.Field("Forwarded", fmt.Sprintf("%.1f%%", 100*r.Forwarded))
	if r.BytesMoved > 0 {
		fields.Field("Data moved", job.FormatBytes(r.BytesMoved))
	}
	if r.Reruns > 0 {
		fields.Field("Reruns", strconv.Itoa(r.Reruns))
	}
}
