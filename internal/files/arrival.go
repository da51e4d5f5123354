package files

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"forage/job"
)

const (
	partialPrefix = "partial-"
	// freshFor is how long a new file waits for Unprotect.
	freshFor = time.Hour
	// resumableBytes is the least that is kept of a transfer that has failed.
	resumableBytes = chunkBytes
	// stepBytes is how often an arrival looks at the disk, and has it start writing.
	stepBytes = Reserve / 8
)

// Arrival describes a stream that is to be stored.
type Arrival struct {
	// File may have a Size of 0; room is then made as the stream comes.
	job.File
	// Result lets the stream take the cache over its limit, since the work would otherwise be lost.
	Result bool
	// Spare says that the stream can be fetched again, so it is not synced to the disk. If a crash tears it, its
	// next reader finds that out.
	Spare bool
	// Copy, if set, gets the whole stream as it is verified.
	Copy io.Writer
}

// Put verifies the stream of cid and stores it durably, or else stores nothing. It is not evicted
// until Unprotect is called, or an hour has passed.
func (c *Cache) Put(cid string, r io.Reader) error {
	return c.Store(Arrival{File: job.File{CID: cid}}, r)
}

// Store is like Put, for a stream that an Arrival describes.
func (c *Cache) Store(a Arrival, r io.Reader) error {
	return c.take(a, partialPrefix+rand.Text(), func(p *partial) error { return verify(p, r, a.CID) })
}

// Receive is like Store, but reads from one reader after another until the stream is whole. It resumes from what an
// earlier call has stored, even before a restart. Calls for one CID must not overlap.
func (c *Cache) Receive(a Arrival, source Source) error {
	return c.take(a, partialPrefix+a.CID, func(p *partial) error {
		p.replaying = true
		earlier := bufio.NewReader(io.NewSectionReader(p.file, 0, maxStreamBytes))
		return (&stream{from: earlier, verified: p, again: func(offset int64, cause error) (io.Reader, error) {
			if p.replaying {
				if err := p.cut(); err != nil {
					return nil, err
				}
				cause = nil
			}
			return source(offset, cause)
		}}).whole(a.CID)
	})
}

// Arrived returns how much Receive has stored of a stream that is not yet whole.
func (c *Cache) Arrived(cid string) int64 {
	if CheckCID(cid) == nil {
		if info, err := os.Stat(c.path(partialPrefix + cid)); err == nil {
			return info.Size()
		}
	}
	return 0
}

// Sync makes a file durable, in case it arrived as a Spare.
func (c *Cache) Sync(cid string) error {
	if err := CheckCID(cid); err != nil {
		return err
	}
	return errors.Join(syncPath(c.path(cid)), syncPath(c.dir))
}

// Unprotect ends the protection of new files, once Keep knows whether they are needed.
func (c *Cache) Unprotect(cids ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cid := range cids {
		if e := c.entries[cid]; e != nil {
			e.fresh = time.Time{}
		}
	}
}

// partial is a stream on its way into the cache.
type partial struct {
	Arrival
	cache *Cache
	name  string
	entry *entry
	file  *os.File
	to    appender

	replaying        bool  // Write is being given the bytes that the file already has, to verify them
	written, stepped int64 // the bytes verified so far, and at the last call of step
}

