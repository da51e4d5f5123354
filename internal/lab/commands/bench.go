package commands

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/lab/bench"
)

func (l lab) testnetBench() *cobra.Command {
	o := bench.Options{OnPart: func(name string) { l.Say("measuring %s", name) }}
	command := &cobra.Command{
		Use:   "bench",
		Short: "Measure Forage beside xargs, Dask, Ray, HTCondor and Slurm",
		Long: "Measure real peers on loopback, and xargs, Dask, Ray, HTCondor's flocking and Slurm where they are installed.\n" +
			"Dask and Ray are those of the python3 on the PATH. It takes about a quarter of an hour, and needs an otherwise\n" +
			"idle machine. Here --dir names a folder on the disk to measure with.",
	}
	command.Flags().StringSliceVar(&o.Only, "only", nil, "the `parts` to run: "+strings.Join(bench.Parts(), ", ")+" (default all)")
	command.Flags().Var(console.CountFlag(&o.Shrink, 1), "shrink",
		"divide all counts and times by this, for a quick look; the figures then have no aims")
	return l.reporting(command, func(ctx context.Context, _ []string) (err error) {
		for _, name := range o.Only {
			if !slices.Contains(bench.Parts(), name) {
				return console.Usage("there is no part %q; the parts are %s", name, strings.Join(bench.Parts(), ", "))
			}
		}
		if o.Program, err = os.Executable(); err != nil {
			return err
		}
		if o.Dir, err = os.MkdirTemp(l.DirFlag, "forage-bench-"); err != nil {
			return err
		}
		defer os.Remove(o.Dir)
		if err := os.Chmod(o.Dir, 0o755); err != nil { // tasks run under another account
			return err
		}
		report, err := bench.Run(ctx, o)
		if err != nil {
			return err
		}
		l.Warn(report.Skipped)
		return l.Result(report, func() {
			fmt.Fprintf(l.Stdout, "%s\n\n", console.Printable(report.Machine))
			rows := l.Table("MEASURE", "FIGURE", "AIM")
			for _, f := range report.Figures {
				rows.Row(f.Measure, threeDigits(f.Value)+" "+f.Unit, describeAim(&f))
			}
			rows.Print()
		})
	})
}

func threeDigits(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func describeAim(f *bench.Figure) (aim string) {
	switch {
	case f.AtLeast > 0:
		aim = fmt.Sprintf("%.4g or more", f.AtLeast)
	case f.AtMost > 0:
		aim = fmt.Sprintf("%.4g or less", f.AtMost)
	}
	if f.Missed() {
		aim += ": MISSED"
	}
	return aim
}
