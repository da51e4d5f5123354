package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"forage/internal/peer/engine"
	"forage/internal/peer/engine/enginetest"
	"forage/job"
	"forage/scheduling"
)

// peer is a running Engine. Its tests run under synctest, where Wait returns once every goroutine is blocked.
type peer struct {
	*engine.Engine
	t       *testing.T
	effects *enginetest.Recorder
	// stop ends the engine, and returns what Run returned.
	stop func() error
}

func withPeer(t *testing.T, test func(*testing.T, *peer)) {
	synctest.Test(t, func(t *testing.T) {
		p := &peer{Engine: engine.New(slog.New(slog.DiscardHandler)), t: t, effects: &enginetest.Recorder{}}
		ctx, cancel := context.WithCancel(t.Context())
		ended := inBackground(func() error { return p.Run(ctx, newCore(p.effects, node)) })
		p.stop = sync.OnceValue(func() error {
			cancel()
			return <-ended
		})
		test(t, p)
		_ = p.stop()
	})
}

// inBackground returns once the function has either returned or is blocked.
func inBackground(run func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- run() }()
	synctest.Wait()
	return result
}

func (p *peer) submit(ctx context.Context, id job.ID) <-chan error {
	return inBackground(func() error {
		_, err := p.Submit(ctx, oneJob(id))
		return err
	})
}

func (p *peer) failWrites(err error) { p.effects.With(func(s *enginetest.State) { s.WriteErr = err }) }

// hangDisk holds up the next commit until the function that it returns is called.
func (p *peer) hangDisk() (release func()) {
	released := make(chan struct{})
	p.effects.With(func(s *enginetest.State) { s.BeforeCommit = func() { <-released } })
	return func() {
		close(released)
		synctest.Wait()
	}
}

func (p *peer) expectJobs(want string) {
	p.t.Helper()
	synctest.Wait()
	if got := fmt.Sprint(p.effects.State().Jobs); got != want {
		p.t.Errorf("the stored jobs are %s, want %s", got, want)
	}
}

// expectAnswer checks that a request has been answered, and how.
func expectAnswer(t *testing.T, what string, answer <-chan error, want error) {
	t.Helper()
	synctest.Wait()
	if len(answer) == 0 {
		t.Fatalf("%s has no answer", what)
	} else if err := <-answer; !errors.Is(err, want) {
		t.Errorf("%s got %v, want %v", what, err, want)
	}
}

func TestInAStallOnlyTheCaughtChangeWaits(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		ctx, release := t.Context(), p.hangDisk()
		p.failWrites(errFull)
		caught, queued := p.submit(ctx, "caught"), p.submit(ctx, "queued")
		queuedQuery := inBackground(func() error { _, err := p.Keeps(ctx, []string{"file"}); return err })
		p.Post(workerUp)
		release()
		expectAnswer(t, "a change that was queued", queued, errFull)
		expectAnswer(t, "a query that was queued", queuedQuery, errFull)
		expectAnswer(t, "a later change", p.submit(ctx, "later"), errFull)
		if len(caught) > 0 {
			t.Fatalf("the caught change was answered with %v before it was stored", <-caught)
		}
		p.failWrites(nil)
		if err := <-caught; err != nil {
			t.Fatal(err)
		}
		p.expectJobs("map[caught:running]") // It runs because the worker's event has waited its turn.
		expectAnswer(t, "a change after the stall", p.submit(ctx, "after"), nil)
	})
}

func TestAQueryInTheStalledStepDoesNotWait(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		release := p.hangDisk()
		first := p.submit(t.Context(), "first")
		p.effects.With(func(s *enginetest.State) { s.BeforeCommit = func() { p.failWrites(errFull) } })
		caught := p.submit(t.Context(), "caught")
		query := inBackground(func() error { _, err := p.Status(t.Context()); return err })
		release()
		expectAnswer(t, "the first change", first, nil)
		expectAnswer(t, "the query", query, errFull)
		if len(caught) > 0 {
			t.Errorf("the caught change was answered with %v", <-caught)
		}
	})
}

