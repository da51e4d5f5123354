// Package jobfile turns the job files that people already have into submissions. It works in two stages.
//
// First, [Read] recognises the file's format and calls that format's reader, which is in a package below this one.
// The reader fills a [draft.Plan], in which inputs are still paths on the user's machine. The caller may then change
// the plan, as the flags of `forage submit` do.
//
// Second, [Builder.Build] finishes each job. It decides whether the job can leave its home (place.go, uses.go),
// gives it its mounts (mounts.go) and its folder (folder.go), adds its container image (image.go) and its URLs
// (urls.go), and hashes its files into inputs (scan.go). The result is an [api.Submission].
//
// Everything runs in the user's own process, on one goroutine. Reading a file never runs a program.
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

// readers has the reader of each format, by the name that --format takes.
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

// Read adds a file's jobs to the plan. If format is "", it is recognised from the file's content.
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
	err = readers[format](plan, file)
	if err == nil && format != "toml" {
		plan.ShortenTimes()
	}
	return err
}
