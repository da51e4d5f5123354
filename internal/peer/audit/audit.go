// Package audit keeps a site's record of who ran what on its nodes, of what has left the site, and of its admin's orders.
// Each event is one line of JSON, a [Line]. search.go reads them back.
//
// The engine's loop writes the lines itself, so that no task can start before its line is in the file. The file is
// only ever appended to, so logrotate's copytruncate works.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// Names gives the name that a site goes by.
type Names interface {
	Name(scheduling.SiteID) string
}

// Log is a site's audit log. It is safe for concurrent use.
type Log struct {
	self  scheduling.SiteID
	names Names
	file  *os.File
	// handedOut keeps a file that is asked for again and again from filling the log.
	handedOut *recent

	// mu guards the rest.
	mu sync.Mutex
	// unwritten lets all the lines of one step cost one system call.
	unwritten bytes.Buffer
	peerLog   *slog.Logger
	failures  rate.Sometimes
}

// Open opens the audit log of the site self. A later failure to write it is reported in peerLog.
func Open(path string, self scheduling.SiteID, names Names, peerLog *slog.Logger) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w", err)
	}
	return &Log{
		self: self, names: names, file: file, handedOut: newRecent(), peerLog: peerLog, failures: rate.Sometimes{Interval: time.Minute},
	}, nil
}

// Close closes the file.
func (l *Log) Close() error { return l.file.Close() }

// ShortID names an attempt at its lender, in the audit log and in `forage guests`. The attempt's own name would not do, since
// its home chooses that, and could copy another's.
func ShortID(attempt job.AttemptID) string {
	sum := sha256.Sum256(wire.Marshal(attempt))
	return hex.EncodeToString(sum[:6])
}

// Record writes some lines, and gives each the present time.
func (l *Log) Record(lines ...Line) {
	if len(lines) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	encoder := json.NewEncoder(&l.unwritten)
	encoder.SetEscapeHTML(false)
	for i := range lines {
		lines[i].Time, lines[i].Level = time.Now(), slog.LevelInfo.String()
		_ = encoder.Encode(&lines[i]) // texts and numbers always encode
	}
	if _, err := l.file.Write(l.unwritten.Bytes()); err != nil {
		l.failures.Do(func() { l.peerLog.Warn("cannot write the audit log", "error", err) })
	}
	l.unwritten.Reset()
}

// Stepped implements engine.Observer. It records the guests that have ended, and the jobs that leave.
func (l *Log) Stepped(out *scheduling.Output) {
	var lines []Line
	for i := range out.Changes.Loans {
		if loan := &out.Changes.Loans[i]; loan.Outcome != nil && loan.Home != l.self {
			lines = append(lines, l.ended(loan))
		}
	}
	for _, export := range out.Exports {
		lines = append(lines, l.sent(export))
	}
	l.Record(lines...)
}
