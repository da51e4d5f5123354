package cli

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/spf13/cobra"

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

func (a *app) testnetSim() *cobra.Command {
	var flags singleRun
	var policyName string
	command := &cobra.Command{
		Use:     "sim (--scenario hotspot|FILE | --trace FILE)",
		Short:   "Simulate one run of a federation",
		Long:    "Simulate one run, with the product's own scheduling code or a baseline. One seed gives one result.",
		Example: "  forage testnet sim --scenario hotspot --policy greedy --gossip 900s",
	}
	flags.register(command.Flags())
	command.Flags().StringVar(&policyName, "policy", "forage", "`one` of forage, ideal, greedy, weighted, two-choices, random, local, no-data")
	command.Flags().Var(timeFlag(&flags.gossip), "gossip", "the time between a site's summaries (default 10s)")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		tuneForSimulation()
		s, w, err := flags.build()
		if err != nil {
			return err
		}
		policy, err := sim.FindPolicy(policyName, s.Weight)
		if err != nil {
			return usageError{err}
		}
		r, err := sim.Run(ctx, w, policy, sim.Options{Gossip: s.Gossip.Duration, Seed: flags.seed})
		if err == nil && flags.csv != "" {
			err = r.WriteCSV(flags.csv)
		}
		if err != nil {
			return err
		}
		a.warn(r.Notes)
		return result(a, r, func() {
			fields := a.runFields(s, r)
			fields.field("Policy", fmt.Sprintf("%s, gossip every %v, seed %d", r.Policy, s.Gossip, r.Seed))
			describeRun(fields, r)
			fields.field("Messages", fmt.Sprintf("%.2f a job to place it, and %.2f others", r.MessagesPerJob, r.OtherMessagesPerJob))
			fields.print()
		})
	})
}

func (a *app) runFields(s *workload.Scenario, r *sim.Result) *table {
	fields := a.table()
	fields.field("Workload", fmt.Sprintf("%v: %d jobs, %d sites, %d cores, load %.2f", s, r.Jobs, r.Sites, r.Cores, r.Load))
	return fields
}

func describeRun(fields *table, r *sim.Result) {
	fields.field("Turnaround", fmt.Sprintf("%.1f s on average", r.MeanTurnaround))
	fields.field("Wait", fmt.Sprintf("%.1f s on average, %.1f s at p99, %.1f s at most", r.MeanWait, r.P99Wait, r.MaxWait))
	if r.WideJobs > 0 {
		fields.field("Wide jobs", fmt.Sprintf("%d of 16 cores or more, with a mean turnaround of %.1f s", r.WideJobs, r.WideMeanTurnaround))
	}
	fields.field("Forwarded", fmt.Sprintf("%.1f%%", 100*r.Forwarded))
	if r.BytesMoved > 0 {
		fields.field("Data moved", job.FormatBytes(r.BytesMoved))
	}
	if r.Reruns > 0 {
		fields.field("Reruns", strconv.Itoa(r.Reruns))
	}
}
