package server

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/files"
)

// readerPatience keeps a reader that has stopped from holding up a transfer that jobs wait for.
// It can go on later from where it was.
const readerPatience = 30 * time.Second

// contentWriter sends the head of a response with its first byte, so that an error before that can be explained.
type contentWriter struct {
	w       http.ResponseWriter
	cid     string
	size    int64
	started bool
}

func (c *contentWriter) Write(p []byte) (int, error) {
	if !c.started {
		c.started = true
		header := c.w.Header()
		header.Set("Content-Type", "application/vnd.ipld.car; version=1; order=dfs; dups=y")
		header.Set(apiwire.HeaderCID, c.cid)
		header.Set(apiwire.HeaderSize, strconv.FormatInt(c.size, 10))
	}
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(readerPatience))
	return c.w.Write(p)
}

// sendContent sends a file that a user may read, as it arrives if this site lacks it. It returns an
// error only before the first byte. The reader verifies the stream, and so notices a later one.
func (s *server) sendContent(w http.ResponseWriter, r *request, user, cid string) (whole bool, err error) {
	offset, err := r.number("offset")
	if err != nil {
		return false, err
	}
	out := &contentWriter{w: w, cid: cid}
	defer func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) }()
	bring := func() (bool, error) {
		return s.Keeper.Bring(r.Context(), user, cid, func(size int64) io.Writer {
			out.size = size
			return &files.Skipping{To: out, Bytes: int64(offset)}
		})
	}
	moved, err := bring()
	if err == nil && !moved && r.on("damaged") && errors.Is(s.Cache.Check(cid), files.ErrCorrupt) {
		s.Log.Warn("gave up a damaged copy of a file", "cid", cid)
		if moved, err = bring(); errors.Is(err, files.ErrMissing) {
			err = files.ErrCorrupt
		}
	}
	if moved {
		s.Cache.Settle(cid)
	} else if err == nil {
		err = s.sendCached(out, int64(offset))
	}
	if err != nil && !out.started {
		return false, s.unavailable(user, cid, err)
	}
	return err == nil, nil
}

func (s *server) sendCached(out *contentWriter, offset int64) error {
	file, err := s.Cache.OpenAt(out.cid, offset)
	if err != nil {
		return err
	}
	defer file.Close()
	out.size = file.Size
	_, err = io.CopyBuffer(out, io.LimitReader(file, file.Size), make([]byte, min(file.Size, 256<<10)))
	return err
}

func (s *server) content(w http.ResponseWriter, r *request) error {
	data, err := s.lookUpToRead(r, r.PathValue("ref"))
	if err == nil {
		_, err = s.sendContent(w, r, r.user, data.CID)
	}
	return err
}

func (s *server) outputs(w http.ResponseWriter, r *request) error {
	t, err := s.readTarget(r)
	if err != nil {
		return err
	}
	a, _, err := s.findAttempt(r.Context(), t)
	if err != nil {
		return err
	}
	if a == nil || a.Outcome == nil || a.Outcome.Outputs == "" {
		return refuse(http.StatusNotFound, "task %d of job %s has no outputs", t.task, t.record.Job)
	}
	whole, err := s.sendContent(w, r, t.record.Owner, a.Outcome.Outputs)
	if whole && r.user == t.record.Owner {
		_ = s.Store.Fetched(t.record, t.task) // at worst the owner is warned for nothing
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusForbidden) {
		why := "they had been delivered, and have since made room in the cache"
		if a.Outcome.Left {
			why = "they were left at " + s.SiteName(a.Lender) + ", which no longer has them"
		}
		return refuse(http.StatusGone, "the outputs of task %d of job %s are gone: %s; submit the job again", t.task, t.record.Job, why)
	}
	return err
}
