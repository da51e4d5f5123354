package jobfile

import (
	"os/exec"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
)

// signs tell the formats that are not scripts. The first that matches counts.
var signs = [...]struct {
	format  string
	pattern func() *regexp.Regexp
}{
	{"jsdl", draft.Pattern(`\A\s*<`)},
	{"rsl", draft.Pattern(`(?s)\A\s*(\(\*.*?\*\)\s*)*([&+|]\s*\(|\(\s*"?\w+"?\s*=)`)},
	{"dagman", draft.Pattern(`(?im)^[ \t]*((JOB|(?-i:NODE)|SPLICE)[ \t]+[^\s=]+[ \t]+[^\s=]|SUBDAG[ \t]+EXTERNAL[ \t]|PARENT[ \t].*[ \t]CHILD[ \t])`)},
	{"htcondor", draft.Pattern(`(?im)^[ \t]*queue([ \t]+[^=\s].*|[ \t]*)$`)},
	{"toml", draft.Pattern(`(?im)^[ \t]*(\[\[[ \t]*steps?[ \t]*\]\]|(command|shell)[ \t]+=|command=\[)`)},
	{"jdl", draft.Pattern(`(?is)(\A|[\n;\[])\s*(executable\s*=[^\n]*;|executable\s*=\s*"|type\s*=\s*"(dag|collection)")`)},
	{"htcondor", draft.Pattern(`(?im)^[ \t]*(executable|universe)[ \t]+=`)},
	{"rsl", draft.Pattern(`(?i)\(\s*executable\s*=`)},
}

// surelyTOML goes before all other signs, since a step's shell script may hold any of them.
var surelyTOML = draft.Pattern(`(?m)^(\[\[step\]\]|shell += *("""|'''))`)

// detect tells a file's format from its content, since names mislead.
func detect(file *draft.File) (string, error) {
	text := draft.Plain(file.Text)
	start := text[:min(len(text), 16<<10)] // of a long file, this is tried first
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if !strings.HasPrefix(first, "#!") && surelyTOML().MatchString(start) {
		return "toml", nil
	}
	if system := script.Detect(text); system != "" {
		return system, nil
	}
	if err := script.CheckForeign(file); err != nil {
		return "", err
	}
	if strings.HasPrefix(first, "#!") && !strings.Contains(first, "condor_submit") {
		return script.Plain, nil
	}
	for _, part := range [...]string{start, text} {
		for _, sign := range signs {
			if sign.pattern().MatchString(part) {
				return sign.format, nil
			}
		}
	}
	if looksLikeShell(file) {
		return script.Plain, nil
	}
	return "", file.At(0).Errorf("its format cannot be told; start a script with #!/bin/sh, or give --format with one of %s", Formats())
}

// looksLikeShell reports whether a text with no #! line starts as a script would.
func looksLikeShell(file *draft.File) bool {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(file.Text), "")
	if err != nil || len(parsed.Stmts) == 0 {
		return false
	}
	known, setting := strings.HasSuffix(file.Name, ".sh"), false
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			name := call.Args[0].Lit()
			_, err := exec.LookPath(name)
			known = known || err == nil || strings.HasPrefix(name, "./") || draft.OneOf(name, "cd module source . set")
			setting = setting || len(call.Args) > 1 && call.Args[1].Lit() == "=" || strings.HasSuffix(name, ":") && name != ":"
		}
		return true
	})
	return known && !setting
}
