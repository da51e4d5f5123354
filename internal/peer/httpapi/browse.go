package httpapi

import (
	"io"
	"net/http"
	"time"

	"forage/api"
)

// This file has the routes that give outputs as plain files.

func (h *handlers) listOutputs(r *request) (api.OutputListing, error) {
	return h.Tasks.ListOutputs(r.Context(), r.caller, r.attemptName())
}

func (h *handlers) outputFile(w http.ResponseWriter, r *request) error {
	return sendPlain(w, func(to io.Writer) error {
		return h.Tasks.OutputFile(r.Context(), r.caller, r.attemptName(), r.number("number"), to)
	})
}

func (h *handlers) outputsZip(w http.ResponseWriter, r *request) error {
	return sendPlain(w, func(to io.Writer) error { return h.Tasks.OutputsZip(r.Context(), r.caller, r.attemptName(), to) })
}

// plainSink is a response of unknown length, which begins with its first byte.
type plainSink struct {
	w     http.ResponseWriter
	begun bool
}

func (s *plainSink) Write(p []byte) (int, error) {
	s.begun = true
	_ = http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(readerPatience))
	return s.w.Write(p)
}

func sendPlain(w http.ResponseWriter, send func(io.Writer) error) error {
	w.Header().Set("Content-Type", "application/octet-stream")
	sink := &plainSink{w: w}
	err := send(sink)
	if err != nil && sink.begun {
		panic(http.ErrAbortHandler) // A response that ended cleanly would be taken for the whole file.
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	return err
}
