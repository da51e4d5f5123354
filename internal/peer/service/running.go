package service

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"time"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/peer/store"
	"forage/internal/task/questions"
	"forage/job"
)

// TaskName is a caller's name for one task.
type TaskName struct {
	Job string
	// Index may be nil for a job that has only one task.
	Index *int
}

func (ts *Tasks) findTask(ctx context.Context, c Caller, name TaskName) (id job.ID, index int, err error) {
	j, err := ts.find.job(ctx, c, name.Job)
	if err != nil {
		return "", 0, err
	} else if j.IsWorkflow {
		return "", 0, Refuse(api.CodeBadRequest, "job %s is a workflow; name one of its steps, as in %[1]s.NAME", j.Job)
	}
	spec, err := ts.store.Brief(ctx, j)
	switch {
	case err != nil:
		return "", 0, err
	case name.Index != nil:
		return j.Job, *name.Index, checkTask(j, &spec, *name.Index)
	case spec.Array.Count() > 1:
		return "", 0, Refuse(api.CodeBadRequest, "job %s is an array; choose one of %v with --task", j.Job, spec.Array)
	}
	return j.Job, spec.Array.Index(0), nil
}

// newestRunning returns the newest attempt of a task that is running, or nil. It also reports whether the task has ended.
func (ts *Tasks) newestRunning(ctx context.Context, id job.ID, task int) (found *store.Attempt, ended bool, err error) {
	j, err := ts.store.Job(ctx, id)
	if err != nil {
		return nil, false, err
	}
	attempts, err := ts.store.Attempts(ctx, &j, task, task, maxPage)
	for i := range attempts {
		if attempts[i].Phase == job.PhaseRunning && !attempts[i].TaskEnded {
			found = &attempts[i]
		}
	}
	return found, j.State.Ended() || len(attempts) > 0 && attempts[len(attempts)-1].TaskEnded, err
}

// findRunning refuses a task that is not running at this moment.
func (ts *Tasks) findRunning(ctx context.Context, c Caller, name TaskName) (*store.Attempt, error) {
	id, task, err := ts.findTask(ctx, c, name)
	if err != nil {
		return nil, err
	}
	a, ended, err := ts.newestRunning(ctx, id, task)
	switch {
	case err != nil || a != nil:
		return a, err
	case ended:
		return nil, Refuse(api.CodeNotRunning,
			"the task of job %s has ended, and its directory is gone; `forage fetch %[1]s` gets its outputs", id)
	}
	return nil, Refuse(api.CodeNotRunning, "the task of job %s is not running now; `forage show %[1]s` says where it stands", id)
}

func (ts *Tasks) describeRunning(a *store.Attempt) api.RunningAttempt {
	return api.RunningAttempt{Task: a.ID.Task, Attempt: a.ID.Number, Site: ts.federation.Name(a.Lender)}
}

// ask puts a question to a running attempt. The answer comes from another site, so its texts are cut to length.
func (ts *Tasks) ask(ctx context.Context, a *store.Attempt, question questions.Question) (questions.Answer, error) {
	question.Attempt = a.ID
	answer, err := ts.running.Ask(ctx, a.Lender, &question)
	switch {
	case ctx.Err() != nil:
		return answer, ctx.Err()
	case err != nil:
		return answer, Refuse(api.CodeSiteUnreachable,
			"cannot ask the task at site %s: %.300v; try again", ts.federation.Name(a.Lender), err)
	case answer.NotRunning:
		return answer, Refuse(api.CodeNotRunning,
			"the task of job %s has just stopped; `forage show %[1]s` says where it stands", a.ID.Job)
	case answer.Problem != "":
		return answer, Refuse(api.CodeTaskRefused, "%.500s", answer.Problem)
	}
	return answer, nil
}

// cleanPath checks a path below a task's directory. An empty one means that directory itself.
func cleanPath(name string) (string, error) {
	const longest = 4096
	if name != "" && !filepath.IsLocal(name) || len(name) > longest {
		return "", Refuse(api.CodeBadRequest, "%.200q lies outside the task's directory; give a relative path with no .. in it", name)
	}
	return path.Clean(name), nil
}

var entryKinds = map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link"}

