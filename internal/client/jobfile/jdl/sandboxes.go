package jdl

import (
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/sweep"
)

// sandboxURIs are the attributes that say where the sandboxes' files are on servers.
const sandboxURIs = "inputsandboxbaseuri outputsandboxdesturi outputsandboxbasedesturi"

// inputs adds the entries of an InputSandbox. At depth 0, an entry may refer to the root's sandbox or to another
// node's outputs.
func (r *reader) inputs(sandbox *classad.Expr, depth int) error {
	for _, item := range sandbox.Items() {
		var err error
		if item.Kind != classad.Text && strings.HasPrefix(strings.ToLower(item.Source), "root.") && depth == 0 {
			err = r.reference(item)
		} else {
			err = r.input(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) input(e *classad.Expr) error {
	source := r.text(e)
	if source == "" {
		return nil
	} else if r.inputBase != "" && !strings.Contains(source, ":") && !filepath.IsAbs(source) {
		source = draft.BelowURL(r.inputBase, source)
	}
	sources := []string{source}
	if path, err := draft.Local(source); err == nil && strings.ContainsAny(path, "*?") {
		sources, _ = sweep.Glob(".", path)
		if len(sources) == 0 {
			return e.At.Errorf("no file matches %q; check the pattern and the current folder", path)
		}
	}
	for _, source := range sources {
		if _, err := r.plan.StageIn(r.job, e.At, source, ""); err != nil {
			return err
		}
		last := len(r.job.Sends) - 1
		if slices.ContainsFunc(r.job.Sends[:last], func(other draft.Send) bool { return other.Source == r.job.Sends[last].Source }) {
			r.job.Sends = r.job.Sends[:last]
		}
	}
	return nil
}

// isForFetching recognises the URL by which CREAM says that outputs wait to be fetched, as they do in Forage.
func isForFetching(url string) bool {
	return strings.HasPrefix(url, "gsiftp://localhost")
}

// sendOutputs gives the outputs their destinations: one each, or else a folder for all.
func (r *reader) sendOutputs(description *classad.Expr) error {
	outputs, each, base := r.job.Outputs, description.Get("outputsandboxdesturi"), description.Get("outputsandboxbasedesturi")
	if len(each.Items()) > 0 && r.text(each) != "" {
		if len(each.Items()) != len(outputs) {
			return each.At.Errorf("OutputSandboxDestURI has %d entries for %d outputs; give one for each", len(each.Items()), len(outputs))
		}
		for i, item := range each.Items() {
			if err := r.sendOutput(item.At, outputs[i], r.text(item)); err != nil {
				return err
			}
		}
		return nil
	}
	if r.text(base) == "" {
		return nil
	}
	for _, output := range outputs {
		if err := r.sendOutput(base.At, output, draft.AsFolder(r.text(base))); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) sendOutput(at draft.Place, output, url string) error {
	switch {
	case isForFetching(url) || url == output:
		return nil
	case !draft.IsOnServer(url):
		return at.Errorf("%s cannot be sent to %.80s; give an https:// or s3:// URL, or remove this and use --to", output, url)
	}
	return r.plan.AddURLOutput(r.job, at, output, url)
}
