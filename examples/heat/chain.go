package main

import (
	"cmp"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

// chain is a task's place among the others, with its links to the one above and the one below. A link is nil at an edge.
type chain struct {
	place, length int
	above, below  *link
}

type link struct {
	*gob.Encoder
	*gob.Decoder
}

func newLink(conn net.Conn) *link { return &link{gob.NewEncoder(conn), gob.NewDecoder(conn)} }

// joinChain connects each task to the next. Forage holds a connection back until the other task listens, so nothing is retried.
func joinChain(port int) (*chain, error) {
	peers := strings.Split(os.Getenv("FORAGE_PEERS"), ",")
	place, err := strconv.Atoi(cmp.Or(os.Getenv("FORAGE_PEER"), "0"))
	if err != nil {
		return nil, err
	}
	c := &chain{place: place, length: len(peers)}
	if place+1 < len(peers) {
		conn, err := net.Dial("tcp", peers[place+1])
		if err != nil {
			return nil, err
		}
		c.below = newLink(conn)
	}
	if place > 0 {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		conn, err := listener.Accept()
		if err != nil {
			return nil, err
		}
		c.above = newLink(conn)
	}
	return c, nil
}

func send[T any](to *link, value T) error {
	if to == nil {
		return nil
	}
	return to.Encode(value)
}

// receive leaves the value as it is at an edge.
func receive[T any](from *link, value *T) error {
	if from == nil {
		return nil
	}
	return from.Decode(value)
}

// exchange sends while it receives, since two tasks that both only wrote could fill each other's buffers.
func (c *chain) exchange(s *strip) error {
	last, sent := len(s.rows)-1, make(chan error, 1)
	go func() { sent <- cmp.Or(send(c.above, s.rows[1]), send(c.below, s.rows[last-1])) }()
	if err := cmp.Or(receive(c.above, &s.rows[0]), receive(c.below, &s.rows[last])); err != nil {
		return fmt.Errorf("a neighbour has gone: %w", err)
	}
	return <-sent
}
