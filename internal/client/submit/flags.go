package submit

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// toOwner is the value of --notify when it is given without an address.
const toOwner = "me"

// Flags are the flags that describe a job, or that change the jobs of a file.
type Flags struct {
	// Builder turns the merged plan into a submission. Before Build is called for a job file, the caller sets the
	// functions with which Builder asks about the peer. Afterwards it sends the job with Builder.Inputs.
	Builder jobfile.Builder

	set *pflag.FlagSet
	// given holds the value of each flag that stands for one field of a job. Only set knows whether it was given.
	given api.Submission

	// The other flags need more work than copying a value.
	inputs, to          []string
	each, table, format string
	image, mail         string
	mailOnFailure       bool
	checkpoint          job.Checkpointing
	// These are from options of Slurm's that Forage has no flag for.
	coresPerRank  int
	memoryPerCore int64
	wrap          string
}

// Register adds to a set the flags that `forage run` and `forage submit` share.
func Register(flags *pflag.FlagSet) *Flags {
	f := &Flags{set: flags}
	flags.SortFlags = false
	f.registerNeeds(flags)
	f.registerFiles(flags)
	f.registerTasks(flags)
	f.registerPlacement(flags)
	f.registerStart(flags)
	f.registerRecovery(flags)
	f.registerSlurm(flags)
	return f
}

// RegisterBatch adds the further flags of a command that takes job files and does not wait for the job.
func (f *Flags) RegisterBatch() {
	flags := f.set
	flags.StringArrayVar(&f.to, "to", nil,
		"write the outputs to this `folder|URL` as tasks end, without forage fetch; PATH=URL writes one of them (repeatable)")
	flags.BoolVar(&f.given.InPlace, "in-place", false, "run at this site, directly in the current folder")
	flags.BoolVar(&f.Builder.Anywhere, "anywhere", false,
		"let a script run at other sites, even if it seems to need paths or modules from this one")
	flags.Var(console.SizeFlag(&f.Builder.FolderLimit), "folder-limit",
		"the largest folder that is sent with a script (default 1G)")
	flags.StringVar(&f.format, "format", "", "the file's `format`, if it is not detected correctly: "+jobfile.Formats())
	f.registerSbatch(flags)
}

// CheckIDs refuses what cannot be a job's ID, such as the empty output of a submit that failed.
func CheckIDs(ids []string) error {
	for _, id := range ids {
		if strings.Trim(id, ".") == "" {
			return fmt.Errorf("%q is not a job's ID; if it came from `forage submit`, that failed", id)
		}
	}
	return nil
}

func (f *Flags) registerNeeds(flags *pflag.FlagSet) {
	flags.StringVar(&f.given.Name, "name", "", "a `name` for the job (default: the command's)")
	flags.Var(console.CountFlag(&f.given.Cores, 1), "cores", "cores for each task (default 1)")
	flags.Var(console.CountFlag(&f.given.Nodes, 1), "nodes", "nodes for each task, each with those cores (default 1)")
	flags.Var(console.CountFlag(&f.given.NTasks, 1), "ntasks",
		"MPI ranks on all nodes together; sets --cores if that is left out (default: one for each core)")
	flags.Var(console.SizeFlag(&f.given.Memory), "memory", "memory limit, like 2G (default: the site's, per core)")
	flags.Var(console.SizeFlag(&f.given.MaxMemory), "max-memory", "run a task that runs out of memory again with more, up to this")
	flags.Var(console.SizeFlag(&f.given.Disk), "disk", "disk space for each task, like 10G")
	flags.Func("gpus", "GPUs for each task: `[TYPE:]N`, like 2, a100:2 or 1g.5gb:1", func(text string) (err error) {
		f.given.GPUs, f.given.GPUType, err = draft.GPUs(text)
		return err
	})
	flags.Var(console.SizeFlag(&f.given.GPUMemory), "gpu-memory", "the least memory of each GPU, like 40G; implies --gpus 1")
	flags.Var(console.ParsedFlag(&f.given.Time, parseTime, "time"), "time", "time limit, like 90m or 2d (default: the site's)")
	flags.StringArrayVar(&f.given.Env, "env", nil, "set `K=V`, or pass K on from your environment (repeatable)")
	flags.StringArrayVar(&f.given.Secrets, "secret", nil,
		"pass on your variable of this `name`, and never show or log its value (repeatable)")
	flags.StringVar(&f.image, "image", "",
		"run in a container: this `image` is docker://REF, an Apptainer file or folder, its URL, or its name as data")
	flags.Func("system",
		"`whose` operating system and modules to run in: home or lender (default: home's, if the lender lacks something)",
		func(text string) error {
			f.given.System = job.System(text)
			if f.given.System != job.HomeSystem && f.given.System != job.LenderSystem {
				return errors.New("give home or lender")
			}
			return nil
		})
	flags.Func("program", "run another program on one platform: `OS/ARCH=PATH`, like linux/arm64=./fit-arm (repeatable)",
		func(text string) error {
			platform, path, _ := strings.Cut(text, "=")
			program, err := draft.Platform(platform, path)
			f.given.Programs = append(f.given.Programs, program)
			return err
		})
}

