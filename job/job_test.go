package job

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line gives another
	m.Run()
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "512M": 512 << 20, "1.5g": 3 << 29, "2GiB": 2 << 30, "2 GB": 2 << 30, "7B": 7} {
		if got, err := ParseBytes(text); got != want || err != nil {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "2", "-1G", "1,5G", "1e3M", "G", "2X", "9999P"} {
		if got, err := ParseBytes(text); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1h30m": 90 * time.Minute, "1:30:00": 90 * time.Minute, "2D": 48 * time.Hour,
		"1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "300ms": 300 * time.Millisecond, "0": 0,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "90", "10:00", "-5m", "d", "1d-2h", "1d5", "400d", "999999d", "1h2d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestDurationsReadBackAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := time.Duration(rapid.Int64Range(0, int64(maxTime)).Draw(t, "d"))
		if got, err := ParseDuration(FormatDuration(d)); got != d || err != nil {
			t.Fatalf("%s gives %v, %v", FormatDuration(d), got, err)
		}
	})
}

func TestRoundingOnlyRoundsUpAndWastesLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var exact Shape
		exact.Memory = rapid.Int64Range(0, maxBytes).Draw(t, "memory")
		exact.Time = time.Duration(rapid.Int64Range(1, int64(maxTime)).Draw(t, "time"))
		rounded := exact.Rounded()
		if !exact.Within(rounded.Needs) || rounded.Rounded() != rounded ||
			rounded.Memory-exact.Memory > max(exact.Memory/4, 64<<20) {
			t.Fatalf("%+v rounds to %+v", exact, rounded)
		}
	})
}

func TestArray(t *testing.T) {
	array, err := ParseArray("1-5:2, 10,12-13")
	if err != nil {
		t.Fatal(err)
	}
	var indexes []int
	for position := range array.Count() {
		indexes = append(indexes, array.Index(position))
	}
	if !slices.Equal(indexes, []int{1, 3, 5, 10, 12, 13}) {
		t.Errorf("indexes are %v", indexes)
	}
	for _, text := range []string{"", "5-1", "1-3,2", "1-9:0", "-1", "1-", "a", "0-99999999", "1–5"} {
		if _, err := ParseArray(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func FuzzArray(f *testing.F) {
	f.Add("1-5:2,10")
	f.Add("0-2147483647:9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		array, err := ParseArray(text)
		if err != nil {
			return
		}
		last := array.Count() - 1
		again, err := ParseArray(array.String())
		if position, ok := array.Position(array.Index(last)); !ok || position != last || err != nil || !slices.Equal(again, array) {
			t.Fatalf("%q gives %v, then %v, %v", text, array, again, err)
		}
	})
}

func FuzzUnits(f *testing.F) {
	f.Add("1.5G")
	f.Add("1d2h")
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseBytes(text); err == nil && (n < 0 || n > maxBytes) {
			t.Fatalf("%q gives %d bytes", text, n)
		}
		if d, err := ParseDuration(text); err == nil && (d < 0 || d > maxTime) {
			t.Fatalf("%q gives %v", text, d)
		}
	})
}

func validSpec() Spec {
	return Spec{
		Command: []string{"cat", "{task}.in"}, Needs: Needs{Resources: Resources{Cores: 1}, Nodes: 1, Time: time.Hour},
		Array: Array{{First: 4, Last: 8, Step: 4}}, Outputs: []string{"{task}.out"},
		Inputs: []Input{{Path: "shared", CID: "all"}, {Path: "{task}.in", PerTask: []string{"four", "eight"}}},
	}
}

func TestATaskGetsItsOwnIndexAndInput(t *testing.T) {
	spec := validSpec()
	task := spec.Task(8)
	if task.Command[1] != "8.in" || task.Outputs[0] != "8.out" || task.Inputs[0].CID != "all" ||
		task.Inputs[1].Path != "8.in" || task.Inputs[1].CID != "eight" || spec.Validate() != nil {
		t.Fatalf("%+v, %v", task, spec.Validate())
	}
}

func TestValidateNamesTheFault(t *testing.T) {
	for want, spoil := range map[string]func(*Spec){
		"no command":            func(s *Spec) { s.Command = nil },
		"NUL":                   func(s *Spec) { s.Command[1] = "a\x00" },
		"KEY=VALUE":             func(s *Spec) { s.Env = []string{"=x"} },
		"cores must":            func(s *Spec) { s.Cores = -1 },
		"input \"../x\" would":  func(s *Spec) { s.Inputs[0].Path = "../x" },
		"output \"/etc\" lies":  func(s *Spec) { s.Outputs[0] = "/etc" },
		"valid pattern":         func(s *Spec) { s.Outputs[0] = "[" },
		"both be called":        func(s *Spec) { s.Inputs[0].Path = "./8.in" },
		"send their folder":     func(s *Spec) { s.Inputs[1].PerTask = make([]string, maxPerTask+1) },
		"each of the 2 tasks":   func(s *Spec) { s.Inputs[1].PerTask = []string{"one"} },
		"pass a file or folder": func(s *Spec) { s.Command[1] = strings.Repeat("x", maxTaskBytes) },
	} {
		spec := validSpec()
		spoil(&spec)
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestAStoredJobWithAnUnknownDialectStillRuns(t *testing.T) {
	spec := validSpec()
	spec.Dialect = "lsf"
	if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), "not a dialect") {
		t.Errorf("a new job with that dialect gets %v", err)
	}
	task := spec.Task(4)
	if err := errors.Join(spec.ValidateInputs(), task.Validate()); err != nil {
		t.Error(err)
	}
}
