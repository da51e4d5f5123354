// Package batchtest has the checks that the tests of every driver's parsers share.
//
// A driver's test gives each function its own parser and some real output of its batch system. The functions check
// what must be true for all drivers, such as that an ended job has a cause.
package batchtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"forage/job"
	"forage/lrms"
	"forage/lrms/internal/batch"
)

// Meaning is what one of a batch system's states should be read as. Reason need only be a part of the worker's
// reason.
type Meaning struct {
	State  lrms.State
	Cause  lrms.Cause
	Reason string
}

// States checks that the one job in the listing for each key has its meaning.
func States(t *testing.T, parse func(key string) ([]batch.Entry, error), want map[string]Meaning) {
	t.Helper()
	for key, m := range want {
		got, err := parse(key)
		if err != nil || len(got) != 1 || got[0].State != m.State || got[0].Cause != m.Cause ||
			!strings.Contains(got[0].Reason, m.Reason) {
			t.Errorf("%s gave %+v, %v; want %+v", key, got, err, m)
		}
	}
}

// FuzzQueue checks that no output gives a job without a state, or an ID that reads as an option.
func FuzzQueue(f *testing.F, parse func(string) ([]batch.Entry, error), seed string) {
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parse(text)
		for _, e := range entries {
			if e.State == 0 || (e.State == lrms.Ended) != (e.Cause != 0) || e.ID == "" || e.ID[0] == '-' {
				t.Errorf("%+v", e)
			}
		}
	})
}

// FuzzNodes checks that no output gives a node with less than nothing.
func FuzzNodes(f *testing.F, parse func(string) ([]batch.Node, error), seed string) {
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text string) {
		nodes, _ := parse(text)
		for _, n := range nodes {
			if !n.Total.Covers(job.Resources{}) || n.MaxTime < 0 || n.MaxNodes < 0 {
				t.Errorf("%+v", n)
			}
		}
	})
}

// Nodes checks what a listing comes to, as one line for each node.
func Nodes(t *testing.T, parse func(string) ([]batch.Node, error), text string, want ...string) {
	t.Helper()
	nodes, err := parse(text)
	var got []string
	for _, n := range nodes {
		got = append(got, fmt.Sprintf("%s@%s usable=%t cores=%d/%d memory=%d/%d gpus=%d/%d%s time=%s", n.Partition, n.Name, n.Usable,
			n.Idle.Cores, n.Total.Cores, n.Idle.Memory>>20, n.Total.Memory>>20, n.Idle.GPUs, n.Total.GPUs,
			n.GPUModel, job.FormatDuration(n.MaxTime)))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%v\ngot:\n%s\nwant:\n%s", err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	if _, err := parse("Down for maintenance\n"); err == nil {
		t.Error("a notice passed for a list of nodes")
	}
}
