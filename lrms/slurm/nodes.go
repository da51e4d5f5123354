package slurm

import (
	"context"
	"slices"
	"strings"
	"time"

	"forage/job"
	"forage/lrms/internal/batch"
)

const nodeFormat = "NodeList:|,Partition:|,Available:|,StateLong:|,CPUsState:|,Memory:|,AllocMem:|,Disk:|," +
	"Gres:|,GresUsed:|,Time:|,Size:|,Features:|,FreeMem:"

func (s *system) Nodes(ctx context.Context) ([]batch.Node, error) {
	args := []string{"sinfo", "--noheader", "--Node", "--Format=" + nodeFormat}
	if len(s.settings.Partitions) > 0 {
		args = append(args, "--all") // the admin may have named a hidden partition
	}
	text, err := s.run.Output(ctx, append(args, s.clusters...)...)
	if err != nil {
		return nil, err
	}
	nodes, err := parseNodes(text)
	if err == nil {
		s.lastNodes.Store(&nodes)
	}
	return slices.Clone(nodes), err
}

// countsMemory reports whether a partition's nodes can be asked for memory.
func (s *system) countsMemory(ctx context.Context, partition string) bool {
	if s.lastNodes.Load() == nil {
		if _, err := s.Nodes(ctx); err != nil {
			return true // nearly all clusters count memory
		}
	}
	return !slices.ContainsFunc(*s.lastNodes.Load(), func(n batch.Node) bool {
		return n.Partition == partition && n.MemoryUncounted
	})
}

func parseNodes(text string) ([]batch.Node, error) {
	var inDefault, others []batch.Node
	cluster := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if name, ok := strings.CutPrefix(line, "CLUSTER: "); ok || line == "" {
			cluster = name
			continue
		}
		f := strings.Split(line, "|")
		if len(f) != 14 || strings.Count(f[4], "/") != 3 {
			return nil, batch.Unreadable("sinfo", line)
		}
		cores := strings.Split(f[4], "/") // allocated, idle, other, total
		memory, disk := int64(batch.Count(f[5]))<<20, int64(batch.Count(f[7]))<<20
		uncounted := f[5] == "1" // the default, where slurm.conf gives no RealMemory
		if uncounted {
			memory = int64(batch.Count(f[13])) << 20
		}
		gpus, model := parseGPUs(f[8])
		used, _ := parseGPUs(f[9])
		partition, isDefault := strings.CutSuffix(f[1], "*")
		n := batch.Node{
			Name: jobID(f[0], cluster), Partition: partition, Usable: f[2] == "up" && usable(f[3]),
			GPUModel: model, MemoryUncounted: uncounted,
			Total: job.Resources{Cores: batch.Count(cores[3]), Memory: memory, Disk: disk, GPUs: gpus},
			Idle: job.Resources{
				Cores: batch.Count(cores[1]), Memory: memory - int64(batch.Count(f[6]))<<20, Disk: disk, GPUs: gpus - used,
			},
			MaxTime: parseLimit(f[10]), MaxNodes: batch.Count(f[11][strings.LastIndex(f[11], "-")+1:]),
		}
		if f[12] != "(null)" && f[12] != "" {
			n.Features = strings.Split(f[12], ",")
		}
		if isDefault {
			inDefault = append(inDefault, n)
		} else {
			others = append(others, n)
		}
	}
	return slices.Concat(inDefault, others), nil
}

// usable reports whether a node in a state accepts jobs. A state may end in marks. ~ and # mean that Slurm powers
// the node up for a job, and + and - that it has jobs ending or planned; all four are fine. The other marks mean
// that it does not answer, is reserved, or is about to stop.
func usable(state string) bool {
	return slices.Contains([]string{"idle", "mixed", "allocated", "completing"}, strings.TrimRight(state, "~#+-"))
}

var gresDetail = batch.Pattern(`\([^)]*\)`)

// parseGPUs reads a list like "gpu:a100:4(S:0-1),mps:400". The model is empty if there are several.
func parseGPUs(gres string) (count int, model string) {
	var models []string
	for item := range strings.SplitSeq(gresDetail().ReplaceAllString(gres, ""), ",") {
		if parts := strings.Split(item, ":"); parts[0] == "gpu" && len(parts) > 1 {
			count += batch.Count(parts[len(parts)-1])
			models = append(models, strings.Join(parts[1:len(parts)-1], ":"))
		}
	}
	models = slices.Compact(models)
	if len(models) == 1 {
		model = models[0]
	}
	return count, model
}

// parseLimit reads [[DAYS-]HOURS:]MINUTES:SECONDS, and gives 0 for "infinite".
func parseLimit(text string) time.Duration {
	days, clock, found := strings.Cut(text, "-")
	if !found {
		days, clock = "0", text
	}
	return batch.Clock(days, clock)
}
