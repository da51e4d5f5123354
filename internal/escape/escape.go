// Package escape keeps a user's text from being read as a pattern or as code. It imports nothing of Forage.
package escape

import "strings"

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Pattern returns the pattern of path.Match that matches only one name.
func Pattern(name string) string { return wildcards.Replace(name) }

// Shell quotes a text as one word of any Bourne shell.
func Shell(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
