package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/dagnode"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/condor"
	"forage/internal/client/userfiles"
	"forage/internal/net/unixsock"
	"forage/internal/net/via"
	"forage/internal/site/sitedir"
	"forage/internal/task/srun"
)

// hiddenCommands are those that only Forage itself runs.
func (a *app) hiddenCommands() []*cobra.Command {
	return []*cobra.Command{a.deliver(), a.srun(), a.dagNode(), a.proxy()}
}

// deliver is what a peer runs as a job's owner, to write results into their folders and to read their mounts.
func (a *app) deliver() *cobra.Command {
	return &cobra.Command{
		Use: "deliver", Short: "Write the results that a peer sends on standard input", Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return userfiles.Serve(command.Context(), os.Stdin, os.Stdout)
		},
	}
}

// srun is what the srun on a task's PATH runs.
func (a *app) srun() *cobra.Command {
	return &cobra.Command{Use: "srun", Hidden: true, DisableFlagParsing: true, RunE: func(_ *cobra.Command, args []string) error {
		code, err := srun.Run(args, a.Stdin, a.Stdout, a.Stderr)
		if err != nil {
			a.Say("srun: %v", err)
			code = max(code, 1)
		}
		return exitStatus(code)
	}}
}

// dagNode is what the step of a DAG's node runs, if the node has scripts or its files are written later.
func (a *app) dagNode() *cobra.Command {
	return &cobra.Command{
		Use: condor.NodeCommand, Hidden: true, DisableFlagParsing: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			runner := dagnode.Runner{Client: a.client(), Builder: &jobfile.Builder{}, Stdout: a.Stdout, Stderr: a.Stderr}
			if err := json.Unmarshal([]byte(args[0]), &runner.Node); err != nil || runner.Node == nil {
				return console.Usage("only a step of a DAG runs this command")
			}
			a.Started = true
			a.connect(command.Context(), runner.Builder, runner.Client)
			runner.Builder.HomeSees = func(string) bool { return true } // this task's folder is the home's own
			runner.Builder.Servers = a.servers(command.Context(), runner.Client)
			code, err := runner.Run(command.Context())
			runner.Builder.Servers.Close(err == nil)
			return cmp.Or(err, error(exitStatus(code)))
		},
	}
}

// proxy is what ssh runs at the host of --via.
func (a *app) proxy() *cobra.Command {
	command := &cobra.Command{Use: "proxy", Short: "Be the far end of --via", Hidden: true}
	return a.command(command, func(ctx context.Context, _ []string) error {
		if !a.Dir.HoldsSite() {
			return sitedir.NoSiteError(a.Dir)
		}
		return via.Proxy(ctx, a.Stdin, a.Stdout, func(ctx context.Context) (net.Conn, error) {
			conn, err := unixsock.Dial(ctx, a.Dir.Socket())
			if err != nil {
				return nil, a.explain(fmt.Errorf("%w: %w", api.ErrUnreachable, err))
			}
			return conn, nil
		})
	})
}
