package via

import (
	"bufio"
	"context"
	"io"
	"net"

	"github.com/libp2p/go-yamux/v5"

	"forage/internal/wire"
)

// Proxy is the far end of a Tunnel. It returns when that hangs up.
func Proxy(ctx context.Context, in io.Reader, out io.Writer, dial func(context.Context) (net.Conn, error)) error {
	if _, err := io.WriteString(out, greeting); err != nil {
		return err
	}
	near, far := net.Pipe()
	go pour(far, in, far)
	go pour(out, far, far)
	session, err := yamux.Server(near, muxing(), nil)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	for {
		stream, err := session.Accept()
		if err != nil {
			return ctx.Err()
		}
		go answer(ctx, stream, dial)
	}
}

func pour(to io.Writer, from io.Reader, then io.Closer) {
	_, _ = io.Copy(to, from)
	_ = then.Close()
}

func answer(ctx context.Context, stream net.Conn, dial func(context.Context) (net.Conn, error)) {
	defer stream.Close()
	from := bufio.NewReader(stream)
	asked, err := wire.Read[request](from, maxFrame)
	if err != nil {
		return
	}
	if asked.Folder != "" {
		_ = wire.Write(stream, reply{Folder: identify(asked.Folder)})
		return
	}
	peer, err := dial(ctx)
	if err != nil {
		_ = wire.Write(stream, reply{Problem: err.Error()})
		return
	}
	defer peer.Close()
	if wire.Write(stream, reply{}) == nil {
		go func() {
			// Only the writing half: a refusal of an upload may still be on its way back.
			_, _ = io.Copy(peer, from)
			if socket, ok := peer.(*net.UnixConn); ok {
				_ = socket.CloseWrite()
			}
		}()
		_, _ = io.Copy(stream, peer)
	}
}
