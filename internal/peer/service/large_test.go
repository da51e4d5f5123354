package service_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"

	"forage/api"
	"forage/internal/files"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
	"forage/scheduling"
)

type noLog struct{ io.Writer }

func (noLog) Begin(int, string) {}
func (noLog) Flush()            {}
func (noLog) End(bool)          {}

// The count of allocations shows whether a table has been decoded, and does not depend on the machine's speed.
func TestARequestAboutOneTaskDoesNotReadTheWholeTable(t *testing.T) {
	const rows = 20_000
	s := peertest.New(t)
	spec := job.Spec{Array: job.Array{{First: 0, Last: rows - 1, Step: 1}}, Table: &job.Table{Columns: []string{"sample"}}}
	for i := range rows {
		spec.Table.Rows = append(spec.Table.Rows, []string{fmt.Sprint("sample-", i)})
	}
	attempt := s.Running("north", spec)
	ctx, id := t.Context(), string(attempt.ID.Job)
	task, waiting := service.TaskName{Job: id, Index: new(0)}, service.AttemptName{Job: id, Task: 1}
	for name, c := range map[string]struct {
		ask     func() error
		refused bool
	}{
		"log":     {func() error { return s.Tasks.Log(ctx, s.Ada, waiting, service.LogRequest{To: noLog{io.Discard}}) }, false},
		"outputs": {func() error { return s.Tasks.Outputs(ctx, s.Ada, waiting, service.ContentRequest{}) }, true},
		"files":   {func() error { return failure(s.Tasks.ListFiles(ctx, s.Ada, task, "")) }, true},
		"running": {func() error { return failure(s.Tasks.AwaitRunning(ctx, s.Ada, task, 0)) }, false},
		"details": {func() error { return failure(s.Jobs.Details(ctx, s.Ada, id, service.TaskRange{Brief: true})) }, false},
		"a task's call": {func() error {
			return failure(s.Callers.Task(ctx, &service.TaskClaim{Lender: "north", Attempt: attempt.ID}))
		}, false},
	} {
		var err error
		if allocations := testing.AllocsPerRun(3, func() { err = c.ask() }); allocations > rows/2 || (err != nil) != c.refused {
			t.Errorf("%s makes %.0f allocations, and gives %v", name, allocations, err)
		}
	}
	if whole, err := s.Jobs.Details(ctx, s.Ada, id, service.TaskRange{}); err != nil || len(whole.Spec.Table.Rows) != rows {
		t.Errorf("the whole spec is not to be had: %v", err)
	}
}

func TestABundleIsBoundedAndOnlyTheOwnerMarksItsTasks(t *testing.T) {
	const tasks = 40
	s := peertest.New(t)
	id := s.Running("north", job.Spec{Array: job.Array{{First: 0, Last: tasks, Step: 1}}}).ID.Job
	var ended []scheduling.Attempt
	var all []int
	for task := 1; task <= tasks; task++ {
		content := strings.Repeat(fmt.Sprintf("%4d", task), 25_000)
		tree, err := files.ScanBytes(t.Context(), strings.NewReader(content), int64(len(content)))
		meshtest.Must(t, err)
		var stream bytes.Buffer
		_, err = tree.WriteTo(&stream)
		meshtest.Must(t, cmp.Or(err, s.Cache.Put(tree.CID(), &stream)))
		all, ended = append(all, task), append(ended, scheduling.Attempt{
			ID: job.AttemptID{Job: id, Task: task, Number: 1}, Lender: "north", Phase: job.PhaseEnded, Final: true, TaskEnded: true,
			Outcome: &job.Outcome{Cause: job.CauseJob, Outputs: tree.CID(), Left: task == 1},
		})
	}
	s.Commit(&scheduling.Changes{Attempts: ended})
	ctx, name := t.Context(), string(id)
	first, err := s.Tasks.Bundle(ctx, s.Ada, name, 0)
	meshtest.Must(t, err)
	second, err := s.Tasks.Bundle(ctx, s.Ada, name, first.NextTask)
	meshtest.Must(t, err)
	if len(first.Streams) != 21 || len(second.Streams) != 18 || first.Streams[ended[0].Outcome.Outputs] != nil {
		t.Errorf("the bundles have %d and %d streams, or have outputs that were left", len(first.Streams), len(second.Streams))
	}
	expect(t, "another user's bundle", failure(s.Tasks.Bundle(ctx, s.Bob, name, 0)), api.CodeForbidden)
	expect(t, "another user's marks", s.Tasks.MarkFetched(ctx, s.Bob, name, all), api.CodeForbidden)
	expect(t, "too many marks", s.Tasks.MarkFetched(ctx, s.Ada, name, make([]int, 1001)), api.CodeTooLarge)
	for _, c := range []struct {
		who       service.Caller
		tasks     []int
		unfetched bool
	}{{s.Admin, all, true}, {s.Ada, all[1:], true}, {s.Ada, all[:1], false}} {
		meshtest.Must(t, s.Tasks.MarkFetched(ctx, c.who, name, c.tasks))
		if j, err := s.Jobs.Get(ctx, s.Ada, name); err != nil || j.Unfetched != c.unfetched {
			t.Errorf("after %s has marked %v, the job is %+v: %v", c.who.User(), c.tasks, j, err)
		}
	}
}