func TestOnlyAChangeThatIsInTheStalledCommitWaitsForIt(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		ctx, release, adopted := t.Context(), p.hangDisk(), false
		p.submit(ctx, "first")
		p.effects.With(func(s *enginetest.State) { s.BeforeCommit = func() { p.failWrites(errFull) } })
		caught, duplicate := p.submit(ctx, "caught"), p.submit(ctx, "first")
		idleCancel := inBackground(func() error { return p.cancel(ctx, "unknown") })
		drain := inBackground(func() error { _, err := p.Drain(ctx, scheduling.Drain{On: true}); return err })
		reload := inBackground(func() error { return p.Reconfigure(ctx, engine.Reconfiguration{Adopt: func() { adopted = true }}) })
		release()
		expectAnswer(t, "a refused submission", duplicate, errFull)
		expectAnswer(t, "a cancellation of nothing", idleCancel, errFull)
		expectAnswer(t, "a drain that has been stored", drain, nil)
		expectAnswer(t, "a config that has been adopted", reload, nil)
		if len(caught) > 0 || !adopted {
			t.Errorf("the caught change has %d answers, and adopted is %v", len(caught), adopted)
		}
	})
}

func TestAStallHoldsUpNeitherTheStartNorEviction(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		p.failWrites(errFull)
		caught := p.submit(t.Context(), "caught")
		flood := inBackground(func() error {
			for range 10_000 {
				p.Post(engine.Disconnected{Site: "north"})
			}
			return nil
		})
		if len(flood) > 0 {
			t.Fatal("events pile up without a bound")
		}
		// None of these may block, although the queue is full.
		p.Announce(t.Context())
		p.PostFileChanged("evicted")
		p.PostSensed(engine.Sensed{DiskFull: true})
		if err := p.SetRoom(t.Context(), 1); !errors.Is(err, errFull) {
			t.Errorf("SetRoom returned %v", err)
		}
		p.failWrites(nil)
		if err := errors.Join(<-caught, <-flood); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if p.effects.State().Summary == nil {
			t.Error("the site was not announced after the stall")
		}
		if reason, err := p.NotLending(t.Context()); reason == "" || err != nil {
			t.Errorf("what was sensed in the stall has been lost: %v", err)
		}
	})
}

func TestAFailedReconfigurationOrDrainChangesNothing(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		ctx, adopted := t.Context(), false
		closing := engine.Reconfiguration{Config: scheduling.Config{Closed: "it is closed"}, Adopt: func() { adopted = true }}
		p.failWrites(errFull)
		_, drainErr := p.Drain(ctx, scheduling.Drain{On: true})
		caught := p.submit(ctx, "caught")
		if err := p.Reconfigure(ctx, closing); !errors.Is(err, errFull) || !errors.Is(drainErr, errFull) {
			t.Fatalf("the reconfiguration got %v, and the drain %v", err, drainErr)
		}
		p.failWrites(nil)
		if err := <-caught; err != nil {
			t.Fatal(err)
		}
		if reason, err := p.NotLending(ctx); reason != "" || err != nil || adopted {
			t.Fatalf("the site does not lend because %q (%v), and adopted is %v", reason, err, adopted)
		}
		err := p.Reconfigure(ctx, closing)
		if reason, _ := p.NotLending(ctx); reason != "it is closed" || err != nil || !adopted {
			t.Errorf("the site does not lend because %q (%v), and adopted is %v", reason, err, adopted)
		}
	})
}

func TestACallerWhoGivesUpTakesBackOnlyWhatIsStillQueued(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		ctx, giveUp := context.WithCancel(t.Context())
		release := p.hangDisk()
		taken, queued := p.submit(ctx, "taken"), p.submit(ctx, "queued")
		query := inBackground(func() error { _, err := p.Status(ctx); return err })
		giveUp()
		expectAnswer(t, "the queued change", queued, context.Canceled)
		expectAnswer(t, "the query", query, context.Canceled)
		release()
		expectAnswer(t, "the change that was being stored", taken, nil)
		p.expectJobs("map[taken:waiting]")
	})
}

func TestAShutdownAnswersARequestOnlyWhenTheLoopIsDoneWithIt(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		release := p.hangDisk()
		taken := p.submit(t.Context(), "taken")
		stopped := inBackground(p.stop)
		if len(taken)+len(stopped) > 0 {
			t.Fatal("the request or the engine ended in the middle of a commit")
		}
		release()
		expectAnswer(t, "the change that was being stored", taken, nil)
		expectAnswer(t, "the engine", stopped, nil)
		expectAnswer(t, "a later change", p.submit(t.Context(), "later"), engine.ErrStopped)
		for range 10_000 {
			p.Post(workerUp) // It must not block.
		}
	})
}

