package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"forage/job"
)

// OnlyTask stands for the task of a job that has just one.
const OnlyTask = -1

// Listing is a folder of a running task.
type Listing struct {
	// Entries are in order of name. A large folder has more entries than are listed, and Total counts them all.
	Entries []Entry `json:"entries"`
	Total   int64   `json:"total"`
}

// Entry is one file, folder or link in a Listing.
type Entry struct {
	Name string `json:"name"`
	// Kind is file, folder, link or other.
	Kind       string    `json:"kind"`
	Size       int64     `json:"size_bytes"`
	ModifiedAt time.Time `json:"modified_at"`
}

// RunningAttempt names a running attempt. Attempt is 0 if the task has ended.
type RunningAttempt struct {
	Task    int    `json:"task"`
	Attempt int    `json:"attempt"`
	Site    string `json:"site"`
}

// taskQuery names a task, and adds pairs of a name and a value.
func taskQuery(task int, pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	if task != OnlyTask {
		query.Set("task", strconv.Itoa(task))
	}
	return query
}

// ListFiles lists a folder below a running task's directory. An empty path means that directory itself.
func (c *Client) ListFiles(ctx context.Context, id job.ID, task int, path string) (Listing, error) {
	return get[Listing](ctx, c, jobPath(id, "/files"), taskQuery(task, "path", path))
}

// ReadFile copies a file of a running task to w.
func (c *Client) ReadFile(ctx context.Context, id job.ID, task int, path string, w io.Writer) error {
	response, err := c.request(ctx, http.MethodGet, jobPath(id, "/file"), taskQuery(task, "path", path), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	n, err := io.Copy(w, response.Body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("only %d of the file's %d bytes came, since it has shrunk, "+
			"or its task has ended or is out of reach; try again", n, response.ContentLength)
	}
	return err
}

// Signal sends a signal, like "USR1", to all processes of a running task.
func (c *Client) Signal(ctx context.Context, id job.ID, task int, signal string) (RunningAttempt, error) {
	return call[RunningAttempt](ctx, c, http.MethodPost, jobPath(id, "/signal"), taskQuery(task, "signal", signal), nil)
}

// SignalSome is like Signal, for some of the task's processes.
func (c *Client) SignalSome(ctx context.Context, id job.ID, task int, signal string, to job.Recipients) (RunningAttempt, error) {
	query := taskQuery(task, "signal", signal, "to", string(to))
	return call[RunningAttempt](ctx, c, http.MethodPost, jobPath(id, "/signal"), query, nil)
}
