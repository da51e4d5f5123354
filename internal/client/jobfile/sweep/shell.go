package sweep

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const shells = "sh bash dash ash ksh zsh mksh"

var (
	// shellOption matches the option that gives a shell its script, like -c or -ec.
	shellOption = draft.Pattern(`^-[a-zA-Z]*c[a-zA-Z]*$`)
	// shellSetting matches the options of a shell that take the next word as their value.
	shellSetting = draft.Pattern(`^([-+][a-zA-Z]*[oO]|--rcfile|--init-file)$`)
	// codeOptions has, for other interpreters, the option that precedes their code.
	codeOptions = map[string]func() *regexp.Regexp{
		"python": shellOption, "csh": shellOption, "tcsh": shellOption, "fish": shellOption,
		"perl": evalOption, "ruby": evalOption, "node": evalOption,
		"Rscript": evalOption, "R": evalOption, "julia": evalOption, "lua": evalOption,
		"php": draft.Pattern(`^-r$`),
	}
	evalOption = draft.Pattern(`^(-[a-zA-Z]*[eE]|--eval)$`)
	// marker matches the text that stands in for a placeholder while a script is parsed.
	marker = draft.Pattern(`FORAGE_MARK_(\d+)_`)
)

// KeepAsData makes sure that no value of the job's table is read as code. In the script of sh -c, it replaces each
// placeholder with a quoted variable. It refuses a placeholder in the code of any other interpreter.
func KeepAsData(plan *draft.Plan, j *draft.Job) error {
	if j.Table == nil {
		return nil
	}
	if err := j.SpellAsColumns(); err != nil {
		return err
	}
	for i, word := range j.Command {
		if err := checkNames(plan, j, word); err != nil {
			return err
		}
		interpreter := interpreterFor(j.Command[:i])
		column := firstColumn(j.Table, word)
		if interpreter == "" || column == "" {
			continue
		}
		if !draft.OneOf(interpreter, shells) {
			return refusal(j.At, column, "the code that "+interpreter+" runs")
		}
		var err error
		if j.Command[i], err = rewrite(j, word); err != nil {
			return err
		}
	}
	return nil
}

func refusal(at draft.Place, column, where string) error {
	return at.Errorf("{%s} stands in %s, where a value could run as a command; "+
		"pass it as an argument, or read the variable %s%[1]s", column, where, job.ValuePrefix)
}

// checkNames looks for placeholders that name no column. One that is surely a mistake is an error, and any other
// gives a warning.
func checkNames(plan *draft.Plan, j *draft.Job, word string) error {
	for _, match := range draft.Placeholder().FindAllStringSubmatch(word, -1) {
		name := match[1]
		if match[0][0] == '$' || name == "task" || slices.Contains(j.Table.Columns, name) || isNumber(name) {
			continue
		}
		columns := "{" + strings.Join(j.Table.Columns, "}, {") + "}"
		if match[0] == word {
			return j.At.Errorf("there is no column {%s}; there are %s", name, columns)
		}
		plan.Warn(j.At, "{%s} stays as it is, since the columns are %s", name, columns)
	}
	return nil
}

// firstColumn returns the first column whose placeholder is in text, or "".
func firstColumn(table *job.Table, text string) string {
	for _, name := range table.Columns {
		if strings.Contains(text, "{"+name+"}") {
			return name
		}
	}
	return ""
}

// interpreterFor returns the interpreter that would run the next word after these as code, or "" if none would.
func interpreterFor(words []string) string {
	for i, word := range slices.Backward(words) {
		name, options := strings.TrimRight(filepath.Base(word), "0123456789."), words[i+1:]
		switch code := codeOptions[name]; {
		case draft.OneOf(name, shells):
			if slices.ContainsFunc(options, shellOption().MatchString) && !hasShellOperand(options) {
				return name
			}
		case code != nil && len(options) > 0 && code().MatchString(options[len(options)-1]) &&
			strings.HasPrefix(options[0], "-") && options[0] != "-m":
			return name
		case draft.OneOf(name, "awk gawk mawk sed") && takesProgram(options):
			return name
		case i == 0 && (name == "eval" || name == "trap"):
			return name
		}
	}
	return ""
}

