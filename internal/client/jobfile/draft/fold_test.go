package draft

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"forage/job"
)

func TestFoldedTasksAreTheJobsThatWereListed(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "0", "1", "/", "=", ".", ".x", "é"})
	text := rapid.Map(rapid.SliceOfN(piece, 0, 4), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		var jobs []*Job
		var want []job.Task
		values := job.Table{Columns: []string{"item"}}
		for range rapid.IntRange(2, 6).Draw(t, "jobs") {
			item := text.Draw(t, "item")
			listed := func(word string, cores int) *Job {
				j := NewJob(Place{})
				j.Command, j.Stdout, j.Cores = []string{"run", word, "in/" + item}, word+".log", cores
				return j
			}
			word, cores := text.Draw(t, "word"), 1+rapid.IntRange(0, 5).Draw(t, "cores")/5
			jobs, want = append(jobs, listed(word, cores)), append(want, listed(word, cores).Task(0))
			values.Rows = append(values.Rows, []string{item})
		}
		index := 0
		for _, j := range Fold(jobs, 0, values) {
			for range j.Array.Count() {
				got := j.Task(index)
				got.Env = nil
				if !reflect.DeepEqual(got, want[index]) {
					t.Fatalf("task %d is %+v, want %+v", index, got, want[index])
				}
				index++
			}
		}
		if index != len(jobs) {
			t.Fatalf("%d jobs became %d tasks", len(jobs), index)
		}
	})
}
