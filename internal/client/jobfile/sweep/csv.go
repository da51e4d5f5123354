package sweep

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"

	"forage/internal/client/jobfile/draft"
	"forage/internal/words"
	"forage/job"
)

// row is one record of a CSV file, with the line on which it begins.
type row struct {
	line  int
	cells []string
}

func (r row) cell(column int) string {
	if column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// filled counts the cells that are not empty.
func (r row) filled() int {
	n := 0
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// readTable reads a CSV file with a row of headings, as spreadsheets save it. Values stay text.
func readTable(plan *draft.Plan, file *draft.File) (*job.Table, error) {
	text := file.Text
	if !utf8.ValidString(text) {
		text, _ = charmap.Windows1252.NewDecoder().String(text) // it cannot fail, since every byte is valid there
		plan.Warn(file.At(0), "it is not UTF-8, and was read as Windows-1252; if accents come out wrong, save it as \"CSV UTF-8\"")
	}
	rows, err := split(file, text)
	if err != nil {
		return nil, err
	}
	if head := headingsAt(rows); head > 0 {
		plan.Warn(file.At(rows[head].line), "this is taken for the row of headings, and what stands above it for a title")
		rows = rows[head:]
	}
	switch {
	case len(rows) < 2:
		return nil, file.At(0).Errorf("it has no row of values; put the headings in the first row, and each task in a row below")
	case len(rows)-1 > draft.MaxRows:
		return nil, file.At(0).Errorf("it has %d rows and the limit is %d; split it", len(rows)-1, draft.MaxRows)
	}
	warnOfOddRows(plan, file, rows[1:])
	return tabulate(plan, file, rows[0], rows[1:])
}

// separatorLine matches the line with which Excel names a file's separator.
var separatorLine = draft.Pattern(`(?i)^"?sep=(.)"?[,;\t]*\n`)

// split returns the rows that are not empty. It tries each separator, and chooses the one that gives the most rows
// the same width as the headings.
func split(file *draft.File, text string) ([]row, error) {
	separators := "\t;,|"
	if match := separatorLine().FindStringSubmatch(text); match != nil {
		separators, text = match[1], text[len(match[0])-1:]
	}
	var best []row
	var bestErr error
	bestScore := -1
	for _, separator := range separators {
		rows, err := records(file, text, separator)
		score := 0
		if head := headingsAt(rows); head < len(rows) && len(rows[head].cells) > 1 {
			width := len(rows[head].cells)
			score = 1 + len(slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return len(r.cells) != width }))
		}
		// In a file of one column, the separator does not matter unless a value holds it.
		if score > bestScore || score == bestScore && bestErr != nil && err == nil {
			best, bestErr, bestScore = rows, err, score
		}
	}
	return best, bestErr
}

func records(file *draft.File, text string, separator rune) (rows []row, err error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t' && separator != ' '
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return rows, file.At(bad.StartLine).Errorf(`a quote is out of place; ` +
				`put the whole value in quotes, and write a quote inside it as ""`)
		} else if err != nil {
			return rows, file.At(1).Errorf("%q cannot separate values", separator)
		}
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		if line, _ := reader.FieldPos(0); (row{line, cells}).filled() > 0 {
			rows = append(rows, row{line, cells})
		}
	}
}

// headingsAt returns the index of the row of headings. That is 0, unless the file begins with a title: up to five
// rows of one value each, above a row of several names.
func headingsAt(rows []row) int {
	head := slices.IndexFunc(rows, func(r row) bool { return r.filled() > 1 })
	if head < 1 || head > 5 || head+1 == len(rows) {
		return 0
	}
	// A row like ",size" is no title. It holds the headings, and its first column has no name.
	for _, r := range rows[:head] {
		if r.cells[0] == "" {
			return 0
		}
	}
	if slices.ContainsFunc(rows[head].cells, isNumber) {
		return 0
	}
	return head
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return err == nil && strings.ContainsAny(text, "0123456789")
}

var totalLabel = draft.Pattern(`(?i)^((grand |sub)?totals?|sum|summe|gesamt|mean|average):?$`)

