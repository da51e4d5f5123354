package node_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/job"
)

func TestAStallRefusesNewWorkAndLosesNone(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	s.start()
	before, err := s.client.Submit(ctx, waitingJob("before"))
	check(t, err)
	end, answerForCaught := s.stall()

	_, err = s.client.Submit(ctx, waitingJob("refused"))
	s.expectRefusal(err, http.StatusInsufficientStorage, "site alpha takes nothing new")
	_, err = s.client.Cancel(ctx, before.ID)
	s.expectRefusal(err, http.StatusInsufficientStorage, "site alpha takes nothing new")
	if j, err := s.client.Job(ctx, before.ID); err != nil || j.State != job.Waiting {
		t.Errorf("a stored job reads as %+v, %v", j, err)
	}
	if status, err := s.client.Status(ctx); err != nil ||
		!strings.Contains(strings.Join(status.Problems, " "), "cannot be written") {
		t.Errorf("the status is %+v, %v", status, err)
	}

	end()
	check(t, answerForCaught())
	_, err = s.client.Submit(ctx, waitingJob("after"))
	check(t, err)
	if names := s.jobNames(); names != "after caught before" {
		t.Errorf("the jobs are: %s", names)
	}
	if j, err := s.client.Job(ctx, before.ID); err != nil || j.State != job.Waiting {
		t.Errorf("the refused cancellation left the job as %+v, %v", j, err)
	}
}

func TestAPeerStopsDuringAStall(t *testing.T) {
	s := newSite(t)
	s.start()
	end, answerForCaught := s.stall()
	check(t, s.stop())
	if err := answerForCaught(); !errors.Is(err, api.ErrUnreachable) {
		t.Errorf("the job that was never stored got the answer %v", err)
	}
	end()
	s.start()
	if names := s.jobNames(); names != "" {
		t.Errorf("the jobs are: %s", names)
	}
}

// defaultTime shows which config the peer goes by.
func (s *site) defaultTime() time.Duration {
	s.t.Helper()
	preview, err := s.client.Preview(s.t.Context(), waitingJob("preview"))
	check(s.t, err)
	return preview.Spec.Time
}

func TestAReloadTakesAWholeConfigOrNone(t *testing.T) {
	s := newSite(t)
	s.start()
	s.configure("default_time", `"1h"`)
	s.configure("listen", `"127.0.0.1:1"`)
	reloaded, err := s.client.Reload(t.Context())
	check(t, err)
	if len(reloaded.Warnings) != 1 || !strings.Contains(reloaded.Warnings[0], "listen takes effect when") ||
		s.defaultTime() != time.Hour {
		t.Errorf("the default time is %v, and the warnings are %q", s.defaultTime(), reloaded.Warnings)
	}

	s.configure("default_time", `"2h"`)
	s.configure("max_attempts", `"many"`)
	_, err = s.client.Reload(t.Context())
	s.expectRefusal(err, http.StatusUnprocessableEntity, "the peer keeps its old settings")
	s.reload <- struct{}{}
	s.awaitLog("keeping the old config")
	if got := s.defaultTime(); got != time.Hour {
		t.Errorf("a config with a fault set the default time to %v", got)
	}

	s.configure("max_attempts", "3")
	s.reload <- struct{}{}
	s.await("the signal to take effect", func() bool { return s.defaultTime() == 2*time.Hour })
}

func TestAShutdownKeepsJobsAndTheDrainAndEndsOpenRequests(t *testing.T) {
	s := newSite(t)
	s.start()
	receipt, err := s.client.Submit(t.Context(), waitingJob("kept"))
	check(t, err)
	drained, err := s.client.Drain(t.Context(), api.Drain{})
	check(t, err)
	waiter := api.NewClient(s.dir.Socket())
	defer waiter.Close()
	waiting, away := context.WithCancelCause(t.Context())
	waiter.OnAway = away
	go func() { _, _ = waiter.Wait(waiting, receipt.ID) }()

	check(t, s.stop())
	<-waiting.Done()
	if err := context.Cause(waiting); !errors.Is(err, api.ErrUnreachable) {
		t.Errorf("the wait ended with %v", err)
	}
	s.start()
	peer, err := s.client.Peer(t.Context())
	check(t, err)
	if names := s.jobNames(); names != "kept" || peer.NotLending == "" || peer.NotLending != drained.NotLending {
		t.Errorf("after the restart the jobs are %q, and the site does not lend because %q", names, peer.NotLending)
	}
}

func TestAReloadInAStallChangesNothing(t *testing.T) {
	s := newSite(t)
	s.start()
	before := s.defaultTime()
	end, answerForCaught := s.stall()
	s.configure("default_time", `"1h"`)
	_, err := s.client.Reload(t.Context())
	s.expectRefusal(err, http.StatusUnprocessableEntity, "the peer keeps its old settings")
	end()
	check(t, answerForCaught())
	if after := s.defaultTime(); after != before {
		t.Errorf("the refused reload changed the default time from %v to %v", before, after)
	}
}
