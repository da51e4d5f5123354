package expr

import (
	"slices"
	"strings"
	"testing"
)

var node = Attributes{
	"os": Text("linux"), "cores": Number(8), "memory": Number(16 << 30), "speed": Number(2.5),
	"fast": Bool(true), "software": List([]string{"blast", "hmmer"}),
}

func TestConditions(t *testing.T) {
	for source, want := range map[string]bool{
		`os == "linux" && memory >= 16 * GiB`:         true,
		`speed > 2 && cores < 8.5 && fast`:            true,
		`"blast" in software && cores % 2 == 0`:       true,
		`software.exists(s, s.startsWith("gromacs"))`: false,
		`has(attr.region) && attr.region == "north"`:  false,
		`fast || region == "north"`:                   true,
	} {
		program, err := CompileCondition(source)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := program.Holds(node); got != want || err != nil {
			t.Errorf("%s gives %v, %v", source, got, err)
		}
	}
}

func TestScoresMixWholeAndFractionalNumbers(t *testing.T) {
	for source, want := range map[string]float64{
		`cores / 16`: 0.5, `speed * 2 + 0.5 * cores`: 9, `-memory / GiB`: -16, `fast ? 10 : 1`: 10,
		`os == "linux"`: 1, `size(software)`: 2,
	} {
		program, err := CompileScore(source)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := program.Score(node); got != want || err != nil {
			t.Errorf("%s gives %v, %v", source, got, err)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	costly := "software.all(a, software.all(b, true))"
	for range 3 {
		costly = strings.Replace(costly, "true", "[1,2,3,4,5,6,7,8,9].all(c, [1,2,3,4,5,6,7,8,9].all(d, true))", 1)
	}
	for source, want := range map[string]string{
		`os = "linux"`: "column 4", `1 + 1`: "must be true or false", `nope(os)`: "nope", `region == "x"`: "no attribute region",
		`os`: "not true or false", strings.Repeat("(", 200): "column", strings.Repeat("a", 5000): "limit is 4096", costly: "cost limit",
	} {
		program, err := CompileCondition(source)
		if err == nil {
			_, err = program.Holds(node)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: want an error with %q, got %v", source, want, err)
		}
	}
}

func TestNamesLeaveOutUnitsAndBoundVariables(t *testing.T) {
	program, err := CompileCondition(`memory > GiB && software.exists(s, s == os)`)
	if err != nil || !slices.Equal(program.Names(), []string{"memory", "os", "software"}) {
		t.Fatal(program.Names(), err)
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`software.exists(s, s == os) ? cores / 2 : attr.speed`)
	f.Fuzz(func(t *testing.T, source string) {
		if program, err := CompileScore(source); err == nil {
			if score, err := program.Score(node); err == nil && score-score != 0 {
				t.Fatalf("%s gives %v", source, score)
			}
		}
	})
}
