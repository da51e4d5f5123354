package commands

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/site/sitedir"
	"forage/testnet"
)

func (l lab) testnet() *cobra.Command {
	return console.Group("testnet", "Experiment with federations on this machine",
		l.testnetUp(), l.testnetDown(), l.testnetSim(), l.testnetCompare(),
		l.testnetRun(), l.testnetChaos(), l.testnetFaults(), l.testnetBench())
}

// testnetDir ignores FORAGE_DIR, which will often name one of the testnet's own sites.
func (l lab) testnetDir() string {
	if l.DirFlag != "" {
		return string(l.Dir)
	}
	return sitedir.TestnetDir()
}

func (l lab) testnetUp() *cobra.Command {
	sites, cores := 3, 2
	command := &cobra.Command{
		Use:   "up",
		Short: "Start real peers on loopback",
		Long:  "Start a federation of real peers on loopback, and leave it running. Here --dir names the folder that holds its sites.",
	}
	command.Flags().Var(console.CountFlag(&sites, 1), "sites", "how many sites (default 3)")
	command.Flags().Var(console.CountFlag(&cores, 0), "cores", "cores of each site (default 2)")
	return l.reporting(command, func(ctx context.Context, _ []string) error {
		program, err := os.Executable()
		if err != nil {
			return err
		}
		plans := make([]testnet.Plan, sites)
		for i := range plans {
			plans[i] = testnet.Plan{Name: "site" + strconv.Itoa(i+1), Cores: cores}
		}
		net, err := testnet.Up(ctx, program, l.testnetDir(), plans)
		if err != nil {
			return err
		}
		link, err := net.Sites[0].Client.SignIn(ctx)
		if err != nil {
			return err
		}
		return l.Result(net.Sites, func() {
			rows := l.Table("SITE", "CORES", "LISTEN", "DIR")
			for _, site := range net.Sites {
				rows.Row(site.Name, strconv.Itoa(site.Cores), site.Listen, site.Dir)
			}
			rows.Print()
			fmt.Fprintf(l.Stderr, "\nThe dashboard of %s (the link works once, and `forage web` prints another):\n  %s\n",
				net.Sites[0].Name, link.URL)
			fmt.Fprintf(l.Stderr, "\nTry:\n  export FORAGE_DIR=%s\n"+
				"  forage run --array 1-12 -- sh -c 'sleep 1; echo {task} ran at $FORAGE_SITE'\n  forage testnet down%s\n",
				console.ShellWord(net.Sites[0].Dir), l.DirArgument())
		})
	})
}

func (l lab) testnetDown() *cobra.Command {
	command := &cobra.Command{Use: "down", Short: "Stop the testnet's peers and tasks, and remove its folder"}
	return l.command(command, func(ctx context.Context, _ []string) error { return testnet.Down(ctx, l.testnetDir()) })
}
