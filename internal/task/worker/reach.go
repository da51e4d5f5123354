package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/clock"
	"forage/internal/sockets"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
)

// A task reaches a port of its home at the same port of its own loopback. How it gets there depends on its network:
//
//   - In a network of its own, its jail's warden listens at the port, and hands the listener to the worker.
//   - Under a guard, the worker listens at a free port, to which the guard redirects the task.
//   - Otherwise the worker listens at the node's own port, for all of its tasks that name that port.
//
// In the last two ways other programs on the node could connect too, so the worker asks the kernel whose each connection is.

// reaching holds the listeners that lead one task to its home.
type reaching struct {
	// redirects has the free port that stands for each of the job's, under a guard.
	redirects map[uint16]uint16
	closers   []func()

	mu      sync.Mutex
	failure string // the reason of the first connection that failed
}

func (r *reaching) noteFailure(port uint16, err error) {
	r.note(fmt.Sprintf("a connection to port %d of the job's home failed: %v", port, err))
}

// note keeps the first warning, for a task that then fails.
func (r *reaching) note(warning string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = cmp.Or(r.failure, warning)
}

// close stops listening, and returns the warning for a connection that has failed, or "".
func (r *reaching) close() string {
	for _, closer := range r.closers {
		closer()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

// sharedPorts has the listeners in the node's own network, by port.
type sharedPorts struct {
	mu     sync.Mutex
	byPort map[uint16]*sharedPort
}

// sharedPort is a listener, and the tasks that may use it. Those are under the mu of sharedPorts.
type sharedPort struct {
	listener *net.TCPListener
	tasks    []*attempt
}

// openReach listens for a task that has no network of its own.
func (a *attempt) openReach() error {
	isGuarded := a.walls.Network == sandbox.GuardedNetwork
	switch {
	case len(a.Task.Reach) == 0 || a.walls.OwnNetwork && a.walls.Network != sandbox.DeniedNetwork:
		return nil
	case a.walls.Network == sandbox.DeniedNetwork:
		return errors.New("the site forbids network use, so the task cannot reach its home's ports")
	case !isGuarded && a.HomeNetwork == proc.Network():
		return nil // the ports are there already
	}
	a.reach.redirects = map[uint16]uint16{}
	for _, port := range a.Task.Reach {
		listenAt, ports := port, &a.worker.ports
		if isGuarded {
			listenAt, ports = 0, &sharedPorts{}
		}
		listener, leave, err := ports.join(a, port, listenAt)
		if err != nil {
			return fmt.Errorf("port %d of this node is taken, so it cannot lead to the job's home: %w", port, err)
		}
		a.reach.closers = append(a.reach.closers, leave)
		if isGuarded {
			a.reach.redirects[port] = listener.Addr().(*net.TCPAddr).AddrPort().Port()
		}
	}
	return nil
}

// join lets a task use the listener for one of its ports, and makes that listener if there is none.
func (s *sharedPorts) join(a *attempt, port, listenAt uint16) (listener *net.TCPListener, leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shared := s.byPort[port]
	if shared == nil {
		if listener, err = listenOnLoopback(listenAt, !a.Confined && !a.Apart && a.worker.inBatchJob()); err != nil {
			return nil, nil, err
		}
		shared = &sharedPort{listener: listener}
		if s.byPort == nil {
			s.byPort = map[uint16]*sharedPort{}
		}
		s.byPort[port] = shared
		go acceptEach(listener, func(conn *net.TCPConn) { s.serve(shared, port, conn) })
	}
	shared.tasks = append(shared.tasks, a)
	return shared.listener, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		shared.tasks = slices.DeleteFunc(slices.Clone(shared.tasks), func(other *attempt) bool { return other == a })
		if len(shared.tasks) == 0 {
			delete(s.byPort, port)
			_ = shared.listener.Close()
		}
	}, nil
}

// listenOnLoopback can share a port with the account's other pilots on the node, whose listeners lead to the same place.
func listenOnLoopback(port uint16, isShared bool) (*net.TCPListener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			if isShared {
				_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) // binding reports a failure
			}
		})
	}}
	listener, err := config.Listen(context.Background(), "tcp", netip.AddrPortFrom(loopback, port).String())
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// serve leads a connection home if it is one of the tasks', and closes any other.
func (s *sharedPorts) serve(shared *sharedPort, port uint16, conn *net.TCPConn) {
	client, isKnown := sockets.Client(conn)
	s.mu.Lock()
	tasks := shared.tasks
	s.mu.Unlock()
	for _, a := range tasks {
		if isKnown && a.made(client) {
			a.carryHome(port, conn)
			return
		}
	}
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

// made reports whether a socket is the task's. If the task runs under its owner's own account, so are all of that account's.
func (a *attempt) made(socket sockets.TCP) bool {
	a.admitting.RLock() // the command may connect before the worker has noted its start
	defer a.admitting.RUnlock()
	if a.tree == nil || socket.UID != a.account.UID {
		return false
	}
	return !a.Confined && !a.Apart || a.holds([]string{socket.Inode})
}

// serveOwnPorts takes over the listeners in a task's own network.
func (a *attempt) serveOwnPorts() error {
	listeners, err := a.lodging.HomePorts()
	for _, listener := range listeners {
		port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
		a.reach.closers = append(a.reach.closers, func() { _ = listener.Close() })
		go acceptEach(listener, func(conn *net.TCPConn) { a.carryHome(port, conn) })
	}
	return err
}

// acceptEach serves each connection on a goroutine of its own, until the listener is closed.
func acceptEach(listener *net.TCPListener, serve func(*net.TCPConn)) {
	turns := make(chan struct{}, maxStreams(proc.OpenFileLimit())+1)
	for {
		turns <- struct{}{}
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		go func() {
			defer func() { <-turns }()
			if err == nil {
				serve(conn)
			} else {
				clock.Sleep(context.Background(), 100*time.Millisecond)
			}
		}()
	}
}

// preferOwnNetwork gives a task with ports to reach a network of its own even where the site sets no limit, if the node
// can. Its ports then clash with nobody's.
func (a *attempt) preferOwnNetwork(situation sandbox.Situation) {
	if len(a.Task.Reach) == 0 || a.walls.Network != sandbox.OpenNetwork {
		return
	}
	policy := a.Policy
	policy.NoNetwork, policy.Reach = true, &workerwire.Reach{Entries: []string{"0.0.0.0/0", "::/0"}}
	if walls, err := sandbox.Choose(a.worker.node.Load(), &policy, situation); err == nil {
		a.walls, a.Policy = walls, policy
	}
}
