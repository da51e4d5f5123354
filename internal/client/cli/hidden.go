package cli

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/userfiles"
	"forage/internal/net/unixsock"
	"forage/internal/net/via"
	"forage/internal/site/sitedir"
	"forage/internal/task/srun"
)

// hiddenCommands are those that only Forage itself runs.
func (a *app) hiddenCommands() []*cobra.Command {
	return []*cobra.Command{a.deliver(), a.srun(), a.proxy()}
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
