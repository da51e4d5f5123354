// Package pace shares the one connection between two sites, so that bulk data delays nothing else.
//
// Yamux, the kernel and the routers on the way each send in order of arrival, and together they hold megabytes. On a slow
// link that is minutes. So a Stream (stream.go) writes a segment only when the connection's window (window.go) has room for
// it, and the window holds little more than the link needs to stay full. Whatever is written next then waits for a
// fraction of a second. The streams that wait for room take turns by Lane (lanes.go).
//
// The other site confirms what has arrived by answering yamux's pings (frames.go). Every version does that, and the answer
// comes from the far end even through a relay or a tunnel. wayback.go tells the other site's queue from this one's.
// conn.go joins these parts, and closes a connection that is dead.
package pace

import "context"

// Lane is a kind of traffic. Lanes take turns, and so do the streams within one, so no number of streams can starve a lane.
type Lane int

// These are all the lanes.
const (
	// Messages is the only lane whose short writes need not wait for room.
	Messages Lane = iota
	// Questions are the requests and answers that someone waits for, such as the listing of a running task.
	Questions
	SmallFiles
	LargeFiles
	FollowedLogs
	Mounts
	Calls
	// Terminals and Ports are streams to tasks.
	Terminals
	Ports
	laneCount
)

// Turns is a lock that goes to each waiting lane in turn.
type Turns struct {
	// A channel serves its blocked senders in order, and only the first of each lane waits for shared.
	lanes  [laneCount]chan struct{}
	shared chan struct{}
}

// NewTurns returns Turns that nobody has taken.
func NewTurns() *Turns {
	t := &Turns{shared: make(chan struct{}, 1)}
	for lane := range t.lanes {
		t.lanes[lane] = make(chan struct{}, 1)
	}
	return t
}

// Do calls a function in a lane's next turn, unless ctx ends first.
func (t *Turns) Do(ctx context.Context, lane Lane, work func() error) error {
	for _, lock := range [...]chan struct{}{t.lanes[lane], t.shared} {
		select {
		case lock <- struct{}{}:
			defer func() { <-lock }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return work()
}
