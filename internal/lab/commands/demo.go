package commands

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/lab/demo"
)

func (l lab) demo() *cobra.Command {
	options := demo.Options{Width: 1200}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Render a picture on a small real federation",
		Long: "Start four real sites on loopback, give one of them more work than it has cores for, show where the\n" +
			"work runs, compare the time with that site alone, and clean up.",
	}
	command.Flags().StringVar(&options.Picture, "out", "forage-demo.png", "the `file` that gets the picture")
	command.Flags().Var(console.CountFlag(&options.Width, 60), "width", "of the picture, in pixels (default 1200)")
	tile := l.command(&cobra.Command{Use: "tile INDEX WIDTH", Hidden: true, Args: console.Arguments("an index and a width", 2, 2)},
		func(_ context.Context, args []string) error { return demo.Tile(args[0], args[1]) })
	command.AddCommand(tile)
	return l.reporting(command, func(ctx context.Context, _ []string) (err error) {
		if options.Program, err = os.Executable(); err != nil {
			return err
		}
		options.Progress, options.Terminal = l.Stderr, console.IsTerminal(l.Stderr)
		report, err := demo.Run(ctx, options)
		if err != nil {
			return err
		}
		return l.Result(report, func() { report.Print(l.Stdout) })
	})
}
