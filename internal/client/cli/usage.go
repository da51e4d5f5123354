package cli

import (
	"context"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
)

func (a *app) usageReport() *cobra.Command {
	var by string
	var asCSV bool
	var covers period
	command := &cobra.Command{
		Use:   "usage",
		Short: "Report core-hours lent and borrowed",
		Long: "Report the core-hours of tasks that have ended: lent to other sites, borrowed from them, and this site's\n" +
			"own. Another site's balance is the core-hours that it has given to this site, less those that it has\n" +
			"taken. Balances halve each week. A site with a higher balance is served sooner.\n\n" +
			"Evicted work was thrown away at this site, and idle time was held by its batch jobs without a task. Allocated is\n" +
			"all that was held here, as the batch system's own accounting shows it. GPU-hours are listed if there are any.",
	}
	command.Flags().StringVar(&by, "by", string(api.BySite), "group by `site`, organisation, user, month, day or hour")
	covers.addFlags(command.Flags())
	command.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		if asCSV && a.JSON {
			return console.Usage("give --csv or --json, not both")
		}
		if err := covers.check(); err != nil {
			return err
		}
		uses, err := usageBy(ctx, a.client(), by, covers)
		if err != nil {
			return err
		}
		if asCSV {
			records := [][]string{{
				by, "tasks", "lent_core_hours", "borrowed_core_hours", "own_core_hours", "balance_core_hours",
				"evicted_core_hours", "idle_core_hours", "allocated_core_hours", "lent_gpu_hours", "borrowed_gpu_hours", "own_gpu_hours",
				"evicted_gpu_hours", "idle_gpu_hours", "allocated_gpu_hours", "evicted_elsewhere_core_hours",
			}}
			for _, use := range uses {
				use.Name = inertCell(use.Name)
				records = append(records, usageCells(&use, 6))
			}
			return csv.NewWriter(a.Stdout).WriteAll(records)
		}
		return a.Result(uses, func() {
			headings := []string{strings.ToUpper(by), "TASKS", "LENT", "BORROWED", "OWN", "BALANCE", "EVICTED", "IDLE", "ALLOCATED"}
			if slices.ContainsFunc(uses, func(use api.Usage) bool { return use.AllocatedGPU+use.BorrowedGPU > 0 }) {
				headings = append(headings, "GPU LENT", "GPU BORROWED", "GPU OWN", "GPU EVICTED", "GPU IDLE", "GPU ALLOCATED")
			}
			rows := a.Table(headings...)
			for _, use := range uses {
				rows.Row(usageCells(&use, 2)[:len(headings)]...)
			}
			rows.Print()
		})
	})
}

// usageBy gets the usage in the chosen grouping. Months, days and hours are added up here, so that they follow this
// machine's time zone.
func usageBy(ctx context.Context, client *api.Client, by string, covers period) ([]api.Usage, error) {
	var layout string
	switch grouping := api.Grouping(by); grouping {
	case api.BySite, api.ByOrganisation, api.ByUser:
		return client.UsageBetween(ctx, grouping, covers.since, covers.until)
	case "month":
		layout = "2006-01"
	case "day":
		layout = time.DateOnly
	case "hour":
		layout = toTheMinute
	default:
		return nil, console.Usage("usage is by site, organisation, user, month, day or hour, and not by %q", by)
	}
	hours, err := client.HistoryBetween(ctx, covers.since, covers.until)
	uses := []api.Usage{}
	for _, hour := range hours {
		at := hour.Start
		if by != "hour" { // as --since and --until do, this counts an hour that spans midnight where it ends
			at = at.Add(time.Hour - time.Second)
		}
		if name := at.Local().Format(layout); len(uses) == 0 || uses[len(uses)-1].Name != name {
			uses = append(uses, api.Usage{Name: name})
		}
		sum := &uses[len(uses)-1]
		sum.Tasks += hour.Tasks
		sum.Lent += hour.Lent
		sum.Borrowed += hour.Borrowed
		sum.Own += hour.Own
		sum.Allocation = sum.Plus(hour.Allocation)
	}
	return uses, err
}

func usageCells(use *api.Usage, decimals int) []string {
	hours := func(h float64) string { return strconv.FormatFloat(h, 'f', decimals, 64) }
	balance := ""
	if use.Balance != nil {
		balance = hours(*use.Balance)
	}
	return []string{
		use.Name, strconv.Itoa(use.Tasks), hours(use.Lent), hours(use.Borrowed), hours(use.Own), balance,
		hours(use.Evicted), hours(use.Idle), hours(use.Allocated), hours(use.LentGPU), hours(use.BorrowedGPU), hours(use.OwnGPU),
		hours(use.EvictedGPU), hours(use.IdleGPU), hours(use.AllocatedGPU), hours(use.EvictedElsewhere),
	}
}

// inertCell keeps a spreadsheet from taking another site's text for a formula.
func inertCell(text string) string {
	text = console.Printable(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
