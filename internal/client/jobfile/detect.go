package jobfile

import (
	"os/exec"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
)

// formatSigns recognise the formats that are not scripts. The first pattern that matches decides, so the weaker signs
// come last.
var formatSigns = [...]struct {
	format  string
	pattern func() *regexp.Regexp
}{
	{"jsdl", draft.Pattern(`\A\s*<`)},
	{"rsl", draft.Pattern(`(?s)\A\s*(\(\*.*?\*\)\s*)*([&+|]\s*\(|\(\s*"?\w+"?\s*=)`)},
	{"dagman", draft.Pattern(`(?im)^[ \t]*((JOB|(?-i:NODE)|SPLICE)[ \t]+[^\s=]+[ \t]+[^\s=]|` +
		`SUBDAG[ \t]+EXTERNAL[ \t]|PARENT[ \t].*[ \t]CHILD[ \t])`)},
	{"htcondor", draft.Pattern(`(?im)^[ \t]*queue([ \t]+[^=\s].*|[ \t]*)$`)},
	{"toml", draft.Pattern(`(?im)^[ \t]*(\[\[[ \t]*steps?[ \t]*\]\]|(command|shell)[ \t]+=|command=\[)`)},
	{"jdl", draft.Pattern(`(?is)(\A|[\n;\[])\s*(executable\s*=[^\n]*;|executable\s*=\s*"|type\s*=\s*"(dag|collection)")`)},
	{"htcondor", draft.Pattern(`(?im)^[ \t]*(executable|universe)[ \t]+=`)},
	{"rsl", draft.Pattern(`(?i)\(\s*executable\s*=`)},
}

// surelyTOML is tested before all other signs, because a TOML file may contain a shell script that matches any of
// them.
var surelyTOML = draft.Pattern(`(?m)^(\[\[step\]\]|shell += *("""|'''))`)

// detect recognises a file's format from its content. It does not trust the file's name, because endings like .job
// are used for several formats.
func detect(file *draft.File) (string, error) {
	text := draft.Plain(file.Text)
	start := text[:min(len(text), 16<<10)] // a long file usually shows its format early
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
		for _, sign := range formatSigns {
			if sign.pattern().MatchString(part) {
				return sign.format, nil
			}
		}
	}
	if looksLikeShell(file) {
		return script.Plain, nil
	}
	return "", file.At(0).Errorf("its format cannot be told; start a script with #!/bin/sh, or give --format with one of %s",
		Formats())
}

// looksLikeShell reports whether a text with no #! line is a shell script. Many texts parse as shell, so this one
// must also run a known command, and have no line like "name = value" or "name: value".
func looksLikeShell(file *draft.File) bool {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(file.Text), "")
	if err != nil || len(parsed.Stmts) == 0 {
		return false
	}
	hasCommand, hasSetting := strings.HasSuffix(file.Name, ".sh"), false
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			name := call.Args[0].Lit()
			_, err := exec.LookPath(name)
			hasCommand = hasCommand || err == nil || strings.HasPrefix(name, "./") || draft.OneOf(name, "cd module source . set")
			hasSetting = hasSetting || len(call.Args) > 1 && call.Args[1].Lit() == "=" || strings.HasSuffix(name, ":") && name != ":"
		}
		return true
	})
	return hasCommand && !hasSetting
}
