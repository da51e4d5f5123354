package config

import (
	"cmp"
	"errors"
	"time"

	"forage/internal/site/drivers"
	"forage/internal/site/tomlfile"
	"forage/job"
	"forage/lrms"
)

// Batch is how the site uses its batch system.
type Batch struct {
	Shared           bool         `toml:"shared"`
	MaxCores         int          `toml:"max_cores"`
	MaxQueued        int          `toml:"max_queued"`
	ReuseWorkers     bool         `toml:"reuse_workers"`
	SubmitsPerMinute int          `toml:"submits_per_minute"`
	PollInterval     job.Duration `toml:"poll_interval"`
	Program          string       `toml:"program"`
	Scratch          string       `toml:"scratch"`
	SharedScratch    string       `toml:"shared_scratch"`
	lrms.Settings
}

const batchTemplate = `{{with .Batch}}
# Workers run as batch jobs, and tasks run in them. docs/clusters.md has the whole story.
[batch]
# With false every worker is submitted as the peer's own account. With true a user's workers are
# submitted as that user, and other sites' as lending.account, which needs one line in sudoers:
# "forage serve" prints it while it is missing. A peer that runs as root always does this.
shared = {{.Shared}}
# The partitions or queues to use; [] is all that have a kind below.
partitions = {{list .Partitions}}
# What the batch system charges (an account, accounting group or project), and the quality of service.
account = {{text .Account}}
qos = {{text .QOS}}
# Further arguments of the submit command; for HTCondor, lines of the submit description.
options = {{list .Options}}
# NAME=VALUE pairs that the batch system's commands get on top of the peer's environment.
env = {{list .Env}}
# The most cores that workers may hold or wait for, all together. 0 sets no limit.
max_cores = {{.MaxCores}}
# How many workers may wait in the queue while no node is idle.
max_queued = {{.MaxQueued}}
# Whether a worker goes on to further tasks of the same owner. With false each task is a batch job.
reuse_workers = {{.ReuseWorkers}}
# What the batch system is asked: so many submits, and one query each for status and capacity in an
# interval. A command is given up after the timeout; "0s" means 30 seconds.
submits_per_minute = {{.SubmitsPerMinute}}
poll_interval = {{text .PollInterval}}
timeout = {{text .Timeout}}
# Where the nodes find forage. With "" that is the path of the peer's own program.
program = {{text .Program}}
# Where tasks get their directories on a node. With "" that is the batch job's $TMPDIR, or /tmp.
scratch = {{text .Scratch}}
# The same for tasks of several nodes, so all nodes must share it. With "" that is the account's home.
shared_scratch = {{text .SharedScratch}}
# Where HTCondor and Grid Engine read a worker's token and write its errors. With "" that is in the
# site's directory. Grid Engine's nodes must share it.
spool = {{text .Spool}}
# Is in the name of each of this site's batch jobs. Change it only while there are none.
tag = {{text .Tag}}
{{- if .Script.Submit}}

# The commands of the script driver; see docs/script-driver.md.
[batch.script]
submit = {{list .Script.Submit}}
list = {{list .Script.List}}
cancel = {{list .Script.Cancel}}
capacity = {{list .Script.Capacity}}
{{- end}}

# The kinds of node that were detected. Sizes are of one node. A job that fits no kind is refused.
# Remove a kind, or lower its numbers, to lend less. max_nodes is the most nodes for one task, and a
# max_time of "0s" sets no limit. Jobs can --require a kind's partition, features and gpu_model.
{{- range .Kinds}}
[[batch.kind]]
name = {{text .Name}}
partition = {{text .Partition}}
nodes = {{.Nodes}}
cores = {{.Cores}}
memory = {{text .Memory}}
disk = {{text .Disk}}
gpus = {{.GPUs}}
gpu_model = {{text .GPUModel}}
features = {{list .Features}}
max_time = {{text .MaxTime}}
max_nodes = {{.MaxNodes}}
options = {{list .Options}}
{{end}}{{end}}`

// UsesBatch reports whether the driver is that of a batch system.
func (c *Config) UsesBatch() bool { return c.Driver != drivers.Local }

func (c *Config) validateBatch() error {
	b, rules := &c.Batch, new(tomlfile.Rules)
	rules.Need(c.Workers.Listen != "", "workers.listen", `must be set, like "0.0.0.0:4870", so that the batch system's nodes can reach the peer`)
	rules.Need(b.MaxCores >= 0, "batch.max_cores", "must not be negative")
	rules.Need(b.MaxQueued >= 1, "batch.max_queued", "must be at least 1, or a busy cluster would never run a task")
	rules.Need(b.SubmitsPerMinute >= 1, "batch.submits_per_minute", "must be at least 1")
	rules.Need(b.PollInterval.Duration >= time.Second, "batch.poll_interval", "must be at least 1s")
	needAbsolute(rules, "batch.program", b.Program)
	needAbsolute(rules, "batch.scratch", b.Scratch)
	needAbsolute(rules, "batch.shared_scratch", b.SharedScratch)
	return cmp.Or(rules.Err(), inBatchTable(b.Validate()))
}

func inBatchTable(err error) error {
	if setting, ok := errors.AsType[*lrms.SettingError](err); ok {
		return &tomlfile.KeyError{Key: "batch." + setting.Key, Problem: setting.Problem}
	}
	return err
}

// Locate gives a driver's complaint about a setting its line in the config file at path.
func Locate(path string, err error) error {
	err = inBatchTable(err)
	if _, ok := errors.AsType[*tomlfile.KeyError](err); !ok {
		return err
	}
	return tomlfile.Read(path, &faulty{fault: err})
}

type faulty struct {
	Config
	fault error
}

func (f *faulty) Validate() error { return f.fault }
