package chaos

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/task/proc"
	"forage/job"
)

// taskScript takes how long to sleep and the exit code. It writes its start before all else, and
// its end before it gives its slot back, so the ledger's order is the true one. In a jail it knows neither its true PID,
// for which it writes 0, nor the true name of its directory, which it finds among its mounts.
const taskScript = `attempt="$FORAGE_JOB $FORAGE_TASK $FORAGE_ATTEMPT" dir=$PWD pid=$$
case $FORAGE_CONFINEMENT in namespaces*)
	pid=0
	while read -r _ _ _ source place _; do case $place in /forage | "$PWD") dir=${source%/work}; esac; done </proc/$$/mountinfo
esac
scratch=${dir%/*}
echo "start $attempt $FORAGE_SITE ${scratch##*/} $pid $FORAGE_CORES" >>"$LEDGER" || exit 99
[ -z "$SLEEPS_ONCE" ] || [ "$FORAGE_ATTEMPT" = 1 ] || set -- 0 "$2"
[ "$1" = 0 ] || sleep "$1" || exit 98
[ ! -e in ] || cp in out || exit 97
[ -z "$MOUNT" ] || { cp "$MOUNT/in" "$MOUNT/out" && rm -f "$MOUNT/junk"; } || exit 96
echo "end $attempt $2" >>"$LEDGER"
exit "$2"`

// The kinds of entry. Tasks write the first two, and the injector the others.
const (
	entryStart  = "start"
	entryEnd    = "end"
	entryKilled = "killed" // a worker
	entryNote   = "#"
)

// entry is one line of the ledger.
type entry struct {
	kind         string
	attempt      job.AttemptID
	site, worker string
	pid, cores   int
	exitCode     int
	// aliveAt, for a start, is the last entry after which the process was still seen to live. A task
	// that is killed writes no end, so this stands in for it.
	aliveAt int
	// The entry was written between writtenAfter and readAt. aliveUntil is when a start's process was last seen.
	writtenAfter, readAt, aliveUntil time.Time
}

func parseEntry(line string) (e entry, err error) {
	kind, rest, _ := strings.Cut(line, " ")
	switch a := &e.attempt; kind {
	case entryStart:
		_, err = fmt.Sscan(rest, &a.Job, &a.Task, &a.Number, &e.site, &e.worker, &e.pid, &e.cores)
	case entryEnd:
		_, err = fmt.Sscan(rest, &a.Job, &a.Task, &a.Number, &e.exitCode)
	case entryKilled:
		_, err = fmt.Sscan(rest, &e.worker)
	case entryNote:
	default:
		err = errors.New("it is of no known kind")
	}
	if err != nil {
		return e, fmt.Errorf("cannot read the ledger's line %q: %w", line, err)
	}
	e.kind = kind
	return e, nil
}

// ledger is a file that every task appends to. It is in /dev/shm, which every account can
// reach, and each site lists it as writable.
type ledger struct {
	file *os.File

	mu      sync.Mutex
	reader  *bufio.Reader
	partial string
	entries []entry
	living  []int // the starts whose process has not been seen dead
	// lookedAt is when the last look began. It has read all that was written by then.
	lookedAt time.Time
}

func openLedger() (*ledger, error) {
	file, err := os.CreateTemp("/dev/shm", "forage-chaos-")
	if err != nil {
		return nil, fmt.Errorf("cannot make the ledger: %w; mount a tmpfs on /dev/shm", err)
	}
	l := &ledger{file: file, reader: bufio.NewReader(file), lookedAt: time.Now()}
	// Root runs other sites' tasks under another account.
	if os.Getuid() == 0 {
		if err := file.Chmod(0o622); err != nil {
			l.remove()
			return nil, err
		}
	}
	return l, nil
}

func (l *ledger) path() string { return l.file.Name() }

func (l *ledger) remove() {
	_ = l.file.Close()
	_ = os.Remove(l.path())
}

func (l *ledger) copyTo(path string) error {
	text, err := os.ReadFile(l.path())
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

func (l *ledger) write(kind, text string) error {
	file, err := os.OpenFile(l.path(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(kind + " " + text + "\n")
	return errors.Join(err, file.Close())
}

// note leaves a line for whoever reads the evidence. Its time is written as the peers' logs write theirs.
func (l *ledger) note(text string) error {
	return l.write(entryNote, time.Now().Format("15:04:05.000 ")+text)
}

func (l *ledger) watch(ctx context.Context) error {
	for clock.Sleep(ctx, 10*time.Millisecond) {
		if err := l.catchUp(); err != nil {
			return err
		}
	}
	return nil
}

// catchUp reads what is new, and then looks which tasks still live.
func (l *ledger) catchUp() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lastLook := l.lookedAt
	l.lookedAt = time.Now()
	for {
		text, err := l.reader.ReadString('\n')
		l.partial += text
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		e, err := parseEntry(l.partial)
		if err != nil {
			return err
		}
		e.writtenAfter, e.readAt, e.aliveUntil = lastLook, time.Now(), time.Now()
		if e.kind == entryStart {
			e.aliveAt, l.living = len(l.entries), append(l.living, len(l.entries))
		}
		l.entries, l.partial = append(l.entries, e), ""
	}
	l.living = slices.DeleteFunc(l.living, func(start int) bool {
		if l.entries[start].pid == 0 {
			l.entries[start].pid = l.findShell(start)
		}
		process, err := proc.Read(l.entries[start].pid)
		if err != nil || process.Ended {
			return true
		}
		l.entries[start].aliveAt, l.entries[start].aliveUntil = len(l.entries)-1, time.Now()
		return false
	})
	return nil
}

// findShell returns the PID of the command that wrote a start, and leads its attempt's session. It returns 0 if that has ended.
func (l *ledger) findShell(start int) int {
	attempt := l.entries[start].attempt
	// The search reads every process, so on a busy machine the watch would fall behind if it were made in vain.
	if slices.ContainsFunc(l.entries[start:], func(e entry) bool { return e.kind == entryEnd && e.attempt == attempt }) {
		return 0
	}
	for _, pid := range processesWith("LEDGER="+l.path(), "FORAGE_JOB="+string(attempt.Job),
		fmt.Sprint("FORAGE_TASK=", attempt.Task), fmt.Sprint("FORAGE_ATTEMPT=", attempt.Number)) {
		if process, err := proc.Read(pid); err == nil {
			return process.Session
		}
	}
	return 0
}

// running returns the starts of the tasks that live now.
func (l *ledger) running() []entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	starts := make([]entry, len(l.living))
	for i, start := range l.living {
		starts[i] = l.entries[start]
	}
	return starts
}

func (l *ledger) all() ([]entry, error) {
	err := l.catchUp()
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries), err
}