// take has fill write a stream under a temporary name, and then gives the file its CID as its name.
func (c *Cache) take(a Arrival, name string, fill func(*partial) error) error {
	if err := CheckCID(a.CID); err != nil {
		return err
	}
	a.Result = a.Result || c.Size(a.CID) > 0 // it only replaces a copy, which may be damaged
	p := &partial{Arrival: a, cache: c, name: name}
	c.mu.Lock()
	if c.entries[name] == nil {
		c.entries[name] = &entry{}
	}
	p.entry = c.entries[name]
	p.entry.open++
	c.mu.Unlock()

	err := p.reserve(a.Size)
	if errors.Is(err, ErrFull) {
		err = fmt.Errorf("no room for %s: %w", job.FormatBytes(a.Size), err)
	} else if err == nil {
		// The mode of the cache's folder decides who can read the file.
		p.file, err = os.OpenFile(c.path(name), os.O_RDWR|os.O_CREATE, 0o640)
	}
	if err == nil {
		p.to.file = p.file
		err = errors.Join(fill(p), p.cut())
		if err == nil && !a.Spare {
			err = p.file.Sync()
		}
		err = errors.Join(err, p.file.Close())
	}
	if err == nil {
		err = p.finish()
	}
	if err != nil {
		p.abandon()
		return fmt.Errorf("store %s: %w", a.CID, asFull(err))
	}
	c.changed(a.CID, p.written)
	if a.Spare {
		return nil
	}
	return syncPath(c.dir)
}

// reserve makes room for the stream to reach a size.
func (p *partial) reserve(size int64) error {
	if size > maxStreamBytes {
		return corrupt("it is over the limit of " + job.FormatBytes(maxStreamBytes))
	}
	if size <= p.entry.size {
		return nil
	}
	err := p.cache.makeRoom(size-p.entry.size, p.Result, func() { p.resize(size) })
	if full, atLimit := errors.AsType[LimitError](err); atLimit {
		return LimitError{full.limit, full.room + p.entry.size} // what it has taken so far is given back
	}
	return err
}

// resize changes the room that is reserved for the stream. The caller must hold the cache's mu.
func (p *partial) resize(size int64) {
	p.cache.total += size - p.entry.size
	p.entry.size = size
}

func (p *partial) Write(data []byte) (int, error) {
	if p.Copy != nil {
		if _, err := p.Copy.Write(data); err != nil {
			return 0, err
		}
	}
	if !p.replaying {
		if err := errors.Join(p.reserve(p.written+int64(len(data))), p.step()); err != nil {
			return 0, err
		}
		if _, err := p.to.Write(data); err != nil {
			return 0, err
		}
	}
	p.written += int64(len(data))
	return len(data), nil
}

// step runs every stepBytes. It fails if others have filled the disk meanwhile, and it starts writing the file out, so
// that little remains for the final sync.
func (p *partial) step() error {
	if p.written-p.stepped < stepBytes {
		return nil
	}
	if !p.Spare {
		_ = unix.SyncFileRange(int(p.file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	}
	p.stepped = p.written
	return CheckRoom(p.cache.dir, 0)
}

// cut makes the file end with the last verified byte.
func (p *partial) cut() error {
	if !p.replaying {
		return p.to.Flush()
	}
	p.replaying, p.stepped, p.to.offset = false, p.written, p.written
	// Truncating a file, even an empty one, would make ext4 write it all out when it is closed.
	if end, err := p.file.Seek(0, io.SeekEnd); end == p.written || err != nil {
		return err
	}
	return p.file.Truncate(p.written)
}

func (p *partial) finish() error {
	now := time.Now()
	return p.finishAs(p.CID, &entry{size: p.written, used: now, fresh: now.Add(freshFor)})
}

func (p *partial) finishAs(name string, e *entry) error {
	c := p.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := os.Rename(c.path(p.name), c.path(name)); err != nil {
		return err
	}
	p.resize(0)
	delete(c.entries, p.name)
	if old := c.entries[name]; old != nil {
		c.total -= old.size
	}
	c.entries[name] = e
	c.total += e.size
	return nil
}

// abandon ends an arrival that has failed. It keeps what has arrived if Receive could resume from it.
func (p *partial) abandon() {
	arrived := p.cache.Arrived(p.CID)
	p.cache.remove(p.name, func(e *entry) bool {
		e.open--
		e.used = time.Now()
		if p.name != partialPrefix+p.CID || arrived < resumableBytes {
			return true
		}
		p.resize(arrived)
		return false
	})
}
