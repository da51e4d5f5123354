// Package jobfile turns the job files that people have into submissions. Each format has a reader in
// a package below, which fills a draft.Plan; a Builder then scans the plan's files. Reading never runs a program.
package jobfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"forage/internal/client/jobfile/condor"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/jdl"
	"forage/internal/client/jobfile/jsdl"
	"forage/internal/client/jobfile/native"
	"forage/internal/client/jobfile/rsl"
	"forage/internal/client/jobfile/script"
)

var readers = map[string]func(*draft.Plan, *draft.File) error{
	script.Slurm: script.Read, script.PBS: script.Read, script.GridEngine: script.Read, script.Plain: script.Read,
	"htcondor": condor.Read, "dagman": condor.ReadDAG, "jdl": jdl.Read, "rsl": rsl.Read, "jsdl": jsdl.Read, "toml": native.Read,
}

// Formats lists the names that Read takes.
func Formats() string { return strings.Join(slices.Sorted(maps.Keys(readers)), ", ") }

// CheckFormat refuses a name that Read does not take.
func CheckFormat(name string) error {
	if readers[name] == nil {
		return fmt.Errorf("%q is not a format; use one of %s", name, Formats())
	}
	return nil
}

// Read adds a file's jobs to the plan. With no format, that is told from the content.
func Read(plan *draft.Plan, file *draft.File, format string) (err error) {
	if format == "" {
		format, err = detect(file)
	} else {
		err = CheckFormat(format)
	}
	if err != nil {
		return err
	}
	plan.Format = format
	return readers[format](plan, file)
}
