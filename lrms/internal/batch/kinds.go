package batch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/internal/expr"
	"forage/job"
	"forage/lrms"
)

// Detect returns the settings with the kinds of node that the system has, and a tag if they had none.
func Detect(ctx context.Context, open Open, settings lrms.Settings) (lrms.Settings, error) {
	system, err := open(settings)
	if err != nil {
		return settings, err
	}
	settings.Tag = cmp.Or(settings.Tag, strings.ToLower(rand.Text()[:8]))
	if err := settings.Validate(); err != nil {
		return settings, err
	}
	traits := system.Traits()
	nodes, err := system.Nodes(ctx)
	if err != nil {
		return settings, fmt.Errorf("ask %s for its nodes: %w", traits.Name, err)
	}
	var partitions []string
	for _, n := range nodes {
		if n.Partition != "" && !slices.Contains(partitions, n.Partition) {
			partitions = append(partitions, n.Partition)
		}
	}
	for _, name := range settings.Partitions {
		if !slices.Contains(partitions, name) {
			return settings, fmt.Errorf("%s has no partition or queue %q; choose from %q", traits.Name, name, partitions)
		}
	}
	settings.Kinds = group(choosePartitions(nodes, settings.Partitions), traits.MultiNode)
	if len(settings.Kinds) == 0 {
		return settings, fmt.Errorf("%s shows this account no node with cores and memory; check that its nodes are up", traits.Name)
	}
	return settings, settings.Validate()
}

// choosePartitions keeps each node in only one partition, so that it counts once. That is the first of those that
// the admin has named or, if none is named, the one that allows the longest jobs.
func choosePartitions(nodes []Node, named []string) []Node {
	limit := func(n Node) time.Duration { return cmp.Or(n.MaxTime, math.MaxInt64) }
	slices.SortStableFunc(nodes, func(a, b Node) int {
		return cmp.Or(slices.Index(named, a.Partition)-slices.Index(named, b.Partition), cmp.Compare(limit(b), limit(a)))
	})
	seen := map[string]bool{}
	return slices.DeleteFunc(nodes, func(n Node) bool {
		if seen[n.Name] || n.Total.Cores < 1 || n.Total.Memory < 1 || !inUse(named, n.Partition) {
			return true
		}
		seen[n.Name] = true
		return false
	})
}

// inUse reports whether the site uses a partition, given those that the admin has named.
func inUse(named []string, partition string) bool {
	return len(named) == 0 || slices.Contains(named, partition)
}

// group sorts nodes into kinds. A kind has the least memory and disk of any of its nodes.
func group(nodes []Node, multiNode bool) []lrms.KindSettings {
	word := regexp.MustCompile(`^\w[\w.+:@/-]*$`)
	var kinds []lrms.KindSettings
	var spans []int // for each kind, the most nodes that its partition allows one job
	names := map[string]int{}
	for _, n := range nodes {
		n.Features = slices.DeleteFunc(slices.Sorted(slices.Values(n.Features)), func(f string) bool { return !word.MatchString(f) })
		i := slices.IndexFunc(kinds, func(k lrms.KindSettings) bool { return alike(&k, &n) })
		if i < 0 {
			name := cmp.Or(n.Partition, "pool")
			names[name]++
			if names[name] > 1 {
				name += "." + strconv.Itoa(names[name])
			}
			i, spans = len(kinds), append(spans, n.MaxNodes)
			kinds = append(kinds, lrms.KindSettings{
				Name: name, Partition: n.Partition, Cores: n.Total.Cores, Memory: job.Size{Bytes: n.Total.Memory},
				Disk: job.Size{Bytes: n.Total.Disk}, GPUs: n.Total.GPUs, GPUModel: n.GPUModel, Features: n.Features,
				MaxTime: job.Duration{Duration: n.MaxTime}, MaxNodes: 1,
			})
		}
		k := &kinds[i]
		k.Nodes++
		k.Memory.Bytes, k.Disk.Bytes = min(k.Memory.Bytes, n.Total.Memory)>>20<<20, min(k.Disk.Bytes, n.Total.Disk)>>20<<20
		if multiNode {
			k.MaxNodes = min(k.Nodes, cmp.Or(spans[i], k.Nodes))
		}
	}
	return kinds
}

