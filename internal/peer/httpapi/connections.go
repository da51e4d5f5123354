package httpapi

import (
	"net"
	"net/http"
	"sync"
)

// maxConnections keeps one user from taking all the peer's descriptors and memory.
const maxConnections = 1024

// connections counts each user's open connections.
type connections struct {
	mu     sync.Mutex
	users  map[net.Conn]int
	counts map[int]int
}

// admit reports whether a user may keep a new connection.
func (c *connections) admit(conn net.Conn, uid int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == nil {
		c.users, c.counts = map[net.Conn]int{}, map[int]int{}
	}
	if c.counts[uid] >= maxConnections {
		return false
	}
	c.users[conn] = uid
	c.counts[uid]++
	return true
}

func (c *connections) changed(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A connection that has become a stream is no longer counted, since streams have a limit of their own.
	if uid, counted := c.users[conn]; counted && (state == http.StateClosed || state == http.StateHijacked) {
		delete(c.users, conn)
		c.counts[uid]--
	}
}
