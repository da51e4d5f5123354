package console

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table collects rows of cells, and prints them in aligned columns.
type Table struct {
	to   io.Writer
	rows strings.Builder
}

// Table starts a table for standard output. Without headings it serves as a list of fields.
func (c *Console) Table(headings ...string) *Table {
	t := &Table{to: c.Stdout}
	if len(headings) > 0 {
		t.Row(headings...)
	}
	return t
}

// Row adds a row.
func (t *Table) Row(cells ...string) {
	clean := make([]string, len(cells))
	for i, cell := range cells {
		clean[i] = Printable(cell)
	}
	t.rows.WriteString(strings.Join(clean, "\t") + "\n")
}

// Field adds a row with a name and a value, unless the value is empty.
func (t *Table) Field(name, value string) {
	if value != "" {
		t.Row(name, value)
	}
}

// Print writes the table.
func (t *Table) Print() {
	var aligned strings.Builder
	writer := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(writer, t.rows.String())
	_ = writer.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(t.to, strings.TrimRight(line, " \n"))
	}
}
