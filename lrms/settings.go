package lrms

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"forage/internal/hostlist"
	"forage/job"
)

// Settings is how a site uses its batch system.
type Settings struct {
	// Tag is in the name of each worker, so that two sites under one account never see each other's.
	Tag string `toml:"tag"`
	// Partitions are the partitions or queues to use; none means all. Kinds in others are ignored.
	Partitions []string `toml:"partitions"`
	// LendPartitions, LendAccount and LendQOS are for other sites' tasks. Each that is empty leaves those with the site's own.
	LendPartitions []string `toml:"lend_partitions"`
	LendAccount    string   `toml:"lend_account"`
	LendQOS        string   `toml:"lend_qos"`
	// Account is what the batch system charges: Slurm's account, HTCondor's accounting group or
	// Grid Engine's project. It is not a local account.
	Account string `toml:"account"`
	QOS     string `toml:"qos"`
	// Options are further arguments of the submit command; for HTCondor, lines of the submit description.
	Options []string `toml:"options"`
	// Env holds NAME=VALUE pairs that the batch system's commands get on top of the peer's environment.
	Env []string `toml:"env"`
	// Spool is where HTCondor and Grid Engine read a worker's token and write its errors. Every account
	// that submits must be able to pass through to it, and Grid Engine's nodes must share it.
	// Empty means a folder in the driver's own.
	Spool string `toml:"spool"`
	// Timeout bounds each command; 0 means 30 seconds.
	Timeout job.Duration    `toml:"timeout"`
	Script  Script          `toml:"script"`
	Kinds   []KindSettings  `toml:"kind"`
	Routes  []RouteSettings `toml:"route"`
	Seen    Seen            `toml:"seen"`
	// Detection, if set, is read and written by Detect. It is no part of the config.
	Detection *Detection `toml:"-"`
}

// MaxKinds is the most kinds of node that a site can tell others of.
const MaxKinds = 64

// PartitionsFor returns the partitions that are named for guests, or for the site's own users. None means all.
func (s *Settings) PartitionsFor(guests bool) []string {
	if guests && len(s.LendPartitions) > 0 {
		return s.LendPartitions
	}
	return s.Partitions
}

// KindsInUse returns the kinds that are in a partition which someone may use.
func (s *Settings) KindsInUse() []KindSettings {
	isInUse := func(partition string) bool {
		return len(s.Partitions) == 0 || slices.Contains(s.Partitions, partition) || slices.Contains(s.LendPartitions, partition)
	}
	return slices.DeleteFunc(slices.Clone(s.Kinds), func(k KindSettings) bool {
		return !slices.ContainsFunc(k.Partitions(), isInUse)
	})
}

// RouteSettings gives a partition an account or a QOS of its own. Several for one partition are tried in their order.
type RouteSettings struct {
	Partition string `toml:"partition"`
	Account   string `toml:"account"`
	QOS       string `toml:"qos"`
	// For is "home" or "guests"; empty means both.
	For string `toml:"for"`
	// MaxTime, if set, takes the place of the limit that the batch system shows.
	MaxTime job.Duration `toml:"max_time"`
}

// IsFor reports whether a route is for guests, or for the site's own users.
func (r *RouteSettings) IsFor(guests bool) bool { return r.For == "" || (r.For == "guests") == guests }

// Seen is what Detect has found. A host or a partition that is here and in no kind has been taken out by the admin,
// and stays out.
type Seen struct {
	Hosts      string   `toml:"hosts"`
	Partitions []string `toml:"partitions"`
	// Refused are the partitions that would take no worker. The next detection tries them again.
	Refused []string `toml:"refused"`
}

// WasRefused reports whether a partition would take no worker.
func (s *Seen) WasRefused(partition string) bool { return slices.Contains(s.Refused, partition) }

// Script holds the commands of the script driver, each a program and its arguments.
type Script struct {
	Submit   []string `toml:"submit"`
	List     []string `toml:"list"`
	Cancel   []string `toml:"cancel"`
	Capacity []string `toml:"capacity"`
}

// KindSettings describes nodes that are alike. Cores, Memory, Disk and GPUs are of each node.
type KindSettings struct {
	Name      string   `toml:"name"`
	Partition string   `toml:"partition"`
	Nodes     int      `toml:"nodes"`
	Cores     int      `toml:"cores"`
	Memory    job.Size `toml:"memory"`
	Disk      job.Size `toml:"disk"`
	GPUs      int      `toml:"gpus"`
	GPUModel  string   `toml:"gpu_model"`
	Features  []string `toml:"features"`
	// MaxTime is the time limit; 0 sets none.
	MaxTime job.Duration `toml:"max_time"`
	// MaxNodes is the most nodes that one worker may hold; 0 means 1.
	MaxNodes int `toml:"max_nodes"`
	// Options follow those of the Settings, for workers of this kind.
	Options []string `toml:"options"`
	// Hosts lists the nodes, like "c[1-16]". If it is empty, they are those that have the kind's numbers.
	Hosts string `toml:"hosts"`
	// OtherPartitions have the same nodes. They are tried in their order, after Partition.
	OtherPartitions []string `toml:"other_partitions"`
	// GPUMemory is that of each GPU. With 0 it goes by GPUModel.
	GPUMemory job.Size `toml:"gpu_memory"`
	// Arch is Go's name for the processors, if they differ from the peer's. Program is then the path of a forage for them.
	Arch    string `toml:"arch"`
	Program string `toml:"program"`
}

