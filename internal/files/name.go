package files

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CheckName refuses a text that could not stand in place of a CID.
func CheckName(name string) error {
	const longest = 200
	unfit := func(r rune) bool { return r == '/' || !unicode.IsGraphic(r) }
	if name == "" || name == "." || name == ".." || len(name) > longest || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, unfit) || CheckCID(name) == nil {
		return fmt.Errorf("%.80q cannot name data; use 1 to %d bytes of printable text that has no / and is not . or .. or a CID",
			name, longest)
	}
	return nil
}
