package files

import "os"

// runBytes is how much an appender writes at once. Long, aligned runs cost the kernel least.
const runBytes = 1 << 20

// appender is a buffered writer that writes one run to its file while the next is received and
// verified. After an error it writes no more, so the file has no gap.
type appender struct {
	file             *os.File
	offset           int64 // where in the file filling goes
	filling, writing []byte
	pending          chan error // yields the result of the write that is under way; nil if there is none
	err              error
}

func (a *appender) Write(p []byte) (int, error) {
	rest := p
	for len(rest) > 0 && a.err == nil {
		room := runBytes - int(a.offset%runBytes) - len(a.filling)
		part := rest[:min(room, len(rest))]
		a.filling, rest = append(a.filling, part...), rest[len(part):]
		if len(part) == room && a.wait() == nil {
			a.start()
		}
	}
	return len(p) - len(rest), a.err
}

func (a *appender) start() {
	run, offset, done := a.filling, a.offset, make(chan error, 1)
	a.filling, a.writing, a.offset, a.pending = a.writing[:0], run, offset+int64(len(run)), done
	go func() {
		_, err := a.file.WriteAt(run, offset)
		done <- err
	}()
}

func (a *appender) wait() error {
	if a.pending != nil {
		a.err, a.pending = <-a.pending, nil
	}
	return a.err
}

// Flush returns once the file has all that was written.
func (a *appender) Flush() error {
	if a.wait() == nil && len(a.filling) > 0 {
		_, a.err = a.file.WriteAt(a.filling, a.offset)
		a.offset, a.filling = a.offset+int64(len(a.filling)), a.filling[:0]
	}
	return a.err
}
