package draft

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/remote"
	"forage/job"
)

// MaxRows is the most tasks that a file may list one by one. It is the limit on the rows of a job's table.
const MaxRows = 250_000

// Fold merges jobs that a file lists one by one into as few arrays as it can. Consecutive jobs become the tasks of
// one array if they differ only in texts, such as arguments and file names. For example, "run a.in" and "run b.in"
// become "run {value1}.in" with a table of two rows.
//
// The tasks are numbered from first. values has a row for each job, and its columns are used as placeholders where
// they fit.
func Fold(jobs []*Job, first int, values job.Table) []*Job {
	if len(jobs) == 1 {
		return jobs
	}
	var folded []*Job
	for start := 0; start < len(jobs); {
		end, common := start+1, jobs[start].withoutTexts()
		for end < len(jobs) && reflect.DeepEqual(common, jobs[end].withoutTexts()) {
			end++
		}
		fold(jobs[start:end], first+start, job.Table{Columns: values.Columns, Rows: values.Rows[start:end]})
		folded, start = append(folded, jobs[start]), end
	}
	return folded
}

// varyingTexts returns pointers to all the texts that may differ between the tasks of an array.
func (j *Job) varyingTexts() []*string {
	texts := []*string{&j.Stdin, &j.Stdout, &j.Stderr, &j.WorkDir}
	for _, list := range [...][]string{j.Command, j.Env, j.Outputs} {
		for i := range list {
			texts = append(texts, &list[i])
		}
	}
	for i := range j.Sends {
		if !remote.HasSecrets(j.Sends[i].Source) { // a table is shown, and given to the tasks
			texts = append(texts, &j.Sends[i].Source)
		}
		texts = append(texts, &j.Sends[i].Path)
	}
	for i := range j.Renames {
		texts = append(texts, &j.Renames[i].From, &j.Renames[i].To)
	}
	return append(texts, j.varyingURLs()...)
}

// withoutTexts returns a copy of the job with its varying texts masked, so that two jobs which can be merged compare
// equal. The copy still shows which texts are empty, and the names of the environment's variables.
func (j *Job) withoutTexts() *Job {
	b := *j
	b.ID = ""
	b.Command, b.Env, b.Outputs = slices.Clone(j.Command), slices.Clone(j.Env), slices.Clone(j.Outputs)
	b.Sends, b.Renames, b.Targets = slices.Clone(j.Sends), slices.Clone(j.Renames), slices.Clone(j.Targets)
	for _, text := range b.varyingTexts() {
		if *text != "" {
			*text = "x"
		}
	}
	for i, entry := range j.Env {
		b.Env[i], _, _ = strings.Cut(entry, "=")
	}
	return &b
}

// fold turns the first of the jobs into an array with a task for each of them.
func fold(jobs []*Job, first int, values job.Table) {
	head := jobs[0]
	head.Array, head.Folded = Span(first, len(jobs)), true
	head.Table = &job.Table{Columns: slices.Clone(values.Columns), Rows: make([][]string, len(jobs))}
	texts := make([][]*string, len(jobs))
	for i, j := range jobs {
		texts[i], head.Table.Rows[i] = j.varyingTexts(), slices.Clone(values.Rows[i])
	}
	for field, text := range texts[0] {
		column := make([]string, len(jobs))
		for i := range column {
			column[i] = *texts[i][field]
		}
		*text = head.template(column)
	}
	// Without a table, placeholders in the environment are not filled.
	if len(head.Table.Columns) == 0 && !slices.ContainsFunc(head.Env, head.Varies) {
		head.Table = nil
	}
}

// template returns a text with placeholders that gives column[i] when it is filled for task i. If the table's columns
// cannot express that, it adds one.
func (j *Job) template(column []string) string {
	fits := func(template string) bool {
		for i, want := range column {
			if j.Fill(template, j.Array.Index(i)) != want {
				return false
			}
		}
		return true
	}
	last := len(column) - 1
	for _, guess := range [...]string{column[0], j.guess(column, last), j.guess(column, last/2), j.guess(column, 0)} {
		if fits(guess) {
			return guess
		}
	}
	for n := len(j.Table.Columns) + 1; ; n++ {
		if name := "value" + strconv.Itoa(n); !slices.Contains(j.Table.Columns, name) {
			prefix, suffix := sharedEnds(column)
			j.Table.Columns = append(j.Table.Columns, name)
			for i, value := range column {
				j.Table.Rows[i] = append(j.Table.Rows[i], value[len(prefix):len(value)-len(suffix)])
			}
			return prefix + "{" + name + "}" + suffix
		}
	}
}

// sharedEnds returns the prefix that all the texts share, up to a / or an =, and the file ending that they all share.
func sharedEnds(texts []string) (prefix, suffix string) {
	prefix, suffix = texts[0][:strings.LastIndexAny(texts[0], "/=")+1], path.Ext(texts[0])
	for _, text := range texts {
		if !strings.HasPrefix(text, prefix) || strings.Contains(prefix, "{") {
			prefix = ""
		}
		if !strings.HasSuffix(text[len(prefix):], suffix) || strings.Contains(suffix, "{") {
			suffix = ""
		}
	}
	return prefix, suffix
}

// guess proposes a template: it takes one task's text, and replaces that task's index and values with their
// placeholders.
func (j *Job) guess(column []string, task int) string {
	moves := []Move{{strconv.Itoa(j.Array.Index(task)), job.TaskPlaceholder}}
	for i, value := range j.Table.Rows[task] {
		if value != "" {
			moves = append(moves, Move{value, "{" + j.Table.Columns[i] + "}"})
		}
	}
	slices.SortStableFunc(moves, func(a, b Move) int { return cmp.Compare(len(b.From), len(a.From)) })
	var pairs []string
	for _, move := range moves {
		pairs = append(pairs, move.From, move.To)
	}
	return strings.NewReplacer(pairs...).Replace(column[task])
}

// ForTasks fills a text's placeholders for each task, up to MaxRows tasks. A text with no placeholder is returned
// once.
func (j *Job) ForTasks(text string) (texts []string) {
	if !j.Varies(text) {
		return []string{text}
	}
	for position := range min(j.Array.Count(), MaxRows) {
		texts = append(texts, j.Fill(text, j.Array.Index(position)))
	}
	return texts
}

// AddColumn adds a column to the job's table, unless it has one of that name.
func (j *Job) AddColumn(name string, value func(index int) string) {
	if j.Table == nil {
		j.Table = &job.Table{Rows: make([][]string, j.Array.Count())}
	} else if slices.Contains(j.Table.Columns, name) {
		return
	}
	j.Table.Columns = append(j.Table.Columns, name)
	for i, row := range j.Table.Rows {
		j.Table.Rows[i] = append(row, value(j.Array.Index(i)))
	}
}
