package draft

import (
	"regexp"
	"strings"
	"sync"
)

// Pattern returns a regular expression that is compiled when it is first used. Most commands read no job file, and
// should not pay for compiling them all.
func Pattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

var typeset = strings.NewReplacer(
	"“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'",
	"\u00a0", " ", "\u202f", " ", "\u200b", "", "\ufeff", "",
)

// Plain replaces the curly quotes and special spaces that a word processor or a web page puts into a text.
func Plain(text string) string { return typeset.Replace(text) }

// Pasted returns a hint to append to a syntax error, if the text has curly quotes or special spaces. Otherwise it
// returns "".
func Pasted(text string) string {
	if Plain(text) != text {
		return "; it has curly quotes or a no-break space, as pasted from a page, so type it again"
	}
	return ""
}

// Key returns a setting's name in lower case and without underscores, so that different spellings compare equal.
func Key(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// OneOf reports whether word is in a list of words that are separated by spaces.
func OneOf(word, list string) bool {
	for other := range strings.FieldsSeq(list) {
		if other == word {
			return true
		}
	}
	return false
}
