package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/words"
	"forage/job"
)

func (a *app) stats() *cobra.Command {
	command := &cobra.Command{
		Use:   "stats ID",
		Short: "Show what a job's tasks used, and suggest a request",
		Long: "Show what the tasks that have ended used, beside what the job asks for, and suggest a request that would fit\n" +
			"all of them. A task of several nodes is measured on its first.",
		Args: oneJob,
	}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		stats, err := a.client().Stats(ctx, job.ID(args[0]))
		if err != nil {
			return err
		}
		return a.Result(stats, func() {
			fmt.Fprintln(a.Stdout, console.Printable(fmt.Sprintf("job %s %s", stats.ID, describeState(&stats.Job))))
			if stats.RunSeconds.Count == 0 {
				a.Say("no task has run to its end, so there is nothing to sum up")
				return
			}
			fmt.Fprintln(a.Stdout)
			a.printUse(&stats)
			fmt.Fprintln(a.Stdout)
			a.printSuggestion(&stats)
		})
	})
}

func formatSize(bytes float64) string { return job.FormatBytes(int64(bytes)) }

func formatCores(cores float64) string { return strconv.FormatFloat(cores, 'f', 2, 64) }

// formatSeconds keeps the fractions of a short time.
func formatSeconds(s float64) string {
	d := seconds(s)
	if d < 10*time.Second {
		return d.Round(10 * time.Millisecond).String()
	}
	return roughly(d)
}

func (a *app) printUse(stats *api.Stats) {
	rows, asked := a.Table("", "ASKED", "LEAST", "MEAN", "MOST"), &stats.Asked
	add := func(name, asked string, spread api.Spread, format func(float64) string) {
		if spread.Count > 0 {
			rows.Row(name, asked, format(spread.Least), format(spread.Mean), format(spread.Most))
		}
	}
	disk := "-"
	if asked.Disk > 0 {
		disk = job.FormatBytes(asked.Disk)
	}
	add("Memory", job.FormatBytes(asked.Memory), stats.PeakMemory, formatSize)
	add("Time", job.FormatDuration(asked.Time), stats.RunSeconds, formatSeconds)
	add("Cores", strconv.Itoa(asked.Cores), stats.Cores, formatCores)
	add("CPU time", "-", stats.CPUSeconds, formatSeconds)
	add("Disk", disk, stats.PeakDisk, formatSize)
	rows.Print()
}

func (a *app) printSuggestion(stats *api.Stats) {
	var flags []string
	add := func(isSet bool, flag, value string) {
		if isSet {
			flags = append(flags, flag, value)
		}
	}
	s := &stats.Suggested
	add(s.Cores > 0, "--cores", strconv.Itoa(s.Cores))
	add(s.Memory > 0, "--memory", job.Size{Bytes: s.Memory}.String())
	add(s.Disk > 0, "--disk", job.Size{Bytes: s.Disk}.String())
	add(s.Time > 0, "--time", job.FormatDuration(s.Time))
	if len(flags) > 0 {
		fmt.Fprintln(a.Stdout, "Suggested:", strings.Join(flags, " "))
	}
	for _, over := range []struct {
		tasks int
		limit job.Limit
	}{{stats.OverMemory, job.MemoryLimit}, {stats.OverTime, job.TimeLimit}, {stats.OverDisk, job.DiskLimit}} {
		if over.tasks > 0 {
			a.Say("%s passed the %s limit, so that suggestion is a guess: twice what was used", words.Count(over.tasks, "task"),
				over.limit)
		}
	}
	if unmeasured := stats.RunSeconds.Count - stats.PeakMemory.Count; unmeasured > 0 {
		a.Say("%s ran under an older Forage, which measures only the time", words.Count(unmeasured, "task"))
	}
}
