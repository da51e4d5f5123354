package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"forage/job"
)

// Target is a job.Destination together with its secrets.
type Target struct {
	// Path is the output that goes to the location, or "" for all that have no target of their own.
	Path string   `json:"path,omitempty"`
	To   Location `json:"to"`
}

// CutURL splits a text of the form URL or PATH=URL. It reports false for any other.
func CutURL(text string) (path, url string, found bool) {
	if IsURL(text) {
		return "", text, true
	}
	path, url, _ = strings.Cut(text, "=")
	return path, url, IsURL(url)
}

// NewTarget reads the URL to which an output goes, or all of them if that is "".
func NewTarget(output, url string) (target Target, err error) {
	if output != "" && path.Clean(output) != "." {
		target.Path = path.Clean(output)
	}
	target.To, err = Parse(url)
	return target, err
}

// Split returns the part of a target that is shown, and the text of its access, which is "" if it needs none.
func (t Target) Split() (shown job.Destination, access string) {
	if t.To.Access != (Access{}) {
		text, _ := json.Marshal(t.To.Access) // texts always encode
		access = string(text)
	}
	return job.Destination{Path: t.Path, URL: t.To.String(), Endpoint: t.To.Endpoint}, access
}

// JoinTarget undoes Split.
func JoinTarget(shown job.Destination, access string) (Target, error) {
	target, err := NewTarget(shown.Path, shown.URL)
	if err != nil {
		return target, err
	}
	if target.To.IsS3() {
		target.To.Endpoint = cmp.Or(shown.Endpoint, amazon)
	}
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(access, "{}")))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&target.To.Access) != nil { // the decoder's error may quote a secret
		return target, fmt.Errorf("the access of %s is not a JSON object with only the known keys", target.To)
	}
	return target, nil
}

// IsPattern reports whether the target's path may match several outputs.
func (t Target) IsPattern() bool { return strings.ContainsAny(t.Path, "*?[") }

// KeptApart returns a target at which no task of an array overwrites another's outputs. Unless the URL or the outputs' names
// already differ from task to task, each task gets a folder that is named by its index.
func (t Target) KeptApart(spec *job.Spec) (Target, error) {
	names, isFolder := []string{path.Base(t.Path)}, t.To.IsFolder()
	switch {
	case t.Path == "" && spec.ReturnChanged:
		names, isFolder = []string{"*"}, true
	case t.Path == "":
		names, isFolder = slices.Concat(spec.Outputs, []string{spec.Stdout, spec.Stderr}), true
	case t.IsPattern():
		names, isFolder = []string{t.Path}, true
	}
	url := t.To.Path + "?" + t.To.Access.Query
	isShared := func(name string) bool { return name != "" && !differs(spec, url+"/"+name) }
	switch {
	case spec.Array.Count() == 1 || differs(spec, url) || isFolder && !slices.ContainsFunc(names, isShared):
	case isFolder:
		t.To.Path = strings.TrimSuffix(t.To.Path, "/") + "/" + job.TaskPlaceholder + "/"
	default:
		return t, errors.New("several tasks would write " + t.To.String() + "; put " + job.TaskPlaceholder + " in that URL")
	}
	return t, nil
}

// differs reports whether a text is another one for each task.
func differs(spec *job.Spec, text string) bool {
	if strings.Contains(text, job.TaskPlaceholder) {
		return true
	} else if !spec.Varies(text) || len(spec.Table.Rows) != spec.Array.Count() {
		return false
	}
	seen := map[string]bool{}
	for position := range spec.Table.Rows {
		seen[spec.Fill(text, spec.Array.Index(position))] = true
	}
	return len(seen) == len(spec.Table.Rows)
}
