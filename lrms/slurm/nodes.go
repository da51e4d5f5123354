package slurm

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"forage/job"
	"forage/lrms/internal/batch"
)

const nodeFormat = "NodeList:|,Partition:|,Available:|,StateLong:|,CPUsState:|,Memory:|,AllocMem:|,Disk:|," +
	"Gres:|,GresUsed:|,Time:|,Size:|,Features:|,FreeMem:|,OverSubscribe:"

func (s *system) Nodes(ctx context.Context) ([]batch.Node, error) {
	args := []string{"sinfo", "--noheader", "--all", "--Node", "--Format=" + nodeFormat}
	text, err := s.run.Output(ctx, append(args, s.clusters...)...)
	if err != nil {
		return nil, err
	}
	nodes, err := parseNodes(text)
	if err != nil {
		return nil, err
	}
	rules, gaps := s.readRules(ctx, nodes), parseGaps(s.show(ctx, "reservation"), s.reservation, time.Now())
	for i := range nodes {
		n := &nodes[i]
		rules.apply(n)
		n.FreeFor, n.WholeNodes = gaps[n.Host], n.WholeNodes || slices.Contains(s.settings.Options, "--exclusive")
	}
	s.lastNodes.Store(&nodes)
	return slices.Clone(nodes), nil
}

// countsMemory reports whether a partition's nodes can be asked for memory, as nearly all can.
func (s *system) countsMemory(partition string) bool {
	nodes := s.lastNodes.Load()
	isUncounted := func(n batch.Node) bool { return n.Partition == partition && n.MemoryUncounted }
	return nodes == nil || !slices.ContainsFunc(*nodes, isUncounted)
}

func parseNodes(text string) ([]batch.Node, error) {
	var nodes []batch.Node
	cluster := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if name, ok := strings.CutPrefix(line, "CLUSTER: "); ok || line == "" {
			cluster = name
			continue
		}
		f := strings.Split(line, "|")
		if len(f) != 15 || strings.Count(f[4], "/") != 3 {
			return nil, batch.Unreadable("sinfo", line)
		}
		cores := strings.Split(f[4], "/") // allocated, idle, other, total
		memory, disk := int64(batch.Count(f[5]))<<20, int64(batch.Count(f[7]))<<20
		uncounted := f[5] == "1" // the default, where slurm.conf gives no RealMemory
		if uncounted {
			memory = int64(batch.Count(f[13])) << 20
		}
		partition, isDefault := strings.CutSuffix(f[1], "*")
		n := batch.Node{
			Name: jobID(f[0], cluster), Partition: partition, Usable: f[2] == "up" && usable(f[3]),
			Host: f[0], Default: isDefault, MemoryUncounted: uncounted,
			Total: job.Resources{Cores: batch.Count(cores[3]), Memory: memory, Disk: disk},
			Idle: job.Resources{
				Cores: batch.Count(cores[1]), Memory: memory - int64(batch.Count(f[6]))<<20, Disk: disk,
			},
		}
		least, most, isRange := strings.Cut(f[11], "-")
		if !isRange {
			most = least
		}
		n.MaxTime, n.MinNodes, n.MaxNodes, n.WholeNodes = parseLimit(f[10]), countNodes(least), countNodes(most), f[14] == "EXCLUSIVE"
		addGPUs(&n, parseGPUs(f[8]), parseGPUs(f[9]))
		if f[12] != "(null)" && f[12] != "" {
			n.Features = strings.Split(f[12], ",")
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// countNodes reads a number that sinfo may have shortened, as in "2K".
func countNodes(text string) int {
	if thousands, found := strings.CutSuffix(text, "K"); found {
		return min(batch.Count(thousands), 1<<10) << 10
	}
	return batch.Count(text)
}

// usable reports whether a node in a state accepts jobs. A state may end in marks. ~ and # mean that Slurm powers
// the node up for a job, and + and - that it has jobs ending or planned; all four are fine. The other marks mean
// that it does not answer, is reserved, or is about to stop.
func usable(state string) bool {
	return slices.Contains([]string{"idle", "mixed", "allocated", "completing"}, strings.TrimRight(state, "~#+-"))
}

var gresDetail = batch.Pattern(`\([^)]*\)`)

// parseGPUs counts by model the GPUs in a list like "gpu:a100:4(S:0-1),mps:400". Those without a type have the model "".
func parseGPUs(gres string) map[string]int {
	counts := map[string]int{}
	for item := range strings.SplitSeq(gresDetail().ReplaceAllString(gres, ""), ",") {
		if parts := strings.Split(item, ":"); parts[0] == "gpu" && len(parts) > 1 && batch.Count(parts[len(parts)-1]) > 0 {
			model := strings.Trim(strings.TrimSuffix(strings.Join(parts[1:len(parts)-1], ":"), "no_consume"), ":")
			counts[model] += batch.Count(parts[len(parts)-1])
		}
	}
	return counts
}

// addGPUs gives a node its GPUs. It lists their types only if there are several, and each GPU has one.
func addGPUs(n *batch.Node, total, used map[string]int) {
	for _, model := range slices.Sorted(maps.Keys(total)) {
		n.Total.GPUs += total[model]
		n.GPUTypes = append(n.GPUTypes, batch.GPUType{Model: model, Total: total[model], Idle: total[model] - used[model]})
	}
	n.Idle.GPUs = n.Total.GPUs
	for _, count := range used {
		n.Idle.GPUs -= count
	}
	if len(total) == 1 {
		n.GPUModel = n.GPUTypes[0].Model
	}
	if len(total) == 1 || total[""] > 0 {
		n.GPUTypes = nil
	}
}

// parseLimit reads [[DAYS-]HOURS:]MINUTES:SECONDS, and gives 0 for "infinite".
func parseLimit(text string) time.Duration {
	days, clock, found := strings.Cut(text, "-")
	if !found {
		days, clock = "0", text
	}
	return batch.Clock(days, clock)
}
