package batch

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// Pattern compiles a regular expression at its first use, so that other commands do not pay for it as they start.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// TailBytes bounds a message that came from a command or a worker.
const TailBytes = 600

// Tail returns the end of a text, on one line and safe to print.
func Tail(text string) string {
	text = strings.ToValidUTF8(text[max(0, len(text)-TailBytes):], "")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// Count reads a number that is not negative. Anything else, such as "N/A", counts as 0.
func Count(text string) int {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}

// Unreadable is the error for output that a driver does not understand. Such output is never
// taken for an empty list.
func Unreadable(program, text string) error {
	return fmt.Errorf("%s printed %.200q, which is not in the form asked for; check that no wrapper changes its output",
		program, text)
}

// ExitReason describes the status with which a job script ended.
func ExitReason(status int) string {
	const cannotRun, notFound, signalled, lastSignal = 126, 127, 128, 64
	switch {
	case status == 0:
		return "the worker exited"
	case status == cannotRun || status == notFound:
		return "the node cannot run the worker's program; install it where every node and account can run it"
	case status > signalled && status <= signalled+lastSignal:
		return fmt.Sprintf("the worker was killed by signal %d", status-signalled)
	}
	return fmt.Sprintf("the worker exited with status %d", status)
}

// Clock reads a number of days and a time like "12:30:00". A text that is no number gives 0, and so does more than
// a year, because batch systems write "no limit" in such ways.
func Clock(days, clock string) time.Duration {
	const day, year = 24 * 60 * 60, 365 * 24 * 60 * 60
	var seconds int64
	for part := range strings.SplitSeq(clock, ":") {
		seconds = min(60*seconds+int64(Count(part)), year+1)
	}
	seconds += day * int64(Count(days))
	if seconds > year {
		return 0
	}
	return time.Duration(seconds) * time.Second
}
