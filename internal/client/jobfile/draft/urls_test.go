package draft

import (
	"cmp"
	"testing"

	"forage/job"
)

func TestFoldingPutsNoSecretOrServerInATable(t *testing.T) {
	for _, c := range []struct {
		inputs, outputs [2]string
		jobs            int
	}{
		{[2]string{"https://h/a", "https://h/b"}, [2]string{"s3://bucket/r/a", "s3://bucket/r/b"}, 1},
		{[2]string{"https://h/a?sig=1", "https://h/a?sig=1"}, [2]string{"https://h/a?sig=1", "https://h/b?sig=1"}, 1},
		{[2]string{"https://h/a?sig=1", "https://h/a?sig=2"}, [2]string{"s3://bucket/a", "s3://bucket/b"}, 2},
		{[2]string{"https://h/a", "https://h/b"}, [2]string{"https://h/a?sig=1", "https://h/b?sig=2"}, 2},
		{[2]string{"https://h/a", "https://h/b"}, [2]string{"https://h/a", "https://other/b"}, 2},
		{[2]string{"https://h/a", "https://h/b"}, [2]string{"https://h/a%20b", "https://h/c%20d"}, 2},
	} {
		plan, jobs := &Plan{}, []*Job{NewJob(Place{}), NewJob(Place{})}
		for i, j := range jobs {
			err := cmp.Or(plan.AddURLInput(j, Place{}, c.inputs[i], ""), plan.AddURLOutput(j, Place{}, "out", c.outputs[i]))
			if err != nil {
				t.Fatal(err)
			}
		}
		want := jobs[1].Targets[0].To
		folded := Fold(jobs, 0, job.Table{Rows: make([][]string, 2)})
		last := folded[len(folded)-1]
		fill := func(text string) string { return last.Fill(text, 1) }
		if len(folded) != c.jobs || fill(last.Sends[0].Source) != c.inputs[1] || last.Targets[0].To.Filled(fill) != want {
			t.Errorf("%v gives %d jobs, the last with %+v and %+v", c, len(folded), last.Sends, last.Targets)
		}
	}
}
