package transfer

import (
	"bufio"
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/wire"
	"forage/job"
)

// logPatience bounds one wait for output, so that a lender whose home has gone lets go.
const logPatience = stallLimit / 2

// LogRequest asks for a running attempt's output from an offset on.
type LogRequest struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Stream  job.Stream    `cbor:"2,keyasint"`
	Offset  int64         `cbor:"3,keyasint,omitempty"`
	// Wait delays the answer until there is data or the log has ended.
	Wait bool `cbor:"4,keyasint,omitempty"`
}

// LogChunk is the next part of a log. It may be empty even after a wait.
type LogChunk struct {
	Data []byte `cbor:"1,keyasint,omitempty"`
	// Ended says that the lender has no more: the rest, if any, comes with the result.
	Ended bool `cbor:"2,keyasint,omitempty"`
}

type logAnswer struct {
	Chunk LogChunk `cbor:"1,keyasint"`
	Error string   `cbor:"2,keyasint,omitempty"`
}

// FetchLog reads from the log of an attempt that another site runs for this one.
func (t *Transfer) FetchLog(ctx context.Context, lender peer.ID, request LogRequest) (LogChunk, error) {
	defer t.Mesh.Hold(lender)()
	stream, err := t.Mesh.NewStream(ctx, lender, logsProtocol)
	if err != nil {
		return LogChunk{}, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	if err := wire.Write(steady{stream}, request); err != nil {
		return LogChunk{}, err
	}
	answer, err := wire.Read[logAnswer](bufio.NewReader(steady{stream}), wire.MaxFrame)
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Chunk, err
}

func (t *Transfer) serveLog(stream network.Stream) {
	defer stream.Close()
	request, err := readRequest[LogRequest](stream)
	if err != nil || request.Offset < 0 || (request.Stream != job.Stdout && request.Stream != job.Stderr) {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, logPatience)
	defer cancel()
	go func() { // the home sends nothing more, so a read returns when it hangs up
		_ = stream.SetReadDeadline(time.Time{})
		_, _ = stream.Read(make([]byte, 1))
		cancel()
	}()
	var answer logAnswer
	if answer.Chunk, err = t.ReadLog(ctx, stream.Conn().RemotePeer(), request); err != nil && ctx.Err() == nil {
		answer.Error = err.Error()
	}
	_ = wire.Write(steady{stream}, answer)
}
