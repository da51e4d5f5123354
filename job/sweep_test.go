package job

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func sweep(rows, columns int) Spec {
	spec := Spec{Command: []string{"true"}, Needs: validSpec().Needs, Array: Array{{First: 1, Last: rows, Step: 1}}, Table: &Table{}}
	for column := range columns {
		spec.Table.Columns = append(spec.Table.Columns, "c"+strconv.Itoa(column))
	}
	spec.Table.Rows = slices.Repeat([][]string{spec.Table.Columns}, rows)
	return spec
}

func TestFill(t *testing.T) {
	for _, columns := range []int{2, 100} {
		spec := sweep(1, columns)
		spec.Table.Rows[0] = slices.Concat([]string{"{c1}", "one"}, spec.Table.Columns[2:])
		for text, want := range map[string]string{
			"{task}-{c1}": "1-one", "{c0}": "{c1}", "{{c1}}": "{one}", "}{c1": "}{c1",
			"{x}{c1}{}": "{x}one{}", "${HOME}": "${HOME}", "": "",
		} {
			if got := spec.Fill(text, 1); got != want || spec.Varies(text) != (text != want) {
				t.Errorf("%q gives %q, and Varies %v; want %q", text, got, spec.Varies(text), want)
			}
		}
	}
}

// Each of these would take a minute or more if its cost were the product of two of its sizes.
func TestLargeSweepsAreCheckedQuickly(t *testing.T) {
	manyPlaceholders, manyBraces, longValues := sweep(5, 15_000), sweep(20, 1), sweep(1, 1)
	manyPlaceholders.Command = []string{strings.Repeat("{c14999}", 50_000)}
	manyBraces.Command = []string{strings.Repeat("{", 1_000_000)}
	longValues.Command, longValues.Table.Rows[0] = []string{strings.Repeat("{c0}", 4000)}, []string{strings.Repeat("x", 500_000)}
	for name, c := range map[string]struct {
		spec  Spec
		valid bool
	}{
		"too many columns": {sweep(1, 250_000), false}, "many placeholders": {manyPlaceholders, true},
		"many braces": {manyBraces, true}, "long values": {longValues, false},
	} {
		began := time.Now()
		err := c.spec.Validate()
		if took := time.Since(began); (err == nil) != c.valid || took > 10*time.Second {
			t.Errorf("%s: %v, after %v", name, err, took)
		}
	}
	if task := longValues.Task(1); task.Size() > 2*maxFilledBytes {
		t.Errorf("a task that is far too large was filled in to %d bytes", task.Size())
	}
}

func TestValidateInputsDoesNotBuildEveryRow(t *testing.T) {
	spec := sweep(10_000, 1)
	spec.Command, spec.Inputs = slices.Repeat([]string{"{c0}"}, 1000), []Input{{Path: "{c0}", CID: "cid"}}
	allocations := testing.AllocsPerRun(1, func() {
		if err := spec.ValidateInputs(); err != nil {
			t.Error(err)
		}
	})
	if allocations > 50 {
		t.Errorf("checking one input took %v allocations", allocations)
	}
}

func TestValidateInputsNamesTheFault(t *testing.T) {
	for want, inputs := range map[string][]Input{
		"no .. in it":           {{Path: "../x", From: "job", CID: "cid"}},
		"each of the 2 tasks":   {{Path: "x", From: "job", PerTask: []string{"one"}}},
		"both be called":        {{Path: "8", CID: "one"}, {Path: "{task}", CID: "other"}},
		"pass a file or folder": slices.Repeat([]Input{{Path: "x", From: "job", CID: strings.Repeat("c", 60)}}, 20_000),
	} {
		spec := validSpec()
		spec.Inputs = inputs
		if err := spec.ValidateInputs(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
