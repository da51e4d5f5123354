package worker

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/streams"
)

// lastWordsPatience is how long an owner may take to read the end of a terminal's output. The rest is in the task's log.
const lastWordsPatience = 5 * time.Second

// terminal is that of a task whose own command runs on one. Its output is the task's standard output, and goes to the log whether
// or not the owner is attached.
type terminal struct {
	input *os.File
	log   *log
	// ending ends when the log has all the output, or the owner has been too slow to take it.
	ending context.Context
	end    context.CancelFunc

	// mu is locked while output is passed on, so a slow owner slows the task, as on any terminal.
	mu    sync.Mutex
	owner *streams.Conn // nil unless the owner is attached, and has had all that came before
}

// openTerminal takes over the master of a task's terminal.
func openTerminal(master int, to *log) (*terminal, error) {
	output, err := unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
	t := &terminal{input: pollable(master), log: to}
	t.ending, t.end = context.WithCancel(context.Background())
	if err == nil {
		to.pass = t.pass
		to.readFrom(output, 0)
	}
	return t, err
}

func (t *terminal) pass(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log.take(data)
	if t.owner != nil && t.owner.Send(streams.Data, data) != nil {
		t.owner = nil
	}
}

// close ends the terminal, once the task's processes are gone.
func (t *terminal) close() {
	timer := time.AfterFunc(lastWordsPatience, t.end)
	t.log.stopReading()
	timer.Stop()
	t.end()
	_ = t.input.Close()
}

// attach serves an owner, who has had the output before an offset, until the task ends or the owner goes away.
func (t *terminal) attach(ctx context.Context, owner *streams.Conn, offset int64) {
	ctx, detach := context.WithCancel(ctx)
	defer detach()
	defer context.AfterFunc(t.ending, detach)()
	context.AfterFunc(ctx, func() { _ = owner.Close() })
	go owner.KeepBeating(ctx, detach)
	if t.catchUp(ctx, owner, offset) {
		takeInput(owner, t.input, true)
	}
}

// catchUp sends what the log has, and then makes an owner the one to whom further output goes.
func (t *terminal) catchUp(ctx context.Context, owner *streams.Conn, offset int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		data, _, err := t.log.read(ctx, offset, false)
		if err != nil || len(data) > 0 && owner.Send(streams.Data, data) != nil {
			return false
		} else if len(data) == 0 {
			break
		}
		offset += int64(len(data))
	}
	if t.owner != nil {
		_ = t.owner.Close()
	}
	t.owner = owner
	return true
}
