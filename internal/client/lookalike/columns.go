package lookalike

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
)

// This file has the formats of squeue and sinfo. Each prints rows of its own type.

// column is one that a format can name, by its letter after a % or by its name. Either may be empty.
type column[Row any] struct {
	letter, name, heading string
	value                 func(Row) string
}

// cell is a column as a format places it. A width of 0 takes all of the value.
type cell[Row any] struct {
	column[Row]
	width   int
	isRight bool
	suffix  string
}

// layout is a format that has been read.
type layout[Row any] struct {
	prefix string
	cells  []cell[Row]
}

var (
	letterField = draft.Pattern(`(?s)^-?(\.?)(\d{0,4})([A-Za-z])(.*)$`)
	namedField  = draft.Pattern(`(?s)^([\w-]+)(?:(:)(\.?)(\d{0,4})(.*))?$`)
)

// parseFormat reads the value of --format, like "%.8i %j".
func parseFormat[Row any](text string, columns []column[Row]) (l layout[Row], err error) {
	fields := strings.Split(text, "%")
	l.prefix = fields[0]
	for _, field := range fields[1:] {
		parts, i := letterField().FindStringSubmatch(field), -1
		if parts != nil && field != "all" {
			i = slices.IndexFunc(columns, func(c column[Row]) bool { return c.letter == parts[3] })
		}
		if i < 0 {
			return l, fmt.Errorf("Forage has no column %%%.10s; it has %s", //nolint:staticcheck // It begins with a proper name.
				strings.TrimSpace(field), listColumns(columns, func(c column[Row]) string { return c.letter }))
		}
		width, _ := strconv.Atoi(parts[2])
		l.cells = append(l.cells, cell[Row]{columns[i], width, parts[1] != "", parts[4]})
	}
	return l, nil
}

// parseNamedFormat reads the value of --Format, like "JobID:8,Name".
func parseNamedFormat[Row any](text string, columns []column[Row]) (l layout[Row], err error) {
	const usualWidth = 20
	for field := range strings.SplitSeq(text, ",") {
		parts, i := namedField().FindStringSubmatch(field), -1
		if parts != nil {
			i = slices.IndexFunc(columns, func(c column[Row]) bool { return strings.EqualFold(c.name, parts[1]) })
		}
		if i < 0 {
			return l, fmt.Errorf("invalid field %.40q; there are %s", field,
				listColumns(columns, func(c column[Row]) string { return c.name }))
		}
		width, _ := strconv.Atoi(parts[4])
		if parts[2] == "" {
			width = usualWidth
		}
		l.cells = append(l.cells, cell[Row]{columns[i], width, parts[3] != "", parts[5]})
	}
	return l, nil
}

func listColumns[Row any](columns []column[Row], word func(column[Row]) string) string {
	var words []string
	for _, c := range columns {
		words = append(words, word(c))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// chooseLayout takes the values of --Format and --format, and the format that applies without them.
func chooseLayout[Row any](named, lettered, usual string, columns []column[Row]) (layout[Row], error) {
	if named != "" {
		return parseNamedFormat(named, columns)
	}
	return parseFormat(cmp.Or(lettered, usual), columns)
}

func (l layout[Row]) print(to io.Writer, rows []Row, withHeading bool) error {
	out := bufio.NewWriter(to)
	line := func(text func(cell[Row]) string) {
		fmt.Fprint(out, l.prefix)
		for _, c := range l.cells {
			fmt.Fprint(out, fit(console.Printable(text(c)), c.width, c.isRight)+c.suffix)
		}
		fmt.Fprintln(out)
	}
	if withHeading {
		line(func(c cell[Row]) string { return c.heading })
	}
	for _, row := range rows {
		line(func(c cell[Row]) string { return c.value(row) })
	}
	return out.Flush()
}

// fit pads or cuts a text to a width, unless that is 0.
func fit(text string, width int, isRight bool) string {
	switch {
	case width == 0:
		return text
	case isRight:
		return fmt.Sprintf("%*.*s", width, width, text)
	}
	return fmt.Sprintf("%-*.*s", width, width, text)
}

// sortRows sorts by the value of --sort: letters of columns, each perhaps after a + or a -.
func sortRows[Row any](rows []Row, keys []string, columns []column[Row]) error {
	for _, key := range slices.Backward(keys) {
		letter, sign := strings.TrimLeft(key, "+-"), 1
		if key[0] == '-' {
			sign = -1
		}
		i := slices.IndexFunc(columns, func(c column[Row]) bool { return c.letter == letter && letter != "" })
		if i < 0 {
			return fmt.Errorf("cannot sort by %.10q; give letters of --format, like t,-i", key)
		}
		slices.SortStableFunc(rows, func(a, b Row) int { return sign * compareValues(columns[i].value(a), columns[i].value(b)) })
	}
	return nil
}

var digits = draft.Pattern(`\d+`)

// compareValues takes each run of digits for a number. Times that are written with more fields are longer.
func compareValues(a, b string) int {
	fields := func(text string) int {
		return strings.Count(text, ":") + min(strings.Count(text, ":"), strings.Count(text, "-"))
	}
	padded := func(text string) string {
		return digits().ReplaceAllStringFunc(text, func(number string) string { return fmt.Sprintf("%020s", number) })
	}
	return cmp.Or(cmp.Compare(fields(a), fields(b)), cmp.Compare(padded(a), padded(b)))
}
