package script

import (
	"path/filepath"
	"strings"

	"forage/internal/client/jobfile/draft"
)

// This file looks into the programs in other languages that a script runs. It sees only paths that are written out whole,
// which is how most research code names its data.

const codeEndings = ".py .R .r .pl .jl .m .rb .do .lua"

var quotedPath = draft.Pattern(`["']((?:~|\.\.)?/[^"'\n]*)["']`)

// followCode inspects each word of a command that names a file of source code.
func (in *inspector) followCode(words []string) {
	for _, word := range words {
		if !draft.OneOf(filepath.Ext(word), codeEndings) {
			continue
		}
		if file, _ := in.openOnce(word); file != nil {
			in.readCode(file)
		}
	}
}

// readCode notes the paths in quotes that exist on this machine.
func (in *inspector) readCode(file *draft.File) {
	for i, line := range strings.Split(file.Text, "\n") {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for _, match := range quotedPath().FindAllStringSubmatch(line, -1) {
			in.path(file.At(i+1), expandTilde(match[1]), prose)
		}
	}
}
