package streams

import (
	"context"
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
	go c.KeepBeating(ctx, abort)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if c.SendFrom(Data, local) != nil || c.Send(End, nil) != nil {
			abort()
		}
	}()
	if c.receivePort(local) != nil {
		abort()
	}
	<-sent
	if ctx.Err() != nil {
		_ = local.SetLinger(0)
	}
}

// receivePort writes to a connection until End comes.
func (c *Conn) receivePort(local *net.TCPConn) error {
	for {
		switch kind, data, err := c.Receive(); {
		case err != nil:
			return err
		case kind == End:
			_ = local.CloseWrite()
			return nil
		case kind == Data:
			if _, err := local.Write(data); err != nil {
				return err
			}
		}
	}
}
