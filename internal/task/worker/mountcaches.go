package worker

import (
	"context"
	"path/filepath"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/task/mountcopy"
	"forage/internal/task/mountfs"
)

// mountCaches is what the mounts of a worker's tasks share. It is safe for concurrent use.
type mountCaches struct {
	environments mountcopy.Environments
	blocks       *mountfs.Blocks
	// nodeShelf returns nil on the peer's own machine, where the peer's shelf is as near.
	nodeShelf func() *mount.Shelf
	// systems has the listings of the systems of recent homes.
	systems *lru.Cache[string, *mountfs.Listings]
	copying clock.Turns[string]
}

func (c *mountCaches) open(scratch string, onPeersMachine bool) {
	const homes = 4
	c.environments.Scratch, c.blocks = scratch, mountfs.NewBlocks()
	c.systems, _ = lru.New[string, *mountfs.Listings](homes) // the size is valid
	c.nodeShelf = sync.OnceValue(func() *mount.Shelf {
		_, disk, err := files.Disk(scratch)
		if onPeersMachine || err != nil {
			return nil
		}
		cache, err := files.OpenCache(filepath.Join(scratch, "pieces"))
		if err != nil {
			return nil // every read then goes to the peer
		}
		cache.Limit = disk / 8
		return &mount.Shelf{Cache: cache}
	})
}

func (c *mountCaches) systemOf(home string) *mountfs.Listings {
	fresh := mountfs.NewListings()
	if known, found, _ := c.systems.PeekOrAdd(home, fresh); found {
		return known
	}
	return fresh
}

// inTurn makes one copy from a home at a time. One fills the link, and each has many blocks in memory.
func (c *mountCaches) inTurn(ctx context.Context, home string, makeCopy func() error) error {
	end, err := c.copying.Take(ctx, home)
	if err != nil {
		return err
	}
	defer end()
	return makeCopy()
}
