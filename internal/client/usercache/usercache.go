// Package usercache keeps what a user's commands have downloaded or packed, in that user's own cache folder.
//
// An [Entry] is up to three files that are named by the hash of a key: the whole content, a part that is still being
// written, and a lock, which also holds a note on the content. Whole content is never changed, only replaced.
//
// Several commands may run at once. Each works on hard links in a folder of its own, so another may replace or remove an
// entry at any time. trim.go has the clean-up. A Cache is safe for concurrent use until it is closed.
package usercache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/job"
)

const (
	// LimitVariable sets how much the cache keeps once a job has been submitted.
	LimitVariable = "FORAGE_DOWNLOAD_CACHE_SIZE"
	defaultLimit  = 5 << 30
	// The endings of an entry's files, and of a command's own folder.
	wholeEnding, partEnding, lockEnding, heldEnding = ".whole", ".part", ".lock", ".held"
)

// Cache is one command's use of the cache.
type Cache struct {
	dir   string
	limit int64
	// own is the entry whose lock shows that the command's folder is in use.
	own   *Entry
	names atomic.Int64
}

// Dir returns the cache's folder, which may not exist.
func Dir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "forage", "downloads"), err
}

// Open makes the cache's folder if need be.
func Open(ctx context.Context) (_ *Cache, err error) {
	c := &Cache{limit: defaultLimit}
	if text := os.Getenv(LimitVariable); text != "" {
		if c.limit, err = job.ParseBytes(text); err != nil {
			return nil, fmt.Errorf("%s: %w", LimitVariable, err)
		}
	}
	if c.dir, err = Dir(); err == nil {
		err = os.MkdirAll(c.dir, 0o700)
	}
	if err != nil {
		return nil, Unusable(err)
	}
	if c.own, err = c.Lock(ctx, string(job.NewID())); err != nil {
		return nil, err
	}
	if err := os.Mkdir(c.own.stem+heldEnding, 0o700); err != nil {
		c.own.Unlock()
		return nil, Unusable(err)
	}
	return c, nil
}

// Unusable explains a failure to write to the cache.
func Unusable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep downloads: %w; set XDG_CACHE_HOME to a folder of yours that has room", err)
}

// NewPath returns an unused path in the command's own folder, which lasts until the cache is closed.
func (c *Cache) NewPath() string {
	return filepath.Join(c.own.stem+heldEnding, strconv.FormatInt(c.names.Add(1), 10))
}

// Make returns a path to the content of a key. It calls write only if the cache lacks that, so the key must say all
// that the content depends on.
func (c *Cache) Make(ctx context.Context, key string, write func(*os.File) error) (path string, err error) {
	entry, err := c.Lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer entry.Unlock()
	if !entry.IsWhole() {
		part, err := entry.OpenPart()
		if err != nil {
			return "", err
		}
		defer part.Close()
		if err = Unusable(part.Truncate(0)); err == nil {
			err = write(part)
		}
		if err != nil {
			_ = os.Remove(part.Name())
			return "", err
		}
		if err := entry.Finish(part); err != nil {
			return "", err
		}
	}
	path = c.NewPath()
	return path, entry.LinkTo(path)
}

// Entry is the locked entry of one key.
type Entry struct {
	stem string
	lock *os.File
}

// Lock waits until no other command or goroutine works on a key.
func (c *Cache) Lock(ctx context.Context, key string) (*Entry, error) {
	hash := sha256.Sum256([]byte(key))
	for {
		entry, err := tryLock(filepath.Join(c.dir, hex.EncodeToString(hash[:])))
		switch {
		case err == nil:
			_ = os.Chtimes(entry.lock.Name(), time.Time{}, time.Now()) // at worst it is trimmed too soon
			return entry, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return nil, Unusable(err)
		case !clock.Sleep(ctx, 50*time.Millisecond):
			return nil, ctx.Err()
		}
	}
}

// tryLock returns EWOULDBLOCK if the entry is in use.
func tryLock(stem string) (*Entry, error) {
	lock, err := os.OpenFile(stem+lockEnding, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		// The last holder may have removed the entry since it was opened here.
		opened, _ := lock.Stat()
		if named, _ := os.Stat(lock.Name()); os.SameFile(opened, named) {
			return &Entry{stem, lock}, nil
		}
		err = syscall.EWOULDBLOCK
	}
	_ = lock.Close()
	return nil, err
}

// Unlock lets others use the entry.
func (e *Entry) Unlock() { _ = e.lock.Close() }

// IsWhole reports whether the entry has whole content.
func (e *Entry) IsWhole() bool {
	_, err := os.Stat(e.stem + wholeEnding)
	return err == nil
}

// Note returns what the last call of Begin was given, or nothing.
func (e *Entry) Note() []byte {
	const mostBytes = 1 << 16
	note, _ := io.ReadAll(io.NewSectionReader(e.lock, 0, mostBytes))
	return note
}

// Begin forgets the entry's content, and notes what will take its place.
func (e *Entry) Begin(part *os.File, note []byte) error {
	if err := cmp.Or(os.RemoveAll(e.stem+wholeEnding), part.Truncate(0), e.lock.Truncate(0)); err != nil {
		return Unusable(err)
	}
	_, err := e.lock.WriteAt(note, 0)
	return Unusable(err)
}

// OpenPart opens the unfinished content, which may be empty.
func (e *Entry) OpenPart() (*os.File, error) {
	part, err := os.OpenFile(e.stem+partEnding, os.O_RDWR|os.O_CREATE, 0o600)
	return part, Unusable(err)
}

// Finish makes the part the whole content. Its mode is fixed, because a CID covers that.
func (e *Entry) Finish(part *os.File) error {
	if err := cmp.Or(part.Chmod(0o644), part.Sync()); err != nil {
		return Unusable(err)
	}
	return Unusable(os.Rename(part.Name(), e.stem+wholeEnding))
}

// LinkTo gives the whole content a further name, at or below a path from NewPath.
func (e *Entry) LinkTo(path string) error { return Unusable(os.Link(e.stem+wholeEnding, path)) }
