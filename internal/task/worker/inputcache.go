package worker

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
)

const (
	// An input of up to smallInput is cached in memory, and all of them together in memoryForInputs.
	smallInput      = 256 << 10
	memoryForInputs = 16 << 20
	// inputLifetime is how long an input on disk is kept after its last use.
	inputLifetime = time.Hour
)

// inputCache keeps the inputs that have come to this node, so that each crosses the network once. A task gets a copy,
// or a link to a file that it cannot change. A task that runs as the worker's own account could reach the cache
// itself, so a stream is verified at each use, and a large file is checked for signs that it has been written.
type inputCache struct {
	mu               sync.Mutex
	scratch          string
	entries          map[string]*cachedInput
	inMemory, onDisk int64
}

// cachedInput is one input in the cache. A small one is in memory, and any other is in a folder.
type cachedInput struct {
	cid string
	// These are under the cache's mu.
	users     int
	used      time.Time
	bytes     int64
	forgotten bool

	// turn is a lock that a waiting task can give up. It guards the fields below while the input is loaded. Once
	// readers has an entry, the fields after it never change.
	turn    chan struct{}
	readers map[[2]string]bool // the homes and owners whose right to the input the peer has confirmed
	small   []byte
	dir     string // holds what files.Split wrote, unless the input is small
	large   []fs.FileInfo
}

func (in *cachedInput) streamPath() string { return filepath.Join(in.dir, "stream") }

func (in *cachedInput) largePath(number int) string {
	return filepath.Join(in.dir, strconv.Itoa(number))
}

func (in *cachedInput) openLarge(number int) (*os.File, error) {
	f, err := os.Open(in.largePath(number))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", files.ErrCorrupt, err)
	}
	now, err := f.Stat()
	was := in.large[number]
	if err != nil || !os.SameFile(was, now) ||
		was.Size() != now.Size() || was.Mode() != now.Mode() || !was.ModTime().Equal(now.ModTime()) {
		return nil, errors.Join(fmt.Errorf("%w: the node's copy has been changed", files.ErrCorrupt), f.Close())
	}
	return f, nil
}

// acquire returns the entry for a CID, which may still be empty. It stays in the cache until release is called.
func (c *inputCache) acquire(w *worker, cid string) *cachedInput {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.scratch, c.entries = w.scratch, map[string]*cachedInput{}
		go func() {
			for clock.Sleep(w.alive, time.Second) {
				c.trim(0)
			}
		}()
	}
	in := c.entries[cid]
	if in == nil {
		in = &cachedInput{cid: cid, turn: make(chan struct{}, 1), readers: map[[2]string]bool{}}
		c.entries[cid] = in
	}
	in.users++
	return in
}

func (c *inputCache) has(cid string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[cid] != nil
}

func (c *inputCache) release(in *cachedInput) {
	c.mu.Lock()
	in.users--
	in.used = time.Now()
	gone := in.users == 0 && (in.forgotten || in.bytes == 0)
	if gone {
		c.unlist(in)
	}
	c.mu.Unlock()
	if gone && in.dir != "" {
		_ = os.RemoveAll(in.dir) // at worst it goes with the worker
	}
}

// forget gives up a damaged copy, which is removed when the last task lets go of it.
func (c *inputCache) forget(in *cachedInput) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlist(in)
}

// unlist takes an input out of the cache's table and totals, but removes no file. The caller must hold mu.
func (c *inputCache) unlist(in *cachedInput) {
	if in.forgotten {
		return
	}
	in.forgotten = true
	delete(c.entries, in.cid)
	c.count(in, -in.bytes)
}

// count adds to the total of the memory or the disk, wherever the input lies. The caller must hold mu.
func (c *inputCache) count(in *cachedInput, bytes int64) {
	if bytes != 0 && in.dir == "" {
		c.inMemory += bytes
	} else {
		c.onDisk += bytes
	}
}

// makeRoom reports whether an input fits in the cache. With copied, a copy must fit in a task's directory too.
func (c *inputCache) makeRoom(size int64, copied bool) bool {
	if size <= smallInput {
		return true
	}
	if copied {
		size *= 2
	}
	c.trim(size)
	return files.CheckRoom(c.scratch, size) == nil
}

// trim evicts the least recently used inputs on disk. It goes on until the cache takes at most a quarter of the disk,
// and the coming bytes fit beside a margin for the running tasks. It also evicts inputs older than inputLifetime.
func (c *inputCache) trim(coming int64) {
	for {
		c.mu.Lock()
		onDisk := c.onDisk
		c.mu.Unlock()
		crowded := files.Crowded(c.scratch, onDisk, coming)
		c.mu.Lock()
		oldest := c.oldest(true)
		if oldest == nil || !crowded && time.Since(oldest.used) < inputLifetime {
			c.mu.Unlock()
			return
		}
		c.unlist(oldest)
		c.mu.Unlock()
		_ = os.RemoveAll(oldest.dir)
	}
}

// oldest returns the least recently used input that no task is using, or nil. The caller must hold mu.
func (c *inputCache) oldest(onDisk bool) (oldest *cachedInput) {
	for _, in := range c.entries {
		if in.users == 0 && (in.dir != "") == onDisk && (oldest == nil || in.used.Before(oldest.used)) {
			oldest = in
		}
	}
	return oldest
}

// fill verifies a stream and keeps it.
func (c *inputCache) fill(in *cachedInput, r io.Reader, size int64) (err error) {
	if size <= smallInput {
		small := bytes.NewBuffer(make([]byte, 0, size))
		err = files.Split(small, r, in.cid, func(fs.FileMode) (*os.File, error) { return nil, files.ErrCorrupt })
		in.small, size = small.Bytes(), max(size, 16<<10) // which bounds their number too
	} else if in.dir, err = os.MkdirTemp(c.scratch, "input-"); err == nil {
		if err = in.split(r); err != nil {
			_ = os.RemoveAll(in.dir)
			in.dir, in.large = "", nil
		}
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	in.bytes = size
	c.count(in, size)
	for c.inMemory > memoryForInputs {
		oldest := c.oldest(false)
		if oldest == nil {
			break
		}
		c.unlist(oldest)
	}
	return nil
}

func (in *cachedInput) split(r io.Reader) error {
	f, err := os.Create(in.streamPath())
	if err != nil {
		return err
	}
	stream, count := bufio.NewWriterSize(f, 64<<10), 0
	err = files.Split(stream, r, in.cid, func(mode fs.FileMode) (*os.File, error) {
		count++
		readOnly := fs.FileMode(0o444)
		if mode&0o100 != 0 {
			readOnly = 0o555
		}
		return os.OpenFile(in.largePath(count-1), os.O_WRONLY|os.O_CREATE|os.O_EXCL, readOnly)
	})
	err = errors.Join(err, stream.Flush(), f.Close())
	for number := 0; number < count && err == nil; number++ {
		var info fs.FileInfo
		info, err = os.Stat(in.largePath(number))
		in.large = append(in.large, info)
	}
	return err
}