func (f *Flags) registerPlacement(flags *pflag.FlagSet) {
	flags.StringVar(&f.given.Require, "require", "", "run only where this `expression` holds, like 'arch == \"amd64\"'")
	flags.StringVar(&f.given.Rank, "rank", "", "prefer sites where this `expression` is higher, like free_cores")
	flags.StringArrayVar(&f.given.Sites, "site", nil, "run only at the site of this `name` (repeatable)")
	flags.StringVar(&f.given.Route.Partition, "partition", "",
		"in this site's own batch system, use the partition of this `name`")
	flags.StringVar(&f.given.Route.Account, "account", "",
		"in this site's own batch system, charge the account of this `name`")
	flags.StringVar(&f.given.Route.QOS, "qos", "",
		"in this site's own batch system, ask for the quality of service of this `name`")
	flags.Func("reservation", "run in the reservation of this `ID`, from forage reserve", func(id string) error {
		if id == "" {
			return errors.New("the ID is empty; if it came from `forage reserve`, that failed")
		}
		f.given.Reservation = job.ID(id)
		return nil
	})
	flags.StringVar(&f.given.Home, "home", "", "leave the job with the site of this `name`, which runs it while this one is off")
	flags.BoolVar(&f.given.HoldForSite, "hold-for-site", false, "accept the job even if no present member could run it")
	flags.IntVar(&f.given.Priority, "priority", 0, "your waiting jobs start in order of priority, highest first")
}

func (f *Flags) registerStart(flags *pflag.FlagSet) {
	await := func(list *[]job.ID) func(string) error {
		return func(ids string) error {
			for id := range strings.SplitSeq(ids, ",") {
				*list = append(*list, job.ID(id))
			}
			return CheckIDs(strings.Split(ids, ","))
		}
	}
	flags.Func("after", "start once the job of this `ID` has succeeded (repeatable)", await(&f.given.After))
	flags.Func("after-any", "start once the job of this `ID` has ended, however it has (repeatable)", await(&f.given.AfterAny))
	flags.Func("after-failure", "start once the job of this `ID` has failed or been cancelled (repeatable)",
		await(&f.given.AfterFailure))
	flags.Var(console.ParsedFlag(&f.given.BeginAt, parseBegin, "time"), "begin",
		"start no task before this time, like +2h, 18:00 or 2030-01-31T18:00")
	flags.BoolVar(&f.given.Hold, "hold", false, "start no task until forage release")
}

