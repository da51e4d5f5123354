package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"forage/internal/site/sitedir"
	"forage/testnet"
)

func (a *app) testnet() *cobra.Command {
	return group("testnet", "Experiment with federations on this machine", a.testnetUp(), a.testnetDown(), a.testnetSim(), a.testnetCompare(), a.testnetRun(), a.testnetChaos(), a.testnetFaults(), a.testnetBench())
}

// testnetDir ignores FORAGE_DIR, which will often name one of the testnet's own sites.
func (a *app) testnetDir() string {
	if a.dirFlag != "" {
		return string(a.dir)
	}
	return sitedir.TestnetDir()
}

func (a *app) testnetUp() *cobra.Command {
	sites, cores := 3, 2
	command := &cobra.Command{
		Use:   "up",
		Short: "Start real peers on loopback",
		Long:  "Start a federation of real peers on loopback, and leave it running. Here --dir names the folder that holds its sites.",
	}
	command.Flags().Var(countFlag(&sites, 1), "sites", "how many sites (default 3)")
	command.Flags().Var(countFlag(&cores, 0), "cores", "cores of each site (default 2)")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		program, err := os.Executable()
		if err != nil {
			return err
		}
		plans := make([]testnet.Plan, sites)
		for i := range plans {
			plans[i] = testnet.Plan{Name: "site" + strconv.Itoa(i+1), Cores: cores}
		}
		net, err := testnet.Up(ctx, program, a.testnetDir(), plans)
		if err != nil {
			return err
		}
		link, err := net.Sites[0].Client.SignIn(ctx)
		if err != nil {
			return err
		}
		return result(a, net.Sites, func() {
			rows := a.table("SITE", "CORES", "LISTEN", "DIR")
			for _, site := range net.Sites {
				rows.row(site.Name, strconv.Itoa(site.Cores), site.Listen, site.Dir)
			}
			rows.print()
			fmt.Fprintf(a.stderr, "\nThe dashboard of %s (the link works once, and `forage web` prints another):\n  %s\n", net.Sites[0].Name, link.URL)
			fmt.Fprintf(a.stderr, "\nTry:\n  export FORAGE_DIR=%s\n  forage run --array 1-12 -- sh -c 'sleep 1; echo {task} ran at $FORAGE_SITE'\n  forage testnet down%s\n",
				shellWord(net.Sites[0].Dir), a.dirArgument())
		})
	})
}

func (a *app) testnetDown() *cobra.Command {
	command := &cobra.Command{Use: "down", Short: "Stop the testnet's peers and tasks, and remove its folder"}
	return a.command(command, func(ctx context.Context, _ []string) error { return testnet.Down(ctx, a.testnetDir()) })
}
