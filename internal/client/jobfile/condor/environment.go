package condor

import (
	"maps"
	"path"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
)

func (d *description) environment() {
	d.ifSet(func(value draft.Mention) error {
		if _, known := d.imported[value.Text]; !known {
			d.imported[value.Text] = d.importVariables(value)
		}
		d.job.Env = slices.Clone(d.imported[value.Text])
		return nil
	}, "getenv")
	d.ifSet(func(value draft.Mention) error {
		entries, err := environmentEntries(value.Text)
		d.job.Env = append(d.job.Env, entries...)
		return err
	}, "environment", "env")
}

// importVariables returns those that getenv asks for: all, or a list of names and patterns, in which ! excludes. A variable that
// may be a secret goes along only if it is named in full.
func (d *description) importVariables(list draft.Mention) (env []string) {
	entries := strings.FieldsFunc(list.Text, func(r rune) bool { return strings.ContainsRune(",; \t", r) })
	if all, err := draft.Truth(list.Text); err == nil && !all {
		return nil
	} else if err == nil {
		entries = []string{"*"}
	}
	var patterns, excluded []string
	for _, entry := range entries {
		if pattern, isExcluded := strings.CutPrefix(entry, "!"); isExcluded {
			excluded = append(excluded, pattern)
		} else if strings.Contains(entry, "*") {
			patterns = append(patterns, entry)
		} else if value, set := d.getenv(entry); set {
			env = append(env, entry+"="+value)
		} else {
			d.plan.Warn(list.At, "%s is not in your environment, so the job does not get it", entry)
		}
	}
	if len(patterns) == 0 && len(excluded) == len(entries) {
		patterns = []string{"*"}
	}
	wants := func(name string) bool { return matchesAny(patterns, name) && !matchesAny(excluded, name) }
	for _, entry := range script.Exported(d.plan, wants) {
		name, value, _ := strings.Cut(entry, "=")
		if _, given := d.variables[name]; !given {
			d.variables[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.variables)) {
		if wants(name) && !script.IsSecret(name, d.variables[name]) {
			env = append(env, name+"="+d.variables[name])
		}
	}
	return env
}

// matchesAny ignores case, as HTCondor does.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(name))
		return matches
	})
}

// environmentEntries splits a list of variables, in either of HTCondor's forms.
func environmentEntries(text string) (entries []string, err error) {
	entries = strings.FieldsFunc(text, func(r rune) bool { return r == ';' })
	if strings.HasPrefix(text, `"`) {
		entries, err = quotedWords(text)
	}
	for i, entry := range entries {
		entries[i] = strings.TrimLeft(entry, " ")
	}
	return entries, err
}
