package streams

import (
	"context"
	"errors"
	"io"
	"net"
)

// CarryPort carries one TCP connection over the stream, with half-closes, until both directions have ended. It then closes both.
// If the stream breaks, the connection is reset, so that its program does not take half of the bytes for all.
func (c *Conn) CarryPort(ctx context.Context, local *net.TCPConn) {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	defer c.Close()
	defer local.Close()
	keep := context.AfterFunc(ctx, func() {
		_ = local.SetLinger(0)
		_, _ = local.Close(), c.Close()
	})
	defer keep()
	broken := func() {
		if ctx.Err() == nil && c.OnBreak != nil {
			c.OnBreak()
		}
		abort()
	}
	go c.KeepBeating(ctx, broken)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		reader := &watchedReader{Reader: local}
		if err := c.SendFrom(Data, reader); reader.hasFailed {
			abort()
		} else if err != nil || c.Send(End, nil) != nil {
			broken()
		}
	}()
	if streamErr, localErr := c.receivePort(local); streamErr != nil {
		broken()
	} else if localErr != nil {
		abort()
	}
	<-sent
	if ctx.Err() != nil {
		_ = local.SetLinger(0)
	}
}

// receivePort writes to a connection until End comes.
func (c *Conn) receivePort(local *net.TCPConn) (streamErr, localErr error) {
	for {
		switch kind, data, err := c.Receive(); {
		case err != nil:
			return err, nil
		case kind == End:
			_ = local.CloseWrite()
			return nil, nil
		case kind == Data:
			if _, err := local.Write(data); err != nil {
				return nil, err
			}
		}
	}
}

// watchedReader tells a failure of the reader from one of whatever its bytes are written to.
type watchedReader struct {
	io.Reader
	hasFailed bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.hasFailed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}
