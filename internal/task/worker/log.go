package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/sandbox"
	"forage/job"
)

const (
	maxLogBytes  = 256 << 20
	logPartBytes = 256 << 10
	pipeBytes    = 1 << 20 // the most that a task can make its pipe hold
)

var readBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// log is one of a task's two outputs. It stays in memory while it is short enough to go in the outcome.
type log struct {
	spoolDir string
	limit    int64
	// These five fields are set by readFrom. The timer reading calls drain, which closes drained once the pipe is read.
	pipe    int
	reading *time.Timer
	drained chan struct{}
	// stopped ends when the task's processes are gone.
	stopped context.Context
	stop    context.CancelFunc
	// pass, if it is set before anything is read, is called in place of take, and must call that.
	pass func([]byte)
	// mask, if it is set before anything is read, keeps secrets out of the log.
	mask *mask

	// file, if it is set before open, gets a copy of the log. Only fileLimit cuts the copy short. These four fields
	// belong to the goroutine that calls drain, until that ends.
	file                 *os.File
	fileBytes, fileLimit int64
	fileErr              error

	mu        sync.Mutex
	text      []byte
	spool     *os.File // has no name, so nothing remains if the worker is killed
	size      int64
	cut       string // if set, why the rest of the log is dropped
	ended     bool
	discarded bool
	changed   chan struct{} // nil unless a reader waits
}

func newLog(spoolDir string) *log { return &log{spoolDir: spoolDir, limit: maxLogBytes} }

const readEnd, writeEnd = 0, 1

// newPipe returns both ends of a pipe: the one that the worker keeps, which does not block, and the task's.
func newPipe(account *sandbox.Account, kept int) (ours, theirs int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, -1, err
	}
	ours, theirs = ends[kept], ends[1-kept]
	_, err = unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
	if err == nil && account.Credential() != nil {
		err = unix.Fchown(theirs, account.UID, account.GID) // or it could not open /dev/stdout
	}
	if err != nil {
		return -1, -1, errors.Join(err, unix.Close(ours), unix.Close(theirs))
	}
	return ours, theirs, nil
}

// open returns the end of a pipe for the task to write to.
func (l *log) open(account *sandbox.Account, readAfter time.Duration) (theirs int, err error) {
	ours, theirs, err := newPipe(account, readEnd)
	if err == nil {
		l.readFrom(ours, readAfter)
	}
	return theirs, err
}

// readFrom takes over a descriptor that does not block, and begins to read it after a delay.
func (l *log) readFrom(fd int, delay time.Duration) {
	l.pipe, l.drained = fd, make(chan struct{})
	l.stopped, l.stop = context.WithCancel(context.Background())
	l.reading = time.AfterFunc(delay, l.drain)
}

func (l *log) drain() {
	defer close(l.drained)
	defer l.receive(nil, true)
	if l.stopped.Err() != nil {
		defer func() { _ = unix.Close(l.pipe) }()
	} else {
		file := os.NewFile(uintptr(l.pipe), "log")
		defer file.Close()
		l.follow(file)
	}
	// What is there now is taken without waiting.
	for remaining := pipeBytes; remaining > 0; {
		n, _ := l.readOnce()
		if n <= 0 {
			return
		}
		remaining -= n
	}
}

// follow reads the pipe until it ends, or until the task's processes are gone.
func (l *log) follow(file *os.File) {
	defer context.AfterFunc(l.stopped, func() { _ = file.SetReadDeadline(time.Now()) })()
	pipe, err := file.SyscallConn()
	for open := true; open && err == nil; {
		err = pipe.Read(func(uintptr) (done bool) {
			n, readErr := l.readOnce()
			open = n > 0 || errors.Is(readErr, unix.EAGAIN) || errors.Is(readErr, unix.EINTR)
			return !errors.Is(readErr, unix.EAGAIN)
		})
	}
}

