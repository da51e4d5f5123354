package cli

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"forage/api"
	"forage/internal/apiwire"
	"forage/job"
)

// against runs a command against a handler that stands in for the peer. It returns the exit status and standard
// error.
func against(t *testing.T, handler http.Handler, stdout io.Writer, command string, args ...string) (status int, messages string) {
	t.Helper()
	t.Setenv("FORAGE_VIA", "")
	dir := t.TempDir()
	t.Chdir(dir) // the folder's own path may be too long for a socket
	listener, err := net.Listen("unix", "forage.sock")
	if err != nil {
		t.Fatal(err)
	}
	peer := http.Server{Handler: handler}
	go func() { _ = peer.Serve(listener) }()
	defer peer.Close()
	var said strings.Builder
	status = Main(t.Context(), append([]string{command, "--dir", dir}, args...), nil, stdout, &said)
	return status, said.String()
}

// succeeding is a peer at which every job is "j1", prints a line and succeeds.
func succeeding() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		apiwire.Answer(w, http.StatusOK, api.Job{ID: "j1", State: job.Succeeded})
	})
	mux.HandleFunc("GET /v1/jobs/j1/log", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("stream") == "1" {
			_, _ = io.WriteString(w, "a line\n")
		}
	})
	return mux
}

func TestRunFetchesAgainWhenThePeerRestarts(t *testing.T) {
	var asked atomic.Int32
	peer := succeeding()
	peer.HandleFunc("GET /v1/jobs/j1/details", func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			apiwire.Answer(w, http.StatusServiceUnavailable, api.Error{Message: "stopping"})
		} else {
			apiwire.Answer(w, http.StatusOK, api.Details{})
		}
	})
	if status, said := against(t, peer, io.Discard, "run", "--output", "o", "true"); status != 0 || asked.Load() != 2 {
		t.Errorf("exit status %d after %d tries: %s", status, asked.Load(), said)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestOutputThatCannotBeWrittenIsAFailure(t *testing.T) {
	for command, want := range map[string]string{"submit": "job j1 is submitted", "run": "forage cancel j1", "why": "no space"} {
		t.Run(command, func(t *testing.T) {
			if status, said := against(t, succeeding(), fullDisk{}, command, "--", "word"); status != 1 || !strings.Contains(said, want) {
				t.Errorf("exit status %d: %s", status, said)
			}
		})
	}
}
