package cli

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"forage/api"
	"forage/internal/apiwire"
	"forage/job"
)

// lastMoves is a peer at which a job is submitted, and fails, during the wait for the job "first".
func lastMoves() http.Handler {
	var last atomic.Value
	last.Store(job.ID("second"))
	named := func(r *http.Request) job.ID {
		if id := r.PathValue("id"); id != "last" {
			return job.ID(id)
		}
		return last.Load().(job.ID)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/jobs/{id}", func(w http.ResponseWriter, r *http.Request) {
		apiwire.Answer(w, http.StatusOK, api.Job{ID: named(r), State: job.Running})
	})
	mux.HandleFunc("GET /v1/jobs/{id}/wait", func(w http.ResponseWriter, r *http.Request) {
		ended := api.Job{ID: named(r), State: job.Succeeded}
		last.Store(job.ID("third"))
		if ended.ID == "third" {
			ended.State = job.Failed
		}
		apiwire.Answer(w, http.StatusOK, ended)
	})
	return mux
}

func TestWaitTakesLastForTheJobThatWasNewestWhenItBegan(t *testing.T) {
	if status, said := against(t, lastMoves(), io.Discard, "wait", "first", "last"); status != 0 {
		t.Errorf("exit status %d: %s", status, said)
	}
}
