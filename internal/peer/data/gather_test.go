package data

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// gathering is a gatherer on a real store and cache.
type gathering struct {
	*gatherer
	t        *testing.T
	cache    *files.Cache
	diskFull atomic.Bool
	answers  chan engine.Event
	// warnings gets a value for each line of the log.
	warnings chan struct{}
}

func (g *gathering) Post(event engine.Event) { g.answers <- event }

func (g *gathering) Write(line []byte) (int, error) {
	g.warnings <- struct{}{}
	return len(line), nil
}

func (g *gathering) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func newGathering(t *testing.T) *gathering {
	g := &gathering{t: t, answers: make(chan engine.Event, 1), warnings: make(chan struct{}, 1)}
	records, err := store.Create(filepath.Join(t.TempDir(), "store"))
	g.check(err)
	g.cache, err = files.OpenCache(t.TempDir())
	g.check(err)
	work := &background{ctx: t.Context()}
	t.Cleanup(func() {
		work.Wait()
		_ = records.Close()
	})
	g.gatherer = newGatherer(work, g, records, g, slog.New(slog.NewTextHandler(g, nil)))
	g.backoff = clock.Backoff{First: time.Millisecond, Max: time.Millisecond}
	return g
}

// after stores an array that has succeeded with one text of output for each task, and a job that reads those outputs.
func (g *gathering) after(layout job.Layout, texts ...string) *scheduling.Job {
	array := job.Array{{First: 1, Last: len(texts), Step: 1}}
	first := &scheduling.Job{ID: "first", Seq: 1, Spec: job.Spec{Array: array}}
	second := &scheduling.Job{ID: "second", Seq: 2, Spec: job.Spec{
		Command: []string{"true"}, Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Minute},
		Inputs: []job.Input{{Path: "in", From: "first", Layout: layout}},
	}}
	changes := &scheduling.Changes{
		Jobs:    []*scheduling.Job{first, second},
		Tallies: []scheduling.Tally{{Job: "first", State: job.Succeeded}, {Job: "second", State: job.Waiting}},
	}
	for i, text := range texts {
		tree, err := files.ScanBytes(context.Background(), strings.NewReader(text), int64(len(text)))
		g.check(err)
		var car bytes.Buffer
		_, err = tree.WriteTo(&car)
		g.check(err)
		g.check(g.cache.Put(tree.CID(), &car))
		outcome := &job.Outcome{Cause: job.CauseJob, Outputs: tree.CID(), OutputBytes: tree.Size()}
		changes.Attempts = append(changes.Attempts, scheduling.Attempt{
			ID: job.AttemptID{Job: "first", Task: i + 1, Number: 1}, Phase: job.PhaseEnded, Final: true, Outcome: outcome,
		})
	}
	g.check(g.store.Commit(changes, time.Now()))
	return second
}

// Join fails as the cache does on a full disk, while the test says that the disk is full.
func (g *gathering) Join(names, cids []string) (job.File, error) {
	if g.diskFull.Load() {
		return job.File{}, fmt.Errorf("%w: %w", files.ErrFull, syscall.ENOSPC)
	}
	return g.cache.Join(names, cids)
}

func (g *gathering) awaitWarning() {
	select {
	case <-g.warnings:
	case answer := <-g.answers:
		g.t.Fatalf("with a full disk the answer is %+v", answer)
	}
}

func TestAFullDiskDelaysAJobAndDoesNotFailIt(t *testing.T) {
	g := newGathering(t)
	j := g.after(job.ByIndex, "one", "two")
	j.Spec.Dialect = "lsf" // Only the first release accepted this, and it is no reason to fail the job.
	g.diskFull.Store(true)
	g.Gather(j)
	g.awaitWarning()
	g.diskFull.Store(false)
	if got := (<-g.answers).(engine.Gathered); got.Problem != "" || len(got.Inputs) != 1 || !g.cache.Has(got.Inputs[0].CID) {
		t.Errorf("the answer is %+v", got)
	}
}

func TestTheTriesEndWithTheJob(t *testing.T) {
	g := newGathering(t)
	j := g.after(job.ByIndex, "one", "two")
	g.diskFull.Store(true)
	g.Gather(j)
	g.awaitWarning()
	g.check(g.store.Commit(&scheduling.Changes{Tallies: []scheduling.Tally{{Job: j.ID, State: job.Cancelled}}}, time.Now()))
	g.work.Wait()
	if len(g.answers) > 0 {
		t.Errorf("a cancelled job got the answer %+v", <-g.answers)
	}
}

func TestAFaultOfTheJobItselfFailsIt(t *testing.T) {
	for want, spoil := range map[string]func(*job.Spec){
		"has been removed": func(s *job.Spec) { s.Inputs[0].From = "removed" },
		"give both the same array": func(s *job.Spec) {
			s.Inputs[0].Layout, s.Array = job.SameTask, job.Array{{First: 3, Last: 3, Step: 1}}
		},
		"two different files":    func(s *job.Spec) { s.Inputs[0].Layout = job.Flat },
		"the job has no command": func(s *job.Spec) { s.Command = nil },
	} {
		g := newGathering(t)
		j := g.after(job.ByIndex, "one", "two")
		spoil(&j.Spec)
		g.Gather(j)
		if got := (<-g.answers).(engine.Gathered); !strings.Contains(got.Problem, want) {
			t.Errorf("want %q, got %+v", want, got)
		}
	}
}
