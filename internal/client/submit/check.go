package submit

import (
	"os"
	"slices"
	"strings"

	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/remote"
)

// refuseEmpty refuses flags with empty values, which usually come from a shell variable that was not set. The job
// would otherwise run without its checkpoints, for example.
func (f *Flags) refuseEmpty() error {
	for _, flag := range []struct {
		name   string
		values []string
	}{
		{"each", []string{f.each}},
		{"table", []string{f.table}},
		{"checkpoint", []string{f.checkpoint.Path}},
		{"input", f.inputs},
		{"output", f.given.Outputs},
		{"env", f.given.Env},
		{"secret", f.given.Secrets},
		{"site", f.given.Sites},
	} {
		if f.set.Changed(flag.name) && slices.Contains(flag.values, "") {
			return console.Usage("--%s is empty; give it a value, or leave it out", flag.name)
		}
	}
	return nil
}

// check refuses flags that contradict each other or the plan. It also gives each bare --env NAME its value.
func (f *Flags) check(plan *draft.Plan) error {
	if err := f.refuseEmpty(); err != nil {
		return err
	}
	if err := remote.RefuseAsPath(f.each, "given to --each"); err != nil {
		return console.UsageError{Err: err}
	}
	for i, entry := range f.given.Env {
		if !strings.Contains(entry, "=") {
			value, set := os.LookupEnv(entry)
			if !set {
				return console.Usage("--env %s has no value and is not in your environment; write --env %s=VALUE", entry, entry)
			}
			f.given.Env[i] += "=" + value
		}
	}
	sweeps := slices.DeleteFunc([]string{"array", "each", "table"}, func(name string) bool { return !f.set.Changed(name) })
	switch {
	case f.coresPerRank > 0 && f.given.Cores > 0:
		return console.Usage("-c and --cores both give the cores; keep one")
	case f.memoryPerCore > 0 && f.given.Memory > 0:
		return console.Usage("--mem-per-cpu contradicts the other limit on memory; keep one")
	case len(sweeps) > 1:
		return console.Usage("--%s and --%s both say what the tasks are; keep one", sweeps[0], sweeps[1])
	case len(sweeps) > 0 && (plan.Workflow != nil || plan.Jobs[0].Folded):
		return console.Usage("--%s cannot change a file that lists its own jobs; change the file", sweeps[0])
	}
	return nil
}
