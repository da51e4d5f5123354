package config

import (
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/reach"
	"forage/internal/site/tomlfile"
	"forage/job"
)

// Confinement is what a confined task may use.
type Confinement struct {
	Readable            []string `toml:"readable"`
	Writable            []string `toml:"writable"`
	Network             bool     `toml:"network"`
	Reach               []string `toml:"reach"`
	MultiNodeGuests     bool     `toml:"multi_node_guests"`
	Streams             bool     `toml:"streams"`
	Namespaces          bool     `toml:"namespaces"`
	ProcessesPerCore    int      `toml:"processes_per_core"`
	DefaultDisk         job.Size `toml:"default_disk"`
	KeepFree            job.Size `toml:"keep_free"`
	LendWithoutLandlock bool     `toml:"lend_without_landlock"`
}

const confinementTemplate = `# What a confined task may use. A task is confined if it comes from another site,
# or from a user whose account the peer cannot switch to. A change applies to the tasks that start
# after it.
[confinement]
# Files and folders that a task may read and run, besides those of the system. An example is
# ["/software", "/data/genomes"]. The site's directory always stays hidden. A path that a machine
# lacks is skipped.
readable = {{list .Confinement.Readable}}
# Files and folders that a task may also change. All confined tasks share them, and what they write
# there counts against no limit.
writable = {{list .Confinement.Writable}}
# What a task may connect to, besides its own ports. [] is nothing, ["public"] is the public internet,
# and ["all"] is all that its node can. A list may also have networks, addresses and names, like
# "10.1.0.0/16", "127.0.0.1:3128", "pypi.org" and "*.example.org:443". An entry like "!192.0.2.0/24"
# takes a network out. A node that cannot enforce the list takes no confined task. A new site starts
# with ["public"].
reach = {{list .Confinement.Reach}}
# With false a task can use neither TCP nor UDP, not even among its own processes.
network = {{.Confinement.Network}}
# Whether other sites' tasks may span several nodes. Such a task is NOT CONFINED: only its account
# limits it, and it can use the whole network and the batch system. A new site starts with false.
multi_node_guests = {{.Confinement.MultiNodeGuests}}
# Whether the owner of another site's task may open a terminal in it, run further commands in it, use
# its ports, and lead it to ports at its home. All of that is confined as the task is. A change applies
# to new connections at once.
streams = {{.Confinement.Streams}}
# With false a task gets no namespaces even where its node has them. More programs then fail.
namespaces = {{.Confinement.Namespaces}}
# How many processes and threads a task may have for each of its cores.
processes_per_core = {{.Confinement.ProcessesPerCore}}
# How much disk a task may use if its job does not say.
default_disk = {{text .Confinement.DefaultDisk}}
# When the scratch disk has less than this free, and also less than a tenth of its size, the task that
# is filling it is stopped and run elsewhere.
keep_free = {{text .Confinement.KeepFree}}
# A node that has no namespaces, no Landlock and no separate account for other sites' tasks lends
# nothing, unless this is true. Those tasks can then read and change all that the peer's account can,
# THE SITE'S KEY INCLUDED.
lend_without_landlock = {{.Confinement.LendWithoutLandlock}}

`

func defaultConfinement() Confinement {
	return Confinement{
		Network: true, Reach: []string{reach.All}, MultiNodeGuests: true, Streams: true, Namespaces: true,
		ProcessesPerCore: 512, DefaultDisk: job.Size{Bytes: 10 << 30}, KeepFree: job.Size{Bytes: 1 << 30},
	}
}

// Tighten sets what a new site starts with. A file that leaves these keys out is older than they are, and keeps its meaning.
func (c *Confinement) Tighten() { c.Reach, c.MultiNodeGuests = []string{reach.Public}, false }

func (c *Confinement) validate(rules *tomlfile.Rules) {
	const maxPaths, maxProcesses = 100, 1 << 20
	notAbsolute := func(path string) bool { return !filepath.IsAbs(path) }
	// By writing in /proc or /sys, a task could change its own limits, or other processes.
	coversKernel := func(path string) bool {
		top, _, _ := strings.Cut(strings.TrimPrefix(filepath.Clean(path), "/"), "/")
		return top == "" || top == "proc" || top == "sys"
	}
	needPaths := func(key string, paths []string) {
		rules.Need(!slices.ContainsFunc(paths, notAbsolute), key, `must hold only absolute paths, like "/software"`)
		rules.Need(len(paths) <= maxPaths, key, "must hold at most %d paths; name a folder above them", maxPaths)
	}
	needPaths("confinement.readable", c.Readable)
	needPaths("confinement.writable", c.Writable)
	rules.Need(!slices.ContainsFunc(c.Writable, coversKernel), "confinement.writable",
		"must leave out /, /proc and /sys, through which a task could lift its limits")
	if !reach.Unlimited(c.Reach) {
		_, err := reach.Parse(c.Reach)
		needNoError(rules, "confinement.reach", err)
	}
	rules.Need(c.ProcessesPerCore >= 1 && c.ProcessesPerCore <= maxProcesses, "confinement.processes_per_core",
		"must be between 1 and %d", maxProcesses)
	rules.Need(c.DefaultDisk.Bytes > 0, "confinement.default_disk", "must be above 0")
}
