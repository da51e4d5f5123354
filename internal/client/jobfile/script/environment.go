package script

import (
	"os"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// Exported returns the submitter's variables for a job of another format that asks for all of those whose names it wants. The
// same ones stay behind as for a script under Slurm, and a note names those that may be secrets.
func Exported(plan *draft.Plan, wants func(name string) bool) (passed []string) {
	all := &batch{exportAll: true, job: &draft.Job{Spec: job.Spec{Launch: job.Launch{Dialect: job.Slurm}}}}
	var secrets []string
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == "" || !wants(name) || replaced().MatchString(name) || ofSystem().MatchString(name):
		case all.isExported(name, value):
			passed = append(passed, entry)
		case IsSecret(name, value):
			secrets = append(secrets, name)
		}
	}
	if len(secrets) > 0 {
		plan.Note("these variables may hold secrets, and stay here unless you add --secret NAME: %s", strings.Join(secrets, ", "))
	}
	return withStandardPath(passed)
}
