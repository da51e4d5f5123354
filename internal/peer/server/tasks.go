package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/peer/store"
	"forage/internal/task/questions"
	"forage/job"
)

// oneTask returns the job and the task that a request is about. Of many it takes none by default.
func (s *server) oneTask(r *request) (*store.Job, int, error) {
	j, err := s.named(r)
	if err != nil {
		return nil, 0, err
	} else if j.IsWorkflow {
		return nil, 0, refuse(http.StatusBadRequest, "job %s is a workflow; name one of its steps, as in %[1]s.NAME", j.Job)
	}
	spec, err := s.Store.Spec(r.Context(), j)
	switch {
	case err != nil:
		return nil, 0, err
	case r.URL.Query().Has("task"):
		task, err := taskOf(r, j, &spec)
		return j, task, err
	case spec.Array.Count() > 1:
		return nil, 0, refuse(http.StatusBadRequest, "job %s is an array; choose one of %v with --task", j.Job, spec.Array)
	}
	return j, spec.Array.Index(0), nil
}

// running returns a task's newest attempt that is running, if any, and whether the task has ended.
func (s *server) running(ctx context.Context, id job.ID, task int) (found *store.Attempt, ended bool, err error) {
	j, err := s.Store.Job(ctx, id)
	if err != nil {
		return nil, false, err
	}
	attempts, err := s.Store.Attempts(ctx, &j, task, task, maxPage)
	for i := range attempts {
		if attempts[i].Phase == job.PhaseRunning && !attempts[i].TaskEnded {
			found = &attempts[i]
		}
	}
	return found, j.State.Ended() || len(attempts) > 0 && attempts[len(attempts)-1].TaskEnded, err
}

func (s *server) runningAttempt(r *request) (*store.Attempt, error) {
	j, task, err := s.oneTask(r)
	if err != nil {
		return nil, err
	}
	a, ended, err := s.running(r.Context(), j.Job, task)
	switch {
	case err != nil || a != nil:
		return a, err
	case ended:
		return nil, refuse(http.StatusConflict, "the task of job %s has ended, and its directory is gone; `forage fetch %[1]s` gets its outputs", j.Job)
	}
	return nil, refuse(http.StatusConflict, "the task of job %s is not running now; `forage show %[1]s` says where it stands", j.Job)
}

func (s *server) ask(r *request, a *store.Attempt, question questions.Question) (questions.Answer, error) {
	question.Attempt = a.ID
	answer, err := s.Ask(r.Context(), a.Lender, &question)
	switch {
	case r.Context().Err() != nil:
		return answer, r.Context().Err()
	case err != nil:
		return answer, refuse(http.StatusBadGateway, "cannot ask the task at site %s: %.300v; try again", s.SiteName(a.Lender), err)
	case answer.NotRunning:
		return answer, refuse(http.StatusConflict, "the task of job %s has just stopped; `forage show %[1]s` says where it stands", a.ID.Job)
	case answer.Problem != "":
		return answer, refuse(http.StatusUnprocessableEntity, "%.500s", answer.Problem)
	}
	return answer, nil
}

// pathInTask is "." if none is given.
func pathInTask(r *request) (string, error) {
	const longest = 4096
	name := r.URL.Query().Get("path")
	if name == "" {
		return ".", nil
	} else if !filepath.IsLocal(name) || len(name) > longest {
		return "", refuse(http.StatusBadRequest, "%.200q lies outside the task's directory; give a relative path with no .. in it", name)
	}
	return path.Clean(name), nil
}

var entryKinds = map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link"}

func (s *server) listFiles(r *request) (listing api.Listing, err error) {
	name, err := pathInTask(r)
	if err != nil {
		return listing, err
	}
	a, err := s.runningAttempt(r)
	if err != nil {
		return listing, err
	}
	answer, err := s.ask(r, a, questions.Question{List: name})
	listing = api.Listing{Entries: []api.Entry{}, Total: answer.Size}
	for _, entry := range answer.Entries {
		kind, known := entryKinds[entry.Mode.Type()]
		if !known {
			kind = "other"
		}
		listing.Entries = append(listing.Entries, api.Entry{Name: entry.Name, Kind: kind, Size: entry.Size, ModifiedAt: time.Now().Add(-entry.Modified).UTC()})
	}
	return listing, err
}

// readFile sends as much as the file held when it was first asked for.
func (s *server) readFile(w http.ResponseWriter, r *request) error {
	name, err := pathInTask(r)
	if err != nil {
		return err
	}
	a, err := s.runningAttempt(r)
	if err != nil {
		return err
	}
	part := &questions.FilePart{Path: name}
	answer, err := s.ask(r, a, questions.Question{File: part})
	if err != nil {
		return err
	}
	size := max(answer.Size, 0)
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10)) // by which the reader notices a break
	for {
		n, err := w.Write(answer.Data[:min(int64(len(answer.Data)), size-part.Offset)])
		if part.Offset += int64(n); part.Offset == size {
			return nil
		}
		if err == nil && n > 0 {
			answer, err = s.ask(r, a, questions.Question{File: part})
		}
		if err != nil || n == 0 {
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	}
}

func (s *server) signal(r *request) (api.RunningAttempt, error) {
	name := r.URL.Query().Get("signal")
	if _, known := questions.ParseSignal(name); !known {
		return api.RunningAttempt{}, refuse(http.StatusBadRequest, "%.20q is not a signal; give a name like USR1, TERM or STOP", name)
	}
	a, err := s.runningAttempt(r)
	if err != nil {
		return api.RunningAttempt{}, err
	}
	_, err = s.ask(r, a, questions.Question{Signal: name})
	return s.describeRunning(a), err
}

func (s *server) describeRunning(a *store.Attempt) api.RunningAttempt {
	return api.RunningAttempt{Task: a.ID.Task, Attempt: a.ID.Number, Site: s.SiteName(a.Lender)}
}

func (s *server) awaitRunning(r *request) (api.RunningAttempt, error) {
	after, err := r.number("after")
	if err != nil {
		return api.RunningAttempt{}, err
	}
	j, task, err := s.oneTask(r)
	for ; err == nil; err = r.Context().Err() {
		changed, stop := s.Watchers.watch(r.Context(), j.Job, task)
		a, ended, err := s.running(r.Context(), j.Job, task)
		switch {
		case err != nil || ended:
			stop()
			return api.RunningAttempt{Task: task}, err
		case a != nil && a.ID.Number > after:
			stop()
			return s.describeRunning(a), nil
		}
		<-changed.Done()
		stop()
	}
	return api.RunningAttempt{}, err
}

func (s *server) feed(r *request) (apiwire.Fed, error) {
	number, numberErr := r.number("attempt")
	offset, offsetErr := r.number("offset")
	data, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, questions.MaxPart))
	if err := errors.Join(numberErr, offsetErr, err); err != nil {
		return apiwire.Fed{}, refuse(http.StatusBadRequest, "the input cannot be read, in parts of up to %s: %v", job.FormatBytes(questions.MaxPart), err)
	}
	a, err := s.runningAttempt(r)
	if err != nil {
		return apiwire.Fed{}, err
	} else if a.ID.Number != number {
		return apiwire.Fed{}, refuse(http.StatusConflict, "attempt %d is running, and not %d; send it the input from the start", a.ID.Number, number)
	}
	answer, err := s.ask(r, a, questions.Question{Feed: &questions.Feed{Offset: int64(offset), Data: data, End: r.on("end")}})
	return apiwire.Fed{Taken: min(max(answer.Size, int64(offset)), int64(offset+len(data))), Closed: answer.Closed}, err
}
