// Package sweep gives a job one task for each file that matches a pattern ([Each]), or for each row of a CSV file
// ([Rows]). Either way the job gets a table, whose columns fill placeholders like {file} in its command.
//
// The values come from file names and spreadsheets, so they must never be run as code. [KeepAsData], in shell.go,
// makes sure of that. csv.go reads a table as spreadsheets save it.
package sweep

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/internal/escape"
	"forage/job"
)

// Each makes a task for each file or folder that matches a pattern, and sends each task only its own file. A relative
// pattern starts from folder. The tasks are numbered from 1, in the order of the names.
func Each(plan *draft.Plan, j *draft.Job, at draft.Place, folder, pattern string) error {
	if strings.Contains(pattern, "**") {
		return at.Errorf("** in %q is not understood; write a * for each level of folders", pattern)
	}
	matches, err := Glob(folder, pattern)
	switch {
	case err != nil:
		return at.Errorf("%q is not a valid pattern; put \\ before a literal [ or \\", pattern)
	case len(matches) == 0:
		return at.Errorf("no file matches %q; check the pattern and the current folder", pattern)
	case len(matches) > draft.MaxRows:
		return at.Errorf("%d files match %q and the limit is %d; split the job", len(matches), pattern, draft.MaxRows)
	}
	j.Array, j.Table = draft.Span(1, len(matches)), &job.Table{Columns: []string{"file", "name", "stem"}}
	for _, source := range matches {
		place := plan.PlaceOf(folder, source)
		if strings.HasPrefix(place, "-") {
			place = "./" + place // or a program would take it for an option
		}
		j.Table.Rows = append(j.Table.Rows, []string{place, filepath.Base(place), draft.Stem(place)})
	}
	j.Sends = slices.DeleteFunc(j.Sends, func(send draft.Send) bool { return send.PerTask != nil })
	j.Sends = append(j.Sends, draft.Send{At: at, Path: "{file}", PerTask: matches})
	return nil
}

// Glob returns the paths that match a pattern, starting from folder. As in a shell, * does not match a leading dot.
func Glob(folder, pattern string) ([]string, error) {
	if _, err := os.Lstat(draft.Join(folder, pattern)); err == nil {
		return []string{draft.Join(folder, pattern)}, nil
	}
	matches, err := filepath.Glob(draft.Join(escape.Pattern(folder), pattern))
	return slices.DeleteFunc(matches, func(path string) bool { return hidden(path, filepath.Clean(pattern)) }), err
}

// hidden reports whether a match has a name with a leading dot where its pattern has none.
func hidden(path, pattern string) bool {
	for ; pattern != filepath.Dir(pattern); path, pattern = filepath.Dir(path), filepath.Dir(pattern) {
		if strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".") {
			return true
		}
	}
	return false
}

// Rows makes a task for each row of a CSV file, numbered from 1.
func Rows(plan *draft.Plan, j *draft.Job, at draft.Place, path string) error {
	if draft.OneOf(strings.ToLower(filepath.Ext(path)), ".xlsx .xls .ods .numbers") {
		return at.Errorf("%s is a spreadsheet; save it as CSV", path)
	}
	file, err := draft.Open(path)
	if err != nil {
		return at.Wrap(err)
	}
	table, err := readTable(plan, file)
	if err != nil {
		return err
	}
	j.Array, j.Table = draft.Span(1, len(table.Rows)), table
	j.Sends = slices.DeleteFunc(j.Sends, func(send draft.Send) bool { return send.PerTask != nil })
	return nil
}
