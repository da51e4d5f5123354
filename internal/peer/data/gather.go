package data

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// maxGathering bounds the outputs that are read and joined at one time. The end of one step can set thousands of jobs free.
const maxGathering = 4

// poster is the engine, and joiner is the cache. They are interfaces so that a test can fill the disk and hear the answer.
type (
	poster interface{ Post(engine.Event) }
	joiner interface {
		Join(names, cids []string) (job.File, error)
	}
)

// gatherer turns the outputs of the jobs that a job has awaited into that job's inputs.
type gatherer struct {
	work   *background
	engine poster
	store  *store.Store
	cache  joiner
	log    *slog.Logger
	// turns has a value for each input that is being put together.
	turns   chan struct{}
	backoff clock.Backoff
}

func newGatherer(work *background, e poster, records *store.Store, cache joiner, log *slog.Logger) *gatherer {
	return &gatherer{
		work: work, engine: e, store: records, cache: cache, log: log,
		turns: make(chan struct{}, maxGathering), backoff: clock.Backoff{First: time.Second, Max: 30 * time.Second},
	}
}

// siteFault is a fault of this site that may go away, such as a full disk. The job is not to blame for it.
type siteFault struct{ error }

func (f siteFault) Unwrap() error { return f.error }

// Gather implements engine.Files. Only a fault in the job itself fails the job. After a fault of the site it tries
// again, until the job ends or the peer stops. A peer that starts anew is asked to gather the job again.
func (g *gatherer) Gather(j *scheduling.Job) {
	ctx, backoff := g.work.ctx, g.backoff
	g.work.Go(func() {
		for warned := false; ; warned = true {
			inputs, err := g.try(j)
			if ctx.Err() != nil {
				return
			}
			if _, temporary := errors.AsType[siteFault](err); !temporary {
				gathered := engine.Gathered{Job: j.ID, Inputs: inputs}
				if err != nil {
					gathered.Problem = err.Error()
				}
				g.engine.Post(gathered)
				return
			}
			if !warned {
				g.log.Warn("a job waits until its inputs can be put together", "job", j.ID, "error", err)
			}
			if !backoff.Sleep(ctx) || g.hasEnded(j.ID) {
				return
			}
		}
	})
}

func (g *gatherer) hasEnded(id job.ID) bool {
	record, err := g.store.Job(g.work.ctx, id)
	return errors.Is(err, store.ErrNoJob) || err == nil && record.State.Ended()
}

// try returns all of a job's inputs.
func (g *gatherer) try(j *scheduling.Job) ([]job.Input, error) {
	spec := j.Spec
	spec.Inputs = nil
	for _, input := range j.Spec.Inputs {
		if !input.Pending() {
			spec.Inputs = append(spec.Inputs, input)
			continue
		}
		found, err := g.resolve(input, spec.Array)
		switch {
		case errors.Is(err, store.ErrNoJob):
			return nil, fmt.Errorf("job %s has been removed, with its outputs", input.From)
		case err != nil:
			return nil, fmt.Errorf("the outputs of job %s: %w", input.From, err)
		case len(found) == 0:
			// The job had no outputs. The input stays, since it also records that the job was awaited.
			found = []job.Input{input}
		}
		spec.Inputs = append(spec.Inputs, found...)
	}
	// The first release accepted any dialect, and a job that it has stored must still run.
	spec.Dialect = ""
	// The full check builds every task of a table, which can take minutes. So it runs here, and not on the engine's loop.
	return spec.Inputs, spec.Validate()
}

// resolve returns the inputs that stand for the outputs of one awaited job.
func (g *gatherer) resolve(input job.Input, array job.Array) ([]job.Input, error) {
	g.turns <- struct{}{}
	defer func() { <-g.turns }()
	outputs, fromArray, err := g.readOutputs(input.From)
	if errors.Is(err, store.ErrNoJob) {
		return nil, err
	} else if err != nil {
		return nil, siteFault{err}
	}
	ready, toJoin, err := scheduling.ArrangeOutputs(input, array, fromArray, outputs)
	if err != nil || len(toJoin) == 0 {
		return ready, err
	}
	names, cids := make([]string, len(toJoin)), make([]string, len(toJoin))
	for i, part := range toJoin {
		names[i], cids[i] = part.Path, part.CID
	}
	joined, err := g.cache.Join(names, cids)
	if isDiskFault(err) {
		return nil, siteFault{err}
	}
	return append(ready, job.Input{Path: input.Path, From: input.From, CID: joined.CID, Size: joined.Size}), err
}

// isDiskFault tells a cache that is full or failing from outputs that clash, are damaged or are gone for good.
func isDiskFault(err error) bool {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	return errors.Is(err, files.ErrFull) || fromSystem && !errors.Is(err, files.ErrMissing) && !errors.Is(err, fs.ErrNotExist)
}

func (g *gatherer) readOutputs(id job.ID) (outputs []scheduling.TaskOutputs, isArray bool, err error) {
	ctx := g.work.ctx
	record, err := g.store.Job(ctx, id)
	if err != nil {
		return nil, false, err
	}
	spec, err := g.store.Brief(ctx, &record)
	if err != nil {
		return nil, false, err
	}
	stored, err := g.store.Outputs(ctx, &record)
	for _, one := range stored {
		outputs = append(outputs, scheduling.TaskOutputs(one))
	}
	return outputs, len(spec.Array) > 0, err
}
