package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"forage/internal/apiwire"
	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/internal/peer/store"
	"forage/job"
)

// logStream sends one attempt's output: from its lender while it runs, then from the stored result.
type logStream struct {
	*server
	target
	w       http.ResponseWriter
	stream  job.Stream
	offset  int64
	follow  bool
	started bool
}

func (s *server) log(w http.ResponseWriter, r *request) (err error) {
	l := &logStream{server: s, w: w, stream: job.Stdout, follow: r.on("follow")}
	switch stream := r.URL.Query().Get("stream"); stream {
	case "", "1":
	case "2":
		l.stream = job.Stderr
	default:
		return refuse(http.StatusBadRequest, "stream must be 1 for standard output or 2 for standard error, and not %.20q", stream)
	}
	if l.target, err = s.readTarget(r); err != nil {
		return err
	}
	offset, err := r.number("offset")
	l.offset = int64(offset)
	for done := false; !done && err == nil; {
		done, err = l.advance(r.Context())
	}
	switch {
	case err == nil || !l.started:
		return err
	case r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // a clean end would pass for the whole log
	default:
		w.Header().Set(apiwire.TrailerError, err.Error())
		return nil
	}
}

// advance sends what there is, until the attempt changes.
func (l *logStream) advance(ctx context.Context) (done bool, err error) {
	changed, stop := l.Watchers.watch(ctx, l.record.Job, l.task)
	defer stop()
	a, more, err := l.findAttempt(ctx, l.target)
	if err != nil || (a == nil && (!more || !l.follow)) {
		return true, err
	}
	if a != nil {
		l.begin(a)
		if a.Outcome != nil {
			err = l.sendStored(a.Outcome.Log(l.stream))
			l.w.Header().Set(apiwire.TrailerRerun, strconv.FormatBool(more))
			return true, err
		}
		if a.Phase >= job.PhaseRunning {
			err = l.sendLive(changed, a)
		}
	}
	if !l.follow && changed.Err() == nil {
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

func (l *logStream) begin(a *store.Attempt) {
	if !l.started {
		l.started, l.number = true, a.ID.Number
		header := l.w.Header()
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Trailer", apiwire.TrailerRerun+", "+apiwire.TrailerError)
		header.Set(apiwire.HeaderAttempt, strconv.Itoa(a.ID.Number))
		header.Set(apiwire.HeaderSite, l.SiteName(a.Lender))
		l.w.WriteHeader(http.StatusOK)
	}
}

func (l *logStream) read(ctx context.Context, a *store.Attempt) (transfer.LogChunk, error) {
	if !l.follow {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	return l.ReadLog(ctx, a.Lender, transfer.LogRequest{Attempt: a.ID, Stream: l.stream, Offset: l.offset, Wait: l.follow})
}

func (l *logStream) sendLive(ctx context.Context, a *store.Attempt) error {
	for {
		chunk, err := l.read(ctx, a)
		if err != nil {
			return fmt.Errorf("cannot read the log at site %s: %w; try again, or use -f to wait for it", l.SiteName(a.Lender), err)
		}
		if _, err := l.w.Write(chunk.Data); err != nil {
			return err
		}
		l.offset += int64(len(chunk.Data))
		_ = http.NewResponseController(l.w).Flush()
		if chunk.Ended || (len(chunk.Data) == 0 && !l.follow) {
			return nil
		}
	}
}

func (l *logStream) sendStored(log job.Log) error {
	if log.CID == "" {
		_, err := l.w.Write(log.Text[min(l.offset, int64(len(log.Text))):])
		return err
	}
	file, err := l.Cache.Open(log.CID)
	if err != nil {
		return err
	}
	defer file.Close()
	text := files.Cat(file, log.CID)
	if _, err = io.CopyN(io.Discard, text, l.offset); err == nil {
		_, err = io.Copy(l.w, text)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
