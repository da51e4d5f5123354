package httpapi

import (
	"net/http"
	"strconv"
	"time"

	"forage/internal/apiwire"
	"forage/internal/peer/service"
)

// The sinks of this file turn the service's streams into responses. Each knows whether its response has begun,
// because an error can be sent as JSON only before that.

// logSink implements service.LogSink.
type logSink struct {
	w     http.ResponseWriter
	begun bool
}

func (s *logSink) Begin(attempt int, site string) {
	s.begun = true
	header := s.w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Trailer", apiwire.TrailerRerun+", "+apiwire.TrailerError)
	header.Set(apiwire.HeaderAttempt, strconv.Itoa(attempt))
	header.Set(apiwire.HeaderSite, site)
	s.w.WriteHeader(http.StatusOK)
}

func (s *logSink) Write(p []byte) (int, error) { return s.w.Write(p) }

func (s *logSink) Flush() { _ = http.NewResponseController(s.w).Flush() }

func (s *logSink) End(runsAgain bool) {
	s.w.Header().Set(apiwire.TrailerRerun, strconv.FormatBool(runsAgain))
}

// fileSink implements service.FileSink.
type fileSink struct {
	w     http.ResponseWriter
	begun bool
}

func (s *fileSink) Begin(size int64) {
	s.begun = true
	s.w.Header().Set("Content-Type", "application/octet-stream")
	s.w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
}

func (s *fileSink) Write(p []byte) (int, error) { return s.w.Write(p) }

// readerPatience is how long one write of content may take. A client that has stopped reading would otherwise hold up
// a transfer that jobs wait for too. That client can go on later from where it was.
const readerPatience = 30 * time.Second

// contentSink implements service.ContentSink. Its response begins only with the first byte of content.
type contentSink struct {
	w     http.ResponseWriter
	cid   string
	size  int64
	begun bool
}

func (s *contentSink) Expect(cid string, size int64) { s.cid, s.size = cid, size }

func (s *contentSink) Write(p []byte) (int, error) {
	if !s.begun {
		s.begun = true
		header := s.w.Header()
		header.Set("Content-Type", "application/vnd.ipld.car; version=1; order=dfs; dups=y")
		header.Set(apiwire.HeaderCID, s.cid)
		header.Set(apiwire.HeaderSize, strconv.FormatInt(s.size, 10))
	}
	_ = http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(readerPatience))
	return s.w.Write(p)
}

// sendContent answers with the CAR stream that send writes. It drops an error that comes after the first byte, since
// the client verifies the stream and so notices that it is cut short.
func sendContent(w http.ResponseWriter, r *request, send func(service.ContentRequest) error) error {
	sink := &contentSink{w: w}
	err := send(service.ContentRequest{Offset: int64(r.number("offset")), Damaged: r.on("damaged"), To: sink})
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	if sink.begun {
		return nil
	}
	return err
}
