package script

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"forage/internal/client/jobfile/draft"
)

// directive is one line of options for a batch system.
type directive struct {
	at    draft.Place
	words []string
}

// markers match a directive of each system. They do not match one that is switched off by a second # or a space.
var markers = map[string]func() *regexp.Regexp{
	Slurm:      draft.Pattern(`(?i)^\s*#SBATCH(\s|$|[-–—−])`),
	PBS:        draft.Pattern(`(?i)^\s*#PBS\s*[-–—−]`),
	GridEngine: draft.Pattern(`^\s*#\$\s*[-–—−]`),
}

var prefixes = map[string]string{Slurm: "#SBATCH", PBS: "#PBS", GridEngine: "#$"}

// commentInWord matches a # in the middle of a word, where the user may not have meant it to start a comment.
var commentInWord = draft.Pattern(`^[^#"'\\]*[^#"'\\\s](#\S+)`)

// foreignMarker matches the directives of batch systems that have no reader.
var foreignMarker = draft.Pattern(`\n#(BSUB|COBALT|OAR|MSUB|FLUX:|flux:|PJM) +-`)

// Detect returns the batch system whose directives a text has, or "". If it has those of several, Slurm's win, as
// they do in sbatch.
func Detect(text string) string {
	text = draft.Plain(text)
	for _, format := range [...]string{Slurm, PBS, GridEngine} {
		for line := range strings.Lines(text) {
			if strings.Contains(line, "#") && markers[format]().MatchString(line) {
				return format
			}
		}
	}
	return ""
}

// CheckForeign refuses a script for a batch system that has no reader.
func CheckForeign(file *draft.File) error {
	text := "\n" + file.Text
	found := foreignMarker().FindStringSubmatchIndex(text)
	if found == nil {
		return nil
	}
	return file.At(1+strings.Count(text[:found[0]], "\n")).Errorf(
		"#%s lines are not understood; give their settings as flags, with --format script", text[found[2]:found[3]])
}

// directives returns the directives that the batch system itself would obey, and warns of the others.
func directives(plan *draft.Plan, file *draft.File, format string) ([]directive, error) {
	var found []directive
	lines, prefix, afterCommand := strings.Split(draft.Plain(file.Text), "\n"), prefixes[format], false
	for i := 0; i < len(lines); i++ {
		at, line := file.At(i+1), strings.TrimSpace(lines[i])
		switch system := Detect(line); {
		case system == "":
			afterCommand = afterCommand || line != "" && line[0] != '#' && line[0] != ':'
			continue
		case system != format:
			plan.Warn(file.At(0), "its %s lines are ignored; --format %s reads them instead", prefixes[system], system)
			continue
		case afterCommand && format != GridEngine:
			plan.Warn(at, "this %s line is ignored, as at the old site, because it follows a command; move it above the first one", prefix)
			continue
		case lines[i][0] != '#' && format != PBS:
			plan.Warn(at, "this %s line is ignored, as at the old site, because it is indented; start it in the first column", prefix)
			continue
		case !strings.HasPrefix(line, prefix):
			plan.Warn(at, "%s is read as %s; to switch it off, write #%[2]s", line[:len(prefix)], prefix)
		}
		for line = line[len(prefix):]; strings.HasSuffix(line, `\`) && format == PBS && i+1 < len(lines); {
			i++
			line = line[:len(line)-1] + strings.TrimPrefix(strings.TrimSpace(lines[i]), prefix)
		}
		words, err := split(line)
		if err != nil {
			return nil, at.Wrap(err)
		}
		if cut := commentInWord().FindStringSubmatch(line); cut != nil {
			plan.Warn(at, "%s is taken for a comment, as at the old site; to keep it, put the value in quotes", cut[1])
		}
		for i, word := range words {
			words[i] = restoreHyphens(word, format)
		}
		found = append(found, directive{at, words})
	}
	return found, nil
}

// split divides a directive into words. It understands quotes and backslashes, does not expand variables, and stops
// at a #.
func split(line string) (words []string, err error) {
	var word strings.Builder
	var quote rune
	inWord, escaped := false, false
	for _, r := range line + " " {
		switch {
		case escaped:
			escaped = false
			word.WriteRune(r)
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote, inWord = r, true
		case r != '#' && !unicode.IsSpace(r):
			inWord = true
			word.WriteRune(r)
		default:
			if inWord {
				words, inWord = append(words, word.String()), false
				word.Reset()
			}
			if r == '#' {
				return words, nil
			}
		}
	}
	if inWord {
		return nil, errors.New("a quote is not closed, or the line ends in a backslash; put all of the setting on this line")
	}
	return words, nil
}

// restoreHyphens replaces a word processor's long dash at the start of an option. The dash may have been one hyphen
// or two.
func restoreHyphens(word, format string) string {
	rest := strings.TrimLeft(word, "-–—−")
	if dashes := word[:len(word)-len(rest)]; strings.Trim(dashes, "-") == "" {
		return word
	}
	if name, _, _ := strings.Cut(rest, "="); format == Slurm && len(name) > 1 && unicode.IsLetter(rune(name[1])) {
		return "--" + rest
	}
	return "-" + rest
}

// unsupported returns the error for a setting that Forage cannot follow, and that would change the result.
func unsupported(setting, fix string) error {
	return fmt.Errorf("%s cannot be honoured; %s", setting, fix)
}

func notAnOption(word string) error {
	return fmt.Errorf("%q is not an option; put a value with spaces in quotes, and # before a comment", word)
}

// withName puts an option's name before an error in its value. It returns nil for nil.
func withName(option string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", option, err)
}
