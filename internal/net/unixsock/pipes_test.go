package unixsock

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestPipesStandInForASocket(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "door")
	listener, err := ListenPipes(path)
	if err != nil {
		t.Fatal(err)
	}
	const callers, size = 8, 1 << 20
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() {
			conn, err := listener.Accept()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_, _ = io.CopyN(conn, conn, size)
		})
		all.Go(func() {
			conn, err := Dial(t.Context(), path)
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			sent := bytes.Repeat([]byte{byte(i)}, size)
			go func() { _, _ = conn.Write(sent) }()
			if echo, err := io.ReadAll(conn); err != nil || !bytes.Equal(echo, sent) {
				t.Errorf("caller %d got %d bytes back: %v", i, len(echo), err)
			}
		})
	}
	all.Wait()
	_ = listener.Close()
	if remaining, _ := os.ReadDir(dir); len(remaining) > 0 {
		t.Errorf("left behind: %v", remaining)
	}
	if _, err := Dial(t.Context(), path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("dialling a closed door: %v", err)
	}
}
