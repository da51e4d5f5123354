package lookalike

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"forage/api"
	"forage/internal/client/console"
)

func (s *Site) seff(ctx context.Context, o *options, args []string) error {
	names, err := o.parse(args)
	if err != nil {
		return err
	} else if len(names) != 1 {
		return errors.New("give the number of one job; `forage stats` sums up a whole array")
	} else if err := checkJobs(names); err != nil {
		return err
	}
	records, _, err := s.records(ctx, api.LedgerFilter{Jobs: names, EndedSince: always})
	if err == nil && len(records) > 0 && len(records[0].Indexes) > 0 && !strings.Contains(names[0], "_") {
		// The number of an array is that of its first task too.
		first := fmt.Sprint(records[0].job.Number, "_", records[0].spec().Array.Index(0))
		if len(records) > 1 {
			records, _, err = s.records(ctx, api.LedgerFilter{Jobs: []string{first}, EndedSince: always})
		}
	}
	if err != nil {
		return err
	} else if len(records) == 0 {
		return errNoSuchJob
	}
	_, err = fmt.Fprint(s.Stdout, efficiency(records[0]))
	return err
}

func efficiency(r record) string {
	var text strings.Builder
	line := func(format string, args ...any) {
		text.WriteString(console.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	line("Job ID: %s", r.number())
	if len(r.Indexes) > 0 {
		line("Array Job ID: %s", r.id())
	}
	line("Cluster: %s", partition)
	line("User/Group: %s/%[1]s", r.job.Owner)
	if code, _, _ := strings.Cut(r.exitCode(), ":"); r.State.Ended() {
		line("State: %s (exit code %s)", r.state().long, code)
	} else {
		line("State: %s", r.state().long)
	}
	needs := r.needs()
	line("Nodes: %d", needs.Nodes)
	line("Cores per node: %d", needs.Cores)
	if !r.State.Ended() || !r.hasStarted() {
		line("Efficiency not available for jobs that have not run to their end.")
		return text.String()
	}
	// A task is measured on its first node.
	had, peak := r.attempt().RunSeconds*float64(needs.Cores), r.attempt().PeakMemory
	line("CPU Utilized: %s", longTime(r.cpuTime()))
	line("CPU Efficiency: %.2f%% of %s core-walltime", percent(r.attempt().CPUSeconds, had), longTime(r.coreTime()))
	line("Job Wall-clock time: %s", longTime(r.elapsed()))
	line("Memory Utilized: %s", withUnit(peak))
	line("Memory Efficiency: %.2f%% of %s", percent(float64(peak), float64(needs.Memory)), withUnit(needs.Memory))
	return text.String()
}

func percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * part / whole
}

func withUnit(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.2f GB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%.2f MB", float64(bytes)/(1<<20))
}
