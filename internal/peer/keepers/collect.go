package keepers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"forage/api"
	"forage/identity"
	"forage/internal/client/userfiles"
	"forage/internal/peer/delivery"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
)

// collectIfChanged collects a job unless it is as it was the last time, and reports whether it did.
func (k *Keepers) collectIfChanged(ctx context.Context, j *store.SentJob) (bool, error) {
	v := k.Visit(j.Keeper, j.Owner)
	done, err := v.takeTurn(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	counts := api.TaskCounts{Succeeded: j.Seen.Tasks.Succeeded, Failed: j.Seen.Tasks.Failed, Cancelled: j.Seen.Tasks.Cancelled}
	if counts == v.collectedAt[j.Seq] && !j.Seen.State.Ended() {
		return false, nil
	}
	if err := k.collect(ctx, v, j); err != nil {
		return false, err
	}
	v.collectedAt[j.Seq] = counts
	if j.Seen.State.Ended() {
		delete(v.collectedAt, j.Seq)
	}
	return true, nil
}

func (v *Visitor) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case v.collecting <- struct{}{}:
		return func() { <-v.collecting }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Collect writes all results that a job or its steps have so far, and have not been written yet.
func (k *Keepers) Collect(ctx context.Context, j *store.SentJob) error {
	v := k.Visit(j.Keeper, j.Owner)
	done, err := v.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	return k.collect(ctx, v, j)
}

// collection is one pass over one job's attempts.
type collection struct {
	*Keepers
	visitor *Visitor
	job     *store.SentJob
	spec    job.Spec
	// written has the attempts that earlier passes have dealt with.
	written map[job.AttemptID]bool
	// writer is nil for a job whose results wait for `forage fetch`.
	writer *delivery.Writer
	bundle api.Bundle
}

func (k *Keepers) collect(ctx context.Context, v *Visitor, j *store.SentJob) (err error) {
	c := &collection{Keepers: k, visitor: v, job: j}
	if c.spec, err = k.Store.SentSpec(ctx, j.ID); err != nil {
		return err
	} else if c.written, err = k.Store.CollectedResults(ctx, j); err != nil {
		return err
	}
	if (c.spec.Folder != "" || c.spec.WritesToMounts()) && k.Deliveries.ActsAs(ctx, j.Owner) == nil {
		c.writer = k.Deliveries.WriterFor(j.Owner)
		defer c.writer.Close()
	}
	var state api.Job // as it was before the first page, so that no result can come after the pass and before the end
	for from := 0; ; {
		details, err := c.page(ctx, from)
		if err != nil {
			return err
		} else if from == 0 {
			state = details.Job
		}
		if details.NextTask == nil || *details.NextTask <= from || *details.NextTask > c.spec.Array.Index(c.spec.Array.Count()-1) {
			break
		}
		from = *details.NextTask
	}
	if err := k.see(j, &state); err != nil || !state.State.Ended() || state.Returning > 0 {
		return err
	}
	return k.Store.FinishSent(j.ID)
}

// page deals with one page of attempts, and with a workflow's steps.
func (c *collection) page(ctx context.Context, from int) (api.Details, error) {
	asking, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	details, err := c.visitor.Brief(asking, c.job.ID, from)
	if err != nil {
		return details, err
	}
	for i := range details.Steps {
		step, err := c.Store.Sent(ctx, details.Steps[i].ID)
		if err == nil && step.Workflow == c.job.ID && !step.Collected && details.Steps[i].State.Ended() {
			err = c.collect(ctx, c.visitor, &step)
		}
		if err != nil && !errors.Is(err, store.ErrNoJob) {
			return details, err
		}
	}
	return details, c.writeAll(ctx, details.Attempts)
}

// writeAll stores its progress even if it is cut short, and only then lets the keeper forget the outputs.
func (c *collection) writeAll(ctx context.Context, attempts []api.Attempt) (err error) {
	var done []job.AttemptID
	var fetched []int
	var warning string
	var ran []engine.Event
	for i := 0; i < len(attempts) && err == nil; i++ {
		a := &attempts[i]
		id := job.AttemptID{Task: a.Task, Number: a.Number}
		_, isTask := c.spec.Array.Position(a.Task)
		if !isTask || c.written[id] || !a.Final && (!a.Salvaged || a.Phase != job.PhaseEnded.String()) {
			continue
		}
		var receipt userfiles.Receipt
		if receipt, err = c.write(ctx, a); err != nil {
			break
		}
		if receipt.Error != "" {
			receipt.Warnings = []string{fmt.Sprintf(
				"the results could not be written: %s; they are kept, and `forage fetch %s` writes them", receipt.Error, c.job.ID)}
		} else if c.writer != nil && c.spec.Folder != "" && !a.Left {
			fetched = append(fetched, a.Task)
		}
		warning, done, c.written[id] = cmp.Or(append([]string{warning}, receipt.Warnings...)...), append(done, id), true
		if charge := chargeFor(c.job, &c.spec, a, time.Now()); charge.Took > 0 {
			ran = append(ran, charge)
		}
	}
	if len(done) == 0 {
		return err
	} else if stored := c.Store.AddCollected(c.job, done, warning); stored != nil {
		return stored
	}
	for _, event := range ran {
		c.Post(event)
	}
	for tasks := range slices.Chunk(fetched, pageSize) {
		err = cmp.Or(err, c.visitor.MarkFetched(ctx, c.job.ID, tasks))
	}
	return err
}

// write returns an error if a result could not be had just now, and a receipt otherwise.
func (c *collection) write(ctx context.Context, a *api.Attempt) (userfiles.Receipt, error) {
	returned := userfiles.Returned{Task: a.Task, Site: identity.Site{Name: a.Site}, Changes: a.Changes, BoundAt: a.BoundAt}
	if c.spec.Folder != "" && !a.Left {
		returned.Outputs = a.Outputs
	}
	parcel := userfiles.NewDelivery(c.job.ID, &c.spec, c.job.SubmittedAt, returned)
	if c.writer == nil || len(parcel.Files()) == 0 {
		return userfiles.Receipt{}, nil
	}
	var sources []*source
	var streams []io.Reader
	for _, cid := range parcel.Files() {
		stream, err := c.open(ctx, a.Task, cid)
		if refusal, refused := errors.AsType[*api.Error](err); refused && !errors.Is(err, api.ErrUnreachable) {
			return userfiles.Receipt{Error: refusal.Message}, nil
		} else if err != nil {
			return userfiles.Receipt{}, err
		}
		defer stream.Close()
		sources = append(sources, &source{Reader: stream})
		streams = append(streams, sources[len(sources)-1])
	}
	receipt, err := c.writer.Write(parcel, io.MultiReader(streams...))
	if err != nil {
		receipt.Error = err.Error()
	}
	for _, s := range sources {
		if s.broken != nil {
			return receipt, s.broken
		}
	}
	return receipt, ctx.Err()
}

// open takes small results from a bundle, which saves a round trip for each.
func (c *collection) open(ctx context.Context, task int, cid string) (_ io.ReadCloser, err error) {
	if task >= c.bundle.NextTask {
		if c.bundle, err = c.visitor.Bundle(ctx, c.job.ID, task); err != nil {
			return nil, err
		}
	}
	if stream, isBundled := c.bundle.Streams[cid]; isBundled {
		return io.NopCloser(bytes.NewReader(stream)), nil
	}
	return c.visitor.Content(ctx, cid, api.Position{})
}

// source tells a connection that has broken, which is worth another try, from a folder that cannot be written.
type source struct {
	io.Reader
	broken error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.broken = err
	}
	return n, err
}
