package userfiles

import (
	"bytes"
	"context"
	"io"

	"forage/api"
	"forage/job"
)

// bundles brings the small results of one page of an array's tasks many at a time.
type bundles struct {
	client *api.Client
	job    job.ID
	// wanted is false for a job of one task, and once the peer has failed to give a bundle, as an older one does.
	wanted  bool
	current api.Bundle
	// written are the tasks whose outputs are now where the user wants them, without the peer having seen that.
	written []int
}

// opener returns the way to a stream of a task. What its bundle lacks, or has damaged, is opened by itself.
func (b *bundles) opener(ctx context.Context, task int, cid string, alone streamOpener) streamOpener {
	if b.wanted && task >= b.current.NextTask {
		var err error
		b.current, err = b.client.Bundle(ctx, b.job, task)
		b.wanted = err == nil
	}
	stream := b.current.Streams[cid]
	return func(from api.Position) (*api.Content, error) {
		if stream == nil || from != (api.Position{}) {
			return alone(from)
		}
		return &api.Content{ReadCloser: io.NopCloser(bytes.NewReader(stream)), CID: cid, Size: int64(len(stream))}, nil
	}
}

// noteWritten hears that a task's outputs have been written. The peer has marked those that it sent by themselves.
func (b *bundles) noteWritten(attempt *api.Attempt) {
	if b.current.Streams[attempt.Outputs] != nil {
		b.written = append(b.written, attempt.Task)
	}
}

// mark tells the peer what has been written.
func (b *bundles) mark(ctx context.Context) {
	if len(b.written) > 0 {
		_ = b.client.MarkFetched(ctx, b.job, b.written) // without the marks, the owner is at worst warned for nothing
	}
}
