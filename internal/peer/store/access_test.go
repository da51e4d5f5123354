package store

import (
	"fmt"
	"testing"
	"time"

	"forage/job"
	"forage/scheduling"
)

func TestWhatMustNotBeEvicted(t *testing.T) {
	s, _ := create(t)
	changes := &scheduling.Changes{}
	add := func(id job.ID, state job.State, outcome job.Outcome, inputs ...job.Input) {
		inputs = append(inputs, job.Input{CID: "input of " + string(id)})
		changes.Jobs = append(changes.Jobs, &scheduling.Job{ID: id, Seq: s.NextSeq(), Shape: job.Shape{Owner: "ann"}, Spec: job.Spec{Inputs: inputs}})
		changes.Tallies = append(changes.Tallies, scheduling.Tally{Job: id, State: state, Bound: 1})
		outcome.Cause, outcome.Outputs = job.CauseJob, "outputs of "+string(id)
		changes.Attempts = append(changes.Attempts, scheduling.Attempt{
			ID: job.AttemptID{Job: id, Number: 1}, Lender: "north", Phase: job.PhaseEnded, Outcome: &outcome, Final: true, TaskEnded: true,
		})
	}
	add("fetched", job.Succeeded, job.Outcome{Stdout: job.Log{CID: "log"}})
	add("awaited", job.Succeeded, job.Outcome{})
	add("unread", job.Failed, job.Outcome{})
	add("far", job.Succeeded, job.Outcome{Left: true})
	add("open", job.Running, job.Outcome{}, job.Input{From: "awaited"}, job.Input{CID: "merely known", Away: true})
	changes.Checkpoints = []scheduling.TaskCheckpoint{{Job: "open", Checkpoint: job.Checkpoint{CID: "state"}}}
	changes.Loans = []scheduling.Loan{{Attempt: job.AttemptID{Job: "theirs"}, Home: "east", Outcome: &job.Outcome{Outputs: "left here", Left: true}}}
	must(t, s.Commit(changes, time.Now()))
	must(t, s.Commit(&scheduling.Changes{LoansDone: []job.AttemptID{{Job: "theirs"}}}, time.Now()))
	for _, id := range []job.ID{"fetched", "awaited"} {
		j, err := s.Job(t.Context(), id)
		must(t, err)
		must(t, s.Fetched(&j, 0))
	}
	expect := func(want map[string]bool) {
		t.Helper()
		for cid, needed := range want {
			if got, err := s.Needs(t.Context(), cid); got != needed || err != nil {
				t.Errorf("is %q needed: %v, %v", cid, got, err)
			}
		}
	}
	expect(map[string]bool{
		"input of fetched": false, "outputs of fetched": false, "outputs of far": false,
		"log": true, "outputs of awaited": true, "input of unread": true, "outputs of unread": true,
		"input of open": true, "outputs of open": true, "state": true, "left here": true,
	})
	must(t, s.ReleaseOlder(time.Now().Add(-time.Hour)))
	expect(map[string]bool{"left here": true})
	must(t, s.ReleaseOlder(time.Now().Add(time.Hour)))
	expect(map[string]bool{"left here": false})

	for cid, want := range map[string]bool{"input of open": true, "outputs of far": true, "state": true, "merely known": false, "left here": false} {
		ann, err := s.MayRead(t.Context(), "home", "ann", cid)
		if bob, _ := s.MayRead(t.Context(), "home", "bob", cid); ann != want || bob || err != nil {
			t.Errorf("may ann and bob read %q: %v, %v, %v", cid, ann, bob, err)
		}
	}
}

func TestANameMovesAndSharesEndWithTheLastPin(t *testing.T) {
	s, _ := create(t)
	expect := func(want string, shared bool) {
		t.Helper()
		pins, err := s.Pins(t.Context(), "ann")
		must(t, err)
		got := ""
		for _, p := range pins {
			got += fmt.Sprintf("%s=%s ", p.Name, p.CID)
		}
		if has, _ := s.HasShare(t.Context(), "north", "bob", "one"); got != want || has != shared {
			t.Errorf("pins %q and shared %v, want %q and %v", got, has, want, shared)
		}
	}
	pin := func(name, cid string) { must(t, s.AddPin(Pin{File: job.File{CID: cid}, Owner: "ann", Name: name})) }
	pin("", "one")
	pin("a", "one")
	pin("b", "one")
	must(t, s.AddShare("eve", Grant{CID: "one", Site: AllSites}))
	expect("a=one b=one ", false)
	must(t, s.AddShare("ann", Grant{CID: "one", Site: "north"}))
	pin("a", "two")
	expect("a=two b=one ", true)
	pin("b", "two")
	must(t, s.RemovePins("ann", "two", "a"))
	expect("b=two =one ", true)
	must(t, s.RemovePins("ann", "one", ""))
	expect("b=two ", false)
}
