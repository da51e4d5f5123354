package streams

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"forage/internal/clock"
	"forage/job"
)

// Kind says what a frame holds. An end ignores a kind that it does not know.
type Kind byte

// A frame is a byte for its kind, three for its length, and then that many.
const (
	// Data is a port's bytes, or a command's standard input or output.
	Data Kind = iota + 1
	// Errors is a command's standard error.
	Errors
	// End says that its sender has no more Data.
	End
	// Resize has a terminal's rows and columns, in two bytes each.
	Resize
	// Exit has a command's exit code in one byte, and is the last frame.
	Exit
	// Beat shows that the task's end is still there.
	Beat
	// Reset says that the program at its sender's end has reset a port's connection, so the stream itself is not to blame.
	Reset
)

const (
	headerBytes, maxFrameBytes = 4, 64 << 10
	beatPeriod                 = 5 * time.Second
	// maxSilence is how long the owner's end waits for any frame before it gives up.
	maxSilence = 12 * beatPeriod
)

// ErrSilent ends a stream on which not even a Beat has come.
var ErrSilent = errors.New("nothing has come from the task for a minute")

// Conn is one end of an open stream. One goroutine at a time may receive, and any may send.
type Conn struct {
	// OnBreak, if set, is called when CarryPort loses the stream, before the program at this end can notice.
	OnBreak func()

	conn    io.ReadWriteCloser
	frames  *bufio.Reader
	payload []byte
	// silence is set at the owner's end, and isSilent once it has fired.
	silence  *time.Timer
	isSilent atomic.Bool

	sending  sync.Mutex
	hasEnded bool // End or Exit has been sent
}

// NewConn speaks in frames on a connection whose stream is open.
func NewConn(conn io.ReadWriteCloser) *Conn {
	return &Conn{conn: conn, frames: bufio.NewReader(conn), payload: make([]byte, maxFrameBytes)}
}

// Close ends the stream in both directions.
func (c *Conn) Close() error { return c.conn.Close() }

// KeepBeating sends a Beat from time to time, until ctx ends. That lets both ends notice a broken stream, even while
// neither reads. It calls broken if one cannot be sent.
func (c *Conn) KeepBeating(ctx context.Context, broken func()) {
	for clock.Sleep(ctx, beatPeriod) {
		if c.Send(Beat, nil) != nil {
			broken()
			return
		}
	}
}

// ExpectBeats makes Receive fail with ErrSilent if the other end, which must be beating, says nothing for too long.
func (c *Conn) ExpectBeats() {
	c.silence = time.AfterFunc(maxSilence, func() {
		c.isSilent.Store(true)
		_ = c.Close()
	})
	c.silence.Stop()
}

// Receive returns the next frame. Its bytes are valid until the next call.
func (c *Conn) Receive() (Kind, []byte, error) {
	if c.silence != nil {
		c.silence.Reset(maxSilence)
		defer c.silence.Stop()
	}
	header := c.payload[:headerBytes]
	_, err := io.ReadFull(c.frames, header)
	kind, size := Kind(header[0]), binary.BigEndian.Uint32(header)&(1<<24-1)
	if err == nil && size > maxFrameBytes {
		err = fmt.Errorf("a frame has %d bytes and the limit is %d", size, maxFrameBytes)
	} else if err == nil {
		_, err = io.ReadFull(c.frames, c.payload[:size])
	}
	switch {
	case err == nil:
		return kind, c.payload[:size], nil
	case c.isSilent.Load():
		err = ErrSilent
	}
	return 0, nil, err
}

// Send writes bytes as frames of a kind.
func (c *Conn) Send(kind Kind, data []byte) error {
	for {
		part := data[:min(len(data), maxFrameBytes)]
		if err := c.write(kind, append(make([]byte, headerBytes, headerBytes+len(part)), part...)); err != nil ||
			len(part) == len(data) {
			return err
		}
		data = data[len(part):]
	}
}

// write sends a frame that begins with room for its header.
func (c *Conn) write(kind Kind, frame []byte) error {
	binary.BigEndian.PutUint32(frame, uint32(kind)<<24|uint32(len(frame)-headerBytes))
	c.sending.Lock()
	defer c.sending.Unlock()
	if kind == Beat && c.hasEnded { // the other end may close at once, and TCP would then throw away what is still on its way
		return nil
	}
	c.hasEnded = c.hasEnded || kind == End || kind == Exit
	_, err := c.conn.Write(frame)
	return err
}

// SendFrom sends all that a reader has. It returns nil at io.EOF.
func (c *Conn) SendFrom(kind Kind, r io.Reader) error {
	for frame := make([]byte, headerBytes+maxFrameBytes); ; {
		n, readErr := r.Read(frame[headerBytes:])
		if n > 0 {
			if err := c.write(kind, frame[:headerBytes+n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// SendSize tells the task's end of a terminal's new size.
func (c *Conn) SendSize(size job.Terminal) error {
	return c.Send(Resize, binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, size.Rows), size.Columns))
}

// SizeIn reads a Resize frame. It reports false if the frame is too short.
func SizeIn(payload []byte) (job.Terminal, bool) {
	if len(payload) < 4 {
		return job.Terminal{}, false
	}
	return job.Terminal{Rows: binary.BigEndian.Uint16(payload), Columns: binary.BigEndian.Uint16(payload[2:])}, true
}
