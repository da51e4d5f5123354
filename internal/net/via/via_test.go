package via

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for ssh and the proxy behind it. The proxy's command is the peer's socket.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "ssh" {
		m.Run()
		return
	}
	fmt.Println("Welcome to the login node.")
	socket := os.Args[len(os.Args)-1]
	_ = Proxy(context.Background(), os.Stdin, os.Stdout, func(context.Context) (net.Conn, error) { return net.Dial("unix", socket) })
}

func TestATunnelReachesThePeerPastTheLoginMessage(t *testing.T) {
	dir := t.TempDir()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	tunnel := &Tunnel{SSH: "'" + program + "' ssh", Host: "login", Command: filepath.Join(dir, "s")}
	defer tunnel.Close()
	if _, err := tunnel.Dial(t.Context()); !strings.HasPrefix(fmt.Sprint(err), "at login: dial unix") {
		t.Errorf("without a peer the error is %v", err)
	}
	if !tunnel.Shares(t.Context(), dir) || tunnel.Shares(t.Context(), filepath.Join(dir, "absent")) {
		t.Error("Shares does not tell a common folder from a missing one")
	}

	listener, err := net.Listen("unix", tunnel.Command)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.CopyN(conn, conn, 4)
			_ = conn.Close()
		}
	}()
	conn, err := tunnel.Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "echo")
	if echo, err := io.ReadAll(conn); string(echo) != "echo" || err != nil {
		t.Errorf("the peer said %q, %v", echo, err)
	}
}

func TestAFailedLoginIsExplained(t *testing.T) {
	for status, want := range map[int]string{
		255: "cannot log in to login: last line; make `ssh login` work first",
		127: "cannot run forage at login: last line.;",
		1:   "at login: last line.",
	} {
		tunnel := &Tunnel{SSH: fmt.Sprintf(`sh -c 'echo first >&2; echo last line. >&2; exit %d'`, status), Host: "login"}
		if err := tunnel.Open(t.Context()); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("status %d gives %v", status, err)
		}
	}
}
