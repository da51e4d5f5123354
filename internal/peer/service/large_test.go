package service_test

import (
	"fmt"
	"io"
	"testing"

	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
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
