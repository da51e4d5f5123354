package draft

import (
	"slices"
	"strings"

	"forage/job"
)

// Access says what a job does with a path.
type Access uint8

// The kinds of access.
const (
	Reads    Access = iota
	Writes          // it certainly writes there
	Enters          // it makes that its current folder
	Assigns         // it only puts the path in a variable, perhaps to build others from
	Searches        // the path is an entry of a list like PATH, which the job may well do without
)

// Use is an absolute path that a job names.
type Use struct {
	At     Place
	Path   string
	Access Access
	// LooksLikeOutput says that its name, or that of its option or variable, suggests that the job writes there.
	LooksLikeOutput bool
	// FromFolder says that the job gets there from its own folder, by way of "..".
	FromFolder bool
}

// ModuleUse is a module that a job is sure to load.
type ModuleUse struct {
	Mention
	// MayBeOwn says that it could come from the user's own modulefiles.
	MayBeOwn bool
}

// ParseMount reads PATH, PATH:ro or PATH:rw. The path stays as it is written.
func ParseMount(text string) job.Mount {
	path, writable := strings.CutSuffix(text, ":rw")
	if !writable {
		path = strings.TrimSuffix(path, ":ro")
	}
	return job.Mount{Path: path, Writable: writable}
}

// FormatMount writes the form that ParseMount reads.
func FormatMount(m *job.Mount) string {
	if m.Writable {
		return m.Path + ":rw"
	}
	return m.Path
}

// HasVariable reports whether the job is given a variable, in clear or as a secret.
func (j *Job) HasVariable(name string) bool {
	isIt := func(entry string) bool { return strings.HasPrefix(entry, name+"=") }
	return slices.Contains(j.Secrets, name) || slices.ContainsFunc(j.Env, isIt)
}
