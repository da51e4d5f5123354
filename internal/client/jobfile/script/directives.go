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

// markers tell a directive of each system. One with ## or a space after its # is switched off.
var markers = map[string]func() *regexp.Regexp{
	Slurm:      draft.Pattern(`(?i)^\s*#SBATCH(\s|$|[-–—−])`),
	PBS:        draft.Pattern(`(?i)^\s*#PBS\s*[-–—−]`),
	GridEngine: draft.Pattern(`^\s*#\$\s*[-–—−]`),
}

var prefixes = map[string]string{Slurm: "#SBATCH", PBS: "#PBS", GridEngine: "#$"}

var commentInWord = draft.Pattern(`^[^#"'\\]*[^#"'\\\s](#\S+)`)

var foreignMarker = draft.Pattern(`\n#(BSUB|COBALT|OAR|MSUB|FLUX:|flux:|PJM) +-`)

// Detect names the batch system whose directives a text has, if any. Slurm goes first, as it does in sbatch.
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

// directives returns those that the system itself would obey, and warns of the rest.
func directives(plan *draft.Plan, file *draft.File, format string) ([]directive, error) {
	var found []directive
	lines, prefix, begun := strings.Split(draft.Plain(file.Text), "\n"), prefixes[format], false
	for i := 0; i < len(lines); i++ {
		at, line := file.At(i+1), strings.TrimSpace(lines[i])
		switch system := Detect(line); {
		case system == "":
			begun = begun || line != "" && line[0] != '#' && line[0] != ':'
			continue
		case system != format:
			plan.Warn(file.At(0), "its %s lines are ignored; --format %s reads them instead", prefixes[system], system)
			continue
		case begun && format != GridEngine:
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
			words[i] = mendDash(word, format)
		}
		found = append(found, directive{at, words})
	}
	return found, nil
}

// split parts a directive into words. Quotes and backslashes work, variables do not, and # ends the line.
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

// mendDash undoes a word processor's long dash, which may have stood for one hyphen or for two.
func mendDash(word, format string) string {
	rest := strings.TrimLeft(word, "-–—−")
	if dashes := word[:len(word)-len(rest)]; strings.Trim(dashes, "-") == "" {
		return word
	}
	if name, _, _ := strings.Cut(rest, "="); format == Slurm && len(name) > 1 && unicode.IsLetter(rune(name[1])) {
		return "--" + rest
	}
	return "-" + rest
}

// cannot is the error for a setting that would change the result.
func cannot(setting, fix string) error { return fmt.Errorf("%s cannot be honoured; %s", setting, fix) }

func stray(word string) error {
	return fmt.Errorf("%q is not an option; put a value with spaces in quotes, and # before a comment", word)
}

// named puts an option's name before what is wrong with its value.
func named(option string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", option, err)
}
