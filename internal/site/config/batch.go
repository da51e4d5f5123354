package config

import (
	"cmp"
	"errors"
	"os"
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
	PilotCores       int          `toml:"pilot_cores"`
	KeepGPUNodes     bool         `toml:"keep_gpu_nodes"`
	MaxQueued        int          `toml:"max_queued"`
	ReuseWorkers     bool         `toml:"reuse_workers"`
	SubmitsPerMinute int          `toml:"submits_per_minute"`
	PollInterval     job.Duration `toml:"poll_interval"`
	Program          string       `toml:"program"`
	Scratch          string       `toml:"scratch"`
	SharedScratch    string       `toml:"shared_scratch"`
	Reservation      string       `toml:"reservation"`
	ReservationCores int          `toml:"reservation_cores"`
	lrms.Settings
}

const batchTemplate = `{{with .Batch}}
# This site submits workers as batch jobs, and tasks run inside them. See docs/clusters.md.
[batch]
# Which account submits the workers. With false it is always the peer's own. With true a user's
# workers are submitted as that user, and other sites' workers as lending.account. That needs one line
# in sudoers, which "forage serve" prints for as long as it is missing. A peer that runs as root
# always acts as if this were true.
shared = {{.Shared}}
# The partitions or queues to use. [] uses every one that a [[batch.kind]] below names.
partitions = {{list .Partitions}}
# What the batch system charges (an account, accounting group or project), and the quality of service.
account = {{text .Account}}
qos = {{text .QOS}}
# The same three for other sites' tasks. Each that is empty leaves those with the setting above.
lend_partitions = {{list .LendPartitions}}
lend_account = {{text .LendAccount}}
lend_qos = {{text .LendQOS}}
# Whether nodes with GPUs are kept for the tasks that ask for one. A new site starts with true.
keep_gpu_nodes = {{.KeepGPUNodes}}
# Further arguments of the submit command; for HTCondor, lines of the submit description.
options = {{list .Options}}
# NAME=VALUE pairs that the batch system's commands get on top of the peer's environment.
env = {{list .Env}}
# The most cores that the batch system may allocate to this site's workers, queued or running, all
# together. 0 sets no limit.
max_cores = {{.MaxCores}}
# A standing reservation in Slurm, and its cores, that you lend to Forage's own reservations. Their
# workers are submitted into it, so their time is certain. Without one it is a best effort.
reservation = {{text .Reservation}}
reservation_cores = {{.ReservationCores}}
# The most cores of a worker that runs several tasks side by side, on nodes that are shared. With 1 each
# worker is sized for one task. Where the batch system gives out whole nodes, a worker uses all of its node.
pilot_cores = {{.PilotCores}}
# How many workers may wait in the batch queue.
max_queued = {{.MaxQueued}}
# Whether a worker goes on to further tasks of the same account. With false each task is a batch job.
reuse_workers = {{.ReuseWorkers}}
# How much Forage asks of the batch system. It submits at most this many workers a minute. In each
# poll_interval it asks once for the state of its workers, and once for idle nodes. A command that
# takes longer than timeout is given up; "0s" means 30 seconds.
submits_per_minute = {{.SubmitsPerMinute}}
poll_interval = {{text .PollInterval}}
timeout = {{text .Timeout}}
# The path of the forage program on the nodes. With "" it is the same path as the peer's.
program = {{text .Program}}
# Where tasks get their directories on a node. With "" that is the batch job's $TMPDIR, or /tmp.
scratch = {{text .Scratch}}
# Where tasks that span several nodes get their directories. All nodes must share this folder. With ""
# it is the home folder of the account that runs the task.
shared_scratch = {{text .SharedScratch}}
# The folder from which an HTCondor or Grid Engine worker reads its token, and to which it writes its
# errors. With "" it is in the site's directory. With Grid Engine the nodes must share it.
spool = {{text .Spool}}
# This text is part of the name of each of this site's batch jobs, which is how the site finds them.
# Change it only while there are none.
tag = {{text .Tag}}
{{- if .Script.Submit}}

# The commands of the script driver; see docs/script-driver.md.
[batch.script]
submit = {{list .Script.Submit}}
list = {{list .Script.List}}
cancel = {{list .Script.Cancel}}
capacity = {{list .Script.Capacity}}
{{- end}}

# A partition that needs an account or a QOS of its own gets a table like this one. Several for one
# partition are tried in their order. for is "home", "guests", or "" for both. A max_time other than "0s"
# takes the place of the limit that the batch system shows.
# [[batch.route]]
# partition = "gpu"
# account = "physics-gpu"
# qos = ""
# for = ""
# max_time = "0s"

` + kindsComment + kindsTemplate + `{{end}}`

