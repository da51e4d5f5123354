package condor

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const (
	maxExpansions = 10_000
	maxValueBytes = 1 << 20
)

// errPerJob says that a value cannot be written once for all of a queue line's jobs.
var errPerJob = errors.New("it differs for each job")

// errPerTry says that a value cannot be written once for all of a node's tries.
var errPerTry = errors.New("it differs for each try")

// macros holds the values that $(NAME) can refer to. All names are in lower case.
type macros struct {
	plan *draft.Plan
	// defined has the file's assignments so far.
	defined map[string]statement
	// live has the variables of the job that is being made, like $(Process). They take precedence over defined.
	live map[string]string
	// defaults apply to the names that the file does not define.
	defaults map[string]string
	// variables are those that a DAG adds to the environment. Any that is read from the real one is added too.
	variables map[string]string
	// mayFillRetry is set while a text is expanded that the home can put $(RETRY) into. fillsRetry says that it has to.
	mayFillRetry, fillsRetry bool
	// used has the names that have been read, so that the others can be warned of.
	used map[string]bool
	// expansions counts the work on one value, to stop macros that refer to each other in a loop.
	expansions int
}

// define records an assignment. Macros in the value are expanded only when a queue line uses it, except for the name
// being defined: in A = $(A) x, that is its earlier value.
func (m *macros) define(s statement) {
	name := strings.ToLower(s.name)
	if rest, found := strings.CutPrefix(name, "+"); found {
		name = "my." + rest
	}
	if strings.Contains(s.value, "$(") && strings.Contains(strings.ToLower(s.value), "$("+name) {
		self := regexp.MustCompile(`(?i)\$\(` + regexp.QuoteMeta(name) + `(?::([^)]*))?\)`)
		s.value = self.ReplaceAllStringFunc(s.value, func(use string) string {
			old := m.defined[name].value
			return cmp.Or(old[:min(len(old), maxValueBytes)], self.FindStringSubmatch(use)[1])
		})
	}
	m.defined[name] = s
}

// expand returns a text with all of its macros expanded.
func (m *macros) expand(at draft.Place, text string) (string, error) {
	m.expansions = 0
	value, err := m.replace(at, text)
	return strings.TrimSpace(value), at.Wrap(err)
}

var macroStart = draft.Pattern(`\$(\$?[A-Za-z_]*)\(`)

func (m *macros) replace(at draft.Place, text string) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	var result strings.Builder
	for {
		found := macroStart().FindStringSubmatchIndex(text)
		if found == nil {
			return result.String() + text, nil
		}
		end := closing(text, found[1])
		m.expansions++
		if m.expansions > maxExpansions || result.Len() > maxValueBytes {
			return "", errors.New("its macros refer to each other without end; break the loop")
		} else if end < 0 {
			return "", fmt.Errorf("%.40s lacks its )", text[found[0]:])
		}
		inner, err := m.replace(at, text[found[1]:end])
		if err != nil {
			return "", err
		}
		value, err := m.call(at, text[found[2]:found[3]], inner)
		if err != nil {
			return "", err
		}
		result.WriteString(text[:found[0]] + value)
		text = text[end+1:]
	}
}

// closing returns the index of the bracket that closes one opened just before start, or -1.
func closing(text string, start int) int {
	for i, open := start, 1; i < len(text); i++ {
		switch text[i] {
		case '(':
			open++
		case ')':
			open--
			if open == 0 {
				return i
			}
		}
	}
	return -1
}

func (m *macros) lookup(at draft.Place, name string) (value string, found bool, err error) {
	name = strings.ToLower(strings.TrimSpace(name))
	value, found = m.live[name]
	if found {
		switch {
		case value == perJob:
			return "", true, errPerJob
		case value != perTry:
			return value, true, nil
		case name != "retry" || !m.mayFillRetry:
			return "", true, errPerTry
		}
		m.fillsRetry = true
		return job.RetryPlaceholder, true, nil
	}
	s, found := m.defined[name]
	m.used[name] = true
	if name == "dollar" {
		return "$", true, nil
	}
	if usual, hasDefault := m.defaults[name]; hasDefault && !found {
		return usual, true, nil
	}
	value, err = m.replace(at, s.value)
	return value, found, err
}

// getenv returns a variable of the environment in which HTCondor would read the file.
func (m *macros) getenv(name string) (value string, set bool) {
	if value, set := m.variables[name]; set {
		return value, true
	}
	value, set = os.LookupEnv(name)
	if set {
		m.variables[name] = value
	}
	return value, set
}

// perJob is the value of a live variable that differs between jobs in a way that no placeholder can express.
const perJob = "\x00"

// perTry is the value of a live variable that is known only when a node of a DAG is due.
const perTry = "\x00try"