// readOnce takes what the pipe has now. It borrows a buffer only for that moment, since most tasks are silent for hours.
func (l *log) readOnce() (n int, err error) {
	buffer := readBuffers.Get().(*[64 << 10]byte)
	defer readBuffers.Put(buffer)
	if n, err = unix.Read(l.pipe, buffer[:]); n > 0 {
		l.receive(buffer[:n], false)
	}
	return n, err
}

// receive takes what has come from the pipe.
func (l *log) receive(data []byte, atEnd bool) {
	if l.mask != nil {
		data = l.mask.apply(data, atEnd)
	}
	if len(data) > 0 && l.pass != nil {
		l.pass(data)
	} else if len(data) > 0 {
		l.take(data)
	}
}

func (l *log) take(data []byte) {
	if l.file != nil && l.fileErr == nil {
		_, l.fileErr = l.file.Write(data)
		l.fileBytes += int64(len(data))
		if l.fileLimit > 0 && l.fileBytes > l.fileLimit {
			l.fileErr = errors.New("it has passed the task's disk limit")
		}
	}
	l.write(data)
}

// stopReading takes the last of the pipe, once the task's processes are gone. It does not wait for the pipe to close, since a
// process outside the task may have been handed it.
func (l *log) stopReading() {
	if l.reading == nil {
		return
	}
	l.stop()
	if l.reading.Stop() {
		l.drain()
	}
	<-l.drained
}

// tail returns the end of a log that is no longer being read into.
func (l *log) tail(ctx context.Context) []byte {
	const tailBytes = 16 << 10
	text, _, _ := l.read(ctx, l.size-tailBytes, false)
	return text
}

// end completes the log, and returns any error from writing the copy.
func (l *log) end() error {
	l.stopReading()
	if l.file != nil {
		l.fileErr = errors.Join(l.fileErr, l.file.Close())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.wake()
	return l.fileErr
}

// discard frees the spool. A task that still runs can go on writing.
func (l *log) discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.discarded = true
	if l.spool != nil {
		go l.spool.Close() // freeing a large file takes a while
	}
	l.wake()
}

func (l *log) wake() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (l *log) write(data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(data) == 0 || l.cut != "" || l.discarded {
		return
	}
	if room := l.limit - l.size; int64(len(data)) > room {
		l.cut = fmt.Sprintf("a log was cut at %s; write more than that to an output file", job.FormatBytes(l.limit))
		data = append(data[:room:room], "\nforage: "+l.cut+"\n"...)
	}
	if err := l.append(data); err != nil {
		l.cut = fmt.Sprintf("a log was cut at %s, since the site could not store more: %v", job.FormatBytes(l.size), err)
	}
	l.wake()
}

func (l *log) append(data []byte) error {
	if l.spool == nil && len(l.text)+len(data) <= job.InlineLogBytes {
		l.text, l.size = append(l.text, data...), l.size+int64(len(data))
		return nil
	}
	if l.spool == nil {
		spool, err := os.CreateTemp(l.spoolDir, "log-")
		if err != nil {
			return err
		}
		_, err = spool.Write(l.text)
		if err = errors.Join(err, os.Remove(spool.Name())); err != nil {
			return errors.Join(err, spool.Close())
		}
		l.spool, l.text = spool, nil
	}
	n, err := l.spool.Write(data)
	l.size += int64(n)
	return err
}

func (l *log) isSpooled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spool != nil
}

// read returns a part of the log, and whether the log ends with it.
func (l *log) read(ctx context.Context, offset int64, wait bool) (data []byte, ended bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for wait && offset >= l.size && !l.ended && !l.discarded && ctx.Err() == nil {
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed := l.changed
		l.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	from := min(max(offset, 0), l.size)
	to := min(from+logPartBytes, l.size)
	switch {
	case from == to:
	case l.spool == nil:
		data = l.text[from:to]
	default:
		data = make([]byte, to-from)
		_, err = l.spool.ReadAt(data, from)
	}
	if l.discarded && !l.ended {
		err = os.ErrClosed
	}
	return data, l.ended && to == l.size, err
}
