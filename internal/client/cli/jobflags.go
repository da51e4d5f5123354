package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"forage/api"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const jobHelp = `A command starts in an empty directory that holds its inputs. One given as ./script is sent along.
{task} in an argument, input or output stands for the array index; so does {file} for the file of
--each, and {HEADING} for a value of --table. The command sees FORAGE_JOB, FORAGE_TASK,
FORAGE_ATTEMPT, FORAGE_SITE and FORAGE_CORES, and nothing of your environment but --env.`

// toOwner is the value of a bare --notify.
const toOwner = "me"

// jobFlags are the flags that describe a job, or change those of a file.
type jobFlags struct {
	api.Submission
	set                 *pflag.FlagSet
	inputs              []string
	each, table         string
	image, mail, folder string
	mailOnFailure       bool
	checkpoint          job.Checkpointing
	builder             jobfile.Builder
}

func (f *jobFlags) register(flags *pflag.FlagSet) {
	f.set, flags.SortFlags = flags, false
	flags.StringVar(&f.Name, "name", "", "a `name` for the job (default: the command's)")
	flags.Var(countFlag(&f.Cores, 1), "cores", "cores for each task (default 1)")
	flags.Var(countFlag(&f.Nodes, 1), "nodes", "nodes for each task, each with those cores (default 1)")
	flags.Var(countFlag(&f.NTasks, 1), "ntasks", "MPI ranks on all nodes together; sets --cores if that is left out (default: one for each core)")
	flags.Var(sizeFlag(&f.Memory), "memory", "memory limit, like 2G (default: the site's, per core)")
	flags.Var(sizeFlag(&f.Disk), "disk", "disk space for each task, like 10G")
	flags.Var(countFlag(&f.GPUs, 0), "gpus", "GPUs for each task")
	flags.Var(timeFlag(&f.Time), "time", "time limit, like 90m or 2d (default: the site's)")
	flags.StringArrayVar(&f.Env, "env", nil, "set `K=V`, or pass K on from your environment (repeatable)")
	flags.StringVar(&f.image, "image", "", "run in a container: an Apptainer image `file`, or its name as data")
	flags.Func("program", "run another program on one platform: `OS/ARCH=PATH`, like linux/arm64=./fit-arm (repeatable)", func(text string) error {
		platform, path, _ := strings.Cut(text, "=")
		program, err := draft.Platform(platform, path)
		f.Programs = append(f.Programs, program)
		return err
	})
	f.registerFiles(flags)
	f.registerTasks(flags)
	flags.StringVar(&f.Require, "require", "", "run only where this `expression` holds, like 'arch == \"amd64\"'")
	flags.StringVar(&f.Rank, "rank", "", "prefer sites where this `expression` is higher, like free_cores")
	flags.StringArrayVar(&f.Sites, "site", nil, "run only at the site of this `name` (repeatable)")
	flags.BoolVar(&f.HoldForSite, "hold-for-site", false, "accept the job even if no present member could run it")
	flags.IntVar(&f.Priority, "priority", 0, "your waiting jobs start in order of priority, highest first")
	flags.Func("after", "start once the job of this `ID` has succeeded (repeatable)", func(ids string) error {
		for id := range strings.SplitSeq(ids, ",") {
			f.After = append(f.After, job.ID(id))
		}
		return checkIDs(nil, strings.Split(ids, ","))
	})
	flags.BoolVar(&f.NoRerun, "no-rerun", false, "fail a task that may have started, and never start it twice")
	flags.Var(countFlag(&f.Retries, 0), "retries", "how often a task that fails runs again")
	flags.StringVar(&f.checkpoint.Path, "checkpoint", "", "send the state at this `path` home at intervals, and resume from it")
	flags.Var(timeFlag(&f.checkpoint.Every), "checkpoint-every", "how often (default 10m)")
	flags.StringVar(&f.checkpoint.Signal, "checkpoint-signal", "", "the `signal` that warns of an eviction (default TERM)")
	flags.Var(timeFlag(&f.checkpoint.Grace), "checkpoint-grace", "the time from that warning to the stop (default 30s)")
	flags.StringVar(&f.mail, "notify", "", "send one message when the job ends: to you, or to an `address`")
	flags.Lookup("notify").NoOptDefVal = toOwner
	flags.BoolVar(&f.mailOnFailure, "notify-on-failure", false, "send that message only if the job does not succeed")
}

func (f *jobFlags) registerFiles(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.inputs, "input", nil, "send a file or folder at this `path` (repeatable)")
	flags.Func("data", "put shared data at a path: `PATH=CID|NAME` (repeatable)", func(text string) error {
		path, cid, placed := strings.Cut(text, "=")
		if path == "" || placed && cid == "" {
			return errors.New("give PATH=CID, PATH=NAME or NAME")
		}
		f.Inputs = append(f.Inputs, job.Input{Path: path, CID: cmp.Or(cid, path)})
		return nil
	})
	flags.StringArrayVar(&f.AllowData, "allow-data", nil, "let tasks at other sites get your data whose name matches a `pattern`, like 'genome-*' (repeatable)")
	flags.Func("from", "wait for a job, and put its outputs at a path: `[PATH=]ID` (repeatable)", func(text string) error {
		path, id, placed := strings.Cut(text, "=")
		if !placed {
			path, id = ".", text
		}
		if err := checkIDs(nil, []string{id}); err != nil {
			return err
		}
		f.Inputs = append(f.Inputs, job.Input{Path: path, From: job.ID(id)})
		return nil
	})
	flags.StringArrayVar(&f.Outputs, "output", nil, "bring back a `path` or glob (repeatable)")
	flags.Var(sizeFlag(&f.OutputBytes), "output-size", "room to reserve for each task's outputs")
	flags.Var(sizeFlag(&f.LeaveOver), "leave-over", "leave outputs of this size or more at the site that made them")
}

func (f *jobFlags) registerTasks(flags *pflag.FlagSet) {
	flags.Func("array", "run a task for each of these `indexes`, like 1-100, 0-98:2 or 1,5,9; 1-100%10 runs 10 at once", func(text string) (err error) {
		var atOnce int
		f.Array, atOnce, err = draft.Indexes(text)
		f.AtOnce = cmp.Or(f.AtOnce, atOnce)
		return err
	})
	flags.StringVar(&f.each, "each", "", "run a task for each file that matches a `pattern` in quotes; it has {file}, {name} and {stem}")
	flags.StringVar(&f.table, "table", "", "run a task for each row of a CSV `file`; it has a {HEADING} for each column")
	flags.Var(countFlag(&f.AtOnce, 1), "at-once", "the most tasks that may run at a time")
}
