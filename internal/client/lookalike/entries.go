package lookalike

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/client/console"
)

// This file has what `scontrol show` prints.

// entry is the lines that describe one job, node or partition.
type entry []string

func (e *entry) add(format string, args ...any) {
	*e = append(*e, console.Printable(fmt.Sprintf(format, args...)))
}

func printEntries(to io.Writer, entries []entry, isOneLine bool) error {
	out := bufio.NewWriter(to)
	for _, e := range entries {
		if isOneLine {
			fmt.Fprint(out, strings.Join(e, " ")+"\n")
		} else {
			fmt.Fprint(out, strings.Join(e, "\n   ")+"\n\n")
		}
	}
	return out.Flush()
}

func (s *Site) jobEntries(ctx context.Context, name string) (entries []entry, err error) {
	var records []record
	if name == "" {
		records, _, err = s.records(ctx, api.LedgerFilter{EndedSince: time.Now().Add(-minJobAge)})
	} else {
		records, err = s.named(ctx, []string{name})
	}
	for _, r := range records {
		entries = append(entries, r.entry())
	}
	return entries, err
}

func (r record) entry() (e entry) {
	spec, needs, array := r.spec(), r.needs(), ""
	if len(r.Indexes) > 0 {
		array = fmt.Sprintf(" ArrayJobId=%d ArrayTaskId=%s", r.job.Number, r.indexes())
	}
	requeues, ranks := 1, max(spec.NTasks, 1)
	if spec.NoRerun || spec.NoRerunInPlace {
		requeues = 0
	}
	e.add("JobId=%s%s JobName=%s", r.number(), array, r.job.Name)
	e.add("UserId=%s(%s)", r.job.Owner, userNumber(r.job.Owner))
	e.add("Priority=%d Account=%s QOS=%s", spec.Priority, orNull(spec.Route.Account), cmp.Or(spec.Route.QOS, "normal"))
	e.add("JobState=%s Reason=%s Dependency=%s", r.state().long, r.reason(), r.dependency())
	e.add("Requeue=%d Restarts=%d BatchFlag=1 ExitCode=%s", requeues, max(r.attempt().Number-1, 0), r.exitCode())
	e.add("RunTime=%s TimeLimit=%s", longTime(r.elapsed()), longTime(needs.Time))
	e.add("SubmitTime=%s", date(r.job.SubmittedAt, "Unknown"))
	e.add("StartTime=%s EndTime=%s", date(r.start(), "Unknown"), date(r.expectedEnd(), "Unknown"))
	e.add("Partition=%s", r.partition())
	e.add("NodeList=%s", r.node())
	e.add("NumNodes=%d NumCPUs=%d NumTasks=%d CPUs/Task=%d", needs.Nodes, needs.TotalCores(), ranks, needs.TotalCores()/ranks)
	e.add("ReqTRES=%s", r.resources())
	e.add("MinCPUsNode=%d MinMemoryNode=%s", needs.Cores, mebibytes(needs.Memory))
	e.add("Command=%s", r.file(spec.Command[0]))
	e.add("WorkDir=%s", r.folder())
	if spec.Comment != "" {
		e.add("Comment=%s", spec.Comment)
	}
	e.add("StdErr=%s", r.file(spec.Stderr))
	e.add("StdIn=%s", r.file(spec.Stdin))
	e.add("StdOut=%s", r.file(spec.Stdout))
	return e
}

func (s *Site) partitionEntries(ctx context.Context, name string) ([]entry, error) {
	if name != "" && name != partition {
		return nil, fmt.Errorf("partition %.40q not found; the only one is %s", name, partition)
	}
	groups, err := s.nodeGroups(ctx)
	all, longest := nodeGroup{}, "UNLIMITED"
	if len(groups) > 0 {
		limit := func(g nodeGroup) float64 { return cmp.Or(g.kind.MaxTimeSeconds, 1e12) }
		most := slices.MaxFunc(groups, func(a, b nodeGroup) int { return cmp.Compare(limit(a), limit(b)) })
		if most.kind.MaxTimeSeconds > 0 {
			longest = longTime(time.Duration(most.kind.MaxTimeSeconds) * time.Second)
		}
		all = mergeAlike(groups, layout[nodeGroup]{})[0]
	}
	var e entry
	e.add("PartitionName=%s", partition)
	e.add("AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL")
	e.add("Default=YES MaxNodes=UNLIMITED MaxTime=%s MinNodes=0", longest)
	e.add("Nodes=%s", orNull(strings.Join(all.sites, ",")))
	e.add("State=UP TotalCPUs=%d TotalNodes=%d", total(all.cores), total(all.nodes))
	return []entry{e}, err
}

func (s *Site) nodeEntries(ctx context.Context, name string) (entries []entry, err error) {
	groups, err := s.nodeGroups(ctx)
	for _, g := range groups {
		if name != "" && name != g.sites[0] {
			continue
		}
		var e entry
		e.add("NodeName=%s", g.sites[0])
		e.add("CPUAlloc=%d CPUTot=%d", g.cores[0]/g.kind.Nodes, g.kind.Cores)
		e.add("AvailableFeatures=%s", g.features())
		e.add("Gres=%s", g.gpus())
		e.add("RealMemory=%d", g.kind.Memory>>20)
		e.add("State=%s", strings.ToUpper(g.state.long))
		e.add("Partitions=%s", partition)
		entries = append(entries, e)
	}
	if err == nil && name != "" && len(entries) == 0 {
		err = fmt.Errorf("node %.40q not found; the nodes here are the sites that `sinfo` lists", name)
	}
	return entries, err
}

func configuration() string {
	text := "Configuration data as of " + date(time.Now(), "") + "\n"
	for _, setting := range [...][2]string{
		{"AccountingStorageType", "accounting_storage/slurmdbd"},
		{"ClusterName", partition},
		{"MaxArraySize", "4000001"}, // the most that Slurm allows, which is less than Forage does
		{"MinJobAge", seconds(minJobAge) + " sec"},
		{"SLURM_VERSION", slurmVersion},
	} {
		text += fmt.Sprintf("%-23s = %s\n", setting[0], setting[1])
	}
	return text
}
