package node_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"forage/api"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e"
	"forage/job"
	"forage/node"
)

// site is a real peer inside the test's process. It has no cores, so its jobs wait and no worker is needed.
type site struct {
	t      *testing.T
	dir    sitedir.Dir
	client *api.Client
	log    lockedText
	reload chan struct{}
	// stop ends the peer, and returns what Serve returned.
	stop func() error
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, dir: sitedir.Dir(t.TempDir()), reload: make(chan struct{})}
	_, err := setup.Init(setup.Options{Dir: string(s.dir), Name: "alpha", Listen: "127.0.0.1:0", Cores: new(0)})
	check(t, err)
	s.client = api.NewClient(s.dir.Socket())
	t.Cleanup(s.client.Close)
	return s
}

// start returns once the peer answers.
func (s *site) start() {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		log := slog.New(slog.NewTextHandler(&s.log, nil))
		ended <- node.Serve(ctx, node.Options{Dir: string(s.dir), Worker: []string{"false"}, Reload: s.reload, Log: log})
	}()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	s.stop = stop
	s.t.Cleanup(func() { _ = stop() })
	s.await("the peer to answer", func() bool {
		_, err := s.client.Jobs(ctx, api.Filter{})
		return err == nil
	})
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	poll, deadline := time.Tick(10*time.Millisecond), time.After(2*time.Minute)
	for !holds() {
		select {
		case <-poll:
		case <-deadline:
			s.t.Fatalf("waited in vain for %s; the log has:\n%s", what, &s.log)
		}
	}
}

func (s *site) awaitLog(text string) {
	s.t.Helper()
	s.await("the log to say "+text, func() bool { return strings.Contains(s.log.String(), text) })
}

func waitingJob(name string) *api.Submission {
	return &api.Submission{Spec: job.Spec{Name: name, Command: []string{"true"}}, HoldForSite: true}
}

// submitInBackground returns a function that waits for the submission's answer.
func (s *site) submitInBackground(name string) (answer func() error) {
	answered := make(chan error, 1)
	go func() {
		_, err := s.client.Submit(context.Background(), waitingJob(name))
		answered <- err
	}()
	return func() error { return <-answered }
}

// jobNames lists the stored jobs, newest first.
func (s *site) jobNames() string {
	s.t.Helper()
	jobs, err := s.client.Jobs(s.t.Context(), api.Filter{})
	check(s.t, err)
	var names []string
	for _, j := range jobs {
		names = append(names, j.Name)
	}
	return strings.Join(names, " ")
}

// configure changes the first line of the config that sets a key.
func (s *site) configure(key, value string) {
	s.t.Helper()
	text, err := os.ReadFile(s.dir.Config())
	check(s.t, err)
	line := regexp.MustCompile(`(?m)^` + key + ` = .*`).FindIndex(text)
	if line == nil {
		s.t.Fatalf("the config sets no %s", key)
	}
	check(s.t, os.WriteFile(s.dir.Config(), []byte(string(text[:line[0]])+key+" = "+value+string(text[line[1]:])), 0o644))
}

// execute runs SQL on the peer's store, over a connection that stays open until the function that it returns is called.
func (s *site) execute(statement string) (disconnect func()) {
	s.t.Helper()
	db, err := sql.Open("sqlite", "file:"+s.dir.Store()+"?_pragma=busy_timeout(60000)")
	check(s.t, err)
	db.SetMaxOpenConns(1)
	s.t.Cleanup(func() { _ = db.Close() })
	_, err = db.Exec(statement)
	check(s.t, err)
	return func() { check(s.t, db.Close()) }
}

// stall keeps the store from being written, and returns once the peer has found that out by trying to store
// a job called "caught". The peer treats a locked store as it does a full disk, and a lock needs no root.
func (s *site) stall() (end func(), answerForCaught func() error) {
	s.t.Helper()
	e2e.NotShort(s.t, "waits ten seconds for SQLite to give up on a lock")
	end = s.execute("BEGIN IMMEDIATE")
	answerForCaught = s.submitInBackground("caught")
	s.awaitLog("waiting until the store can be written")
	return end, answerForCaught
}

func (s *site) expectRefusal(err error, status int, text string) {
	s.t.Helper()
	if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Status != status || !strings.Contains(refusal.Message, text) {
		s.t.Errorf("want a refusal with status %d that says %q, got %v", status, text, err)
	}
}
