package unixsock

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestSocketAtAnyDepth(t *testing.T) {
	for name, folder := range map[string]string{"short": "d", "long": strings.Repeat("d", 200)} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), folder, "socket")
			if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			l, err := Listen(path)
			if err != nil {
				t.Fatal(err)
			}
			conn, err := Dial(t.Context(), path)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if pid, uid, err := Credentials(conn); err != nil || pid != os.Getpid() || uid != os.Getuid() {
				t.Errorf("credentials: %d, %d, %v", pid, uid, err)
			}
			if _, err := Listen(path); !errors.Is(err, syscall.EADDRINUSE) {
				t.Errorf("second listener: %v", err)
			}

			_ = l.(*listener).Listener.Close() // as a killed process would leave it
			if l, err = Listen(path); err != nil {
				t.Fatalf("in place of a stale socket: %v", err)
			}
			_ = l.Close()
			if _, err := Dial(t.Context(), path); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path) {
				t.Errorf("after closing: %v", err)
			}
		})
	}
}

func TestHungUpTellsAClosedCallerFromOneThatHasOnlyFinishedSending(t *testing.T) {
	path := filepath.Join(t.TempDir(), "door")
	listener, err := Listen(path)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	caller, dialErr := Dial(t.Context(), path)
	called, err := listener.Accept()
	if err = errors.Join(dialErr, err, caller.(*net.UnixConn).CloseWrite()); err != nil {
		t.Fatal(err)
	}
	defer called.Close()
	if HungUp(called) {
		t.Error("a caller that waits for its answer has hung up")
	}
	_ = caller.Close()
	if !HungUp(called) {
		t.Error("a caller that has closed its end has not hung up")
	}
}
