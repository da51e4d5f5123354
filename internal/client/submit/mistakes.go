package submit

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// interpreters take a script as their first argument.
var interpreters = []string{"sh", "bash", "python", "python3", "perl", "ruby", "Rscript", "julia", "node"}

var slurmLogName = draft.Pattern(`%[jJAax]`)

// warnOfMistakes warns about things that are allowed but probably not meant, and that would otherwise show only once
// the job has run.
func warnOfMistakes(plan *draft.Plan) {
	for _, j := range plan.Jobs {
		if i := slices.IndexFunc(j.Outputs, slurmLogName().MatchString); i >= 0 {
			plan.Warn(j.At, "the output %q is a file to bring back, and not a log as under Slurm; "+
				"name a log in a script, with #SBATCH --output", j.Outputs[i])
		}
		if i := slices.IndexFunc(j.Outputs, func(output string) bool { return strings.Contains(output, "**") }); i >= 0 {
			plan.Warn(j.At, "in the output %q, ** matches only one level, as * does; "+
				"name a folder to get all that is below it", j.Outputs[i])
		}
	}
	if j := plan.Jobs[0]; plan.Format == "" && len(j.Programs) == 0 {
		warnOfCommand(plan, &j.Spec)
	}
}

// warnOfCommand looks for the usual mistakes in a bare command.
func warnOfCommand(plan *draft.Plan, spec *job.Spec) {
	program := spec.Command[0]
	first, _, several := strings.Cut(program, " ")
	name, _, _ := strings.Cut(first, "=")
	_, notInPath := exec.LookPath(program)
	switch {
	case strings.Contains(name, "/"):
	case strings.Contains(first, "="):
		plan.Warn(draft.Place{}, "%q is taken for a program's name; set a variable with --env", program)
	case notInPath != nil && isFileHere(program):
		plan.Warn(draft.Place{}, "%s is looked for in the task's PATH; to run the file here, write %s",
			program, console.ShellWord("./"+program))
	case several:
		plan.Warn(draft.Place{}, "%q is taken for a program's name; leave out the quotes, or put sh -c before it", program)
	case slices.Contains(interpreters, program) && len(spec.Command) > 1 &&
		isFileHere(spec.Command[1]) && !brings(spec, spec.Command[1]):
		plan.Warn(draft.Place{}, "the task will not have %s; add --input %s", spec.Command[1], console.ShellWord(spec.Command[1]))
	}
}

func isFileHere(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && filepath.IsLocal(path)
}

// brings reports whether a job's inputs may include the file at a path.
func brings(spec *job.Spec, path string) bool {
	return spec.InPlace || slices.ContainsFunc(spec.Inputs, func(input job.Input) bool {
		below, err := filepath.Rel(input.Path, path)
		return strings.Contains(input.Path, "{") || err == nil && filepath.IsLocal(below)
	})
}
