package lookalike

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"forage/internal/client/console"
)

// This file has the tables of sacct, sacctmgr and sshare.

// field is a column of such a table. One with a negative width is set to the left.
type field[Row any] struct {
	name  string
	width int
	value func(Row) string
}

// table has the options that say how a table is printed.
type table struct {
	noHeading, isParsable, isParsableWithoutEnd *bool
	delimiter                                   *string
}

func newTable(o *options) table {
	return table{
		o.BoolP("noheader", "n", false, ""), o.BoolP("parsable", "p", false, ""), o.BoolP("parsable2", "P", false, ""),
		o.String("delimiter", "|", ""),
	}
}

// chooseFields reads names like "state" or "JobName%-30". The start of a name stands for the first field that has it.
func chooseFields[Row any](names []string, all []field[Row]) (chosen []field[Row], err error) {
	const mostWidth = 4096
	for _, text := range names {
		name, widthText, hasWidth := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "%")
		i := slices.IndexFunc(all, func(f field[Row]) bool { return strings.ToLower(f.name) == name })
		if i < 0 && name != "" {
			i = slices.IndexFunc(all, func(f field[Row]) bool { return strings.HasPrefix(strings.ToLower(f.name), name) })
		}
		width, notNumber := strconv.Atoi(widthText)
		if i < 0 || hasWidth && (notNumber != nil || width < -mostWidth || width > mostWidth) {
			var known []string
			for _, f := range all {
				known = append(known, f.name)
			}
			return nil, fmt.Errorf("invalid field %.40q; there are %s, each perhaps with a width like %%20",
				text, strings.Join(known, " "))
		}
		chosen = append(chosen, all[i])
		if width != 0 {
			chosen[len(chosen)-1].width = width
		}
	}
	return chosen, nil
}

func printTable[Row any](to io.Writer, t table, fields []field[Row], rows []Row) error {
	out, isParsable := bufio.NewWriter(to), *t.isParsable || *t.isParsableWithoutEnd
	line := func(text func(field[Row]) string) {
		for i, f := range fields {
			value := console.Printable(text(f))
			switch {
			case !isParsable:
				fmt.Fprint(out, fitWithMark(value, f.width)+" ")
			case *t.isParsableWithoutEnd && i == len(fields)-1:
				fmt.Fprint(out, value)
			default:
				fmt.Fprint(out, value+*t.delimiter)
			}
		}
		fmt.Fprintln(out)
	}
	if !*t.noHeading {
		line(func(f field[Row]) string { return f.name })
	}
	if !*t.noHeading && !isParsable {
		line(func(f field[Row]) string { return strings.Repeat("-", max(f.width, -f.width)) })
	}
	for _, row := range rows {
		line(func(f field[Row]) string { return f.value(row) })
	}
	return out.Flush()
}

// fitWithMark ends a text that it has cut with a +.
func fitWithMark(text string, width int) string {
	size := max(width, -width)
	if utf8.RuneCountInString(text) > size {
		return fmt.Sprintf("%.*s+", size-1, text)
	}
	return fit(text, size, width > 0)
}