func defaultBatch() Batch {
	return Batch{
		PilotCores: 32, MaxQueued: 10, ReuseWorkers: true, SubmitsPerMinute: 120,
		PollInterval: job.Duration{Duration: 10 * time.Second},
	}
}

// UsesBatch reports whether the driver is that of a batch system.
func (c *Config) UsesBatch() bool { return c.Driver != drivers.Local }

// GuestSubmitter is the account under which a shared site submits other sites' workers. It is empty at a personal site.
func (c *Config) GuestSubmitter() string {
	if c.Batch.Shared || os.Getuid() == 0 {
		return c.Lending.Account
	}
	return ""
}

// Restarting returns the settings without those that a reload applies.
func (b Batch) Restarting() Batch {
	b.Kinds, b.Routes, b.Seen, b.KeepGPUNodes = nil, nil, lrms.Seen{}, false
	b.Partitions, b.Account, b.QOS, b.LendPartitions, b.LendAccount, b.LendQOS = nil, "", "", nil, "", ""
	return b
}

func (c *Config) validateBatch() error {
	b, rules := &c.Batch, new(tomlfile.Rules)
	rules.Need(c.Workers.Listen != "", "workers.listen",
		`must be set, like "0.0.0.0:4870", so that the batch system's nodes can reach the peer`)
	rules.Need(b.MaxCores >= 0, "batch.max_cores", "must not be negative")
	rules.Need(b.ReservationCores >= 0 && (b.Reservation == "") == (b.ReservationCores == 0), "batch.reservation_cores",
		"must be the number of cores in batch.reservation, and 0 without one")
	rules.Need(b.Reservation == "" || c.Driver == "slurm", "batch.reservation", `works only with Slurm; set it to ""`)
	rules.Need(b.PilotCores >= 1, "batch.pilot_cores", "must be at least 1")
	kinds := len(b.KindsInUse()) + min(c.Machine.Cores, 1)
	rules.Need(kinds <= lrms.MaxKinds, "batch.kind", "gives the site %d kinds of node, and other sites can be told of only %d; "+
		"`forage nodes --detect` merges them", kinds, lrms.MaxKinds)
	rules.Need(b.MaxQueued >= 1, "batch.max_queued", "must be at least 1, or a busy cluster would never run a task")
	rules.Need(b.SubmitsPerMinute >= 1, "batch.submits_per_minute", "must be at least 1")
	rules.Need(b.PollInterval.Duration >= time.Second, "batch.poll_interval", "must be at least 1s")
	needAbsolute(rules, "batch.program", b.Program)
	needAbsolute(rules, "batch.scratch", b.Scratch)
	needAbsolute(rules, "batch.shared_scratch", b.SharedScratch)
	return cmp.Or(rules.Err(), inBatchTable(b.Validate()))
}

// inBatchTable turns a driver's error about a setting into one about the key in [batch]. Other errors stay as they
// are.
func inBatchTable(err error) error {
	if setting, ok := errors.AsType[*lrms.SettingError](err); ok {
		return &tomlfile.KeyError{Key: "batch." + setting.Key, Problem: setting.Problem}
	}
	return err
}

// Locate adds the path and line of the config file to an error about a setting that was found after loading, such
// as a driver's. Other errors stay as they are.
func Locate(path string, err error) error {
	err = inBatchTable(err)
	if _, ok := errors.AsType[*tomlfile.KeyError](err); !ok {
		return err
	}
	return tomlfile.Read(path, &faulty{fault: err})
}

// faulty is a config whose check always gives one error. Reading the file into it makes tomlfile find the line.
type faulty struct {
	Config
	fault error
}

func (f *faulty) Validate() error { return f.fault }
