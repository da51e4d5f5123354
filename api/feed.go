package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"forage/internal/apiwire"
	"forage/internal/clock"
	"forage/job"
)

const (
	readBytes, partBytes = 64 << 10, 1 << 20
	// keptBytes is the most input that can be sent again to a task that runs again.
	keptBytes = 32 << 20
)

// Feed makes r the standard input of a job. The job must have Fed set, and only one task. Feed reads only a little
// ahead of the task, and returns when the task has ended. A read of r that is under way by then is abandoned.
func (c *Client) Feed(ctx context.Context, id job.ID, r io.Reader) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	in := readAhead(ctx, r)
	running, err := c.awaitRunning(ctx, id, OnlyTask, 0)
	for err == nil && running.Attempt > 0 {
		feeding, stop := context.WithCancel(ctx)
		attempt, done := running.Attempt, make(chan struct{})
		go func() {
			defer close(done)
			if err := c.feed(feeding, id, attempt, in); err != nil && feeding.Err() == nil {
				fail(err)
			}
		}()
		running, err = c.awaitRunning(ctx, id, OnlyTask, attempt)
		stop()
		<-done
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *Client) awaitRunning(ctx context.Context, id job.ID, task, after int) (running RunningAttempt, err error) {
	quiet := &Client{http: c.http} // whoever follows the job's log says that the peer is away
	err = quiet.persist(ctx, func() error {
		running, err = get[RunningAttempt](ctx, c, jobPath(id, "/running"), taskQuery(task, "after", strconv.Itoa(after)))
		return err
	})
	return running, err
}

// feed sends the input to one attempt. It waits for a peer or a lender that is away, since the attempt may still be running.
func (c *Client) feed(ctx context.Context, id job.ID, attempt int, in *input) error {
	for offset := int64(0); ; {
		data, end, err := in.from(ctx, offset)
		if err != nil {
			return err
		}
		query := url.Values{
			"attempt": {strconv.Itoa(attempt)}, "offset": {strconv.FormatInt(offset, 10)},
			"end": {strconv.FormatBool(end)},
		}
		fed, err := call[apiwire.Fed](ctx, c, http.MethodPost, jobPath(id, "/stdin"), query, bytes.NewReader(data))
		refusal, refused := errors.AsType[*Error](err)
		switch {
		case err == nil && !fed.Closed:
			offset = fed.Taken
		case err == nil:
			return nil
		case errors.Is(err, ErrUnreachable),
			refused && (refusal.Status == http.StatusBadGateway || refusal.Status == http.StatusConflict):
			if !clock.Sleep(ctx, 200*time.Millisecond) {
				return ctx.Err()
			}
		default:
			return err
		}
	}
}

// input is what has been read of a stream, from the offset base on.
type input struct {
	parts chan []byte
	err   error // set before parts is closed

	kept  []byte
	base  int64
	ended bool
}

func readAhead(ctx context.Context, r io.Reader) *input {
	in := &input{parts: make(chan []byte, partBytes/readBytes)}
	go func() {
		defer close(in.parts)
		for buffer := make([]byte, readBytes); in.err == nil; {
			var n int
			n, in.err = r.Read(buffer)
			select {
			case in.parts <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				in.err = ctx.Err()
			}
		}
	}()
	return in
}

// from waits until there is something to send after offset, and reports whether the stream ends with it.
func (in *input) from(ctx context.Context, offset int64) (data []byte, end bool, err error) {
	if offset < in.base {
		return nil, false, fmt.Errorf("the task has begun again after taking over %s of input, "+
			"which cannot be sent twice; give it that as a file, with --input",
			job.FormatBytes(keptBytes))
	}
	if in.base > 0 || offset > keptBytes {
		in.kept, in.base = in.kept[offset-in.base:], offset
	}
	unsent := func() []byte { return in.kept[offset-in.base:] }
	for !in.ended && (len(unsent()) == 0 || len(in.parts) > 0 && len(unsent()) < partBytes) {
		select {
		case part, more := <-in.parts:
			in.kept, in.ended = append(in.kept, part...), !more
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
	}
	if in.ended && !errors.Is(in.err, io.EOF) {
		return nil, false, fmt.Errorf("read the task's input: %w", in.err)
	}
	return unsent()[:min(len(unsent()), partBytes)], in.ended && len(unsent()) <= partBytes, nil
}
