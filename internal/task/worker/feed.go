package worker

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"forage/internal/task/questions"
	"forage/internal/task/sandbox"
)

// feed is the standard input of a task whose owner sends it.
type feed struct {
	pipe *os.File // nil unless the task is fed

	mu    sync.Mutex // guards taken, and stays locked while a write waits for the task
	taken int64
}

// open returns the end of a pipe for the task to read from.
func (f *feed) open(account *sandbox.Account) (theirs int, err error) {
	ours, theirs, err := newPipe(account, writeEnd)
	if err == nil {
		f.pipe = os.NewFile(uintptr(ours), "stdin")
	}
	return theirs, err
}

func (f *feed) close() {
	if f.pipe != nil {
		_ = f.pipe.Close()
	}
}

// write returns how much the task has taken in all, and whether it takes no more. It skips what has
// been taken already, so a part can be sent again.
func (f *feed) write(ctx context.Context, part *questions.Feed) (taken int64, closed bool, err error) {
	if f.pipe == nil {
		return 0, false, errors.New("the task does not read its input from you")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if part.Offset < 0 || part.Offset > f.taken {
		return f.taken, false, errors.New("a part of the input is missing")
	}
	_ = f.pipe.SetWriteDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = f.pipe.SetWriteDeadline(time.Now()) })()
	n, err := f.pipe.Write(part.Data[min(f.taken-part.Offset, int64(len(part.Data))):])
	f.taken += int64(n)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return f.taken, false, nil
	}
	closed = err != nil || part.End
	if closed {
		f.close()
	}
	return f.taken, closed, nil
}