func (f *Flags) registerRecovery(flags *pflag.FlagSet) {
	flags.BoolVar(&f.given.NoRerun, "no-rerun", false, "never start a task twice: if it may have started and is lost, fail it")
	flags.Var(console.CountFlag(&f.given.Retries, 0), "retries", "how many times to run a failed task again")
	flags.StringVar(&f.checkpoint.Path, "checkpoint", "",
		"regularly save the file or folder at this `path`, and restore it if the task runs again")
	flags.Var(console.TimeFlag(&f.checkpoint.Every), "checkpoint-every", "how often to save it (default 10m)")
	flags.StringVar(&f.checkpoint.Signal, "checkpoint-signal", "",
		"the `signal` that warns a task before it is evicted (default TERM)")
	flags.Var(console.TimeFlag(&f.checkpoint.Grace), "checkpoint-grace",
		"how long after that warning the task is stopped (default 30s)")
	flags.StringVar(&f.mail, "notify", "", "send one message when the job ends: to you, or to an `address`")
	flags.Lookup("notify").NoOptDefVal = toOwner
	flags.BoolVar(&f.mailOnFailure, "notify-on-failure", false, "send that message only if the job does not succeed")
}

func (f *Flags) registerFiles(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.inputs, "input", nil,
		"send the file or folder at this `path|URL`; PATH=URL gives it another name (repeatable)")
	flags.Func("data", "put shared data at a path: `PATH=CID|NAME` (repeatable)", func(text string) error {
		path, cid, placed := strings.Cut(text, "=")
		if path == "" || placed && cid == "" {
			return errors.New("give PATH=CID, PATH=NAME or NAME")
		}
		f.given.Inputs = append(f.given.Inputs, job.Input{Path: path, CID: cmp.Or(cid, path)})
		return nil
	})
	flags.Func("mount",
		"let the task see a file or folder of this site at the same `path`; PATH:rw brings changes back (repeatable)",
		func(text string) error {
			f.given.Mounts = append(f.given.Mounts, draft.ParseMount(text))
			return nil
		})
	flags.StringArrayVar(&f.given.AllowData, "allow-data", nil,
		"let tasks at other sites get your data whose name matches a `pattern`, like 'genome-*' (repeatable)")
	flags.Var(console.ListFlag(&f.given.Reach, parsePort, "port"), "reach",
		"lead the task's 127.0.0.1:PORT to that port of this machine (repeatable)")
	flags.Func("from", "wait for a job, and put its outputs at a path: `[PATH=]ID` (repeatable)", func(text string) error {
		path, id, placed := strings.Cut(text, "=")
		if !placed {
			path, id = ".", text
		}
		if err := CheckIDs([]string{id}); err != nil {
			return err
		}
		f.given.Inputs = append(f.given.Inputs, job.Input{Path: path, From: job.ID(id)})
		return nil
	})
	flags.StringArrayVar(&f.given.Outputs, "output", nil, "bring back a `path` or glob (repeatable)")
	flags.Var(console.SizeFlag(&f.given.OutputBytes), "output-size", "disk space to reserve for each task's outputs")
	flags.Var(console.SizeFlag(&f.given.LeaveOver), "leave-over", "leave outputs of this size or more at the site that made them")
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return uint16(port), nil
}

func (f *Flags) registerTasks(flags *pflag.FlagSet) {
	flags.Func("array", "run a task for each of these `indexes`, like 1-100, 0-98:2 or 1,5,9; 1-100%10 runs 10 at once",
		func(text string) (err error) {
			var atOnce int
			f.given.Array, atOnce, err = draft.Indexes(text)
			f.given.AtOnce = cmp.Or(f.given.AtOnce, atOnce)
			return err
		})
	flags.StringVar(&f.each, "each", "",
		"run a task for each file that matches a `pattern` (in quotes); sets {file}, {name} and {stem}")
	flags.StringVar(&f.table, "table", "", "run a task for each row of a CSV `file`; sets a {HEADING} for each column")
	flags.Var(console.CountFlag(&f.given.AtOnce, 1), "at-once", "the most tasks that may run at a time")
	flags.BoolVar(&f.given.Together, "together", false, "start all tasks at once, at any sites, and again if one is lost")
	flags.Var(console.ParsedFlag(&f.given.Port, parsePort, "port"), "port",
		"with --together: the port on which each task listens; FORAGE_PEERS lists a HOST:PORT for each")
}
