package condor

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/sweep"
	"forage/job"
)

const maxQueued = 10_000_000

var (
	// queueLine splits a queue line into its count, variables, keyword, opening bracket, slice and list.
	queueLine = draft.Pattern(`(?is)^(.*?)\s*((?:\b[a-z_]\w*[\s,]+)*)\b(in|from|matching(?:\s+(?:files|dirs|any)\b)?)` +
		`(?:\s+|$|(\())(?:\[([-\d:]*)\])?\s*(.*)$`)
	plainMacro = draft.Pattern(`\$\([\w.]+\)`)
	itemBreak  = draft.Pattern(`\s*,\s*|\s+`)
)

// items reads what follows the word queue: how many jobs each item has, and a row for each item.
func (s *submit) items(st statement) (count int, items job.Table, err error) {
	head, block, _ := strings.Cut(st.value, "\n")
	if head, err = s.expand(st.at, head); err != nil {
		return 0, items, err
	}
	parts := queueLine().FindStringSubmatch(strings.TrimSpace(head + "\n" + block))
	if parts == nil {
		count, err = queueCount(st.at, head)
		return count, job.Table{Rows: [][]string{nil}}, err
	}
	if count, err = queueCount(st.at, parts[1]); err != nil {
		return 0, items, err
	}
	items.Columns = itemBreak().Split(cmp.Or(strings.Trim(parts[2], " ,\t"), "Item"), -1)
	lines, err := s.list(st.at, strings.Fields(strings.ToLower(parts[3])), parts[4]+parts[6])
	if err != nil {
		return 0, items, err
	}
	lines = slice(lines, parts[5])
	if len(lines) == 0 {
		return 0, items, st.at.Errorf("this queues no job, since its list is empty or no file matches; check it and the current folder")
	}
	for _, line := range lines {
		row := append(itemBreak().Split(line, len(items.Columns)), make([]string, len(items.Columns))...)
		items.Rows = append(items.Rows, row[:len(items.Columns)])
	}
	if i := slices.IndexFunc(items.Columns, func(name string) bool { return name == "task" }); i >= 0 {
		items.Columns[i] = "Task" // {task} is taken, and a macro's name ignores case
	}
	return count, items, nil
}

// defineAsCommands makes the variables of a queue line count as commands too, as in `queue arguments from list`. That
// lasts until undo is called.
func (s *submit) defineAsCommands(at draft.Place, variables []string) (undo func()) {
	if len(variables) == 0 {
		return func() {}
	}
	commands, defined := s.commands, s.defined
	s.commands, s.defined = maps.Clone(commands), maps.Clone(defined)
	for _, variable := range variables {
		name := strings.ToLower(variable)
		s.commands[draft.Key(name)], s.defined[name] = name, statement{at: at, name: variable, value: "$(" + name + ")"}
	}
	return func() {
		s.commands, s.defined = commands, defined
		for _, variable := range variables {
			delete(s.live, strings.ToLower(variable))
		}
	}
}

// item expands the defined macros in an item of a list. Any other $ in the item stays as it is.
func (s *submit) item(at draft.Place, text string) (filled string, err error) {
	if !strings.Contains(text, "$(") {
		return text, nil
	}
	filled = plainMacro().ReplaceAllStringFunc(text, func(use string) string {
		s.expansions = 0
		value, found, bad := s.lookup(at, use[len("$("):len(use)-1])
		if err = cmp.Or(err, at.Wrap(bad)); !found {
			return use
		}
		return value
	})
	return filled, err
}

func queueCount(at draft.Place, text string) (int, error) {
	if e, err := classad.Parse(at, cmp.Or(text, "1")); err == nil {
		if n, defined := e.Value(nil); defined && n >= 0 && n <= maxQueued && n == float64(int(n)) {
			return int(n), nil
		}
	}
	return 0, at.Errorf("%q is not a number of jobs up to %d; "+
		"write queue N, or queue NAME in (A, B), from FILE or matching PATTERN", text, maxQueued)
}

// list returns a line for each item.
func (s *submit) list(at draft.Place, keyword []string, text string) ([]string, error) {
	inline := strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")")
	switch {
	case inline:
		text = text[1 : len(text)-1]
	case keyword[0] != "from":
	case strings.HasSuffix(text, "|"):
		return nil, runsProgram(at)
	default:
		file, err := draft.Open(draft.Join(s.folder, text))
		if err != nil {
			return nil, at.Wrap(err)
		}
		text = file.Text
	}
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if keyword[0] == "from" {
			lines = append(lines, line)
		} else {
			lines = append(lines, itemBreak().Split(strings.Trim(line, ","), -1)...)
		}
	}
	if keyword[0] == "matching" {
		return s.matching(lines, keyword[len(keyword)-1]), nil
	}
	return lines, nil
}

// matching returns the paths that match the patterns, each once. kind can limit them to "files" or "dirs".
func (s *submit) matching(patterns []string, kind string) (paths []string) {
	seen := map[string]bool{}
	for _, pattern := range patterns {
		matches, _ := sweep.Glob(s.folder, pattern)
		for _, path := range matches {
			info, err := os.Stat(path)
			if err != nil || seen[path] || info.IsDir() && kind == "files" || !info.IsDir() && kind == "dirs" {
				continue
			}
			seen[path] = true
			if !filepath.IsAbs(pattern) {
				path, _ = filepath.Rel(s.folder, path)
			}
			paths = append(paths, path)
		}
	}
	return paths
}

// slice returns the items that START:END:STEP selects. A negative bound counts from the end, as in Python.
func slice(items []string, text string) (kept []string) {
	bounds := [3]int{0, len(items), 1}
	for i, part := range strings.SplitN(text, ":", len(bounds)) {
		if n, err := strconv.Atoi(part); err == nil && n < 0 && i < 2 {
			bounds[i] = max(len(items)+n, 0)
		} else if err == nil {
			bounds[i] = min(n, len(items))
		}
	}
	for i := bounds[0]; i < bounds[1] && bounds[2] > 0; i += bounds[2] {
		kept = append(kept, items[i])
	}
	return kept
}