// warnOfOddRows warns of rows that are probably not tasks, such as units or a total, and of no-break spaces.
func warnOfOddRows(plan *draft.Plan, file *draft.File, rows []row) {
	first, last := rows[0], rows[len(rows)-1]
	mayBeUnits := len(rows) > 2 && !slices.ContainsFunc(first.cells, isNumber)
	for column, cell := range first.cells {
		hasText := func(r row) bool { return !isNumber(r.cell(column)) }
		if mayBeUnits && cell != "" && !slices.ContainsFunc(rows[1:], hasText) {
			plan.Warn(file.At(first.line), "this row becomes a task, though it has text where the others have numbers; "+
				"if it holds headings or units, remove it")
		}
	}
	if totalLabel().MatchString(last.cell(0)) {
		plan.Warn(file.At(last.line), "this row becomes a task, though it looks like a total; if it is one, remove it")
	}
	if i := slices.IndexFunc(rows, func(r row) bool { return strings.Contains(strings.Join(r.cells, ""), "\u00a0") }); i >= 0 {
		plan.Warn(file.At(rows[i].line), "a value here has a no-break space, which the task gets as it is")
	}
}

// tabulate checks the rows against the headings, and makes a job's table of them.
func tabulate(plan *draft.Plan, file *draft.File, head row, rows []row) (*job.Table, error) {
	at := file.At(head.line)
	if !slices.ContainsFunc(head.cells, func(cell string) bool { return cell != "" && !isNumber(cell) }) {
		return nil, at.Errorf("the first row holds numbers; add a row above it that names the columns")
	}
	for _, r := range rows {
		filled, n := func(cell string) bool { return cell != "" }, len(head.cells)
		tooLong := len(r.cells) > n && slices.ContainsFunc(r.cells[n:], filled)
		tooShort := len(r.cells) < n && slices.ContainsFunc(head.cells[len(r.cells):], filled)
		if tooLong || tooShort {
			return nil, file.At(r.line).Errorf("this row has %d values and there are %d headings; "+
				"give each column a value, and put one that holds the separator in quotes", len(r.cells), n)
		}
		if slices.Equal(r.cells, head.cells) {
			return nil, file.At(r.line).Errorf("this row repeats the headings; remove it")
		}
	}
	table := &job.Table{Rows: make([][]string, len(rows))}
	for column, heading := range head.cells {
		if heading == "" && !slices.ContainsFunc(rows, func(r row) bool { return r.cell(column) != "" }) {
			continue
		}
		name := columnName(heading, column)
		if slices.Contains(table.Columns, name) {
			return nil, at.Errorf("two columns would both be called %s; rename one", name)
		}
		if name != heading {
			plan.Warn(at, "column %d, %q, is {%s}", column+1, heading, name)
		}
		if strings.EqualFold(name, "task") {
			plan.Warn(at, "column %d is {%s}, and {task} is the number of the row", column+1, name)
		}
		warnOfGaps(plan, file, rows, column, name)
		table.Columns = append(table.Columns, name)
		for i, r := range rows {
			table.Rows[i] = append(table.Rows[i], r.cell(column))
		}
	}
	return table, nil
}

// warnOfGaps names the first empty cell of a column, and counts the others.
func warnOfGaps(plan *draft.Plan, file *draft.File, rows []row, column int, name string) {
	gaps := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.cell(column) != "" })
	if len(gaps) == 0 {
		return
	}
	others := ""
	if len(gaps) > 1 {
		others = " and in " + words.Count(len(gaps)-1, "more row")
	}
	plan.Warn(file.At(gaps[0].line), "the cell of %s is empty here%s, so {%[1]s} stands for nothing; fill it in, or remove the row",
		name, others)
}

var notInName = draft.Pattern(`[^\pL\p{Nd}_]+`)

// columnName turns a heading into a name that a placeholder can have.
func columnName(heading string, column int) string {
	name := strings.Trim(notInName().ReplaceAllString(norm.NFC.String(heading), " "), " ")
	switch name {
	case "":
		return "column" + strconv.Itoa(column+1)
	case "task":
		return "task_value"
	}
	return strings.ReplaceAll(name, " ", "_")
}
