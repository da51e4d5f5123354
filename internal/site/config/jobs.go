package config

import (
	"time"

	"forage/internal/site/jobdefaults"
	"forage/internal/site/tomlfile"
	"forage/job"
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
	ApproveMembers       bool         `toml:"approve_members"`
	TrustedInviters      []string     `toml:"trusted_inviters"`
	Home                 string       `toml:"home"`
}

const jobsTemplate = `# Jobs that are submitted at this site.
[jobs]
# The only other sites that may receive these jobs and their files, by name or ID. [] allows all
# members.
sites = {{list .Jobs.Sites}}
# For a laptop: the site that keeps these jobs, as if each "forage submit" had --home. With "" this
# site keeps them itself. That site must list this one in lending.keep_jobs_for.
home = {{text .Jobs.Home}}
# With true, jobs and files go to a member only after "forage members approve", unless it was invited
# by the founder, by this site, or by one of the trusted inviters, which are given by name or ID.
approve_members = {{.Jobs.ApproveMembers}}
trusted_inviters = {{list .Jobs.TrustedInviters}}
# The limits of a job that states none. A task that exceeds either limit is stopped.
default_time = {{text .Jobs.DefaultTime}}
default_memory_per_core = {{text .Jobs.DefaultMemoryPerCore}}
# How long a lender may be silent before its tasks are run again elsewhere. A shorter time recovers
# sooner from a dead site, but a network outage may then start a task twice.
lost_after = {{text .Jobs.LostAfter}}
# How many times a task may be lost to a site's fault, such as a crashed node, before it counts as
# failed. This does not repeat a task that fails by itself.
max_attempts = {{.Jobs.MaxAttempts}}
# How long a job is kept after it ends, with its logs and files. During the last quarter of that time,
# its owner is warned of outputs that they have not fetched.
keep_for = {{text .Jobs.KeepFor}}
# Sites are drawn at random to be asked for slots, and this CEL expression gives each its weight in
# the draw. An example is "default_weight / (1 + backlog)". With "" the built-in rule applies. Try an
# expression first with "forage testnet compare --weight".
weight = {{text .Jobs.Weight}}
`

func defaultJobs() Jobs {
	builtIn := jobdefaults.BuiltIn()
	return Jobs{
		DefaultTime:          job.Duration{Duration: builtIn.Time},
		DefaultMemoryPerCore: job.Size{Bytes: builtIn.MemoryPerCore},
		LostAfter:            job.Duration{Duration: 30 * time.Minute},
		KeepFor:              job.Duration{Duration: 30 * day},
		MaxAttempts:          5,
	}
}

func (j *Jobs) validate(rules *tomlfile.Rules) {
	rules.Need(j.DefaultTime.Duration > 0, "jobs.default_time", "must be above 0")
	rules.Need(j.DefaultMemoryPerCore.Bytes > 0, "jobs.default_memory_per_core", "must be above 0")
	rules.Need(j.LostAfter.Duration >= time.Second, "jobs.lost_after", "must be at least 1s")
	rules.Need(j.KeepFor.Duration >= time.Second, "jobs.keep_for", "must be at least 1s")
	rules.Need(j.MaxAttempts >= 1, "jobs.max_attempts", "must be at least 1")
	needNoError(rules, "jobs.weight", checkWeight(j.Weight))
	needSites(rules, "jobs.sites", j.Sites...)
	needSites(rules, "jobs.trusted_inviters", j.TrustedInviters...)
}

// Fill gives a spec the site's defaults for what it leaves out.
func (j *Jobs) Fill(spec *job.Spec) {
	jobdefaults.Defaults{Time: j.DefaultTime.Duration, MemoryPerCore: j.DefaultMemoryPerCore.Bytes}.Fill(spec)
}
