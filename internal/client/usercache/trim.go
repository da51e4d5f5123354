package usercache

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// keepFor is how long an entry stays after its last use.
const keepFor = 7 * 24 * time.Hour

// Close removes the command's own folder, and the entries that are too old. If the command has done its work, it also
// trims the cache to its limit. Otherwise the next try will want what this one has downloaded, however large it is.
func (c *Cache) Close(succeeded bool) {
	c.own.remove()
	limit := int64(math.MaxInt64)
	if succeeded {
		limit = c.limit
	}
	var kept int64
	for _, use := range c.newestFirst() {
		if !use.isHeld && time.Since(use.last) < keepFor && kept+use.bytes <= limit {
			kept += use.bytes
		} else if entry, err := tryLock(use.stem); err == nil {
			entry.remove()
		}
	}
}

// usage is what an entry takes of the cache.
type usage struct {
	stem  string
	bytes int64
	last  time.Time
	// isHeld marks the folder of a command, which has been killed if it no longer holds the lock.
	isHeld bool
}

func (c *Cache) newestFirst() []usage {
	byStem := map[string]usage{}
	listed, _ := os.ReadDir(c.dir) // what cannot be listed cannot be removed either
	for _, file := range listed {
		info, err := file.Info()
		ending := filepath.Ext(file.Name())
		if err != nil || !slices.Contains([]string{wholeEnding, partEnding, lockEnding, heldEnding}, ending) {
			continue
		}
		stem := filepath.Join(c.dir, strings.TrimSuffix(file.Name(), ending))
		use := byStem[stem]
		use.stem, use.bytes, use.isHeld = stem, use.bytes+info.Size(), use.isHeld || ending == heldEnding
		if info.ModTime().After(use.last) {
			use.last = info.ModTime()
		}
		byStem[stem] = use
	}
	return slices.SortedFunc(maps.Values(byStem), func(a, b usage) int { return b.last.Compare(a.last) })
}

// remove deletes the entry, and unlocks it. The lock goes last, so that nobody begins the entry anew meanwhile.
func (e *Entry) remove() {
	for _, ending := range [...]string{heldEnding, wholeEnding, partEnding, lockEnding} {
		_ = os.RemoveAll(e.stem + ending) // the next command tries again
	}
	e.Unlock()
}
