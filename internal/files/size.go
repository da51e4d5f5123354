package files

import (
	"context"
	"errors"
	"fmt"
	"io"

	"forage/job"
)

// ErrTooLarge marks a file or folder that no site would take.
var ErrTooLarge = errors.New("too large")

// CheckSize returns ErrTooLarge if so many bytes are more than one stream can carry.
func CheckSize(bytes int64) error {
	if bytes <= maxStreamBytes {
		return nil
	}
	return fmt.Errorf("%w: it takes %s, counting the holes in sparse files, and the limit is %s; split it, or compress it",
		ErrTooLarge, job.FormatBytes(bytes), job.FormatBytes(maxStreamBytes))
}

// AddSize adds a file's size to a sum. A few sparse files could otherwise make the sum overflow.
func AddSize(sum, size int64) int64 {
	const plenty = 1 << 61
	return min(sum+min(size, plenty), plenty)
}

// Vet hears how many bytes a scan is about to read, before it reads any. An error refuses the scan. The watcher, unless it is
// nil, gets a copy of all that is then read.
type Vet func(bytes int64) (watcher io.Writer, err error)

// admit returns the watcher of a scan, if its size passes CheckSize and then the vet, which may be nil.
func (v Vet) admit(bytes int64) (io.Writer, error) {
	if err := CheckSize(bytes); err != nil || v == nil {
		return nil, err
	}
	return v(bytes)
}

// walk visits all that a scan takes.
type walk func(context.Context, *scanner) (*block, error)

// measure adds up the sizes of the files that a walk would read. It opens none of them.
func (s *scanner) measure(ctx context.Context, visit walk) (int64, error) {
	// The scan that follows tells of what it cannot take.
	measuring := &scanner{from: s.from, leaveOut: func(error) error { return nil }, measuring: true}
	_, err := visit(ctx, measuring)
	return measuring.bytes, err
}

// run scans what a walk visits, unless that is refused for its size.
func (s *scanner) run(ctx context.Context, vet Vet, visit walk) (*Tree, error) {
	bytes, err := s.measure(ctx, visit)
	if err == nil {
		s.watcher, err = vet.admit(bytes)
	}
	if err != nil {
		return nil, err
	}
	top, err := visit(ctx, s)
	if err != nil {
		return nil, err
	}
	return &Tree{top}, nil
}
