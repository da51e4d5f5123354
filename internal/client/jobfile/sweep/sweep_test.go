package sweep

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

func decodeTable(text string) (*job.Table, error) {
	plan, _ := draft.NewPlan()
	file, err := draft.Decode("t.csv", []byte(text))
	if err != nil {
		return nil, err
	}
	return readTable(plan, file)
}

var tables = map[string]string{
	"a,b\n1,2\n": `["a" "b"] [["1" "2"]]`,
	"\ufeffa;b\r\n0,5;x\r\n;\r\n\r\n2;\"y;z\"\r\n": `["a" "b"] [["0,5" "x"] ["2" "y;z"]]`,
	"\xff\xfea\x00\t\x00b\x00\n\x00\t\x002\x00":    `["a" "b"] [["" "2"]]`,
	"sep=;\na,b;c\n1,2;3\n":                        `["a_b" "c"] [["1,2" "3"]]`,
	"Runs of May;;\n;;\na;b;\n1;2;\n":              `["a" "b"] [["1" "2"]]`,
	",Flow (m/s), task \n0, 1,\"x\n\"\"y\"\"\"\n":  `["column1" "Flow_m_s" "task_value"] [["0" "1" "x\n\"y\""]]`,
	"size;gr\xf6\xdfe\n007;\xe9\n":                 `["size" "größe"] [["007" "é"]]`,
	"rate\n0,5\n1,5\n":                             `["rate"] [["0,5"] ["1,5"]]`,
	"size (a,b);c\n1;2\n":                          `["size_a_b" "c"] [["1" "2"]]`,
	"a,b\n1,2\n3\n":                                "t.csv:3: this row has 1 values",
	"a,b\n1,2\n3,4,5\n":                            "t.csv:3: this row has 3 values",
	"a,b\n1,2\n3,\"4\n":                            "t.csv:3: a quote",
	"1,2\n3,4\n":                                   "t.csv:1: the first row holds numbers",
	"a,a\n1,2\n":                                   "t.csv:1: two columns",
	"a,b\n":                                        "t.csv: it has no row",
}

func TestTables(t *testing.T) {
	for text, want := range tables {
		table, err := decodeTable(text)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%q %q", table.Columns, table.Rows)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestRowsThatAreNoValues(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\nm,s\n1,2\n3,4\n": "t.csv:2: .*units",
		"a,b\nx,1\ny,\nz,\n":   "t.csv:3: the cell of b is empty here and in 1 more row",
		"a,b\nx,1\nTotal,1\n":  "t.csv:3: .*total",
		"a,b\nx\u00a0y,1\n":    "t.csv:2: .*no-break",
		"a,b\nx,1\ny,2\nz,3\n": `^\[\]$`,
	} {
		plan, _ := draft.NewPlan()
		_, err := readTable(plan, &draft.File{Name: "t.csv", Text: text})
		if err != nil || !regexp.MustCompile(want).MatchString(fmt.Sprint(plan.Warnings)) {
			t.Errorf("%q gives %q, %v", text, plan.Warnings, err)
		}
	}
}

// FuzzTable holds every table that is read to what a job's may be.
func FuzzTable(f *testing.F) {
	for text := range tables {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		table, err := decodeTable(text)
		if err != nil || len(text) > 100_000 {
			return
		}
		spec := job.Spec{
			Command: []string{"true"}, Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: 1},
			Table: table, Array: draft.Span(1, len(table.Rows)),
		}
		if err := spec.Validate(); err != nil {
			t.Error(err)
		}
	})
}

func protect(value string, command ...string) (job.Task, error) {
	plan, _ := draft.NewPlan()
	table := &job.Table{Columns: []string{"v", "é"}, Rows: [][]string{{value, value}}}
	j := &draft.Job{Spec: job.Spec{Command: command, Table: table}}
	err := KeepAsData(plan, j)
	return j.Task(0), err
}

func TestValuesStayDataInAShell(t *testing.T) {
	t.Chdir(t.TempDir())
	pieces := []string{"a", " ", "'", `"`, "`touch x`", "$(touch x)", ";touch x;", "$HOME", "*", `\`, "{v}", "\n.", "-"}
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "pieces"), "")
		task, err := protect(value, "env", "sh", "-ec", `v=own; printf '[%s]' {v} "<{é}>" '<{v}>' "$(printf %s {v})" ${v}`)
		if err != nil {
			t.Fatal(err)
		}
		shell := exec.Command(task.Command[0], task.Command[1:]...)
		shell.Env = task.Env
		got, err := shell.CombinedOutput()
		if want := fmt.Sprintf("[%s][<%[1]s>][<%[1]s>][%[1]s][own]", value); string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
	if _, err := os.Stat("x"); err == nil {
		t.Error("a value ran as a command")
	}
}

func TestValuesInCodeAreRefused(t *testing.T) {
	for want, commands := range map[string][][]string{
		"could run as a command": {
			{"bash", "-c", "echo $(({v} + 1))"},
			{"bash", "-euo", "pipefail", "-c", "eval echo {v}"},
			{"sh", "-c", "cat <<E\n{v}\nE"},
			{"sh", "-c", `sh -c "echo {v}"`},
			{"python3", "-c", "print({v})"},
			{"perl", "-ne", "print {v}"},
			{"awk", "-F", ",", "BEGIN { print {v} }"},
			{"sh", "-c", "sed 's/a/{v}/' f"},
		},
		"no column": {{"echo", "{other}"}},
		"^<nil>$": {
			{"sh", "-c", `echo "$1"`, "sh", "{v}"},
			{"python3", "fit.py", "-c", "{v}"},
			{"awk", "-v", "x={v}", "{print x}", "{v}"},
			{"sh", "run.sh", "{v}"},
			{"echo", "{V}"},
			{"sh", "run.sh", "-c", "{v}"},
		},
	} {
		for _, command := range commands {
			task, err := protect("x", command...)
			if !regexp.MustCompile(want).MatchString(fmt.Sprint(err)) || err == nil && task.Command[len(command)-1] != "x" {
				t.Errorf("%q gives %q, %v; want %s", command, task.Command, err, want)
			}
		}
	}
}

func TestAPatternSkipsHiddenNamesAtEveryLevelUnlessItNamesThem(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{".work/runs/a.fa", ".work/runs/.b.fa", ".work/.snapshot/a.fa"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, nil, 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	for pattern, want := range map[string]string{
		"*/*.fa":          ".work/runs/a.fa",
		"../.work/*/a.fa": ".work/runs/a.fa",
		"*/.*":            ".work/runs/.b.fa",
		".s*/*":           ".work/.snapshot/a.fa",
		"../*/*/a.fa":     "",
	} {
		if got, err := Glob(".work", pattern); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s matches %q, %v", pattern, got, err)
		}
	}
}
