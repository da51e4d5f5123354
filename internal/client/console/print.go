package console

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Say writes a message to standard error.
func (c *Console) Say(format string, args ...any) {
	fmt.Fprintln(c.Stderr, "forage:", Printable(fmt.Sprintf(format, args...)))
}

// Warn writes each warning to standard error.
func (c *Console) Warn(warnings []string) {
	for _, warning := range warnings {
		c.Say("warning: %s", warning)
	}
}

// Result prints a command's result. With --json it encodes the value, and otherwise it calls human, which should
// write to c.Stdout. Either way it returns an error if the result could not be written.
func (c *Console) Result(value any, human func()) error {
	if !c.JSON {
		out := &watchedWriter{to: c.Stdout}
		c.Stdout = out
		human()
		c.Stdout = out.to
		return out.err
	}
	encoder := json.NewEncoder(c.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// watchedWriter remembers its first error, so that a result that a full disk has cut short does not count as a
// success.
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

// Printable escapes control characters, so that other people's text cannot steer the terminal or break a table.
func Printable(text string) string {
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

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// ShellWord quotes a text if a shell would need that to read it as one word.
func ShellWord(text string) string {
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=@%+,{}", r)
	}) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// ShellWords writes a command as one would type it.
func ShellWords(texts []string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = ShellWord(text)
	}
	return strings.Join(words, " ")
}
