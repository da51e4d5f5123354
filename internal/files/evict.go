package files

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"forage/internal/clock"
)

// slackBytes is what Trim keeps free on the disk, so that files that could be evicted never make a site refuse work.
const slackBytes = 4 * Reserve

// candidate is a file that nobody has open, as it was when it was considered.
type candidate struct {
	name string
	size int64
	used time.Time
}

func (e *entry) idle(now time.Time) bool { return e.open == 0 && now.After(e.fresh) }

// idle lists the candidates, least recently used first.
func (c *Cache) idle() (all []candidate) {
	now := time.Now()
	c.mu.Lock()
	for name, e := range c.entries {
		if e.idle(now) {
			all = append(all, candidate{name, e.size, e.used})
		}
	}
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b candidate) int { return a.used.Compare(b.used) })
	return all
}

// unneeded returns the first candidates that Keep does not want, until they add up to enough.
func (c *Cache) unneeded(all []candidate, enough int64) (found []candidate, bytes int64) {
	for batch := range slices.Chunk(all, 64) {
		var kept map[string]bool
		if _, streams := splitPieces(batch); c.Keep != nil && len(streams) > 0 {
			names := make([]string, len(streams))
			for i := range streams {
				names[i] = streams[i].name
			}
			kept = c.Keep(names)
		}
		for _, file := range batch {
			if !kept[file.name] {
				found, bytes = append(found, file), bytes+file.size
			}
			if bytes >= enough {
				return found, bytes
			}
		}
	}
	return found, bytes
}

// evict removes the victims, except those that have been used since they were chosen.
func (c *Cache) evict(victims []candidate) {
	for _, victim := range victims {
		c.remove(victim.name, func(e *entry) bool { return e.open == 0 && e.used.Equal(victim.used) })
	}
}

// space returns the limit, and what the disk has free beside the Reserve.
func (c *Cache) space() (limit, free int64, err error) {
	free, total, err := Disk(c.dir)
	return cmp.Or(c.Limit, total/2), free - Reserve, err
}

// makeRoom evicts until so many more bytes fit, and then calls claim with mu locked. It evicts
// nothing for what would still not fit. For a result only the disk counts; Trim does the rest.
func (c *Cache) makeRoom(bytes int64, result bool, claim func()) error {
	for try := 0; ; try++ {
		limit, free, err := c.space()
		if err != nil {
			return err
		}
		c.mu.Lock()
		over := c.total + bytes - limit
		if result {
			over = 0
		}
		short := max(over, bytes-free)
		if short <= 0 {
			claim()
			c.mu.Unlock()
			return nil
		}
		c.mu.Unlock()

		// Finding victims means a look at every file, so a large cache frees enough for many arrivals.
		const manyFiles = 1000
		all, enough := c.idle(), short
		if len(all) > manyFiles {
			enough += limit / 50
		}
		victims, evictable := c.unneeded(all, enough)
		const tries = 8 // others may take the room, or use a victim
		switch {
		case evictable >= short && try < tries:
			c.evict(victims)
		case short == over:
			return LimitError{limit, max(bytes-over+evictable, 0)}
		default:
			return cmp.Or(CheckRoom(c.dir, bytes), ErrFull)
		}
	}
}

// AwaitRoom waits until a result of a size would fit, or ctx ends.
func (c *Cache) AwaitRoom(ctx context.Context, size int64) {
	for errors.Is(c.makeRoom(size, true, func() {}), ErrFull) {
		if !clock.Sleep(ctx, time.Second) {
			return
		}
	}
}

// Trim evicts what it can while the cache is over its limit, or the disk is nearly full.
func (c *Cache) Trim() {
	c.trimPieces()
	limit, free, err := c.space()
	c.mu.Lock()
	short := max(c.total-limit, slackBytes-free)
	c.mu.Unlock()
	if err == nil && short > 0 {
		victims, _ := c.unneeded(c.idle(), short)
		c.evict(victims)
	}
}

// Room returns the bytes that are free or could be made so, counting those of unfinished transfers.
// It looks only at the largest files, and so may say too little.
func (c *Cache) Room() int64 {
	const largest = 1000
	pieces, all := splitPieces(c.idle())
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(b.size, a.size) })
	_, evictable := c.unneeded(append(pieces, all[:min(len(all), largest)]...), 1<<62)
	limit, free, _ := c.space()
	c.mu.Lock()
	defer c.mu.Unlock()
	room := limit - c.total
	for name, e := range c.entries {
		if e.open > 0 && isPartial(name) {
			room += e.size
		}
	}
	return max(min(room, free)+evictable, 0)
}

// Sweep evicts the files that are stale after going unused for so long.
func (c *Cache) Sweep(stale func(cid string, unused time.Duration) bool) {
	old := slices.DeleteFunc(c.idle(), func(file candidate) bool { return !stale(file.name, time.Since(file.used)) })
	victims, _ := c.unneeded(old, 1<<62)
	c.evict(victims)
}

// Drop evicts a file now, unless it is needed or in use.
func (c *Cache) Drop(cid string) { c.DropUnusedSince(cid, time.Now()) }

// DropUnusedSince is Drop for a file that has not been used since some time. It reports whether a later call is worth making,
// because the file is new, open or lately used.
func (c *Cache) DropUnusedSince(cid string, since time.Time) (inUse bool) {
	var file []candidate
	c.mu.Lock()
	if e := c.entries[cid]; e != nil {
		file, inUse = []candidate{{cid, e.size, e.used}}, !e.idle(time.Now()) || e.used.After(since)
	}
	c.mu.Unlock()
	if inUse {
		return true
	}
	victims, _ := c.unneeded(file, 1)
	c.evict(victims)
	return len(victims) > 0 && c.Size(cid) > 0
}

// Usage returns the bytes that the cache holds, and its limit.
func (c *Cache) Usage() (used, limit int64) {
	limit, _, _ = c.space()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total, limit
}
