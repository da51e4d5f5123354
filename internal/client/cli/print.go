package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"

	"forage/job"
)

// say writes a message to standard error.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, "forage:", printable(fmt.Sprintf(format, args...)))
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.say("warning: %s", warning)
	}
}

// result prints a value as JSON if that was asked for, and else calls human.
func result[T any](a *app, value T, human func()) error {
	if !a.json {
		out := &watchedWriter{to: a.stdout}
		a.stdout = out
		human()
		a.stdout = out.to
		return out.err
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// watchedWriter remembers a failure, so that a result that a full disk has cut short is no success.
type watchedWriter struct {
	to  io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.to.Write(p)
	}
	return n, w.err
}

// printable keeps other people's text from steering the terminal or breaking a table.
func printable(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			clean.WriteRune(r)
		} else {
			clean.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return clean.String()
}

// table lines up rows of cells.
type table struct {
	to   io.Writer
	rows strings.Builder
}

func (a *app) table(headings ...string) *table {
	t := &table{to: a.stdout}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t *table) row(cells ...string) {
	clean := make([]string, len(cells))
	for i, cell := range cells {
		clean[i] = printable(cell)
	}
	t.rows.WriteString(strings.Join(clean, "\t") + "\n")
}

// field adds a row for a value that is set.
func (t *table) field(name, value string) {
	if value != "" {
		t.row(name, value)
	}
}

func (t *table) print() {
	var aligned strings.Builder
	writer := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(writer, t.rows.String())
	_ = writer.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(t.to, strings.TrimRight(line, " \n"))
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// shellWord quotes a text where a shell would need that.
func shellWord(text string) string {
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=@%+,{}", r)
	}) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func shellWords(texts []string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = shellWord(text)
	}
	return strings.Join(words, " ")
}

// roughly writes a time to its two largest units.
func roughly(d time.Duration) string {
	for _, step := range [...][2]time.Duration{{24 * time.Hour, time.Hour}, {time.Hour, time.Minute}, {0, time.Second}} {
		if d >= step[0] {
			return job.FormatDuration(d.Round(step[1]))
		}
	}
	return "0s"
}

// orEmpty makes JSON show [] and not null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
