package draft

import (
	"regexp"
	"strings"
	"sync"
)

// Pattern compiles a regular expression when it is first used, since most commands read no job file.
func Pattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

var typeset = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'", "\u00a0", " ", "\u202f", " ", "\u200b", "", "\ufeff", "")

// Plain undoes what a word processor or a web page does to quotes and spaces.
func Plain(text string) string { return typeset.Replace(text) }

// Pasted explains a syntax error that typeset characters may have caused, as an end to its message.
func Pasted(text string) string {
	if Plain(text) != text {
		return "; it has curly quotes or a no-break space, as pasted from a page, so type it again"
	}
	return ""
}

// Key is a setting's name without the case and the underscores that people vary.
func Key(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// OneOf reports whether a word is in a list with spaces between.
func OneOf(word, list string) bool {
	for other := range strings.FieldsSeq(list) {
		if other == word {
			return true
		}
	}
	return false
}
