package worker

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"forage/internal/task/workerwire"
	"forage/job"
)

func TestWorkerElsewhereWaitsForItsPeerOnlySoLong(t *testing.T) {
	remote := workerwire.Setup{Peer: &workerwire.Endpoint{}}
	pilot, byHand := &worker{setup: remote}, &worker{setup: remote, machine: &workerwire.Machine{}, everLinked: true}
	for _, c := range []struct {
		name     string
		worker   *worker
		holding  bool
		patience time.Duration
	}{
		{"an idle pilot", pilot, false, pilotPatience},
		{"a pilot with a result", pilot, true, peerPatience},
		{"a machine", byHand, false, peerPatience},
	} {
		if !c.worker.keepsWaiting(c.patience-time.Second, c.holding) || c.worker.keepsWaiting(c.patience, c.holding) {
			t.Errorf("%s does not wait for %s", c.name, c.patience)
		}
	}
}

func TestTaskIsStoppedBeforeItsBatchJob(t *testing.T) {
	for _, c := range []struct {
		asked, late time.Duration
		jobsOwn     bool
		reason      string
	}{
		{30 * time.Minute, 0, true, "its time limit of 30m"},
		{time.Hour, 0, true, "the batch system's time limit"},
		{time.Hour, 20 * time.Minute, false, "left it only 39m"},
	} {
		w := &worker{setup: workerwire.Setup{Limit: time.Hour, Margin: 2 * time.Minute}, began: time.Now().Add(-c.late)}
		a := &attempt{worker: w, Assignment: &workerwire.Assignment{Task: job.Task{Needs: job.Needs{Time: c.asked}}}}
		allowed, end := a.timeLimit()
		if _, own := errors.AsType[*failure](end); allowed+stopGrace >= w.timeRemaining() ||
			own != c.jobsOwn || !strings.Contains(end.Error(), c.reason) {
			t.Errorf("%+v: after %s: %v", c, allowed, end)
		}
	}
}

func TestAPilotGoesByTheLimitThatItWasReallyGiven(t *testing.T) {
	for endTime, want := range map[string][2]time.Duration{
		"1060\n": {time.Minute, 30 * time.Second}, "99999": {time.Hour, 2 * time.Minute}, "": {time.Hour, 2 * time.Minute},
		"N/A": {time.Hour, 2 * time.Minute}, "900": {time.Hour, 2 * time.Minute},
	} {
		if limit, margin := trueLimit(time.Hour, 2*time.Minute, endTime, time.Unix(1000, 0)); [2]time.Duration{limit, margin} != want {
			t.Errorf("%q gave %s and %s", endTime, limit, margin)
		}
	}
}

func TestExitIsNoResultIfTheWorkerIsEndedWithIt(t *testing.T) {
	for _, c := range []struct {
		name              string
		code              int
		ran, signalledIn  time.Duration
		heralded, evicted bool
	}{
		{"a long success", 0, time.Hour, 500 * time.Millisecond, false, true},
		{"a short success", 0, 20 * time.Millisecond, 2 * time.Millisecond, false, false},
		{"a short success after SIGCONT", 0, 20 * time.Millisecond, 3 * time.Second, true, true},
		{"a success after a resumption", 0, time.Hour, time.Minute, true, false},
		{"a short failure", 1, time.Millisecond, 50 * time.Millisecond, false, true},
		{"death by SIGTERM", 143, time.Millisecond, 500 * time.Millisecond, false, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &worker{setup: workerwire.Setup{Limit: 2 * time.Hour}, herald: herald{signals: make(chan os.Signal, 1)}}
			w.working, w.exit = context.WithCancelCause(t.Context())
			if c.heralded {
				w.herald.signals <- syscall.SIGCONT
			}
			defer time.AfterFunc(c.signalledIn, func() { w.exit(evicted) }).Stop()
			var tasks sync.WaitGroup
			for range 3 { // one signal stands for all the tasks of a pilot
				tasks.Go(func() {
					if end := w.awaitSharedSignal(c.code, c.ran); isEviction(end) != c.evicted {
						t.Errorf("%s ends with %v", c.name, end)
					}
				})
			}
			tasks.Wait()
		})
	}
}
