package userfiles

import (
	"errors"
	"io"

	"forage/api"
	"forage/internal/files"
)

// Meter starts to show some work on so many bytes, or on an unknown number if 0. It may be nil.
type Meter func(what string, bytes int64) Progress

// Progress is work that is being shown.
type Progress struct {
	Reach func(bytes int64)
	End   func()
}

func (m Meter) start(what string, bytes int64) Progress {
	if m == nil {
		return Progress{func(int64) {}, func() {}}
	}
	return m(what, bytes)
}

// tally is progress by the bytes that are written to it.
type tally struct {
	Progress
	bytes int64
}

func (t *tally) Write(p []byte) (int, error) {
	t.bytes += int64(len(p))
	t.Reach(t.bytes)
	return len(p), nil
}

// send hands a tree's stream to request.
func send(tree *files.Tree, meter Meter, what string, request func(io.Reader) error) error {
	progress := meter.start(what, tree.Size())
	defer progress.End()
	reader, writer := io.Pipe()
	read := make(chan error, 1)
	go func() {
		_, err := tree.WriteTo(io.MultiWriter(writer, &tally{Progress: progress}))
		writer.CloseWithError(err)
		read <- err
	}()
	err := request(reader)
	reader.Close()
	// Trouble with the user's file also breaks the upload, and is the better explanation.
	if readErr := <-read; readErr != nil && !errors.Is(readErr, io.ErrClosedPipe) {
		return readErr
	}
	return err
}

// download is a stream from the peer that goes on after a break, and after the peer has replaced a damaged copy.
type download struct {
	open     func(api.Position) (*api.Content, error)
	content  *api.Content
	progress Progress
	at       int64 // where the content has been read to
	// It has failed so many times in a row at one offset.
	failedAt int64
	failures int
}

// receive hands a stream to use, which must verify it as package files does.
func receive(open func(api.Position) (*api.Content, error), meter Meter, what string, use func(io.Reader) error) (size int64, err error) {
	d := &download{open: open}
	if d.content, err = open(api.Position{}); err != nil {
		return 0, err
	}
	size = d.content.Size
	d.progress = meter.start(what, size)
	defer d.progress.End()
	if err = use(files.Resuming(d, d.again)); err == nil {
		_, _ = io.CopyN(io.Discard, d.content, 1) // the end comes once the peer has recorded the delivery
	}
	_ = d.content.Close()
	return size, err
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.content.Read(p)
	d.at += int64(n)
	d.progress.Reach(d.at)
	return n, err
}

func (d *download) again(offset int64, cause error) (io.Reader, error) {
	_ = d.content.Close()
	if offset != d.failedAt {
		d.failedAt, d.failures = offset, 0
	}
	if d.failures++; d.failures > 2 {
		return nil, cause
	}
	content, err := d.open(api.Position{Offset: offset, Damaged: d.failures > 1 || errors.Is(cause, files.ErrCorrupt)})
	if err != nil {
		return nil, err
	}
	d.content, d.at = content, offset
	return d, nil
}
