package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// describe turns an error of the decoder into one that names the file and the line, in words for the file's
// author.
func describe(path string, data []byte, err error, target reflect.Type) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := unknown.Errors[0]
		line, _ := first.Position()
		table, keys := knownKeys(target, first.Key())
		return fmt.Errorf("%s:%d: unknown key %s; the keys %s are %s",
			path, line, strings.Join(first.Key(), "."), table, strings.Join(keys, ", "))
	}
	placed, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		message := strings.TrimPrefix(err.Error(), "toml: ")
		return fmt.Errorf("%s: %s", path+lineOfNumber(data, message, target), message)
	}
	line, _ := placed.Position()
	text := ""
	if lines := bytes.Split(data, []byte("\n")); line >= 1 && line <= len(lines) {
		text = string(bytes.TrimSpace(lines[line-1]))
	}
	return fmt.Errorf("%s:%d: %s, in %.120q", path, line, plainly(placed.Error(), text), text)
}

// lineOfNumber finds the line of a bare number that should have been a text with a unit, as in `wait = 5`, and
// returns it as ":LINE". The decoder's message quotes the number but gives no place. It does give one for a quoted
// text, so this function puts each candidate in quotes and decodes again.
func lineOfNumber(data []byte, message string, target reflect.Type) string {
	const maxTries = 20
	quoted, err := strconv.QuotedPrefix(message)
	if err != nil {
		return ""
	}
	number := strings.ToValidUTF8(strings.Trim(quoted, `"`), "")
	bare := regexp.MustCompile(`(?m)=[ \t]*(` + regexp.QuoteMeta(number) + `)[ \t\r]*([#,}]|$)`)
	for _, found := range bare.FindAllSubmatchIndex(data, maxTries) {
		err := decode(slices.Concat(data[:found[2]], []byte(quoted), data[found[3]:]), reflect.New(target.Elem()).Interface())
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok && strings.HasSuffix(err.Error(), message) {
			line, _ := placed.Position()
			return ":" + strconv.Itoa(line)
		}
	}
	return ""
}

// plainly rewrites the decoder's messages that speak of Go types, or miss a common slip.
func plainly(message, line string) string {
	if strings.ContainsAny(line, "“”‘’") {
		return `curly quotes are not TOML's; type straight ones (")`
	}
	if strings.ContainsRune(line, '\u00a0') {
		return "a no-break space, as pasted from a page, is not a space to TOML; type the line again"
	}
	mismatch := regexp.MustCompile(`cannot (?:decode|store) TOML ([\w ]+) into .*?(\S+)$`).FindStringSubmatch(message)
	if mismatch == nil {
		return strings.TrimPrefix(message, "toml: ")
	}
	want := "a value in double quotes"
	switch goType := mismatch[2]; {
	case strings.HasPrefix(goType, "[]"):
		want = "a list in [ ]"
	case strings.Contains(goType, "int"):
		want = "a whole number without quotes"
	case strings.Contains(goType, "float"):
		want = "a number without quotes"
	case strings.Contains(goType, "bool"):
		want = "true or false"
	}
	return fmt.Sprintf("expected %s, not a TOML %s", want, mismatch[1])
}

// knownKeys lists the keys that are allowed where an unknown dotted key was found: in the deepest of its tables
// that exists.
func knownKeys(t reflect.Type, key []string) (table string, keys []string) {
	table = "at the top of the file"
	for depth := 0; ; depth++ {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		var next reflect.Type
		keys = nil
		for _, field := range reflect.VisibleFields(t) {
			if name := field.Tag.Get("toml"); name != "" && name != "-" {
				keys = append(keys, name)
				if depth < len(key)-1 && strings.EqualFold(name, key[depth]) {
					next = field.Type
				}
			}
		}
		if next == nil || !isTable(next) {
			return table, keys
		}
		t, table = next, "of ["+strings.Join(key[:depth+1], ".")+"]"
	}
}

func isTable(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct
}
