package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/internal/peer/store"
	"forage/job"
)

// LogSink takes the output of one attempt.
type LogSink interface {
	// Begin comes once, before any Write. It does not come at all if the task has had no such attempt.
	Begin(attempt int, site string)
	io.Writer
	// Flush comes when no more is to be had for the moment.
	Flush()
	// End comes after the last Write, if the attempt has ended. It says whether the task runs again.
	End(runsAgain bool)
}

// LogRequest says which part of an attempt's output is wanted, and where it goes.
type LogRequest struct {
	Stream job.Stream
	Offset int64
	// Follow waits for the attempt to be made, and then for its output until it ends.
	Follow bool
	To     LogSink
}

// logReader sends one attempt's output: from its lender while the attempt runs, and afterwards from the stored result.
type logReader struct {
	tasks *Tasks
	target
	LogRequest
	begun bool
}

// Log sends the output of an attempt.
func (ts *Tasks) Log(ctx context.Context, c Caller, name AttemptName, wanted LogRequest) error {
	t, err := ts.findTarget(ctx, c, name)
	reader := &logReader{tasks: ts, target: t, LogRequest: wanted}
	for done := false; !done && err == nil; {
		done, err = reader.advance(ctx)
	}
	return err
}

// advance sends what there is, until the attempt's record changes.
func (l *logReader) advance(ctx context.Context) (done bool, err error) {
	changed, stop := l.tasks.watchers.watch(ctx, l.job.Job, l.task)
	defer stop()
	a, more, err := l.tasks.findAttempt(ctx, l.target)
	if err != nil || (a == nil && (!more || !l.Follow)) {
		return true, err
	}
	if a != nil {
		l.begin(a)
		if a.Outcome != nil {
			err = l.sendStored(a.Outcome.Log(l.Stream))
			l.To.End(more)
			return true, err
		}
		if a.Phase >= job.PhaseRunning {
			err = l.sendLive(changed, a)
		}
	}
	if !l.Follow && changed.Err() == nil {
		return true, err
	}
	var retry <-chan time.Time
	if err != nil {
		retry = time.After(time.Second)
	}
	select {
	case <-changed.Done():
	case <-retry:
	}
	return false, ctx.Err()
}

// begin fixes the attempt, so that the output of a later one never follows in the same stream.
func (l *logReader) begin(a *store.Attempt) {
	if !l.begun {
		l.begun, l.number = true, a.ID.Number
		l.To.Begin(a.ID.Number, l.tasks.federation.Name(a.Lender))
	}
}

func (l *logReader) sendLive(ctx context.Context, a *store.Attempt) error {
	for {
		chunk, err := l.readChunk(ctx, a)
		if err != nil {
			site := l.tasks.federation.Name(a.Lender)
			return fmt.Errorf("cannot read the log at site %s: %w; try again, or use -f to wait for it", site, err)
		}
		if _, err := l.To.Write(chunk.Data); err != nil {
			return err
		}
		l.Offset += int64(len(chunk.Data))
		l.To.Flush()
		if chunk.Ended || (len(chunk.Data) == 0 && !l.Follow) {
			return nil
		}
	}
}

func (l *logReader) readChunk(ctx context.Context, a *store.Attempt) (transfer.LogChunk, error) {
	if !l.Follow {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	return l.tasks.running.ReadLog(ctx, a.Lender,
		transfer.LogRequest{Attempt: a.ID, Stream: l.Stream, Offset: l.Offset, Wait: l.Follow})
}

func (l *logReader) sendStored(log job.Log) error {
	if log.CID == "" {
		_, err := l.To.Write(log.Text[min(l.Offset, int64(len(log.Text))):])
		return err
	}
	file, err := l.tasks.cache.Open(log.CID)
	if err != nil {
		return err
	}
	defer file.Close()
	text := files.Cat(file, log.CID)
	if _, err = io.CopyN(io.Discard, text, l.Offset); err == nil {
		_, err = io.Copy(l.To, text)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
