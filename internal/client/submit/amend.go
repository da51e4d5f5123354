package submit

import (
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// RegisterResize adds the flags that give tasks other needs.
func RegisterResize(flags *pflag.FlagSet, resize *job.Resize) {
	flags.SortFlags = false
	registerResize(flags, resize)
	registerSlurmAliases(flags)
}

func registerResize(flags *pflag.FlagSet, resize *job.Resize) {
	flags.VarP(console.CountFlag(&resize.Cores, 1), "cores", "c", "cores for each task")
	flags.Var(console.SizeFlag(&resize.Memory), "memory", "memory limit, like 2G")
	flags.Var(console.SizeFlag(&resize.Disk), "disk", "disk space for each task, like 10G")
	flags.Var(console.ParsedFlag(&resize.Time, parseTime, "time"), "time", "time limit, like 90m or 2d")
}

// Amending is the flags that change a job which has been submitted.
type Amending struct {
	set       *pflag.FlagSet
	amendment job.Amendment
	route     job.Route
}

// RegisterAmending adds the flags of `forage update`.
func RegisterAmending(flags *pflag.FlagSet) *Amending {
	f := &Amending{set: flags}
	a := &f.amendment
	flags.SortFlags = false
	registerResize(flags, &a.Resize)
	flags.Var(optional(&a.MaxMemory, job.ParseBytes, "size"), "max-memory",
		"the most memory for a task that runs out; 0 for no more")
	flags.Func("gpus", "GPUs for each task: `[TYPE:]N`", func(text string) error {
		count, gpuType, err := draft.GPUs(text)
		a.GPUs, a.GPUType = &count, &gpuType
		if count == 0 {
			a.GPUMemory = new(int64)
		}
		return err
	})
	flags.Var(optional(&a.GPUMemory, job.ParseBytes, "size"), "gpu-memory", "the least memory of each GPU")
	flags.Var(optional(&a.Name, asItIs, "name"), "name", "a name for the job")
	flags.Var(optional(&a.Priority, strconv.Atoi, "int"), "priority", "your waiting jobs start in order of priority, highest first")
	flags.Var(optional(&a.AtOnce, console.CountParser(0), "N"), "at-once", "the most tasks that may run at a time; 0 for no limit")
	flags.Var(optional(&a.Retries, console.CountParser(0), "N"), "retries", "how many times to run a failed task again")
	flags.Var(optional(&a.BeginAt, parseBegin, "time"), "begin", "start no task before this time, or now")
	flags.Var(optional(&a.Rank, asItIs, "expression"), "rank", "prefer sites where this expression is higher")
	flags.Func("site", "run only at the site of this `name` (repeatable); '' for any", func(name string) error {
		if a.Sites == nil {
			a.Sites = &[]string{}
		}
		if name != "" {
			*a.Sites = append(*a.Sites, name)
		}
		return nil
	})
	flags.StringVarP(&f.route.Partition, "partition", "p", "", "in this site's own batch system, use the partition of this `name`")
	flags.StringVarP(&f.route.Account, "account", "A", "", "in this site's own batch system, charge the account of this `name`")
	flags.StringVarP(&f.route.QOS, "qos", "q", "", "in this site's own batch system, ask for the quality of service of this `name`")
	registerSlurmAliases(flags)
	slurmAlias(flags, "gres", "gpus", slurmGPUs)
	slurmOnly(flags, "job-name", "J", setter(flags, "name", asItIs))
	return f
}

// optional is a flag whose value stays nil unless it is given.
func optional[T any](target **T, parse func(string) (T, error), kind string) pflag.Value {
	return console.ParsedFlag(target, func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}, kind)
}

func parseBegin(text string) (int64, error) {
	at, err := draft.Begin(text, time.Now())
	return max(at.UnixMilli(), 1), err
}

// For returns what the flags change of a job that has a route.
func (f *Amending) For(route job.Route) (*job.Amendment, error) {
	amendment := f.amendment
	for flag, field := range map[string]*string{"partition": &route.Partition, "account": &route.Account, "qos": &route.QOS} {
		if f.set.Changed(flag) {
			*field, amendment.Route = f.set.Lookup(flag).Value.String(), &route
		}
	}
	if amendment == (job.Amendment{}) {
		return nil, console.Usage("say what to change, as in --memory 8G")
	}
	return &amendment, nil
}
