package mountfs

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"forage/internal/clock"
	"forage/internal/mount"
)

// blocksInMemory bounds the blocks that a worker has in hand for all its tasks. The kernel reads a block in several parts.
const blocksInMemory = 32

// Blocks has the blocks that are being read. It is safe for concurrent use.
type Blocks struct {
	recent   *lru.Cache[blockKey, []byte]
	fetching clock.Turns[blockKey]
}

type blockKey struct {
	fs    *FS
	mount int
	span  mount.Span
}

// NewBlocks returns an empty Blocks.
func NewBlocks() *Blocks {
	recent, _ := lru.New[blockKey, []byte](blocksInMemory) // the size is valid
	return &Blocks{recent: recent}
}

func (b *Blocks) get(key blockKey) ([]byte, error) {
	end, err := b.fetching.Take(key.fs.ctx, key)
	if err != nil {
		return nil, err
	}
	defer end()
	if block, has := b.recent.Get(key); has {
		return block, nil
	}
	block, err := mount.ReadSpans(key.fs.ctx, key.fs.Source, key.mount, key.span)
	if err == nil {
		b.recent.Add(key, block)
	}
	return block, err
}

func (b *Blocks) forget(f *FS) {
	for _, key := range b.recent.Keys() {
		if key.fs == f {
			b.recent.Remove(key)
		}
	}
}
