package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"forage/job"
)

// Cache keeps verified streams, one file for each CID, whose time of change is its last use. It
// also stands for the data sets that are registered with it. It is safe for concurrent use by one process.
type Cache struct {
	CacheOptions
	dir string

	mu      sync.Mutex
	entries map[string]*entry // by file name, so unfinished ones too
	total   int64
	sets    map[string][]*Set // by CID
}

// CacheOptions are set before a cache is used. Their functions may block, and may call the cache.
type CacheOptions struct {
	// Limit bounds the bytes that are cached. With 0 it is half of the disk.
	Limit int64
	// Shared says that workers can open the cache's files themselves.
	Shared bool
	// Keep returns those of the CIDs that must not be evicted.
	Keep func(cids []string) map[string]bool
	// Changed hears of each file that has come or gone.
	Changed func(job.File)
}

// entry is the cache's record of one file. It is under the cache's mu.
type entry struct {
	size int64 // while it arrives, what is reserved for it
	used time.Time
	open int // how many readers and writers have it open
	// fresh protects a new file until whoever stored it has recorded that it is needed.
	fresh time.Time
}

// OpenCache makes dir if need be, and removes what an interrupted Put has left there.
func OpenCache(dir string) (*Cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the file cache: %w", err)
	}
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the file cache: %w", err)
	}
	c := &Cache{dir: dir, entries: map[string]*entry{}, sets: map[string][]*Set{}}
	for _, file := range found {
		cid, partial := strings.CutPrefix(file.Name(), partialPrefix)
		if info, err := file.Info(); err == nil && (CheckCID(cid) == nil || IsPiece(cid)) {
			c.entries[file.Name()] = &entry{size: info.Size(), used: info.ModTime()}
			c.total += info.Size()
		} else if partial {
			_ = os.Remove(c.path(file.Name())) // it only wastes space
		}
	}
	return c, syncPath(filepath.Dir(dir))
}

// Dir is the cache's folder.
func (c *Cache) Dir() string { return c.dir }

func (c *Cache) path(name string) string { return filepath.Join(c.dir, name) }

func isPartial(name string) bool { return strings.HasPrefix(name, partialPrefix) }

func (c *Cache) changed(cid string, size int64) {
	if c.Changed != nil && !isPartial(cid) && !IsPiece(cid) {
		c.Changed(job.File{CID: cid, Size: size})
	}
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// Size returns the size of the stream of cid, or 0 if the cache lacks it. It does not count as a use of the file, and
// never waits for the disk.
func (c *Cache) Size(cid string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if set := c.set(cid); set != nil {
		return set.Size
	}
	if e := c.entries[cid]; e != nil && !isPartial(cid) && !IsPiece(cid) {
		return e.size
	}
	return 0
}

// Files lists what the cache holds, without the data sets.
func (c *Cache) Files() (cached []job.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, e := range c.entries {
		if !isPartial(name) && !IsPiece(name) {
			cached = append(cached, job.File{CID: name, Size: e.size})
		}
	}
	return cached
}

// Has reports whether the cache holds cid. It marks it used, so that the answer stays true a while.
func (c *Cache) Has(cid string) bool {
	set, e := c.use(cid, 0)
	return set != nil || e != nil
}

// use marks a file used, and adds to the count of those who have it open.
func (c *Cache) use(cid string, open int) (*Set, *entry) {
	now := time.Now()
	c.mu.Lock()
	set, e := c.set(cid), c.entries[cid]
	if e == nil || isPartial(cid) {
		c.mu.Unlock()
		return set, nil
	}
	e.used = now
	e.open += open
	c.mu.Unlock()
	// Any other error may be that of a file system that has turned read-only.
	if err := os.Chtimes(c.path(cid), time.Time{}, now); errors.Is(err, fs.ErrNotExist) {
		c.remove(cid, func(found *entry) bool { return found == e })
		return set, nil
	}
	return nil, e
}

func (c *Cache) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.open--
}

// remove deletes a file if it still meets a condition, which is checked with mu locked.
func (c *Cache) remove(name string, condition func(*entry) bool) {
	c.mu.Lock()
	e := c.entries[name]
	if e == nil || !condition(e) {
		c.mu.Unlock()
		return
	}
	// Freeing a large file's blocks takes long, and happens on this close, outside the lock.
	if f, err := os.Open(c.path(name)); err == nil {
		defer f.Close()
	}
	err := os.Remove(c.path(name))
	gone := err == nil || errors.Is(err, fs.ErrNotExist)
	if gone {
		delete(c.entries, name)
		c.total -= e.size
	}
	c.mu.Unlock()
	if gone {
		c.changed(name, e.size)
	}
}

// Stream is an open stream, which is not evicted until it is closed.
type Stream struct {
	from  io.Reader
	close func() error
	name  string
	// Size counts the whole stream, wherever it was opened.
	Size int64
}

func (s *Stream) Read(p []byte) (int, error) { return s.from.Read(p) }

// WriteTo lets the kernel do the copying, where it can.
func (s *Stream) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, s.from) }

// Close may be called more than once.
func (s *Stream) Close() error { return s.close() }

// Name is the path of the stream's file, or empty for a data set.
func (s *Stream) Name() string { return s.name }

// Open returns the stream of cid, or ErrMissing, and marks it used.
func (c *Cache) Open(cid string) (*Stream, error) { return c.OpenAt(cid, 0) }

// OpenAt is Open from an offset on.
func (c *Cache) OpenAt(cid string, offset int64) (*Stream, error) {
	set, e := c.use(cid, 1)
	if set != nil {
		return set.open(offset), nil
	} else if e == nil {
		return nil, cmp.Or(CheckCID(cid), fmt.Errorf("%s: %w", cid, ErrMissing))
	}
	f, err := os.Open(c.path(cid))
	if err != nil {
		c.release(e)
		return nil, err
	}
	s := &Stream{from: f, name: f.Name(), Size: e.size, close: sync.OnceValue(func() error {
		c.release(e)
		return f.Close()
	})}
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Check verifies the stored copy of cid. It removes one that is damaged, and returns ErrCorrupt.
func (c *Cache) Check(cid string) error {
	s, err := c.Open(cid)
	if err != nil {
		return err
	}
	defer s.Close()
	err = verify(io.Discard, s, cid)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = corrupt("the stored copy is cut short")
	}
	if errors.Is(err, ErrCorrupt) {
		c.remove(cid, func(*entry) bool { return true })
	}
	return err
}
