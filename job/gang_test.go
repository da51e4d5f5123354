package job

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func gangOf(array string, port uint16) *Spec {
	spec := &Spec{Command: []string{"work"}, Gang: Gang{Together: true, Port: port}}
	spec.Array, _ = ParseArray(array)
	spec.Cores, spec.Nodes, spec.Time = 1, 1, time.Hour
	return spec
}

func TestPeersAreListedInTheArraysOrderAndAvoidTheJobsOwnPorts(t *testing.T) {
	spec := gangOf("10-30:10", 20001)
	spec.Reach = []uint16{20002}
	task := spec.Task(20)
	for _, want := range []string{"FORAGE_PEERS=127.0.0.1:20000,127.0.0.1:20003,127.0.0.1:20004", "FORAGE_PEER=1"} {
		if !slices.Contains(task.Env, want) {
			t.Errorf("%v lacks %s", task.Env, want)
		}
	}
	if !slices.Equal(task.Reach, []uint16{20002, 20000, 20003, 20004}) || len(spec.Reach) != 1 {
		t.Errorf("the task reaches %v, and the job %v", task.Reach, spec.Reach)
	}
}

func TestAGangThatCannotWorkIsRefused(t *testing.T) {
	if err := gangOf("1-96", 7000).Validate(); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*Spec){
		"add --together":   func(s *Spec) { s.Together = false },
		"the limit is 256": func(s *Spec) { *s = *gangOf("1-257", 0) },
		"the limit is 96":  func(s *Spec) { *s = *gangOf("1-97", 7000) },
		"a few at once":    func(s *Spec) { s.AtOnce = 2 },
		"has one node":     func(s *Spec) { s.Nodes = 2 },
		"put some in a file": func(s *Spec) {
			*s = *gangOf("1-256", 0)
			s.Command = []string{strings.Repeat("x", 20_000)}
		},
	} {
		spec := gangOf("1-4", 7000)
		change(spec)
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
