package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"

	"forage/internal/apiwire"
	"forage/job"
)

// Stream says what a stream to a running task is for. Set one of Command, Attach and Port.
type Stream struct {
	// Command is run inside the task, with Env added to the task's variables, and on a terminal if that is set.
	Command  []string      `json:"command,omitempty"`
	Env      []string      `json:"env,omitempty"`
	Terminal *job.Terminal `json:"terminal,omitempty"`
	// Attach leads to the terminal of a job that has one. Its output is sent from Offset on.
	Attach bool  `json:"attach,omitempty"`
	Offset int64 `json:"offset,omitempty"`
	// Port is one on which the task listens.
	Port uint16 `json:"port,omitempty"`
}

// OpenStream opens a stream to a running task, for its owner alone. It carries the frames that docs/api.md describes, and
// does not end with ctx.
func (c *Client) OpenStream(ctx context.Context, id job.ID, task int, wanted *Stream) (io.ReadWriteCloser, error) {
	if err := apiwire.CheckText(&job.Spec{Command: wanted.Command, Env: wanted.Env}); err != nil {
		return nil, err
	}
	body, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	response, err := c.request(ctx, http.MethodPost, jobPath(id, "/stream"), taskQuery(task), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	stream, isSwitched := response.Body.(io.ReadWriteCloser)
	if !isSwitched {
		return nil, errors.Join(errors.New("the peer has answered "+response.Status+" and opened no stream"), response.Body.Close())
	}
	return stream, nil
}

// AwaitRunning waits until a task runs, even through a restart of the peer. If the task has ended, the answer's Attempt is 0.
func (c *Client) AwaitRunning(ctx context.Context, id job.ID, task int) (RunningAttempt, error) {
	return c.awaitRunning(ctx, id, task, 0)
}

// AwaitTaskEnd waits until a task has its result or is cancelled, even through a restart of the peer.
func (c *Client) AwaitTaskEnd(ctx context.Context, id job.ID, task int) error {
	_, err := c.awaitRunning(ctx, id, task, math.MaxInt32)
	return err
}
