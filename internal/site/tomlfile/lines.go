package tomlfile

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Lines has the line on which each table begins and each key is set. Keys are as in a KeyError.
type Lines map[string]int

// IndexLines finds the lines of a file that Decode has accepted.
func IndexLines(data []byte) Lines {
	var parser unstable.Parser
	parser.Reset(data)
	lines, seen := Lines{}, map[string]int{}
	table, line, counted := "", 1, 0
	for parser.NextExpression() {
		e := parser.Expression()
		name := ""
		for it := e.Key(); it.Next(); {
			if n := seen[name]; n > 0 && e.Kind != unstable.KeyValue {
				name += "." + strconv.Itoa(n) // a table within the latest of an array
			}
			name = strings.TrimPrefix(name+"."+string(it.Node().Data), ".")
			offset := max(int(it.Node().Raw.Offset), counted)
			line, counted = line+bytes.Count(data[counted:offset], []byte("\n")), offset
		}
		switch e.Kind {
		case unstable.ArrayTable:
			seen[name]++
			name += "." + strconv.Itoa(seen[name])
			table = name + "."
		case unstable.Table:
			table = name + "."
		default:
			name = table + name
		}
		lines[name] = line
	}
	return lines
}

// nearest is the line that sets a key, or else that of the nearest table that holds it, or else 0.
func (l Lines) nearest(key string) int {
	for l[key] == 0 && strings.Contains(key, ".") {
		key = key[:strings.LastIndexByte(key, '.')]
	}
	return l[key]
}
