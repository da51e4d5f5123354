package tunnel

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
)

const (
	dialPatience = time.Minute
	// A flow of datagrams ends when it has been silent for datagramLifetime. One to a name server ends after
	// questionLifetime, because each question comes from a new port and makes a flow of its own.
	datagramLifetime, questionLifetime = time.Minute, time.Second
)

// stream is a TCP connection, of the node or of the stack.
type stream interface {
	net.Conn
	CloseWrite() error
	// SetLinger with 0 makes Close reset the connection.
	SetLinger(seconds int) error
}

// dial connects to an address if the gate allows that. Otherwise it returns nil.
func (t *Tunnel) dial(network string, to netip.AddrPort) net.Conn {
	if !t.gate.Allows(to) {
		t.gate.NoteDenied(to.String())
		return nil
	}
	conn, _ := (&net.Dialer{Timeout: dialPatience}).DialContext(t.ctx, network, to.String()) // the task is refused in turn
	return conn
}

// relayStream serves one TCP connection that the task has asked for. It calls either refuse or accept, which returns
// nil if the task has given up.
func (t *Tunnel) relayStream(to netip.AddrPort, accept func() stream, refuse func()) {
	if t.gate.IsNameServer(to) {
		task := accept()
		if task != nil {
			t.gate.AnswerStream(task, to)
		}
		return
	}
	outside, connected := t.dial("tcp", to).(stream)
	if !connected {
		refuse()
		return
	}
	defer outside.Close()
	task := accept()
	if task == nil {
		return
	}
	defer task.Close()
	// A broken connection is reset, or the other end would take half a file for the whole.
	reset := func() { _, _, _, _ = task.SetLinger(0), outside.SetLinger(0), task.Close(), outside.Close() }
	t.bothWays(task, outside, reset, func(to, from net.Conn) error {
		if _, err := io.Copy(to, from); err != nil {
			return err
		}
		return to.(stream).CloseWrite()
	})
}

func (t *Tunnel) answerQuestions(server netip.AddrPort, task *gonet.UDPConn) {
	defer task.Close()
	_ = task.SetReadDeadline(time.Now().Add(questionLifetime))
	t.gate.AnswerDatagrams(task, server)
}

func (t *Tunnel) relayDatagrams(to netip.AddrPort, task *gonet.UDPConn) {
	defer task.Close()
	outside := t.dial("udp", to)
	if outside == nil {
		return
	}
	defer outside.Close()
	t.bothWays(task, outside, func() { _, _ = task.Close(), outside.Close() }, func(to, from net.Conn) error {
		for datagram := make([]byte, MTU); ; {
			deadline := time.Now().Add(datagramLifetime)
			_, _ = from.SetReadDeadline(deadline), to.SetReadDeadline(deadline)
			size, err := from.Read(datagram)
			if err != nil {
				return err
			}
			_, _ = to.Write(datagram[:size]) // a datagram may be lost
		}
	})
}

// bothWays runs a copy in each direction. An error in one, or the tunnel's end, calls abort, which must stop both.
func (t *Tunnel) bothWays(task, outside net.Conn, abort func(), relay func(to, from net.Conn) error) {
	abort = sync.OnceFunc(abort)
	defer context.AfterFunc(t.ctx, abort)()
	var both sync.WaitGroup
	for _, ends := range [...][2]net.Conn{{task, outside}, {outside, task}} {
		both.Go(func() {
			if relay(ends[0], ends[1]) != nil {
				abort()
			}
		})
	}
	both.Wait()
}
