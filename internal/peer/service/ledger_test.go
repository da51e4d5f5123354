package service_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"forage/api"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
	"forage/scheduling"
)

// readLedger returns every row of every page, as NUMBER:INDEXES:STATE.
func readLedger(t *testing.T, s *peertest.Site, c service.Caller, filter api.LedgerFilter) (rows []string) {
	for after, more := "", true; more; more = after != "" {
		page, err := s.Jobs.Ledger(t.Context(), c, filter, after)
		meshtest.Must(t, err)
		for _, j := range page.Jobs {
			for _, row := range j.Rows {
				rows = append(rows, fmt.Sprint(j.Number, ":", row.Indexes, ":", row.State))
			}
		}
		after = page.Next
	}
	return rows
}

func TestTheLedgerListsEachTaskOnceOverItsPages(t *testing.T) {
	const tasks, singles = 2500, 1500
	s, spec := peertest.New(t), job.Spec{Command: []string{"work"}, Launch: job.Launch{Dialect: job.Slurm}}
	var changes scheduling.Changes
	add := func(spec job.Spec, tally scheduling.Tally) job.ID {
		tally.Job = job.NewID()
		j := &scheduling.Job{ID: tally.Job, Seq: s.Store.TakeNumbers(spec.Numbers()), Shape: job.Shape{Owner: peertest.Ada}, Spec: spec}
		changes.Jobs, changes.Tallies = append(changes.Jobs, j), append(changes.Tallies, tally)
		return j.ID
	}
	array := spec
	array.Array = job.Array{{First: 1, Last: tasks + 10, Step: 1}}
	id := add(array, scheduling.Tally{State: job.Running, Bound: tasks, Succeeded: tasks})
	want := []string{"1:2501-2510:waiting"}
	for task := 1; task <= tasks; task++ {
		changes.Attempts = append(changes.Attempts, scheduling.Attempt{
			ID: job.AttemptID{Job: id, Task: task, Number: 1}, Phase: job.PhaseEnded, Final: true, TaskEnded: true,
			Outcome: &job.Outcome{Cause: job.CauseJob, Started: true, Ran: time.Second}, Undelivered: task == 7,
		})
		want = append(want, fmt.Sprint("1:", task, ":", map[bool]job.State{false: job.Succeeded, true: job.Running}[task == 7]))
	}
	for i := range singles {
		add(spec, scheduling.Tally{State: job.Waiting})
		want = append(want, fmt.Sprint(tasks+11+i, "::waiting"))
	}
	s.Commit(&changes)
	always := time.UnixMilli(1)
	if got := readLedger(t, s, s.Ada, api.LedgerFilter{EndedSince: always}); !slices.Equal(got, want) {
		t.Errorf("got %d rows, want %d", len(got), len(want))
	}
	// A task whose files are on their way is still open.
	if got := readLedger(t, s, s.Ada, api.LedgerFilter{}); !slices.Equal(got, slices.Concat(want[:1], want[7:8], want[tasks+1:])) {
		t.Errorf("the open tasks begin with %q", got[:min(len(got), 3)])
	}
	got := readLedger(t, s, s.Ada, api.LedgerFilter{Jobs: []string{"1_3", "9", "1_2505", "1_0", "99999", "x_y"}, EndedSince: always})
	if !slices.Equal(got, []string{"1:3:succeeded", "1:9:succeeded", "1:2505:waiting"}) {
		t.Errorf("the named tasks are %q", got)
	}
}

func TestTheLedgerShowsOnlyWhatItsCallerMaySee(t *testing.T) {
	s, spec := peertest.New(t), job.Spec{Command: []string{"work"}}
	s.Running("south", spec)
	foreign := s.Task("north", spec)
	for _, filter := range []api.LedgerFilter{{}, {Jobs: []string{"1", "2"}}, {Owners: []string{peertest.Ada}}} {
		for _, c := range []struct {
			caller service.Caller
			rows   int
		}{{s.Ada, 2}, {s.Admin, 2}, {s.Bob, 0}, {foreign, 1}, {service.Caller{}, 0}} {
			if got := readLedger(t, s, c.caller, filter); len(got) != c.rows {
				t.Errorf("with %+v, %q sees %q", filter, c.caller.User(), got)
			}
		}
	}
}
