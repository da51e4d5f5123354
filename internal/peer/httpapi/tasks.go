package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/peer/service"
	"forage/internal/task/questions"
	"forage/internal/wire"
	"forage/job"
)

// This file has the routes about single tasks.

func (r *request) attemptName() service.AttemptName {
	return service.AttemptName{Job: r.jobName(), Task: r.number("task"), Number: r.number("attempt")}
}

func (r *request) taskName() service.TaskName {
	return service.TaskName{Job: r.jobName(), Index: r.optionalNumber("task")}
}

func (h *handlers) taskLog(w http.ResponseWriter, r *request) error {
	sink := &logSink{w: w}
	wanted := service.LogRequest{Stream: job.Stdout, Offset: int64(r.number("offset")), Follow: r.on("follow"), To: sink}
	switch stream := r.text("stream"); stream {
	case "", "1":
	case "2":
		wanted.Stream = job.Stderr
	default:
		return service.Refuse(api.CodeBadRequest, "stream must be 1 for standard output or 2 for standard error, and not %.20q", stream)
	}
	switch err := h.Tasks.Log(r.Context(), r.caller, r.attemptName(), wanted); {
	case err == nil || !sink.begun:
		return err
	case r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // A response that ended cleanly would be taken for the whole log.
	default:
		w.Header().Set(apiwire.TrailerError, err.Error())
		return nil
	}
}

func (h *handlers) outputs(w http.ResponseWriter, r *request) error {
	return sendContent(w, r, func(wanted service.ContentRequest) error {
		return h.Tasks.Outputs(r.Context(), r.caller, r.attemptName(), wanted)
	})
}

func (h *handlers) bundle(r *request) (api.Bundle, error) {
	return h.Tasks.Bundle(r.Context(), r.caller, r.jobName(), r.number("from"))
}

func (h *handlers) markFetched(r *request) (struct{}, error) {
	const maxBytes = 64 << 10
	var tasks []int
	if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBytes)).Decode(&tasks); err != nil {
		return struct{}{}, service.Refuse(api.CodeBadRequest, "the body must be a list of up to 1,000 indexes, like [1, 2]: %v", err)
	}
	return struct{}{}, h.Tasks.MarkFetched(r.Context(), r.caller, r.jobName(), tasks)
}

func (h *handlers) awaitRunning(r *request) (api.RunningAttempt, error) {
	return h.Tasks.AwaitRunning(r.Context(), r.caller, r.taskName(), r.number("after"))
}

func (h *handlers) feed(r *request) (apiwire.Fed, error) {
	data, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, questions.MaxPart))
	if err != nil {
		return apiwire.Fed{}, service.Refuse(api.CodeBadRequest,
			"the input cannot be read, in parts of up to %s: %v", job.FormatBytes(questions.MaxPart), err)
	}
	part := questions.Feed{Offset: int64(r.number("offset")), Data: data, End: r.on("end")}
	return h.Tasks.Feed(r.Context(), r.caller, r.taskName(), r.number("attempt"), part)
}

func (h *handlers) listFiles(r *request) (api.Listing, error) {
	return h.Tasks.ListFiles(r.Context(), r.caller, r.taskName(), r.text("path"))
}

func (h *handlers) readFile(w http.ResponseWriter, r *request) error {
	sink := &fileSink{w: w}
	err := h.Tasks.ReadFile(r.Context(), r.caller, r.taskName(), r.text("path"), sink)
	if err != nil && sink.begun {
		// The client notices that it has got less than the Content-Length.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	return err
}

func (h *handlers) signal(r *request) (api.RunningAttempt, error) {
	return h.Tasks.Signal(r.Context(), r.caller, r.taskName(), r.text("signal"), job.Recipients(r.text("to")))
}

// stream turns the request's connection into a stream to a task.
func (h *handlers) stream(w http.ResponseWriter, r *request) error {
	wanted, err := readDescription[api.Stream](r.Body)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, io.LimitReader(r.Body, 1<<10)) // a last newline must not be taken for the stream's first byte
	return h.Tasks.Stream(r.Context(), r.caller, r.taskName(), wanted, func(task net.Conn) {
		defer task.Close()
		owner, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer context.AfterFunc(r.Context(), func() { _ = task.Close() })()
		_, _ = io.WriteString(owner, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: forage-stream\r\n\r\n")
		wire.Splice(wire.Rest(owner, buffered.Reader), task)
	})
}
