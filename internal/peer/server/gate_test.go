package server

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/peer/replicas"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

func TestOnlyTheHolderOfALiveAttemptSpeaksForIt(t *testing.T) {
	book := newStore(t)
	id := func(task int, token uint64) job.AttemptID {
		return job.AttemptID{Job: "j", Task: task, Number: 1, Token: token}
	}
	if err := book.Commit(&scheduling.Changes{
		Jobs: []*scheduling.Job{{ID: "j", Seq: book.NextSeq(), Shape: job.Shape{Owner: "ada"}}},
		Attempts: []scheduling.Attempt{
			{ID: id(0, 7), Lender: "north", Phase: job.PhaseRunning},
			{ID: id(1, 7), Lender: "north", Phase: job.PhaseEnded, Lost: true},
			{ID: id(2, 7), Lender: "north", Phase: job.PhaseRunning, TaskEnded: true},
			{ID: id(3, 7), Lender: "home", Phase: job.PhaseRunning},
		},
	}, time.Now()); err != nil {
		t.Fatal(err)
	}
	g := &Gate{store: book, self: "home"}
	for _, c := range []struct {
		name         string
		call         call
		method, path string
		allowed      bool
	}{
		{"its lender", call{lender: "north", attempt: id(0, 7)}, http.MethodPost, "/v1/jobs", true},
		{"another site", call{lender: "south", attempt: id(0, 7)}, http.MethodPost, "/v1/jobs", false},
		{"another token", call{lender: "north", attempt: id(0, 8)}, http.MethodPost, "/v1/jobs", false},
		{"an unknown job", call{lender: "north"}, http.MethodPost, "/v1/jobs", false},
		{"a lost attempt", call{lender: "north", attempt: id(1, 7)}, http.MethodPost, "/v1/jobs", false},
		{"a cancelled task", call{lender: "north", attempt: id(2, 7)}, http.MethodPost, "/v1/jobs", false},
		{"a lender that removes data", call{lender: "north", attempt: id(0, 7)}, http.MethodDelete, "/v1/data/x", false},
		{"a lender with a crooked path", call{lender: "north", attempt: id(0, 7)}, http.MethodPost, "/v1/jobs/../drain", false},
		{"the home that lists data", call{lender: "home", attempt: id(3, 7)}, http.MethodGet, "/v1/data", true},
		{"the home that signs in", call{lender: "home", attempt: id(3, 7)}, http.MethodPost, "/v1/signin", false},
	} {
		who, err := g.identify(httptest.NewRequest(c.method, c.path, nil), &c.call)
		if (err == nil) != c.allowed || c.allowed && (who.user != "ada" || who.admin || who.limited() != (c.call.lender != "home")) {
			t.Errorf("%s: %+v, %v", c.name, who, err)
		}
	}
}

func TestARequestDoesNotOutlastItsAttempt(t *testing.T) {
	t.Parallel()
	book := newStore(t)
	attempt := scheduling.Attempt{ID: job.AttemptID{Job: "j", Number: 1}, Lender: "north", Phase: job.PhaseRunning}
	commit := func(jobs ...*scheduling.Job) {
		if err := book.Commit(&scheduling.Changes{Jobs: jobs, Attempts: []scheduling.Attempt{attempt}}, time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	commit(&scheduling.Job{ID: "j", Seq: book.NextSeq(), Shape: job.Shape{Owner: "ada"}})
	results := make(chan error, 2)
	g := NewGate(t.Context(), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, err := callerOf(r.Context())
		results <- err
		_, err = io.ReadAll(r.Body)
		results <- err
	}), book, "home", slog.New(slog.DiscardHandler))
	go g.Serve()
	ours, theirs := net.Pipe()
	defer ours.Close()
	g.Admit("north", attempt.ID, theirs)
	if _, err := io.WriteString(ours, "POST /v1/jobs HTTP/1.1\r\nHost: home\r\nContent-Length: 2\r\n\r\n{"); err != nil {
		t.Fatal(err)
	}
	if err := <-results; err != nil {
		t.Fatal(err)
	}
	attempt.Phase, attempt.Lost = job.PhaseEnded, true
	commit()
	select {
	case err := <-results:
		if err == nil {
			t.Error("half a request was taken for whole")
		}
	case <-time.After(time.Minute):
		t.Error("the request is still open")
	}
}

func TestASlowUploadDoesNotMoveANameThatWasMadeMeanwhile(t *testing.T) {
	book := newStore(t)
	cache, err := files.OpenCacheAt(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	s := &server{Options: Options{
		Store: book, Cache: cache, Credentials: &identity.Credentials{}, Keeper: &replicas.Keeper{}, CheckRoom: func() error { return nil },
	}}
	r := &request{
		Request: httptest.NewRequest(http.MethodPut, "/v1/data/theirs?name=results", nil),
		caller:  caller{user: "ada", task: &taskCaller{foreign: true}},
	}
	_, err = s.pin(r, "theirs", func() error {
		return book.AddPin(store.Pin{File: job.File{CID: "hers"}, Owner: "ada", Name: "results"})
	})
	if err == nil || !strings.Contains(err.Error(), "is taken") {
		t.Errorf("got %v", err)
	}
}
