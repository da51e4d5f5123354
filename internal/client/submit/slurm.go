package submit

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
	"forage/job"
)

// SlurmHelp lists the options of sbatch that are accepted beside Forage's own. The help hides them, to stay short.
const SlurmHelp = `These options of Slurm's work too, with Slurm's units: -c, --cpus-per-task, --mem, --mem-per-cpu, --tmp,
--gres, -t, -J, --job-name, -a, -p, -A, -q, -b, -H, -d, --dependency and --no-requeue.`

// slurmAlias adds a hidden flag that sets one of Forage's own, after translating its value.
func slurmAlias(flags *pflag.FlagSet, name, own string, translate func(string) (string, error)) {
	slurmOnly(flags, name, "", setter(flags, own, translate))
}

func setter(flags *pflag.FlagSet, own string, translate func(string) (string, error)) func(string) error {
	return func(text string) error {
		value, err := translate(text)
		if err != nil {
			return err
		}
		err = flags.Set(own, value)
		return cmp.Or(errors.Unwrap(err), err)
	}
}

func slurmOnly(flags *pflag.FlagSet, name, letter string, set func(string) error) {
	flags.FuncP(name, letter, "as in Slurm", set)
	flags.Lookup(name).Hidden = true
}

// letterPrefix begins the name of a flag that users know only by its letter.
const letterPrefix = "slurm-"

// slurmLetter adds a one-letter option to a command that submits. It is refused after a script's name, where sbatch would
// give it to the script.
func slurmLetter(flags *pflag.FlagSet, letter, own string, translate func(string) (string, error)) {
	set := setter(flags, own, translate)
	slurmOnly(flags, letterPrefix+own, letter, func(text string) error {
		if flags.NArg() > 0 {
			return fmt.Errorf("if it is for the script, put -- after %s; if it is for the job, put it before %[1]s", flags.Arg(0))
		}
		return set(text)
	})
	flags.Lookup(letterPrefix + own).NoOptDefVal = flags.Lookup(own).NoOptDefVal
}

// ByLetter rewords the refusal of a one-letter option, which would otherwise name its hidden flag.
func ByLetter(err error) error {
	invalid, is := errors.AsType[*pflag.InvalidValueError](err)
	if is && strings.HasPrefix(invalid.GetFlag().Name, letterPrefix) {
		return fmt.Errorf("-%s: %w", invalid.GetFlag().Shorthand, invalid.Unwrap())
	}
	return err
}

func asItIs(text string) (string, error) { return text, nil }

func slurmSize(text string) (string, error) {
	size, err := draft.Size(text, draft.MiB)
	if err == nil && size == 0 {
		err = errors.New("all of a node is no one amount across sites; give a size")
	}
	return fmt.Sprintf("%dB", size), err
}

func slurmTime(text string) (string, error) {
	if _, err := job.ParseDuration(text); err == nil && strings.ContainsAny(text, "dhms") {
		return text, nil
	}
	limit, err := script.SlurmTime(text)
	if err == nil && limit == 0 {
		err = errors.New("every job has a time limit here; give one")
	}
	return limit.String(), err
}

func slurmGPUs(text string) (string, error) {
	kind, count, hasCount := strings.Cut(strings.TrimPrefix(text, "gres/"), ":")
	if !strings.EqualFold(kind, "gpu") || strings.Contains(count, ",") {
		return "", errors.New("only GPUs can be asked for, like gpu:2 or gpu:a100:1")
	} else if !hasCount {
		count = "1"
	}
	return count, nil
}

// registerSlurmAliases adds sbatch's names for a task's needs, to a command that changes them.
func registerSlurmAliases(flags *pflag.FlagSet) {
	slurmAlias(flags, "mem", "memory", slurmSize)
	slurmAlias(flags, "tmp", "disk", slurmSize)
	slurmOnly(flags, letterPrefix+"time", "t", setter(flags, "time", slurmTime))
}

