package setup

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
)

// A port that is taken shows which one was tried, and no other test can take it meanwhile.
func TestWorkersAreAwaitedOnThePortThatTheyDial(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	options := Options{Dir: t.TempDir(), Name: "alpha", Listen: "127.0.0.1:0", WorkerAddress: "login:" + port}
	if _, err := Init(options); err == nil || !strings.Contains(err.Error(), "cannot listen on "+taken.Addr().String()) {
		t.Errorf("with the workers' port taken: %v", err)
	}
	options.WorkerListen = "127.0.0.1:0"
	if _, err := Init(options); err != nil {
		t.Errorf("with another port to listen on: %v", err)
	}
}

func TestAChosenPortIsKeptForThePeer(t *testing.T) {
	address, err := chooseListen("127.0.0.1:0", "", 0, "")
	if err != nil {
		t.Fatal(err)
	}
	// Without SO_REUSEADDR a socket is refused the ports that the kernel would not hand out.
	stranger := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 0) })
	}}
	if _, err := stranger.Listen(t.Context(), "tcp", address); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("the port is not kept: %v", err)
	}
	peer, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	_ = peer.Close()
}
