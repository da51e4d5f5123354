package commands

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/words"
	"forage/testnet/sim"
)

func (l lab) testnetFaults() *cobra.Command {
	seeds, first := 1000, uint64(0)
	command := &cobra.Command{
		Use:   "faults",
		Short: "Check the promises in simulated faults",
		Long: "Put the product's scheduling code through lost, repeated, late and reordered messages, one-way partitions,\n" +
			"crashes between any two steps, pauses and clock jumps, and check every promise. Each seed picks its own faults.",
	}
	command.Flags().Var(console.CountFlag(&seeds, 1), "seeds", "how many runs (default 1000)")
	command.Flags().Uint64Var(&first, "seed", 0, "the first run's seed")
	return l.reporting(command, func(ctx context.Context, _ []string) error {
		tuneForSimulation()
		var tally sim.FaultTally
		var broken error
		bar := l.Progress("seeds", seeds)
		for tally.Seeds < seeds && broken == nil && ctx.Err() == nil {
			broken = sim.RunFaults(first+uint64(tally.Seeds), &tally)
			bar.Step()
		}
		bar.End()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if broken != nil {
			for line := range strings.SplitSeq(broken.Error(), "\n") {
				l.Say("%s", line)
			}
			return fmt.Errorf("a promise was broken; replay it with `forage testnet faults --seed %d --seeds 1`",
				first+uint64(tally.Seeds)-1)
		}
		return l.Result(tally, func() {
			fmt.Fprintf(l.Stdout, "Every promise held in %s: %d jobs, %d starts (%d forwarded), "+
				"%d pilots, %d crashes, %d lost messages, %d attempts given up, "+
				"%d gangs, %d reservations (%d starts in them), %d kept jobs.\n",
				words.Count(tally.Seeds, "run"), tally.Jobs, tally.Starts, tally.Forwarded, tally.Pilots,
				tally.Crashes, tally.LostMessages, tally.GivenUp, tally.Gangs, tally.Reservations, tally.ReservedStarts, tally.Kept)
		})
	})
}
