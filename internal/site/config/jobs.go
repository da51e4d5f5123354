package config

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"forage/internal/site/tomlfile"
	"forage/job"
	"forage/scheduling"
)

// Jobs is how the site treats its own users' jobs.
type Jobs struct {
	DefaultTime          job.Duration `toml:"default_time"`
	DefaultMemoryPerCore job.Size     `toml:"default_memory_per_core"`
	LostAfter            job.Duration `toml:"lost_after"`
	KeepFor              job.Duration `toml:"keep_for"`
	MaxAttempts          int          `toml:"max_attempts"`
	Weight               string       `toml:"weight"`
	Sites                []string     `toml:"sites"`
}

const jobsTemplate = `# Jobs that are submitted at this site.
[jobs]
# The only other sites that may receive them and their files, by name or ID. [] allows all members.
sites = {{list .Jobs.Sites}}
# What a job gets when it does not say. A task that passes either limit is stopped.
default_time = {{text .Jobs.DefaultTime}}
default_memory_per_core = {{text .Jobs.DefaultMemoryPerCore}}
# How long a lender may be silent before its tasks are run again elsewhere. A shorter time recovers
# sooner from a dead site, but a network outage may then start a task twice.
lost_after = {{text .Jobs.LostAfter}}
# How often sites may fail a task before it fails. A task's own failure is never retried.
max_attempts = {{.Jobs.MaxAttempts}}
# How long a job is kept after its end, with its logs and files. In the last quarter of that time its
# owner is warned of outputs that they have not fetched.
keep_for = {{text .Jobs.KeepFor}}
# A CEL expression for a lender's chance of being asked, like "default_weight / (1 + backlog)".
# With "" it is the built-in rule. Try one first with "forage testnet compare --weight".
weight = {{text .Jobs.Weight}}
`

func defaultJobs() Jobs {
	return Jobs{
		DefaultTime: job.Duration{Duration: 12 * time.Hour}, DefaultMemoryPerCore: job.Size{Bytes: 1 << 30},
		LostAfter: job.Duration{Duration: 30 * time.Minute}, MaxAttempts: 5, KeepFor: job.Duration{Duration: 30 * 24 * time.Hour},
	}
}

func (j *Jobs) validate(rules *tomlfile.Rules) {
	rules.Need(j.DefaultTime.Duration > 0, "jobs.default_time", "must be above 0")
	rules.Need(j.DefaultMemoryPerCore.Bytes > 0, "jobs.default_memory_per_core", "must be above 0")
	rules.Need(j.LostAfter.Duration >= time.Second, "jobs.lost_after", "must be at least 1s")
	rules.Need(j.KeepFor.Duration >= time.Second, "jobs.keep_for", "must be at least 1s")
	rules.Need(j.MaxAttempts >= 1, "jobs.max_attempts", "must be at least 1")
	_, err := j.Weigh()
	needNoError(rules, "jobs.weight", err)
	needSites(rules, "jobs.sites", j.Sites...)
}

// Weigh compiles the site's own weight of a lender. Without one it is the default.
func (j *Jobs) Weigh() (func(*scheduling.Candidate) float64, error) {
	if j.Weight == "" {
		return scheduling.DefaultWeight, nil
	}
	return scheduling.WeightExpression(j.Weight)
}

// Fill gives a spec the site's defaults for what it leaves out.
func (j *Jobs) Fill(spec *job.Spec) {
	if spec.Nodes == 0 {
		spec.Nodes = 1
	}
	if spec.Cores == 0 {
		spec.Cores = max((spec.NTasks+spec.Nodes-1)/spec.Nodes, 1)
	}
	if spec.Time == 0 {
		spec.Time = j.DefaultTime.Duration
	}
	if spec.Memory == 0 {
		spec.Memory = j.DefaultMemoryPerCore.Bytes * int64(spec.Cores)
	}
	if c := spec.Checkpoint; c != nil {
		c.Every, c.Grace = cmp.Or(c.Every, 10*time.Minute), cmp.Or(c.Grace, 30*time.Second)
		c.Signal = strings.TrimPrefix(strings.ToUpper(cmp.Or(c.Signal, "TERM")), "SIG")
	}
	if spec.Name == "" && len(spec.Command) > 0 {
		spec.Name = filepath.Base(spec.Command[0])
	}
}
