package api

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"forage/internal/apiwire"
	"forage/job"
)

// LogRequest names one output stream of one task.
type LogRequest struct {
	Job    job.ID
	Task   int
	Stream job.Stream // job.Stdout unless set
	// Follow waits for the task to start and goes on until it has its result, through reruns and
	// restarts of the peer.
	Follow bool
	// OnRerun, if set, is called when a followed log begins again with another attempt.
	OnRerun func(attempt int, site string)
}

// Log copies a task's output to w, from whichever site runs it.
func (c *Client) Log(ctx context.Context, request LogRequest, w io.Writer) error {
	reader := &logReader{client: c, LogRequest: request, to: w}
	if !request.Follow {
		_, err := reader.copy(ctx)
		return err
	}
	for rerun := true; rerun; {
		if err := c.persist(ctx, func() (err error) {
			rerun, err = reader.copy(ctx)
			return err
		}); err != nil {
			return err
		}
		reader.attempt, reader.offset, reader.announce = reader.attempt+1, 0, request.OnRerun != nil
	}
	return nil
}

// logReader remembers how far a log has come, so that it resumes without a gap or a repeat.
type logReader struct {
	LogRequest
	client   *Client
	to       io.Writer
	attempt  int // 0 asks for the latest
	offset   int64
	announce bool
	writeErr error
}

func (r *logReader) copy(ctx context.Context) (rerun bool, err error) {
	response, err := r.client.request(ctx, http.MethodGet, jobPath(r.Job, "/log"), url.Values{
		"task": {strconv.Itoa(r.Task)}, "stream": {strconv.Itoa(int(cmp.Or(r.Stream, job.Stdout)))},
		"attempt": {strconv.Itoa(r.attempt)},
		"offset":  {strconv.FormatInt(r.offset, 10)}, "follow": {strconv.FormatBool(r.Follow)},
	}, nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	r.attempt, _ = strconv.Atoi(response.Header.Get(apiwire.HeaderAttempt))
	if r.announce && r.attempt > 0 {
		r.announce = false
		r.OnRerun(r.attempt, response.Header.Get(apiwire.HeaderSite))
	}
	if _, err := io.Copy(r, response.Body); r.writeErr != nil {
		return false, r.writeErr
	} else if err != nil {
		return false, broken(ctx, err)
	}
	if message := response.Trailer.Get(apiwire.TrailerError); message != "" {
		return false, &Error{Status: http.StatusBadGateway, Message: message}
	}
	return response.Trailer.Get(apiwire.TrailerRerun) == "true", nil
}

func (r *logReader) Write(p []byte) (n int, err error) {
	n, r.writeErr = r.to.Write(p)
	r.offset += int64(n)
	return n, r.writeErr
}