func TestAShutdownInAStallFailsTheCaughtChange(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		p.failWrites(errFull)
		caught := p.submit(t.Context(), "caught")
		expectAnswer(t, "the engine", inBackground(p.stop), nil)
		expectAnswer(t, "the caught change", caught, engine.ErrStopped)
		p.expectJobs("map[]")
	})
}

func TestACommitThatFailsForGoodEndsTheEngine(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		damaged := errors.New("the store is damaged")
		p.failWrites(damaged)
		expectAnswer(t, "the change", p.submit(t.Context(), "a"), engine.ErrStopped)
		expectAnswer(t, "the engine", inBackground(p.stop), damaged)
	})
}

func TestWhatArrivesDuringOneCommitSharesTheNext(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		release := p.hangDisk()
		for i := range 20 {
			p.submit(t.Context(), job.ID(fmt.Sprint(i)))
		}
		release()
		if effects, stored := p.effects.Take(), len(p.effects.State().Jobs); effects != "commit, commit" || stored != 20 {
			t.Errorf("%d jobs were stored by: %s", stored, effects)
		}
	})
}

func TestTheSchedulersTimersFireWithoutAnyEvent(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		p.Announce(t.Context())
		time.Sleep(time.Hour) // This is synctest's clock.
		if published := strings.Count(p.effects.Take(), "publish"); published < 10 {
			t.Errorf("the site published %d summaries in an hour", published)
		}
	})
}

func expectRefusal[E error](t *testing.T, p *peer, s *engine.Submission) {
	t.Helper()
	_, previewErr := p.Preview(t.Context(), s, nil)
	_, submitErr := p.Submit(t.Context(), s)
	for _, err := range []error{previewErr, submitErr} {
		if want, is := errors.AsType[E](err); !is {
			t.Errorf("got %v, want a %T", err, want)
		}
	}
}

func TestSubmissionsThatCouldNeverRunAreRefusedWhole(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		ctx := t.Context()
		if err := errors.Join(<-p.submit(ctx, "open"), <-p.submit(ctx, "ended"), p.cancel(ctx, "ended")); err != nil {
			t.Fatal(err)
		}
		expectRefusal[*engine.DuplicateError](t, p, oneJob("open"))
		expectRefusal[*engine.DuplicateError](t, p, oneJob("ended"))
		waiting := oneJob("waiting")
		waiting.Awaited = []job.ID{"open", "ended"}
		waiting.Jobs[0].Spec.After = waiting.Awaited
		expectRefusal[*engine.HopelessWaitError](t, p, waiting)
		expectRefusal[*engine.TooManyJobsError](t, p, &engine.Submission{Jobs: make([]engine.NewJob, engine.MaxOpenJobs)})
		two := oneJob("narrow")
		two.Jobs = append(two.Jobs, engine.NewJob{ID: "wide", Spec: newSpec()})
		two.Jobs[1].Spec.Cores = 64
		expectRefusal[*engine.PlacementError](t, p, two)
		p.expectJobs("map[ended:cancelled open:waiting]")

		two.Jobs[1].HoldForSite = true
		if warnings, err := p.Submit(ctx, two); err != nil || len(warnings) != 1 {
			t.Errorf("a job that may wait for a site got %q, %v", warnings, err)
		}
	})
}

func (p *peer) cancel(ctx context.Context, id job.ID) error {
	_, err := p.Cancel(ctx, id, scheduling.Cancellation{})
	return err
}

func TestAStallDoesNotPostponeAPledge(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		p.Post(workerUp)
		synctest.Wait()
		p.failWrites(errFull)
		shape := oneJob("r").Jobs[0].Spec.Shape("ada")
		shape.Reservation = "r"
		made := inBackground(func() error {
			return p.Reserve(t.Context(), scheduling.Reservation{Shape: shape, Slots: 1, BeginsIn: time.Hour})
		})
		time.Sleep(10 * time.Minute) // only the bubble's clock passes
		p.failWrites(nil)
		err := <-made
		if in := p.effects.State().Pledge.BeginsIn; err != nil || in > 50*time.Minute || in < 49*time.Minute {
			t.Fatalf("the pledge is stored to begin in %v: %v", in, err)
		}
	})
}
