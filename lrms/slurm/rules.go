package slurm

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/internal/hostlist"
	"forage/lrms/internal/batch"
)

// rulesLast is how long the cluster's configuration is trusted, unless a node or a partition is new.
const rulesLast = 10 * time.Minute

// record is one line of `scontrol --oneliner show`, by key. A value with spaces is cut short, and none that is used has any.
type record map[string]string

// bytes reads an amount of memory, which Slurm gives in MiB.
func (r record) bytes(key string) int64 { return int64(batch.Count(r[key])) << 20 }

func parseRecords(text, firstKey string) map[string]record {
	records := map[string]record{}
	for line := range strings.Lines(text) {
		r := record{}
		for _, word := range strings.Fields(line) {
			// The first of two wins, since free text such as a node's Reason comes last.
			if key, value, found := strings.Cut(word, "="); found && r[key] == "" {
				r[key] = value
			}
		}
		if name := r[firstKey]; name != "" {
			records[name] = r
		}
	}
	return records
}

// rules are what sinfo does not show: how Slurm allocates, and its limits. Whatever cannot be read stays empty. The peer then
// learns it from refusals and from what its workers are given.
type rules struct {
	config            record
	partitions, nodes map[string]record
	// qosTimes has the longest job of each QOS that has a limit.
	qosTimes map[string]time.Duration
	read     time.Time
}

func (s *system) show(ctx context.Context, what string) string {
	args := slices.Concat([]string{"scontrol", "--oneliner", "--all"}, s.clusters, []string{"show", what})
	text, _ := s.run.Run(ctx, batch.Command{Args: args, Env: []string{"SLURM_TIME_FORMAT=%s"}})
	return text
}

// readRules returns the rules for some nodes, which it reads again only if they are old or lack one of the nodes.
func (s *system) readRules(ctx context.Context, nodes []batch.Node) *rules {
	if r := s.rules.Load(); r != nil {
		isNew := func(n batch.Node) bool { return r.nodes[n.Host] == nil || r.partitions[n.Partition] == nil }
		if time.Since(r.read) < rulesLast && (len(r.nodes) == 0 || !slices.ContainsFunc(nodes, isNew)) {
			return r
		}
	}
	r := &rules{
		config: parseConfig(s.show(ctx, "config")), read: time.Now(),
		partitions: parseRecords(s.show(ctx, "partition"), "PartitionName"), nodes: parseRecords(s.show(ctx, "node"), "NodeName"),
	}
	if enforced := r.config["AccountingStorageEnforce"]; strings.Contains(enforced, "limits") {
		text, _ := s.run.Output(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "qos", "format=Name,MaxWall")
		r.qosTimes = parseQOSTimes(text)
	}
	s.rules.Store(r)
	return r
}

func parseConfig(text string) record {
	config := record{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		config[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return config
}

func parseQOSTimes(text string) map[string]time.Duration {
	times := map[string]time.Duration{}
	for line := range strings.Lines(text) {
		if name, limit, _ := strings.Cut(strings.TrimSpace(line), "|"); parseLimit(limit) > 0 {
			times[name] = parseLimit(limit)
		}
	}
	return times
}

// goArchitectures has Go's names for those of uname.
var goArchitectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64le", "riscv64": "riscv64"}

// apply adds the rules to what sinfo has said of a node.
func (r *rules) apply(n *batch.Node) {
	partition, node := r.partitions[n.Partition], r.nodes[n.Host]
	n.MemoryPerCore, n.MaxMemory = partition.bytes("MaxMemPerCPU"), partition.bytes("MaxMemPerNode")
	if n.MemoryPerCore+n.MaxMemory == 0 { // either limit of the partition's replaces both of the cluster's
		n.MemoryPerCore, n.MaxMemory = r.config.bytes("MaxMemPerCPU"), r.config.bytes("MaxMemPerNode")
	}
	n.MaxCores, n.Hidden = batch.Count(partition["MaxCPUsPerNode"]), partition["Hidden"] == "YES"
	n.Preemptible = cmp.Or(partition["PreemptMode"], "OFF") != "OFF"
	n.WholeNodes = n.WholeNodes || r.config["SelectType"] == "select/linear"
	n.Arch, n.QOSTimes = goArchitectures[node["Arch"]], r.qosTimes
	if limit := r.qosTimes[partition["QoS"]]; limit > 0 { // it overrides the job's own QOS
		n.MaxTime, n.QOSTimes = min(cmp.Or(n.MaxTime, limit), limit), nil
	}
	n.CoreStep = r.coreStep(partition, node, n.Total.Cores)
	// Slurm may keep some cores and memory for the system.
	n.Total.Cores = cmp.Or(batch.Count(node["CPUEfctv"]), n.Total.Cores)
	n.Total.Memory, n.Idle.Memory = max(n.Total.Memory-node.bytes("MemSpecLimit"), 0), n.Idle.Memory-node.bytes("MemSpecLimit")
}

// coreStep is how many of a node's CPUs Slurm allocates together: those of a socket, of a core, or one.
func (r *rules) coreStep(partition, node record, cpus int) int {
	parameters := strings.ToUpper(partition["SelectTypeParameters"])
	if parameters == "" || parameters == "NONE" {
		parameters = strings.ToUpper(r.config["SelectTypeParameters"])
	}
	unit := func(name string) bool {
		return slices.ContainsFunc(strings.Split(parameters, ","), func(p string) bool { return p == name || p == name+"_MEMORY" })
	}
	sockets := max(batch.Count(node["Sockets"]), 1)
	switch {
	case node == nil:
	case unit("CR_SOCKET"):
		return cpus / sockets
	case unit("CR_CORE"):
		return cpus / sockets / max(batch.Count(node["CoresPerSocket"]), 1)
	}
	return 1
}

// parseGaps gives the time from now until each node's next reservation. It leaves out the reservation that workers run in.
func parseGaps(text, ours string, now time.Time) map[string]time.Duration {
	gaps := map[string]time.Duration{}
	for name, r := range parseRecords(text, "ReservationName") {
		start, _ := strconv.ParseInt(r["StartTime"], 10, 40)
		gap := time.Unix(start, 0).Sub(now)
		if gap <= 0 || name == ours {
			continue
		}
		hosts, _ := hostlist.Expand(r["Nodes"]) // a list that cannot be read only costs pilots a wait
		for _, host := range hosts {
			gaps[host] = min(cmp.Or(gaps[host], gap), gap)
		}
	}
	return gaps
}
