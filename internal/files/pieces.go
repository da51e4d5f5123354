package files

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"
)

// A piece is a small file that the cache keeps beside its streams, under a name that the caller chooses. It can always
// be fetched again, so nothing protects it from eviction, and the cache neither verifies it nor syncs it to the disk.

const (
	piecePrefix = "piece-"
	// maxPieces bounds the memory of the cache's table.
	maxPieces = 200_000
)

// IsPiece reports whether a name in a cache is that of a piece.
func IsPiece(name string) bool { return strings.HasPrefix(name, piecePrefix) }

// OpenPiece is like Open for a piece.
func (c *Cache) OpenPiece(name string) (*Stream, error) { return c.Open(piecePrefix + name) }

// StorePiece stores some parts as one piece, in place of any other with that name.
func (c *Cache) StorePiece(name string, parts ...[]byte) error {
	var size int64
	for _, part := range parts {
		size += int64(len(part))
	}
	p := &partial{cache: c, name: partialPrefix + rand.Text(), entry: &entry{open: 1}}
	c.mu.Lock()
	c.entries[p.name] = p.entry
	c.mu.Unlock()
	err := p.reserve(size)
	if err == nil {
		err = writeParts(c.path(p.name), parts)
	}
	if err == nil {
		err = p.finishAs(piecePrefix+name, &entry{size: size, used: time.Now()})
	}
	if err != nil {
		p.abandon()
	}
	return err
}

func writeParts(path string, parts [][]byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		_, err = f.Write(parts[i])
	}
	return errors.Join(err, f.Close())
}

// trimPieces evicts the least recently used pieces, if there are too many.
func (c *Cache) trimPieces() {
	c.mu.Lock()
	few := len(c.entries) <= maxPieces
	c.mu.Unlock()
	if few {
		return
	}
	pieces, _ := splitPieces(c.idle())
	c.evict(pieces[:max(len(pieces)-maxPieces, 0)])
}

func splitPieces(all []candidate) (pieces, streams []candidate) {
	for _, file := range all {
		if IsPiece(file.name) {
			pieces = append(pieces, file)
		} else {
			streams = append(streams, file)
		}
	}
	return pieces, streams
}