// alike reports whether a node belongs to a kind. It allows for the small amount by which the memory of identical
// machines differs.
func alike(k *lrms.KindSettings, n *Node) bool {
	return k.Partition == n.Partition && k.Cores == n.Total.Cores && k.GPUs == n.Total.GPUs && k.GPUModel == n.GPUModel &&
		k.MaxTime.Duration == n.MaxTime && slices.Equal(k.Features, n.Features) &&
		(n.MemoryUncounted || max(k.Memory.Bytes-n.Total.Memory, n.Total.Memory-k.Memory.Bytes) <= k.Memory.Bytes/32)
}

// Kinds implements lrms.Batch.
func (d *Driver) Kinds() []lrms.Kind {
	kinds := make([]lrms.Kind, len(d.settings.Kinds))
	for i, k := range d.settings.Kinds {
		kinds[i] = lrms.Kind{
			Name: k.Name, Node: k.Node(), Nodes: k.Nodes, MaxTime: k.MaxTime.Duration, MaxNodes: max(1, min(k.MaxNodes, k.Nodes)),
			Attributes: expr.Attributes{
				// The nodes run the peer's own binary.
				"os": expr.Text(runtime.GOOS), "arch": expr.Text(runtime.GOARCH),
				"partition": expr.Text(k.Partition), "features": expr.List(k.Features), "gpu_model": expr.Text(k.GPUModel),
			},
		}
	}
	return kinds
}

// Capacity implements lrms.Driver. A node counts for one kind, and a kind for no more nodes than
// its settings give.
func (d *Driver) Capacity(ctx context.Context) ([]lrms.Kind, error) {
	nodes, err := d.system.Nodes(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask %s what is idle: %w", d.traits.Name, err)
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return b.Idle.Cores - a.Idle.Cores })
	kinds, counted := d.Kinds(), map[string]bool{}
	for _, n := range nodes {
		i := closestKind(d.settings.Kinds, &n)
		if i < 0 || !n.Usable || counted[n.Name] || len(kinds[i].Idle) == kinds[i].Nodes {
			continue
		}
		k := &kinds[i]
		idle := job.Resources{
			Cores: max(0, min(n.Idle.Cores, k.Node.Cores)), Memory: max(0, min(n.Idle.Memory, k.Node.Memory)),
			Disk: k.Node.Disk, GPUs: max(0, min(n.Idle.GPUs, k.Node.GPUs)),
		}
		if n.Total.Disk > 0 {
			idle.Disk = max(0, min(n.Idle.Disk, idle.Disk))
		}
		counted[n.Name], k.Idle, k.Free = true, append(k.Idle, idle), k.Free.Plus(idle)
	}
	return kinds, nil
}

// closestKind returns the largest kind that a node can stand for, or -1.
func closestKind(kinds []lrms.KindSettings, n *Node) int {
	best := -1
	for i := range kinds {
		k := &kinds[i]
		lacks := slices.ContainsFunc(k.Features, func(f string) bool { return !slices.Contains(n.Features, f) })
		short := !n.MemoryUncounted && k.Memory.Bytes > n.Total.Memory+n.Total.Memory/32
		if lacks || k.Partition != n.Partition || k.Cores > n.Total.Cores || short ||
			k.GPUs > n.Total.GPUs || (k.GPUModel != "" && n.GPUModel != "" && k.GPUModel != n.GPUModel) {
			continue
		}
		if best < 0 || cmp.Or(k.GPUs-kinds[best].GPUs, k.Cores-kinds[best].Cores,
			cmp.Compare(k.Memory.Bytes, kinds[best].Memory.Bytes), len(k.Features)-len(kinds[best].Features)) > 0 {
			best = i
		}
	}
	return best
}
