// Package audit keeps a lender's record of its guests: one line of JSON as each task of another site starts here, and
// one as it ends.
//
// The engine's loop writes the lines itself, so that no task can start before its line is in the file. The file is
// only ever appended to, so logrotate's copytruncate works.
package audit

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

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
	// mu guards the rest.
	mu sync.Mutex
	// format writes lines into unwritten, so that all the ends of one step cost one system call.
	format    *slog.Logger
	unwritten bytes.Buffer

	peerLog  *slog.Logger
	failures rate.Sometimes
}

// Open opens the audit log of the site self. A later failure to write it is reported in peerLog.
func Open(path string, self scheduling.SiteID, names Names, peerLog *slog.Logger) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w", err)
	}
	l := &Log{self: self, names: names, file: file, peerLog: peerLog, failures: rate.Sometimes{Interval: time.Minute}}
	l.format = slog.New(slog.NewJSONHandler(&l.unwritten, nil))
	return l, nil
}

// Close closes the file.
func (l *Log) Close() error { return l.file.Close() }

// Starting records a task that is about to start under a local account.
func (l *Log) Starting(loan *scheduling.Loan, account string) {
	if loan.Home != l.self {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.add("start", loan, slog.String("account", account), slog.Int("cores", loan.Task.TotalCores()),
			describeCommand(loan.Task.Command))
		l.write()
	}
}

func describeCommand(command []string) slog.Attr {
	return slog.String("command", fmt.Sprintf("%.1000s", fmt.Sprintf("%q", command)))
}

// Entering records a further command that a guest's owner is about to run inside it.
func (l *Log) Entering(home scheduling.SiteID, attempt job.AttemptID, command []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.format.LogAttrs(context.Background(), slog.LevelInfo, "exec",
		slog.String("home", string(home)), slog.String("attempt", attempt.String()), describeCommand(command))
	l.write()
}

// Stepped implements engine.Observer. It records the tasks that have ended.
func (l *Log) Stepped(out *scheduling.Output) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range out.Changes.Loans {
		loan := &out.Changes.Loans[i]
		if outcome := loan.Outcome; outcome != nil && loan.Home != l.self {
			l.add("end", loan,
				slog.String("cause", string(outcome.Cause)), slog.Int("exit_code", outcome.ExitCode), slog.String("reason", outcome.Reason))
		}
	}
	l.write()
}

func (l *Log) add(event string, loan *scheduling.Loan, details ...slog.Attr) {
	l.format.LogAttrs(context.Background(), slog.LevelInfo, event, append([]slog.Attr{
		slog.String("user", loan.Shape.Owner+"@"+l.names.Name(loan.Home)), slog.String("home", string(loan.Home)),
		slog.String("attempt", loan.Attempt.String()), slog.String("worker", string(loan.Worker)),
	}, details...)...)
}

func (l *Log) write() {
	if l.unwritten.Len() == 0 {
		return
	}
	if _, err := l.file.Write(l.unwritten.Bytes()); err != nil {
		l.failures.Do(func() { l.peerLog.Warn("cannot write the audit log", "error", err) })
	}
	l.unwritten.Reset()
}
