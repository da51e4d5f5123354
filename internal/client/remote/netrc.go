package remote

import (
	"strings"
	"unicode"
)

// login is what a .netrc file has for one machine.
type login struct{ user, password string }

// parseNetrc returns the first login of each machine. It leaves out the default entry, whose password would go to
// whichever server a job file names.
func parseNetrc(text string) map[string]login {
	logins := map[string]login{}
	words, machine := netrcWords{strings.ReplaceAll(text, "\r\n", "\n")}, ""
	for words.rest != "" {
		entry := logins[machine]
		switch word := words.next(); {
		case strings.HasPrefix(word, "#"):
			words.skipPast("\n")
		case word == "macdef":
			words.skipPast("\n\n")
		case word == "default":
			machine = ""
		case word == "machine":
			machine = words.next()
			if _, known := logins[machine]; known {
				machine = ""
			}
		case word == "login":
			logins[machine] = login{words.next(), entry.password}
		case word == "password":
			logins[machine] = login{entry.user, words.next()}
		case word == "account":
			words.next()
		}
	}
	delete(logins, "")
	return logins
}

// netrcWords is the part of a file that has yet to be read.
type netrcWords struct{ rest string }

func (w *netrcWords) skipPast(mark string) { _, w.rest, _ = strings.Cut(w.rest, mark) }

// next reads a word. As for curl, one in double quotes may hold spaces, and a backslash there escapes what follows it.
func (w *netrcWords) next() string {
	rest, quoted := strings.CutPrefix(strings.TrimLeftFunc(w.rest, unicode.IsSpace), `"`)
	if !quoted {
		end := strings.IndexFunc(rest+" ", unicode.IsSpace)
		w.rest = rest[end:]
		return rest[:end]
	}
	var word strings.Builder
	for ; rest != "" && rest[0] != '"'; rest = rest[1:] {
		if rest[0] == '\\' && len(rest) > 1 {
			rest = rest[1:]
		}
		word.WriteByte(rest[0])
	}
	w.rest = strings.TrimPrefix(rest, `"`)
	return word.String()
}