// hasShellOperand reports whether a shell's script, or its file, is among these words.
func hasShellOperand(words []string) bool {
	for i, word := range words {
		isOptionName := i > 0 && shellSetting().MatchString(words[i-1])
		if !isOptionName && !strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "+") {
			return true
		}
	}
	return false
}

// takesProgram reports whether the word after these options of awk or sed is its program.
func takesProgram(options []string) bool {
	for i := 0; i < len(options); i++ {
		switch option := options[i]; {
		case option == "-v" || option == "-F":
			i++ // skip the option's value
			if i == len(options) {
				return false
			}
		case option == "-f" || !strings.HasPrefix(option, "-"):
			return options[len(options)-1] == "-e"
		}
	}
	return true
}

// rewrite replaces the placeholders in a shell script with variables, each quoted to suit its position. To learn the
// positions, it first replaces the placeholders with plain markers and parses the script.
func rewrite(j *draft.Job, script string) (string, error) {
	var names []string
	marked := draft.Placeholder().ReplaceAllStringFunc(script, func(text string) string {
		name := strings.Trim(text, "${}")
		switch {
		case !slices.Contains(j.Table.Columns, name):
			return text
		case text[0] == '$': // ${name} is the script's own variable; the - keeps it from being filled as {name}
			return "${" + name + "-}"
		}
		names = append(names, name)
		return fmt.Sprintf("FORAGE_MARK_%d_", len(names)-1)
	})
	if len(names) == 0 {
		return marked, nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(marked), "")
	if err != nil || strings.Contains(script, "FORAGE_MARK_") {
		return "", refusal(j.At, names[0], "a shell script that cannot be read")
	}
	spots := marker().FindAllStringIndex(marked, -1)
	var safe strings.Builder
	done := 0
	for i, spot := range spots {
		format, danger := quoting(file, uint(spot[0]))
		if strings.HasSuffix(marked[:spot[0]], `\`) {
			danger = "an escape with \\"
		}
		if danger != "" {
			return "", refusal(j.At, names[i], "a shell script, in "+danger)
		}
		safe.WriteString(marked[done:spot[0]] + fmt.Sprintf(format, variable(j, names[i])))
		done = spot[1]
	}
	return safe.String() + marked[done:], nil
}

// variable returns the name of the environment variable that has a column's value. A shell accepts only ASCII names,
// so for any other column it adds a variable to the job.
func variable(j *draft.Job, column string) string {
	if syntax.ValidName(job.ValuePrefix + column) {
		return job.ValuePrefix + column
	}
	name := "FORAGE_COLUMN_" + strconv.Itoa(slices.Index(j.Table.Columns, column)+1)
	if entry := name + "={" + column + "}"; !slices.Contains(j.Env, entry) {
		j.Env = append(j.Env, entry)
	}
	return name
}

// quoting returns the format that expands a variable to exactly one word at this offset of the script. If no quoting
// is safe there, danger says what kind of place it is.
func quoting(file *syntax.File, offset uint) (format, danger string) {
	holds := func(node syntax.Node) bool { return node.Pos().Offset() <= offset && offset < node.End().Offset() }
	format = `"${%s}"`
	syntax.Walk(file, func(node syntax.Node) bool {
		if redirect, ok := node.(*syntax.Redirect); ok && redirect.Hdoc != nil && holds(redirect.Hdoc) {
			danger = "a here-document"
		}
		if node == nil || !holds(node) {
			return true
		}
		switch node := node.(type) {
		case *syntax.CmdSubst:
			format = `"${%s}"`
		case *syntax.DblQuoted:
			format = `${%s}`
		case *syntax.SglQuoted:
			format = `'"${%s}"'`
			if node.Dollar {
				danger = "$'...'"
			}
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.TestClause, *syntax.ParamExp:
			danger = "arithmetic, [[ ]] or ${ }"
		case *syntax.CallExpr:
			if at := slices.IndexFunc(node.Args, func(word *syntax.Word) bool { return holds(word) }); at > 0 {
				words := make([]string, at)
				for i := range words {
					words[i] = node.Args[i].Lit()
				}
				if interpreter := interpreterFor(words); interpreter != "" {
					danger = "the code that " + interpreter + " runs"
				}
			}
		}
		return true
	})
	return format, danger
}
