package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"forage/node"
)

func (a *app) serve() *cobra.Command {
	var verbose, asJSON bool
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the site's peer",
		Long: "Run the site's peer in the foreground until SIGINT or SIGTERM. SIGHUP reloads its config. Running tasks\n" +
			"keep running when the peer stops, and it takes them over when it starts again.",
	}
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "log details")
	command.Flags().BoolVar(&asJSON, "log-json", false, "log one JSON object per line, instead of key=value pairs")
	return a.command(command, func(ctx context.Context, _ []string) error {
		program, err := os.Executable()
		if err != nil {
			return err
		}
		if err := keepCapabilitiesFromChildren(); err != nil {
			return err
		}
		tuneRuntime(ctx)
		hangUps, reload := make(chan os.Signal, 1), make(chan struct{})
		signal.Notify(hangUps, syscall.SIGHUP)
		go func() {
			for range hangUps {
				reload <- struct{}{}
			}
		}()
		return node.Serve(ctx, node.Options{
			Reload: reload,
			Dir:    string(a.Dir), Worker: []string{program, "worker", "--" + forPeerFlag},
			Log: newLog(a.Stderr, verbose, asJSON),
		})
	})
}

func newLog(to io.Writer, verbose, asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.LevelInfo}
	if verbose {
		options.Level = slog.LevelDebug
	}
	if asJSON {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

func (a *app) reload() *cobra.Command {
	command := &cobra.Command{
		Use: "reload", Short: "Have the peer read config.toml again",
		Long: "Have the peer read config.toml again, as SIGHUP does. If the file has an error, nothing changes.",
	}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		reloaded, err := a.client().Reload(ctx)
		if err != nil {
			return err
		}
		return a.Result(reloaded, func() { a.Warn(reloaded.Warnings) })
	})
}
