package jdl

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
)

// variableUse matches $NAME and ${NAME}.
var variableUse = draft.Pattern(`\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)

// environment reads gLite's Environment, whose values may build on the node's variables.
func (r *reader) environment(e *classad.Expr) error {
	for _, item := range e.Items() {
		switch entry := r.text(item); {
		case strings.Contains(entry, "$(") || strings.Contains(entry, "`"):
			return errors.New("a command in a variable's value cannot be honoured; set that variable in the job's script")
		case variableUse().MatchString(entry):
			r.computed = append(r.computed, entry)
		case entry != "":
			r.job.Env = append(r.job.Env, entry)
		}
	}
	return nil
}

// diracEnvironment reads ExecutionEnvironment, whose values are escaped as in a URL.
func (r *reader) diracEnvironment(e *classad.Expr) {
	for _, item := range e.Items() {
		entry := r.text(item)
		if plain, err := url.PathUnescape(entry); err == nil {
			entry = plain
		}
		if entry != "" {
			r.job.Env = append(r.job.Env, entry)
		}
	}
}

// computeVariables has a shell on the node set the variables that build on others. Only those uses are code. All other text
// reaches the shell as arguments.
func (r *reader) computeVariables() {
	if len(r.computed) == 0 {
		return
	}
	var script strings.Builder
	var texts []string
	for _, entry := range r.computed {
		literals, uses := variableUse().Split(entry, -1), variableUse().FindAllString(entry, -1)
		script.WriteString(`entry_=;`)
		for i, literal := range literals {
			texts = append(texts, literal)
			script.WriteString(` entry_="$entry_$1` + append(uses, "")[i] + `"; shift;`)
		}
		script.WriteString(` export "$entry_"; `)
	}
	r.job.Command = slices.Concat([]string{"sh", "-c", script.String() + `exec "$@"`, "sh"}, texts, r.job.Command)
}
