package store

import (
	"fmt"
	"testing"
	"time"

	"forage/job"
	"forage/scheduling"
)

// BenchmarkCommit stores the life of 100 short jobs that run at their home, in the two commits that a busy peer makes.
func BenchmarkCommit(b *testing.B) {
	s, _ := create(b)
	spec := job.Spec{Name: "echo", Command: []string{"echo"}, Inputs: []job.Input{{Path: "in", CID: "input"}}}
	outcome := &job.Outcome{Cause: job.CauseJob, Ran: time.Millisecond, Stdout: job.Log{CID: "log"}}
	for b.Loop() {
		var start, end scheduling.Changes
		for range 100 {
			seq := s.TakeNumbers(1)
			id := job.AttemptID{Job: job.ID(fmt.Sprint("job", seq)), Number: 1}
			start.Jobs = append(start.Jobs, &scheduling.Job{ID: id.Job, Seq: seq, Shape: job.Shape{Owner: "ann"}, Spec: spec})
			start.Tallies = append(start.Tallies, scheduling.Tally{Job: id.Job, State: job.Running, Bound: 1, Running: 1})
			start.Attempts = append(start.Attempts, scheduling.Attempt{ID: id, Lender: "home", Phase: job.PhaseBound})
			start.Loans = append(start.Loans, scheduling.Loan{Attempt: id, Home: "home"})
			end.Tallies = append(end.Tallies, scheduling.Tally{Job: id.Job, State: job.Succeeded, Bound: 1, Succeeded: 1})
			end.Attempts = append(end.Attempts, scheduling.Attempt{
				ID: id, Lender: "home", Phase: job.PhaseEnded, Outcome: outcome, Final: true, TaskEnded: true,
			})
			end.LoansDone = append(end.LoansDone, id)
		}
		must(b, s.Commit(&start, time.Now()))
		must(b, s.Commit(&end, time.Now()))
	}
}

// BenchmarkCommitOfAnArray stores the start and the end of 8 tasks of one job, as their home does.
func BenchmarkCommitOfAnArray(b *testing.B) {
	s, _ := create(b)
	array := &scheduling.Job{ID: "array", Seq: 1, Spec: job.Spec{Array: job.Array{{First: 1, Last: 1e7, Step: 1}}}}
	must(b, s.Commit(&scheduling.Changes{Jobs: []*scheduling.Job{array}}, time.Now()))
	for task := 0; b.Loop(); {
		var start, end scheduling.Changes
		for range 8 {
			task++
			a := scheduling.Attempt{ID: job.AttemptID{Job: array.ID, Task: task, Number: 1}, Lender: "north", Phase: job.PhaseBound}
			start.Attempts = append(start.Attempts, a)
			a.Phase, a.Final, a.TaskEnded, a.Outcome = job.PhaseEnded, true, true, &job.Outcome{Cause: job.CauseJob}
			end.Attempts = append(end.Attempts, a)
		}
		must(b, s.Commit(&start, time.Now()))
		must(b, s.Commit(&end, time.Now()))
	}
}
