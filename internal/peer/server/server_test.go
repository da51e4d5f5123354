package server

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/job"
	"forage/scheduling"
)

func newStore(t *testing.T) *store.Store {
	book, err := store.Create(filepath.Join(t.TempDir(), "store"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = book.Close() })
	return book
}

func read(body []byte) (*api.Submission, error) {
	s := &server{Options: Options{Settings: config.Default}}
	p, err := s.readPlan(&request{Request: httptest.NewRequest(http.MethodPost, "/v1/jobs", bytes.NewReader(body))})
	if err != nil {
		return nil, err
	}
	return p.jobs[0], nil
}

func TestSubmissionsPastALimitAreRefusedWithTheLimit(t *testing.T) {
	for body, want := range map[string]string{
		`{"command": ["` + strings.Repeat("x", maxSubmissionBytes) + `"]}`:                                                                    "over 64M",
		`{"command": ["x"], "array": [{"last": 2000000000, "step": 1}]}`:                                                                      "the limit is 10000000",
		`{"command": ["x"], "owner": "root"}`:                                                                                                 `unknown field "owner"`,
		`{"command": ["x"], "after": [` + strings.Repeat(`"a",`, 1<<18) + `"a"]}`:                                                             "the limit is 250000",
		`{"command": ["x"], "inputs": [` + strings.Repeat(`{"path": ".", "from": "a"},`, 12_000) + `{}]}`:                                     "merge them in stages",
		`{"command": ["x"], "id": "last"}`:                                                                                                    "cannot be a new job's ID",
		`{"steps": [{"name": "a", "id": "aaaaaaaaaa", "after": ["bbbbbbbbbb"]}, {"name": "b", "id": "bbbbbbbbbb", "after": ["aaaaaaaaaa"]}]}`: "cycle: a after b after a",
		`{"id": "aaaaaaaaaa", "steps": [{"name": "a", "after": ["aaaaaaaaaa"]}]}`:                                                             "awaits its own workflow",
		`{"steps": [{"name": "a", "command": ["x"]}, {"name": "b"}]}`:                                                                         "step b: the job has no command",
		`{"command": ["x"], "cores": 9000000000000000000}`:                                                                                    "cores must be between",
		`{"command": ["x"], "env": ` + strings.Repeat("[", 20_000) + `]}`:                                                                     "cannot be read",
		`{"command": ["x"], "sites": [` + strings.Repeat(`"a",`, 1000) + `"a"]}`:                                                              "the limit is 1000",
	} {
		_, err := read([]byte(body))
		if refusal, ok := errors.AsType[*api.Error](err); !ok || !strings.Contains(refusal.Message, want) {
			t.Errorf("%.60s: want %q, got %v", body, want, err)
		}
	}
}

func FuzzSubmission(f *testing.F) {
	f.Add([]byte(`{"command": ["a{task}"], "array": [{"first": 1, "last": 2, "step": 1}], "inputs": [{"path": "{task}", "per_task": ["a", "b"]}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if submission, err := read(body); err == nil {
			task := submission.Task(submission.Array.Index(0))
			if task.Cores < 1 || task.Time <= 0 || len(task.Command) == 0 {
				t.Fatalf("accepted %+v", task)
			}
		}
	})
}

func TestEachUsersConnectionsAreLimitedApart(t *testing.T) {
	var c connections
	var last net.Conn
	for range maxConnections {
		if last = new(net.UnixConn); !c.admit(last, 1000) {
			t.Fatal("refused below the limit")
		}
	}
	if c.admit(new(net.UnixConn), 1000) || !c.admit(new(net.UnixConn), 1001) {
		t.Fatal("the limit is not per user")
	}
	if c.changed(last, http.StateClosed); !c.admit(new(net.UnixConn), 1000) {
		t.Fatal("a closed connection still counts")
	}
}

func TestOwnersAreWarnedOfUnfetchedOutputsInTheLastQuarter(t *testing.T) {
	book := newStore(t)
	s := &server{Options: Options{Settings: config.Default, Store: book}}
	for owner, daysAgo := range map[string]int{"early": 22, "late": 23} {
		id := job.ID(owner)
		if err := book.Commit(&scheduling.Changes{
			Jobs:     []*scheduling.Job{{ID: id, Seq: book.NextSeq(), Shape: job.Shape{Owner: owner}}},
			Tallies:  []scheduling.Tally{{Job: id, State: job.Succeeded}},
			Attempts: []scheduling.Attempt{{ID: job.AttemptID{Job: id}, Final: true, Outcome: &job.Outcome{Outputs: "cid"}}},
		}, time.Now().AddDate(0, 0, -daysAgo)); err != nil {
			t.Fatal(err)
		}
		warning := s.expiryWarning(&request{httptest.NewRequest(http.MethodGet, "/", nil), caller{user: owner}})
		if strings.Contains(warning, "forage fetch "+owner) != (owner == "late") {
			t.Errorf("after %d of 30 days: %q", daysAgo, warning)
		}
	}
}

func TestSwitchesAreReadAsClientsSpellThemOrRefused(t *testing.T) {
	for query, want := range map[string]string{"evict=true": "evicts", "evict=True": "evicts", "evict=1": "evicts", "evict=False": "drains", "": "drains", "evict=yes": "must be true or false"} {
		s := &server{Options: Options{Drain: func(_ context.Context, order scheduling.Drain) error {
			if order.Evict {
				return refuse(http.StatusTeapot, "evicts")
			}
			return refuse(http.StatusTeapot, "drains")
		}}}
		answer := httptest.NewRecorder()
		s.serve(reply(s.drain))(answer, httptest.NewRequestWithContext(withCaller(t.Context(), caller{admin: true}), http.MethodPost, "/v1/drain?"+query, nil))
		if !strings.Contains(answer.Body.String(), want) {
			t.Errorf("%q: want %q, got %s", query, want, answer.Body)
		}
	}
}
