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
	"time"

	"golang.org/x/time/rate"

	"forage/scheduling"
)

// Names gives the name that a site goes by.
type Names interface {
	Name(scheduling.SiteID) string
}

// Log is a site's audit log. Only the engine's loop may write to it.
type Log struct {
	self  scheduling.SiteID
	names Names
	file  *os.File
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
	const maxCommand = 1000
	if loan.Home != l.self {
		command := fmt.Sprintf("%.*s", maxCommand, fmt.Sprintf("%q", loan.Task.Command))
		l.add("start", loan, slog.String("account", account), slog.Int("cores", loan.Task.TotalCores()),
			slog.String("command", command))
		l.write()
	}
}

// Stepped implements engine.Observer. It records the tasks that have ended.
func (l *Log) Stepped(out *scheduling.Output) {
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
