package bench

import (
	"bufio"
	"context"
	"crypto/rand"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"forage/internal/clock"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

// standIn speaks a worker's protocol over a real connection, and starts no process. Its tasks run until it is told to end them.
type standIn struct {
	// token is its fleet's, and secret its own.
	token  workerwire.MachineToken
	secret []byte
	id     string
	cores  int
	tally  *standInTally

	mu   sync.Mutex
	conn net.Conn // nil while the peer is away
	// attempts says of each whether it has ended.
	attempts map[job.AttemptID]bool
	ending   bool
}

// standInTally counts what has happened to all the stand-ins of a site.
type standInTally struct{ links, starts, stops atomic.Int64 }

func newStandIn(token workerwire.MachineToken, name string, cores int, tally *standInTally) *standIn {
	return &standIn{
		token: token, secret: []byte(rand.Text()), id: workerwire.JoinedID(workerwire.InFleet(token.Machine, name)),
		cores: cores, tally: tally, attempts: map[job.AttemptID]bool{},
	}
}

// stayLinked dials the peer as often as a real worker does, until ctx ends.
func (s *standIn) stayLinked(ctx context.Context) {
	for again := false; ctx.Err() == nil; clock.Sleep(ctx, 500*time.Millisecond) {
		if conn, err := s.token.Peer.Dial(ctx); err == nil {
			again = s.converse(ctx, conn, again) || again
		}
	}
}

func (s *standIn) converse(ctx context.Context, conn net.Conn, again bool) (accepted bool) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	orders := bufio.NewReader(conn)
	_ = wire.Write(conn, s.hello(again)) // A failure shows in the reply.
	if reply, err := wire.Read[workerwire.Reply](orders, wire.MaxFrame); err != nil || reply.Refusal != nil {
		return false
	}
	s.setConn(conn)
	defer s.setConn(nil)
	s.tally.links.Add(1)
	for {
		order, err := wire.Read[workerwire.Order](orders, wire.MaxFrame)
		if err != nil || order.HangUp {
			return true
		}
		s.obey(&order)
	}
}

func (s *standIn) hello(again bool) workerwire.Hello {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := job.Resources{Cores: s.cores, Memory: int64(s.cores) << 32, Disk: 1 << 40}
	return workerwire.Hello{
		Version: workerwire.Version, Worker: s.id, Token: s.secret, Enrol: s.token.Secret,
		Attempts: slices.Collect(maps.Keys(s.attempts)),
		Self:     workerwire.Self{User: "root", Root: true, Again: again, Machine: &workerwire.Machine{Size: size}},
	}
}

func (s *standIn) setConn(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = conn
	for id := range s.attempts {
		s.report(id)
	}
}

func (s *standIn) obey(order *workerwire.Order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case order.Start != nil:
		if _, known := s.attempts[order.Start.Attempt]; !known {
			s.tally.starts.Add(1)
			s.attempts[order.Start.Attempt] = s.ending
			s.report(order.Start.Attempt)
		}
	case order.Stop != nil:
		s.tally.stops.Add(1)
	case order.Release != nil:
		delete(s.attempts, *order.Release)
	case order.Ping:
		_ = wire.Write(s.conn, workerwire.Report{})
	}
}

// endTasks lets the tasks that it has succeed, and all later ones at once.
func (s *standIn) endTasks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ending = true
	for id := range s.attempts {
		s.attempts[id] = true
		s.report(id)
	}
}

// report may be lost, and is repeated on the next link. The caller must hold mu.
func (s *standIn) report(id job.AttemptID) {
	report := workerwire.Report{Attempt: id, Phase: job.PhaseRunning}
	if s.attempts[id] {
		report = workerwire.Report{Attempt: id, Outcome: &job.Outcome{Cause: job.CauseJob, Started: true, Ran: time.Second}}
	}
	if s.conn != nil {
		_ = wire.Write(s.conn, report)
	}
}
