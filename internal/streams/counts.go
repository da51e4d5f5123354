package streams

import "sync"

// Counts says how many streams each site or user has open, so that each can be held to a limit.
// Its zero value is ready, and it is safe for concurrent use.
type Counts[Key comparable] struct {
	mu     sync.Mutex
	counts map[Key]int
}

// Add changes a key's count, and returns the new one. A count of 0 takes no memory.
func (c *Counts[Key]) Add(key Key, more int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[Key]int{}
	}
	c.counts[key] += more
	count := c.counts[key]
	if count == 0 {
		delete(c.counts, key)
	}
	return count
}