// registerSlurm adds the options of sbatch that mean the same to every command that submits.
func (f *Flags) registerSlurm(flags *pflag.FlagSet) {
	slurmAlias(flags, "mem", "memory", slurmSize)
	slurmAlias(flags, "tmp", "disk", slurmSize)
	slurmAlias(flags, "gres", "gpus", slurmGPUs)
	slurmAlias(flags, "job-name", "name", asItIs)
	slurmOnly(flags, "cpus-per-task", "", console.CountFlag(&f.coresPerRank, 1).Set)
	slurmOnly(flags, "mem-per-cpu", "", func(text string) error {
		size, err := slurmSize(text)
		f.memoryPerCore, _ = job.ParseBytes(size)
		return err
	})
	slurmOnly(flags, "dependency", "", func(list string) error { return script.SlurmDependency(&f.given.Spec, list) })
	slurmAlias(flags, "no-requeue", "no-rerun", asItIs)
	flags.Lookup("no-requeue").NoOptDefVal = "true"
	slurmLetter(flags, "t", "time", slurmTime)
	for letter, own := range map[string]string{
		"c": "cpus-per-task", "J": "name", "d": "dependency", "a": "array", "p": "partition", "A": "account", "q": "qos",
		"b": "begin", "H": "hold",
	} {
		slurmLetter(flags, letter, own, asItIs)
	}
}

// registerSbatch adds the options that would mean something else to srun, and so are only for a job that is submitted.
func (f *Flags) registerSbatch(flags *pflag.FlagSet) {
	slurmLetter(flags, "n", "ntasks", asItIs)
	slurmLetter(flags, "N", "nodes", asItIs)
	flags.StringVar(&f.wrap, "wrap", "", "submit this shell `command` as a script for Slurm, with the current folder")
	flags.Bool("parsable", false, "as in Slurm") // the ID is always printed alone
	flags.Lookup("parsable").Hidden = true
}

// overrideBySlurm applies the options that count for each rank or core, once the ranks and nodes are known.
func (f *Flags) overrideBySlurm(j *draft.Job) {
	if f.coresPerRank > 0 {
		j.Cores = f.coresPerRank * draft.Spread(max(j.NTasks, 1), max(j.Nodes, 1))
	}
	if f.memoryPerCore > 0 {
		j.Memory, j.MemoryPerCore = 0, f.memoryPerCore
	}
}

// parseTime reads --time. Of Slurm's forms it takes those that can mean only one thing.
func parseTime(text string) (time.Duration, error) {
	limit, err := console.ParseTime(text)
	asSlurm, notSlurm := script.SlurmTime(text)
	switch {
	case err == nil || notSlurm != nil || asSlurm == 0:
		return limit, err
	case strings.Contains(text, "-"):
		return asSlurm, nil
	}
	return 0, fmt.Errorf("%q means different times to different batch systems; for Slurm's meaning, write --time %s or -t %s",
		text, job.FormatDuration(asSlurm), text)
}

// ExplainSlurmOption returns advice on an unknown flag that sbatch has, or "". The name has no dashes.
func ExplainSlurmOption(name string) string {
	switch long := script.SlurmOption(name); long {
	case "":
		return ""
	case "output", "error":
		return "to name a log's file, put `#SBATCH --" + long + "=FILE` in a script; `forage logs` shows any job's output"
	case "ntasks", "nodes":
		return "write --" + long + "; the command starts once, so start its ranks with mpirun or srun"
	case "wrap":
		return "put the command after --, as in `-- sh -c 'COMMAND'`"
	case "mail-user", "mail-type":
		return "use --notify"
	case "constraint":
		return `use --require '"NAME" in features'`
	case "export":
		return "use --env"
	case "wait":
		return "use `forage wait` or `forage run`"
	case "test-only":
		return "use `forage submit --dry-run`"
	default:
		return "Slurm's --" + long + " is read only from a script's #SBATCH lines"
	}
}
