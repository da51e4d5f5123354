package userfiles

import (
	"errors"
	"io"

	"forage/api"
	"forage/internal/files"
)

// Meter starts to show the progress of some work. bytes is the work's size, or 0 if that is unknown. A nil Meter
// shows nothing.
type Meter func(what string, bytes int64) Progress

// Progress is a display that a Meter has started. Reach reports the bytes that are done, and End removes the display.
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

// countingWriter discards what is written to it, and reports the total as progress.
type countingWriter struct {
	Progress
	bytes int64
}

func (t *countingWriter) Write(p []byte) (int, error) {
	t.bytes += int64(len(p))
	t.Reach(t.bytes)
	return len(p), nil
}

// send calls request with a reader of the tree's stream, and shows the progress.
func send(tree *files.Tree, meter Meter, what string, request func(io.Reader) error) error {
	progress := meter.start(what, tree.Size())
	defer progress.End()
	reader, writer := io.Pipe()
	read := make(chan error, 1)
	go func() {
		_, err := tree.WriteTo(io.MultiWriter(writer, &countingWriter{Progress: progress}))
		writer.CloseWithError(err)
		read <- err
	}()
	err := request(reader)
	reader.Close()
	// An error in reading the user's file also breaks the upload, and explains the failure better.
	if readErr := <-read; readErr != nil && !errors.Is(readErr, io.ErrClosedPipe) {
		return readErr
	}
	return err
}

// streamOpener opens a stream at the peer.
type streamOpener func(api.Position) (*api.Content, error)

// download is a stream from the peer that can be reopened at an offset. So it survives a broken connection, and a
// damaged copy that the peer then replaces.
type download struct {
	open     streamOpener
	content  *api.Content
	progress Progress
	// at is the offset up to which the content has been read.
	at int64
	// failures counts the failures in a row at the offset failedAt.
	failedAt int64
	failures int
}

// receive opens a stream and calls use with it. use must verify the stream, as package files does. receive returns
// the stream's size.
func receive(open streamOpener, meter Meter, what string, use func(io.Reader) error) (size int64, err error) {
	d := &download{open: open}
	if d.content, err = open(api.Position{}); err != nil {
		return 0, err
	}
	size = d.content.Size
	d.progress = meter.start(what, size)
	defer d.progress.End()
	if err = use(files.Resuming(d, d.reopen)); err == nil {
		// The peer ends the stream only after it has recorded the delivery, so this waits for that.
		_, _ = io.CopyN(io.Discard, d.content, 1)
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

// reopen resumes the stream at an offset. After corrupt data, or a second failure there, it tells the peer that its
// copy may be damaged. It gives up at the third failure.
func (d *download) reopen(offset int64, cause error) (io.Reader, error) {
	_ = d.content.Close()
	if offset != d.failedAt {
		d.failedAt, d.failures = offset, 0
	}
	d.failures++
	if d.failures > 2 {
		return nil, cause
	}
	content, err := d.open(api.Position{Offset: offset, Damaged: d.failures > 1 || errors.Is(cause, files.ErrCorrupt)})
	if err != nil {
		return nil, err
	}
	d.content, d.at = content, offset
	return d, nil
}