// Partitions returns all of the kind's partitions, the preferred one first.
func (k *KindSettings) Partitions() []string {
	return append([]string{k.Partition}, k.OtherPartitions...)
}

// Node returns the resources of one node.
func (k *KindSettings) Node() job.Resources {
	return job.Resources{Cores: k.Cores, Memory: k.Memory.Bytes, Disk: k.Disk.Bytes, GPUs: k.GPUs}
}

// SettingError is a bad value in Settings. Key is dotted, and counts kinds from 1: kind.2.cores.
type SettingError struct{ Key, Problem string }

func (e *SettingError) Error() string { return e.Key + " " + e.Problem }

type rule struct {
	broken       bool
	key, problem string
}

const (
	notWord  = "may hold only letters, digits and . _ - + : @ /; put anything else in options"
	notHosts = `must list up to 262,144 hosts, like "c[01-16,20],gpu1"`
	notLine  = "must not hold an empty text or a line break"
)

var wordPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\w[\w.+:@/-]*)?$`) })

// isBadWord reports whether a text could be mistaken for an option or a directive by a batch system. The empty
// text is fine.
func isBadWord(word string) bool { return !wordPattern().MatchString(word) }

func isBadHosts(list string) bool {
	_, err := hostlist.Expand(list)
	return err != nil
}

func isBadLine(line string) bool { return line == "" || strings.ContainsFunc(line, unicode.IsControl) }

// Validate returns a *SettingError for the first bad value. Each driver checks the rest of what it needs.
func (s *Settings) Validate() error {
	pair := regexp.MustCompile(`^[A-Za-z_]\w*=`)
	rules := []rule{
		{
			!regexp.MustCompile(`^[A-Za-z0-9]{1,16}$`).MatchString(s.Tag), "tag",
			"must be 1 to 16 letters and digits that no other site on this cluster uses",
		},
		{slices.ContainsFunc(s.Partitions, isBadWord), "partitions", notWord},
		{isBadWord(s.Account), "account", notWord},
		{isBadWord(s.QOS), "qos", notWord},
		{slices.ContainsFunc(s.LendPartitions, isBadWord), "lend_partitions", notWord},
		{isBadWord(s.LendAccount), "lend_account", notWord},
		{isBadWord(s.LendQOS), "lend_qos", notWord},
		{isBadHosts(s.Seen.Hosts), "seen.hosts", notHosts},
		{slices.ContainsFunc(s.Options, isBadLine), "options", notLine},
		{slices.ContainsFunc(s.Env, func(v string) bool { return !pair.MatchString(v) }), "env", `must hold pairs like "NAME=VALUE"`},
		{s.Spool != "" && !filepath.IsAbs(s.Spool), "spool", "must be an absolute path"},
	}
	for i, k := range s.Kinds {
		key := "kind." + strconv.Itoa(i+1) + "."
		taken := slices.ContainsFunc(s.Kinds[:i], func(o KindSettings) bool { return o.Name == k.Name })
		rules = append(rules,
			rule{k.Name == "" || taken, key + "name", "must be set, and differ from that of every other kind"},
			rule{isBadWord(k.Name), key + "name", notWord},
			rule{isBadWord(k.Partition), key + "partition", notWord},
			rule{k.Nodes < 1, key + "nodes", "must be at least 1"},
			rule{k.Cores < 1, key + "cores", "must be at least 1"},
			rule{k.Memory.Bytes < 1, key + "memory", `must be set, like "16G"`},
			rule{k.GPUs < 0, key + "gpus", "must not be negative"},
			rule{k.MaxNodes < 0, key + "max_nodes", "must not be negative"},
			rule{slices.ContainsFunc(k.Features, isBadWord), key + "features", notWord},
			rule{slices.ContainsFunc(k.Options, isBadLine), key + "options", notLine},
			rule{isBadHosts(k.Hosts), key + "hosts", notHosts},
			rule{slices.ContainsFunc(k.OtherPartitions, isBadWord), key + "other_partitions", notWord},
			rule{isBadWord(k.Arch), key + "arch", notWord},
			rule{k.Program != "" && !filepath.IsAbs(k.Program), key + "program", "must be an absolute path"},
		)
	}
	for i, r := range s.Routes {
		key := "route." + strconv.Itoa(i+1) + "."
		rules = append(rules,
			rule{isBadWord(r.Partition), key + "partition", notWord},
			rule{isBadWord(r.Account), key + "account", notWord},
			rule{isBadWord(r.QOS), key + "qos", notWord},
			rule{!slices.Contains([]string{"", "home", "guests"}, r.For), key + "for", `must be "home" or "guests", or be left out`},
		)
	}
	for _, r := range rules {
		if r.broken {
			return &SettingError{r.key, r.problem}
		}
	}
	return nil
}
