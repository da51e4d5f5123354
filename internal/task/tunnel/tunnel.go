// Package tunnel is the way out of a task's own network. The task's packets end in a TCP/IP stack inside the worker,
// which makes an ordinary connection for each flow that the task's gate allows. The task so never holds a socket of
// the node's network, and none of this needs a privilege.
//
// Two goroutines move frames between the task's link and the stack (stack.go), and each flow has two more (flows.go).
// The stack is made when the first packet comes, since most tasks send none. Start reading at Open.
package tunnel

import (
	"context"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"forage/internal/task/gate"
)

const (
	// MTU is that of the task's link. Large frames save the worker's time.
	MTU = 16 << 10
	// maxFlows bounds the connections that one task has through its tunnel. More are refused. Questions to a name
	// server are counted apart, since each is a flow for a second, and programs ask many.
	maxFlows, maxQuestions = 512, 8192
	// linger is how long the bytes that a task sent just before its end may take to get out.
	linger = 5 * time.Second
)

// TaskMAC is the hardware address of the task's end of the link.
var TaskMAC = net.HardwareAddr{0x02, 0, 0, 0, 0, 0x02}

// Tunnel serves one network.
type Tunnel struct {
	gate *gate.Gate
	// ctx ends every flow, and closes every socket.
	ctx              context.Context
	cancel           context.CancelFunc
	flows, questions *semaphore.Weighted
}

// Open returns a tunnel that has nothing to serve yet.
func Open(g *gate.Gate) *Tunnel {
	t := &Tunnel{gate: g, flows: semaphore.NewWeighted(maxFlows), questions: semaphore.NewWeighted(maxQuestions)}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// ServeLink takes over a packet socket at the far end of the task's link.
func (t *Tunnel) ServeLink(link *os.File) {
	context.AfterFunc(t.ctx, func() { _ = link.Close() })
	go t.receiveFrames(link)
}

// ServePort takes over a listener in the task's network, and leads its connections to the same address on the node.
func (t *Tunnel) ServePort(socket *os.File) error {
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	context.AfterFunc(t.ctx, func() { _ = listener.Close() })
	to := unmapped(listener.Addr().(*net.TCPAddr).AddrPort())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accept, refuse := func() stream { return conn.(*net.TCPConn) }, func() { _ = conn.Close() }
			if !begin(t.flows, func() { t.relayStream(to, accept, refuse) }) {
				refuse()
			}
		}
	}()
	return nil
}

// ServeNames takes over a UDP socket in the task's network, and answers for the node's name server at that address.
func (t *Tunnel) ServeNames(socket *os.File) error {
	defer socket.Close()
	conn, err := net.FilePacketConn(socket)
	if err != nil {
		return err
	}
	context.AfterFunc(t.ctx, func() { _ = conn.Close() })
	go t.gate.AnswerDatagrams(conn, unmapped(conn.LocalAddr().(*net.UDPAddr).AddrPort()))
	return nil
}

func unmapped(to netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
}

// begin runs a flow in the background. It reports false if there are too many.
func begin(limit *semaphore.Weighted, flow func()) bool {
	if !limit.TryAcquire(1) {
		return false
	}
	go func() {
		defer limit.Release(1)
		flow()
	}()
	return true
}

// Close returns at once. The tunnel ends when its flows have, or after the linger.
func (t *Tunnel) Close() {
	go func() {
		defer t.cancel()
		ctx, cancel := context.WithTimeout(t.ctx, linger)
		defer cancel()
		_ = t.flows.Acquire(ctx, maxFlows)
	}()
}