// call returns the value of $FUNCTION(inner). For a plain $(NAME), function is "".
func (m *macros) call(at draft.Place, function, inner string) (string, error) {
	name, fallback, hasFallback := strings.Cut(inner, ":")
	if function != "" {
		function = strings.ToUpper(function[:1]) + function[1:]
	}
	switch function {
	case "$": // HTCondor fills $$( ) from the machine that runs the job, so it stays for now
		return "$$(" + inner + ")", nil
	case "":
		value, found, err := m.lookup(at, name)
		if !found && !hasFallback {
			m.plan.Warn(at, "$(%s) is not defined, so it stands for nothing", name)
		}
		return cmp.Or(value, fallback), err
	case "ENV":
		value, set := m.getenv(name)
		if !set && !hasFallback {
			return "", fmt.Errorf("%s is not in your environment; set it, or write $ENV(%[1]s:DEFAULT)", name)
		}
		return cmp.Or(value, fallback), nil
	}
	args := strings.Split(inner, ",")
	for i, arg := range args {
		args[i] = strings.TrimSpace(arg)
	}
	if strings.HasPrefix(function, "RANDOM_") {
		if m.live["process"] == job.TaskPlaceholder {
			return "", errPerJob
		}
		return random(function, args)
	}
	value, found, err := m.lookup(at, args[0])
	switch {
	case err != nil:
		return "", err
	case strings.Contains(value, job.TaskPlaceholder):
		return "", errPerJob
	case found:
		args[0] = value
	}
	return m.compute(at, function, args)
}

var numberFormat = draft.Pattern(`^[^%]*%[-+ 0]*\d{0,2}(\.\d{1,2})?([dixXofeg])[^%]*$`)

// compute returns the value of a function on paths or numbers, like $BASENAME or $INT.
func (m *macros) compute(at draft.Place, function string, args []string) (string, error) {
	switch {
	case function == "BASENAME" || function == "DIRNAME":
		return fileParts(map[string]string{"BASENAME": "nx", "DIRNAME": "p"}[function], args[0]), nil
	case function[0] == 'F' && strings.Trim(function[1:], "fpdnxbqa") == "":
		return fileParts(function[1:], args[0]), nil
	case !draft.OneOf(function, "INT REAL CHOICE"):
		return "", fmt.Errorf("the function $%s is not understood; write out its result", function)
	}
	e, err := classad.Parse(draft.Place{}, args[0])
	if err != nil {
		return "", err
	}
	n, defined := e.Value(nil)
	if !defined {
		return "", fmt.Errorf("$%s needs a number, and gets %q", function, args[0])
	}
	if function == "CHOICE" {
		choices := args[1:]
		if list, found, _ := m.lookup(at, strings.Join(choices, ",")); found {
			choices = strings.Split(list, ",")
		}
		if !(n >= 0 && n < float64(len(choices))) {
			return "", fmt.Errorf("$CHOICE has no item %g", n)
		}
		return strings.TrimSpace(choices[int(n)]), nil
	}
	format := append(args, map[string]string{"INT": "%d", "REAL": "%.16g"}[function])[1]
	verb := numberFormat().FindStringSubmatchIndex(format)
	switch {
	case verb == nil:
		return "", fmt.Errorf("%q is not a format for a number, like %%03d", format)
	case strings.ContainsAny(format[verb[4]:verb[5]], "feg"):
		return fmt.Sprintf(format, n), nil
	}
	return fmt.Sprintf(format[:verb[4]]+strings.Replace(format[verb[4]:verb[5]], "i", "d", 1)+format[verb[5]:], int64(n)), nil
}

func random(function string, args []string) (string, error) {
	if function == "RANDOM_CHOICE" {
		return args[rand.IntN(len(args))], nil
	}
	var numbers [3]int64
	var err error
	for i, arg := range append(args, "1", "", "")[:3] {
		if numbers[i], err = strconv.ParseInt(arg, 10, 48); err != nil {
			break
		}
	}
	least, most, step := numbers[0], numbers[1], numbers[2]
	if err != nil || function != "RANDOM_INTEGER" || most < least || step < 1 {
		return "", fmt.Errorf("$%s is not understood; write $RANDOM_INTEGER(LEAST, MOST) or $RANDOM_CHOICE(A, B)", function)
	}
	return strconv.FormatInt(least+step*rand.Int64N((most-least)/step+1), 10), nil
}

// fileParts returns the parts of a path that the letters of $F select, such as n for the name and x for the ending.
func fileParts(letters, path string) string {
	has := func(letter string) bool { return strings.Contains(letters, letter) }
	path = strings.Trim(path, `"`)
	if has("f") {
		path, _ = filepath.Abs(path)
	}
	folder, name := filepath.Split(path)
	if strings.ContainsAny(letters, "pdnx") {
		path = ""
	}
	if has("p") {
		path = folder
	} else if has("d") && folder != "" {
		path = filepath.Base(folder) + "/"
	}
	if has("n") {
		path += draft.Stem(name)
	}
	if has("x") {
		path += name[len(draft.Stem(name)):]
	}
	if has("b") && !has("n") {
		path = strings.TrimPrefix(strings.TrimSuffix(path, "/"), ".")
	}
	switch {
	case has("q") && has("a"):
		return "'" + path + "'"
	case has("q"):
		return `"` + path + `"`
	}
	return path
}
