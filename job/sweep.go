package job

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// TaskPlaceholder stands for the array index in an argument, an input or an output.
const TaskPlaceholder = "{task}"

// ValuePrefix begins the name of the variable in which a task gets a column's value.
const ValuePrefix = "FORAGE_VALUE_"

const (
	// indexName is the name inside TaskPlaceholder.
	indexName = "task"
	// maxColumns is more than can fit in a task, since each column adds a variable to its environment.
	maxColumns = maxTaskBytes / len(ValuePrefix)
	// maxFilledBytes stops a long value with many placeholders from filling the memory. A task that reaches
	// it is far over maxTaskBytes, and is refused.
	maxFilledBytes = 16 * maxTaskBytes
)

// Table has a row for each task of an array, in order. {COLUMN} stands for the task's value wherever
// TaskPlaceholder may, and in the environment.
type Table struct {
	Columns []string   `cbor:"1,keyasint" json:"columns"`
	Rows    [][]string `cbor:"2,keyasint" json:"rows"`
}

func (t *Table) validate(tasks int) error {
	switch {
	case len(t.Rows) != tasks:
		return fmt.Errorf("the table has %d rows for %d tasks; leave out --array, or give one row for each task",
			len(t.Rows), tasks)
	case tasks > maxPerTask:
		return fmt.Errorf("the table has %d rows and the limit is %d; split it", tasks, maxPerTask)
	case len(t.Columns) > maxColumns:
		return fmt.Errorf("the table has %d columns, whose values cannot fit in a task's environment; use fewer", len(t.Columns))
	}
	named := make(map[string]bool, len(t.Columns))
	for _, name := range t.Columns {
		if name == "" || name == indexName || named[name] || strings.ContainsFunc(name, notInName) {
			return fmt.Errorf("%q cannot name a column; use letters, digits and _, give each its own name, and call none task", name)
		}
		named[name] = true
	}
	for i, row := range t.Rows {
		if len(row) != len(t.Columns) {
			return fmt.Errorf("row %d has %d values for %d columns", i+1, len(row), len(t.Columns))
		}
	}
	return nil
}

func notInName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// Fill puts a task's index and values in place of their placeholders. A value is never searched for placeholders itself.
func (s *Spec) Fill(text string, index int) string {
	if !strings.Contains(text, "{") {
		return text
	}
	return s.fillerFor(index).fill(text)
}

// Varies reports whether a text holds a placeholder.
func (s *Spec) Varies(text string) bool {
	f := filler{table: s.Table}
	for {
		_, name, after, found := cutBraces(text)
		if !found {
			return false
		}
		if name == indexName || f.column(name) >= 0 {
			return true
		}
		text = after
	}
}

// filler fills in the placeholders of one task, in time that is linear in the texts and the columns.
type filler struct {
	table           *Table // nil unless the job is a sweep
	index, position int
	// columns finds the columns of a wide table by name. It is made when it is first needed.
	columns map[string]int
	// filledBytes counts the values that have been put in so far.
	filledBytes int
}

func (s *Spec) fillerFor(index int) *filler {
	position, _ := s.Array.Position(index)
	return &filler{table: s.Table, index: index, position: position}
}

// column returns the number of the column with a name, or -1 if there is none.
func (f *filler) column(name string) int {
	const fewColumns = 32 // searching so few is faster than making a map
	if f.table == nil {
		return -1
	}
	if len(f.table.Columns) <= fewColumns {
		return slices.Index(f.table.Columns, name)
	}
	if f.columns == nil {
		f.columns = make(map[string]int, len(f.table.Columns))
		for number, name := range f.table.Columns {
			f.columns[name] = number
		}
	}
	if number, found := f.columns[name]; found {
		return number
	}
	return -1
}

// cutBraces cuts a text around its first "{name}" whose name holds no brace.
func cutBraces(text string) (before, name, after string, found bool) {
	for from := 0; ; {
		length := strings.IndexByte(text[from:], '}')
		if length < 0 {
			return text, "", "", false
		}
		end := from + length
		if open := strings.LastIndexByte(text[from:end], '{'); open >= 0 {
			return text[:from+open], text[from+open+1 : end], text[end+1:], true
		}
		from = end + 1
	}
}

func (f *filler) fill(text string) string {
	var filled strings.Builder
	for f.filledBytes <= maxFilledBytes {
		before, name, after, found := cutBraces(text)
		if !found {
			break
		}
		value := text[len(before) : len(text)-len(after)] // an unknown name stays as it is, with its braces
		if column := f.column(name); column >= 0 {
			value = f.table.Rows[f.position][column]
		} else if name == indexName {
			value = strconv.Itoa(f.index)
		}
		filled.WriteString(before)
		filled.WriteString(value)
		f.filledBytes += len(value)
		text = after
	}
	return filled.String() + text
}

func (f *filler) fillAll(texts []string) []string {
	if len(texts) == 0 {
		return nil
	}
	filled := make([]string, len(texts))
	for i, text := range texts {
		filled[i] = f.fill(text)
	}
	return filled
}

// environment returns a task's variables. Only a sweep has placeholders in them, and a variable for each column.
func (f *filler) environment(ofJob []string) []string {
	if f.table == nil {
		return ofJob
	}
	env := f.fillAll(ofJob)
	for column, name := range f.table.Columns {
		env = append(env, ValuePrefix+name+"="+f.table.Rows[f.position][column])
	}
	return env
}
