package scheduling

import (
	"slices"
	"strings"
	"testing"

	"forage/job"
)

var gatheredInputs = []job.Input{{Path: "in", From: "job1", CID: "outputs"}}

func takingOutputsOf(id job.ID) func(*job.Spec) {
	return func(s *job.Spec) { s.Inputs = []job.Input{{Path: "in", From: id}} }
}

// gathering returns a grid in which job1 has succeeded, job2 waits to be given its outputs, and job3 awaits job2.
func gathering(t *testing.T, changes ...func(*job.Spec)) *grid {
	g := newGrid(t, 1)
	g.submit("a", "ann")
	g.submit("a", "ann", append(changes, takingOutputsOf("job1"))...)
	g.submit("a", "ann", func(s *job.Spec) { s.After = []job.ID{"job2"} })
	if len(g.gathers) > 0 {
		t.Fatal("the outputs were asked for before they were made")
	}
	g.finish(g.last())
	if !slices.Equal(g.gathers, []job.ID{"job2"}) {
		t.Fatalf("asked to gather for %v", g.gathers)
	}
	return g
}

func TestAJobStartsOnlyOnceItsInputsAreGatheredAndStored(t *testing.T) {
	g := gathering(t)
	g.expectStarts("job1@a")
	site := g.sites["a"]
	if why := site.Holdup("job2"); !strings.Contains(why, "being put together") {
		t.Errorf("the job waits because %q", why)
	}
	site.Gathered(g.now, "job2", gatheredInputs, "")
	site.Gathered(g.now, "job2", nil, "a repeated answer is ignored")
	out := site.Flush(g.now)
	if stored := out.Changes.Gathered; len(stored) != 1 || stored[0].Spec.Inputs[0].CID != "outputs" {
		t.Errorf("stored %+v", stored)
	}
	if len(out.Start) != 1 || out.Start[0].Task.Inputs[0].CID != "outputs" {
		t.Errorf("started %+v", out.Start)
	}
}

func TestAProblemOrABadInputFailsTheJobAndCancelsThoseThatAwaitIt(t *testing.T) {
	for want, answer := range map[string]struct {
		inputs  []job.Input
		problem string
	}{
		"the outputs are gone": {gatheredInputs, "the outputs are gone"},
		"relative path":        {inputs: []job.Input{{Path: "../in", From: "job1", CID: "outputs"}}},
		"one for each":         {inputs: []job.Input{{Path: "in", From: "job1", PerTask: []string{"one", "two"}}}},
	} {
		g := gathering(t)
		g.sites["a"].Gathered(g.now, "job2", answer.inputs, answer.problem)
		g.flush("a")
		g.expectState("job2", job.Failed)
		g.expectState("job3", job.Cancelled)
		g.expectStarts("job1@a")
		if reason := g.tallies["job2"].Reason; !strings.Contains(reason, want) {
			t.Errorf("the reason %q lacks %q", reason, want)
		}
	}
}

func TestAJobThatIsCancelledWhileItsInputsAreGatheredStaysCancelled(t *testing.T) {
	g := gathering(t)
	g.sites["a"].Cancel(g.now, "job2")
	g.sites["a"].Gathered(g.now, "job2", gatheredInputs, "")
	g.flush("a")
	g.expectState("job2", job.Cancelled)
	g.expectStarts("job1@a")
}

func TestARestartAsksAgainOnlyForInputsThatWereNotStored(t *testing.T) {
	for want, inputs := range [][]job.Input{gatheredInputs, {{Path: "in", From: "job1"}}} {
		g := newGrid(t, 1)
		record := &Job{ID: "job2", Shape: oneCore, Spec: job.Spec{Command: []string{"work"}, Needs: oneCore.Needs, Inputs: inputs}}
		g.sites["a"].Restore(0, &Saved{Jobs: []SavedJob{{record, Tally{Job: "job2", State: job.Waiting}}}})
		g.flush("a")
		if len(g.gathers) != want || len(g.started) != 1-want {
			t.Errorf("with %+v: asked to gather for %v, and started %d", inputs, g.gathers, len(g.started))
		}
	}
}

// Building a row's task allocates, so allocations show whether Gathered visits the rows.
func TestGatheredDoesNoWorkForEachRowOfATable(t *testing.T) {
	const rows = 5000
	withTable := func(s *job.Spec) {
		s.Command, s.Table = []string{"work", "{n}"}, &job.Table{Columns: []string{"n"}, Rows: slices.Repeat([][]string{{"1"}}, rows)}
	}
	grids := []*grid{gathering(t, tasks(rows), withTable), gathering(t, tasks(rows), withTable)}
	next := 0
	allocations := testing.AllocsPerRun(1, func() { // which runs once more to warm up
		grids[next].sites["a"].Gathered(0, "job2", gatheredInputs, "")
		next++
	})
	grids[1].flush("a")
	grids[1].expectStarts("job1@a", "job2@a")
	if allocations > rows/10 {
		t.Errorf("%v allocations for %d rows", allocations, rows)
	}
}
