package replicas

import (
	"testing"

	"forage/internal/net/mesh/meshtest"
	"forage/job"
	"forage/scheduling"
)

// step stores changes, and tells the Curator as the engine does.
func (s *site) step(changes scheduling.Changes) {
	s.commit(changes)
	s.Stored(&changes)
}

// expectOnly waits until some files have gone, and then checks that others have stayed.
func (s *site) expectOnly(gone []string, kept ...string) {
	s.t.Helper()
	for _, file := range gone {
		meshtest.Await(s.t, "a superseded checkpoint goes", func() bool { return s.Cache.Size(file) == 0 })
	}
	for i, file := range kept {
		if s.Cache.Size(file) == 0 {
			s.t.Errorf("file %d of those to keep has gone", i)
		}
	}
}

func TestAHomeDropsASupersededCheckpointUnlessSomethingNeedsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, Options{DHT: everySite{}})
	shared, pinned, input, read := s.cache("shared"), s.put("ada", "pinned"), s.cache("input"), s.cache("read")
	plain, last := s.cache("plain"), s.cache("last")
	s.submit("sum", "ada")
	s.submit("other", "bob", job.Input{Path: "in", CID: input})
	save := func(task int, cid string) {
		saved := scheduling.TaskCheckpoint{Job: "sum", Task: task, Checkpoint: job.Checkpoint{CID: cid}}
		s.step(scheduling.Changes{Checkpoints: []scheduling.TaskCheckpoint{saved}})
	}
	reader, err := s.Cache.Open(read)
	must(t, err)
	save(2, shared)
	for _, cid := range []string{shared, pinned, input, read, plain, last} {
		save(1, cid)
	}
	s.expectOnly([]string{plain}, shared, pinned, input, read, last)

	must(t, reader.Close())
	save(2, "")
	s.expectOnly([]string{read, shared}, pinned, input, last)
}

func TestALenderKeepsOneCheckpointOfAnEvictedTaskAndNoneOfAFinishedOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, Options{DHT: everySite{}})
	first, second, third, fourth := s.cache("1"), s.cache("2"), s.cache("3"), s.cache("4")
	loan := scheduling.Loan{Attempt: job.AttemptID{Job: "sum", Number: 1}, Home: "home"}
	loan.Task.Checkpoint = &job.Checkpointing{Path: "state"}
	change := func(saved string, outcome *job.Outcome) {
		loan.Checkpoint.CID, loan.Outcome = saved, outcome
		s.step(scheduling.Changes{Loans: []scheduling.Loan{loan}})
		if outcome != nil {
			s.step(scheduling.Changes{LoansDone: []job.AttemptID{loan.Attempt}})
		}
	}
	change(first, nil)
	change(second, nil)
	s.expectOnly([]string{first}, second)
	change(second, &job.Outcome{Cause: job.CauseEvicted, Checkpoint: job.Checkpoint{CID: third}})
	s.expectOnly([]string{second}, third)

	loan.Attempt.Number, loan.Task.Resume.CID, loan.Task.Inputs = 2, third, []job.Input{{Path: "state", CID: third}}
	change("", nil)
	change(fourth, &job.Outcome{Cause: job.CauseJob})
	s.expectOnly([]string{third, fourth})
}
