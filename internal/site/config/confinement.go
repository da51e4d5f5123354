package config

import (
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/site/tomlfile"
	"forage/job"
)

// Confinement is what a confined task may use.
type Confinement struct {
	Readable            []string `toml:"readable"`
	Writable            []string `toml:"writable"`
	Network             bool     `toml:"network"`
	ProcessesPerCore    int      `toml:"processes_per_core"`
	DefaultDisk         job.Size `toml:"default_disk"`
	KeepFree            job.Size `toml:"keep_free"`
	LendWithoutLandlock bool     `toml:"lend_without_landlock"`
}

const confinementTemplate = `# What a confined task may use: one of another site, or of a user whom the peer cannot act as.
# A change applies to the tasks that start after it.
[confinement]
# Files and folders that it may read and run besides the system's, like ["/software", "/data/genomes"].
# The site's directory stays hidden, and a path that a machine lacks is skipped.
readable = {{list .Confinement.Readable}}
# Those that it may also change. All confined tasks share them, and no limit counts what they hold.
writable = {{list .Confinement.Writable}}
# With false it can use neither TCP nor UDP, and a task that cannot be held to that is refused.
network = {{.Confinement.Network}}
# The processes and threads that it may have for each of its cores.
processes_per_core = {{.Confinement.ProcessesPerCore}}
# Its limit of disk if the job declares none.
default_disk = {{text .Confinement.DefaultDisk}}
# When less than this is free on the scratch disk, and less than a tenth of it, the task that is
# filling it is stopped and run elsewhere.
keep_free = {{text .Confinement.KeepFree}}
# With neither Landlock nor a separate account, the site lends nothing unless this is true.
# Other sites' tasks can then read and change all that the peer's account can, THE SITE'S KEY INCLUDED.
lend_without_landlock = {{.Confinement.LendWithoutLandlock}}

`

func defaultConfinement() Confinement {
	return Confinement{Network: true, ProcessesPerCore: 512, DefaultDisk: job.Size{Bytes: 10 << 30}, KeepFree: job.Size{Bytes: 1 << 30}}
}

func (c *Confinement) validate(rules *tomlfile.Rules) {
	const maxPaths, maxProcesses = 100, 1 << 20
	notAbsolute := func(path string) bool { return !filepath.IsAbs(path) }
	// Through these a task could change its own limits, or other processes.
	holdsKernel := func(path string) bool {
		top, _, _ := strings.Cut(strings.TrimPrefix(filepath.Clean(path), "/"), "/")
		return top == "" || top == "proc" || top == "sys"
	}
	needPaths := func(key string, paths []string) {
		rules.Need(!slices.ContainsFunc(paths, notAbsolute), key, `must hold only absolute paths, like "/software"`)
		rules.Need(len(paths) <= maxPaths, key, "must hold at most %d paths; name a folder above them", maxPaths)
	}
	needPaths("confinement.readable", c.Readable)
	needPaths("confinement.writable", c.Writable)
	rules.Need(!slices.ContainsFunc(c.Writable, holdsKernel), "confinement.writable", "must leave out /, /proc and /sys, through which a task could lift its limits")
	rules.Need(c.ProcessesPerCore >= 1 && c.ProcessesPerCore <= maxProcesses, "confinement.processes_per_core", "must be between 1 and %d", maxProcesses)
	rules.Need(c.DefaultDisk.Bytes > 0, "confinement.default_disk", "must be above 0")
}
