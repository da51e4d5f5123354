package transfer

import (
	"bufio"
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"forage/internal/net/pace"
	"forage/internal/wire"
	"forage/job"
)

const (
	// logPatience bounds one wait for output. A lender whose home has gone then lets go, and the stream never looks stuck.
	logPatience = 15 * time.Second

	// A home has maxFollowed streams at one lender that wait for output. Its other followers take turns to ask without
	// waiting: maxPolls at a time, and pollsPerSecond if they find nothing.
	maxFollowed, maxPolls, pollsPerSecond = 128, 4, 40
	// maxReads bounds a home's streams for the logs that are not followed.
	maxReads = 16
	// maxServedWaiting bounds the waits that a lender serves for one home. Only an earlier version asks for more.
	maxServedWaiting = 2 * maxFollowed
)

// errManyFollowers makes a home of an earlier version ask again in a second.
var errManyFollowers = errors.New("too many logs are being followed")

// logTurns bound the streams of logs between this site and one other.
type logTurns struct {
	followed, polls, reads, served *semaphore.Weighted
	emptyPolls                     *rate.Limiter
}

func newLogTurns() *logTurns {
	return &logTurns{
		followed: semaphore.NewWeighted(maxFollowed), polls: semaphore.NewWeighted(maxPolls),
		reads: semaphore.NewWeighted(maxReads), served: semaphore.NewWeighted(maxServedWaiting),
		emptyPolls: rate.NewLimiter(pollsPerSecond, 1),
	}
}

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
	turns := t.turnsAt(lender).logs
	if request.Wait && turns.followed.TryAcquire(1) {
		defer turns.followed.Release(1)
		return t.askLog(ctx, lender, request)
	}
	turn, isPoll := turns.reads, request.Wait
	if isPoll {
		turn, request.Wait = turns.polls, false
	}
	if err := turn.Acquire(ctx, 1); err != nil {
		return LogChunk{}, err
	}
	defer turn.Release(1)
	chunk, err := t.askLog(ctx, lender, request)
	if isPoll && err == nil && len(chunk.Data) == 0 && !chunk.Ended {
		err = turns.emptyPolls.Wait(ctx)
	}
	return chunk, err
}

func (r *LogRequest) lane() pace.Lane {
	if r.Wait {
		return pace.FollowedLogs
	}
	return pace.Questions
}

func (t *Transfer) askLog(ctx context.Context, lender peer.ID, request LogRequest) (LogChunk, error) {
	defer t.Mesh.Hold(lender)()
	opened, err := t.Mesh.NewStream(ctx, lender, logsProtocol)
	if err != nil {
		return LogChunk{}, err
	}
	stream := pace.Steady(opened, request.lane())
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	if err := wire.Write(stream, request); err != nil {
		return LogChunk{}, err
	}
	answer, err := wire.Read[logAnswer](bufio.NewReader(stream), wire.MaxFrame)
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Chunk, err
}

func (t *Transfer) serveLog(opened network.Stream) {
	home, stream := t.Mesh.Remote(opened), pace.Steady(opened, pace.Questions)
	defer stream.Close()
	request, err := readRequest[LogRequest](stream)
	if err != nil || request.Offset < 0 || (request.Stream != job.Stdout && request.Stream != job.Stderr) {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, logPatience)
	defer cancel()
	go func() { // the home sends nothing more, so a read returns when it hangs up
		_, _ = opened.Read(make([]byte, 1))
		cancel()
	}()
	stream.Lane = request.lane()
	var answer logAnswer
	if answer.Chunk, err = t.readLogFor(ctx, home, request); err != nil && ctx.Err() == nil {
		answer.Error = err.Error()
	}
	// The home shows a chunk only when it has all of it, and asks for the rest.
	if most := stream.Portion(); len(answer.Chunk.Data) > most {
		answer.Chunk = LogChunk{Data: answer.Chunk.Data[:most]}
	}
	_ = wire.Write(stream, answer)
}

// readLogFor is ReadLog, but it does not wait for a home that has too many waits already.
func (t *Transfer) readLogFor(ctx context.Context, home peer.ID, request LogRequest) (LogChunk, error) {
	served := t.turnsAt(home).logs.served
	if !request.Wait {
		return t.ReadLog(ctx, home, request)
	} else if served.TryAcquire(1) {
		defer served.Release(1)
		return t.ReadLog(ctx, home, request)
	}
	request.Wait = false
	chunk, err := t.ReadLog(ctx, home, request)
	if err == nil && len(chunk.Data) == 0 && !chunk.Ended {
		err = errManyFollowers
	}
	return chunk, err
}