// ListFiles lists a folder in a running task's directory.
func (ts *Tasks) ListFiles(ctx context.Context, c Caller, name TaskName, folder string) (api.Listing, error) {
	if err := c.Require(HomeTask); err != nil {
		return api.Listing{}, err
	}
	folder, err := cleanPath(folder)
	if err != nil {
		return api.Listing{}, err
	}
	a, err := ts.findRunning(ctx, c, name)
	if err != nil {
		return api.Listing{}, err
	}
	answer, err := ts.ask(ctx, a, questions.Question{List: folder})
	listing := api.Listing{Entries: []api.Entry{}, Total: answer.Size}
	for _, entry := range answer.Entries {
		listing.Entries = append(listing.Entries, api.Entry{
			Name: entry.Name, Kind: cmp.Or(entryKinds[entry.Mode.Type()], "other"), Size: entry.Size,
			ModifiedAt: time.Now().Add(-entry.Modified).UTC(),
		})
	}
	return listing, err
}

// FileSink takes a file of a running task.
type FileSink interface {
	// Begin comes once, before any Write.
	Begin(size int64)
	io.Writer
}

// ReadFile sends a file from a running task's directory. It sends as much as the file had when it was first asked for.
func (ts *Tasks) ReadFile(ctx context.Context, c Caller, name TaskName, file string, to FileSink) error {
	if err := c.Require(HomeTask); err != nil {
		return err
	}
	file, err := cleanPath(file)
	if err != nil {
		return err
	}
	a, err := ts.findRunning(ctx, c, name)
	if err != nil {
		return err
	}
	part := &questions.FilePart{Path: file}
	answer, err := ts.ask(ctx, a, questions.Question{File: part})
	if err != nil {
		return err
	}
	size := max(answer.Size, 0)
	to.Begin(size)
	for {
		written, err := to.Write(answer.Data[:min(int64(len(answer.Data)), size-part.Offset)])
		part.Offset += int64(written)
		switch {
		case err != nil || part.Offset == size:
			return err
		case written == 0: // The file has shrunk.
			return io.ErrUnexpectedEOF
		}
		if answer, err = ts.ask(ctx, a, questions.Question{File: part}); err != nil {
			return err
		}
	}
}

// Signal sends a signal, given by name or number, to processes of a running task.
func (ts *Tasks) Signal(ctx context.Context, c Caller, name TaskName, signal string, to job.Recipients,
) (api.RunningAttempt, error) {
	if err := c.Require(HomeTask); err != nil {
		return api.RunningAttempt{}, err
	}
	if _, known := questions.ParseSignal(signal); !known {
		return api.RunningAttempt{}, Refuse(api.CodeBadRequest, "%.20q is not a signal; give a name like USR1, TERM or STOP", signal)
	} else if err := to.Validate(); err != nil {
		return api.RunningAttempt{}, Refuse(api.CodeBadRequest, "%v", err)
	}
	a, err := ts.findRunning(ctx, c, name)
	if err != nil {
		return api.RunningAttempt{}, err
	}
	question := questions.Question{Signal: signal}
	if to != job.AllProcesses {
		question = questions.Question{Aimed: &questions.AimedSignal{Signal: signal, To: to}}
	}
	_, err = ts.ask(ctx, a, question)
	return ts.describeRunning(a), err
}

// AwaitRunning waits until a task has a running attempt with a number above after. If the task ends first, the
// answer has no attempt.
func (ts *Tasks) AwaitRunning(ctx context.Context, c Caller, name TaskName, after int) (api.RunningAttempt, error) {
	id, task, err := ts.findTask(ctx, c, name)
	for ; err == nil; err = ctx.Err() {
		changed, stop := ts.watchers.watch(ctx, id, task)
		a, ended, err := ts.newestRunning(ctx, id, task)
		switch {
		case err != nil || ended:
			stop()
			return api.RunningAttempt{Task: task}, err
		case a != nil && a.ID.Number > after:
			stop()
			return ts.describeRunning(a), nil
		}
		<-changed.Done()
		stop()
	}
	return api.RunningAttempt{}, err
}

// Feed gives a part of its standard input to a running task. It refuses if another attempt is running than the one
// that the caller has been feeding.
func (ts *Tasks) Feed(ctx context.Context, c Caller, name TaskName, attempt int, part questions.Feed) (apiwire.Fed, error) {
	a, err := ts.findRunning(ctx, c, name)
	if err != nil {
		return apiwire.Fed{}, err
	} else if a.ID.Number != attempt {
		return apiwire.Fed{}, Refuse(api.CodeNotRunning,
			"attempt %d is running, and not %d; send it the input from the start", a.ID.Number, attempt)
	}
	answer, err := ts.ask(ctx, a, questions.Question{Feed: &part})
	// The lender's count is believed only as far as this part goes.
	taken := min(max(answer.Size, part.Offset), part.Offset+int64(len(part.Data)))
	return apiwire.Fed{Taken: taken, Closed: answer.Closed}, err
}
