package running

import (
	"context"
	"net"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/tasklink"
	"forage/internal/peer/network"
	"forage/internal/streams"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/scheduling"
)

// Open opens a stream to one of this site's attempts, at its lender. It returns a *streams.Verdict if that is refused.
func (t *Tasks) Open(ctx context.Context, lender scheduling.SiteID, opening *streams.Opening) (net.Conn, error) {
	conn, err := t.towards(ctx, network.PeerID(lender), opening)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*tasklink.Patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return streams.AwaitVerdict(conn)
}

// ReachHome leads a connection of a task that runs here to its home, whose verdict comes first.
func (t *Tasks) ReachHome(ctx context.Context, port *workerwire.HomePort) (net.Conn, error) {
	home := network.PeerID(scheduling.SiteID(port.Home))
	if _, err := t.admit(ctx, home, port.Attempt); err != nil {
		return nil, err
	}
	return t.towards(ctx, home, &streams.Opening{Attempt: port.Attempt, HomePort: port.Port})
}

// towards sends an opening to the attempt's other site, which may be this one.
func (t *Tasks) towards(ctx context.Context, site peer.ID, opening *streams.Opening) (net.Conn, error) {
	switch ways := t.open.Load(); {
	case ways == nil:
		return nil, errStarting
	case site == t.self:
		ctx, cancel := context.WithTimeout(ctx, tasklink.Patience)
		defer cancel()
		return t.lead(ctx, site, opening)
	default:
		return ways.links.Open(ctx, site, opening)
	}
}

// admit refuses a stream unless this site runs the attempt for that home, and lets that home have streams.
func (t *Tasks) admit(ctx context.Context, home peer.ID, attempt job.AttemptID) (*openWays, error) {
	switch ways, runs, err := t.runsHere(ctx, home, attempt); {
	case err != nil:
		return nil, err
	case !runs:
		return nil, streams.NotRunning
	case home != t.self && !ways.Settings.Current().Confinement.Streams:
		return nil, streams.Refuse("the site allows no terminals, commands or ports in other sites' tasks; " +
			"its admin can set confinement.streams")
	default:
		return ways, nil
	}
}

// lead takes an opening onward: as a lender to the attempt's worker, or as a home to one of its own ports.
func (t *Tasks) lead(ctx context.Context, from peer.ID, opening *streams.Opening) (net.Conn, error) {
	if err := opening.Validate(); err != nil {
		return nil, err
	} else if opening.HomePort > 0 {
		return t.leadToPort(ctx, from, opening)
	}
	ways, err := t.admit(ctx, from, opening.Attempt)
	if err != nil {
		return nil, err
	}
	if len(opening.Command) > 0 && from != t.self {
		ways.Audit.Entering(network.SiteID(from), opening.Attempt, opening.Command)
	}
	return ways.Pool.Open(ctx, opening)
}

// leadToPort is the far end of a stream to a port of this site's machine, or to another task of a gang.
func (t *Tasks) leadToPort(ctx context.Context, lender peer.ID, opening *streams.Opening) (net.Conn, error) {
	ways := t.open.Load()
	if ways == nil {
		return nil, errStarting
	}
	carrying, stop := context.WithCancel(ways.ctx)
	over := func() { time.AfterFunc(lastBytesPatience, stop) }
	var port *net.TCPConn
	owner, err := ways.Gate.AdmitPort(carrying, network.SiteID(lender), opening.Attempt, opening.HomePort, over)
	find := func(ctx context.Context) (*streams.Peer, error) {
		return ways.Gate.FindPeer(ctx, network.SiteID(lender), opening.Attempt, opening.HomePort)
	}
	var other *streams.Peer
	if err == nil {
		other, err = find(ctx)
	}
	if other != nil {
		ours, theirs := net.Pipe()
		go func() {
			defer stop()
			t.relayToPeer(carrying, ours, find)
		}()
		return theirs, nil
	} else if err == nil {
		port, err = dialAs(ctx, owner, opening.HomePort)
	}
	if err != nil {
		stop()
		return nil, err
	}
	ours, theirs := net.Pipe()
	go func() {
		defer stop()
		_ = streams.Answer(ours, nil) // the first frame then fails too
		streams.NewConn(ours).CarryPort(carrying, port)
	}()
	return theirs, nil
}

// lastBytesPatience is how long a port's stream may outlast its attempt, to deliver what the task has sent.
const lastBytesPatience = 10 * time.Second
