package store

import (
	"context"
	"errors"
	"fmt"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// ErrDamaged marks a store that SQLite finds inconsistent.
var ErrDamaged = errors.New("is damaged")

// code returns SQLite's primary result code for an error, or 0 if the error is not SQLite's.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// IsTemporary reports whether a write failed for a reason that may go away, such as a full disk, and can be tried
// again.
func IsTemporary(err error) bool {
	c := code(err)
	return c == codes.SQLITE_FULL || c == codes.SQLITE_IOERR || c == codes.SQLITE_BUSY
}

// Explain adds to one of the store's errors the path of the file, and what the admin can do about it.
func (s *Store) Explain(err error) error {
	switch c := code(err); {
	case err == nil || errors.Is(err, ErrDamaged):
		return err
	case c == codes.SQLITE_CORRUPT || c == codes.SQLITE_NOTADB:
		return s.damaged(err.Error())
	case IsTemporary(err):
		return fmt.Errorf("cannot write to the store %s: %w; check that its disk has room", s.path, err)
	default:
		return fmt.Errorf("cannot use the store %s: %w", s.path, err)
	}
}

const restoreAdvice = "move the site's directory aside, and run `forage restore` with a backup"

func (s *Store) damaged(how string) error {
	return fmt.Errorf("the store %s %w (%.200s) and has been left as it is; %s", s.path, ErrDamaged, how, restoreAdvice)
}

// Check reads the whole store, which finds damage before a job runs into it.
func (s *Store) Check(ctx context.Context) error {
	var verdict string
	if err := s.reader.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil {
		return s.Explain(err)
	}
	if verdict != "ok" {
		return s.damaged(verdict)
	}
	return nil
}
