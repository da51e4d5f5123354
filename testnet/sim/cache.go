package sim

import (
	"math"
	"slices"
	"strconv"
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
	"forage/testnet/workload"
)

// locateDelay stands for a search of the DHT.
const locateDelay = 200 * time.Millisecond

// files are a federation's data sets. A file's CID is its index.
type files struct {
	list             []workload.File
	bandwidth, cache int64
	moved            float64 // bytes, with those of transfers that were given up
}

func cidOf(file int) string { return strconv.Itoa(file) }

func fileOf(cid string) int {
	file, _ := strconv.Atoi(cid)
	return file
}

// input names a file as a job of the given home does.
func (f *files) input(file int, home *peer) job.Input {
	return job.Input{Path: "data", CID: cidOf(file), Size: f.list[file].Size, Away: f.list[file].Site != home.index}
}

// cache is the engine.Files of one simulated peer, and outlives a crash of that peer. Its transfers share the
// site's link evenly. results.go has the part that deals with tasks' outputs.
type cache struct {
	peer      *peer
	cached    []int // least recently used first
	inUse     map[int]int
	transfers []*transfer
	movedAt   time.Duration
	plan      int // counts the plans, so that an outdated one does nothing
}

type transfer struct {
	file      int
	remaining float64
	began     time.Duration
	waiting   []func()
}

func (c *cache) has(file int) bool {
	return c.peer.federation.files.list[file].Site == c.peer.index || slices.Contains(c.cached, file)
}

// report tells a peer that has just started which files its site has.
func (c *cache) report() {
	for file := range c.peer.federation.files.list {
		if c.has(file) {
			c.peer.apply(engine.FileChanged{CID: cidOf(file)})
		}
	}
}

func (c *cache) Size(cid string) int64 {
	if file := fileOf(cid); c.has(file) {
		return c.peer.federation.files.list[file].Size
	}
	return 0
}

func (c *cache) Locate(cid string) {
	p := c.peer
	if !p.acts() {
		return
	}
	p.later(locateDelay, func() {
		located := engine.Located{CID: cid, Size: p.federation.files.list[fileOf(cid)].Size}
		for _, other := range p.federation.peers {
			if other.isUp() && other.cache.has(fileOf(cid)) {
				located.Holders = append(located.Holders, other.id())
			}
		}
		p.apply(located)
	})
}

// Prefetch never fails, and the arrival of the file is reported as any other is.
func (c *cache) Prefetch(order scheduling.Prefetch, id engine.PrefetchID) {
	switch file := fileOf(order.File.CID); {
	case !c.peer.acts():
	case c.has(file):
		c.peer.later(0, func() { c.peer.apply(engine.Prefetched{CID: order.File.CID, ID: id}) })
	default:
		c.fetch(file)
	}
}

func (c *cache) Abandon(cid string) {
	if !c.peer.acts() {
		return
	}
	c.advance()
	c.transfers = slices.DeleteFunc(c.transfers, func(t *transfer) bool { return t.file == fileOf(cid) && len(t.waiting) == 0 })
	c.replan()
}

// stage calls ready once a task's data is here, and keeps that here until unstage.
func (c *cache) stage(task *job.Task, ready func()) {
	file, reads := dataFile(task)
	if !reads {
		ready()
		return
	}
	if c.inUse == nil {
		c.inUse = map[int]int{}
	}
	c.inUse[file]++
	if !c.has(file) {
		t := c.fetch(file)
		t.waiting = append(t.waiting, ready)
		return
	}
	if i := slices.Index(c.cached, file); i >= 0 {
		c.cached = append(slices.Delete(c.cached, i, i+1), file)
	}
	ready()
}

func (c *cache) unstage(task *job.Task) {
	if file, reads := dataFile(task); reads {
		c.inUse[file]--
	}
}

func dataFile(task *job.Task) (file int, reads bool) {
	if len(task.Inputs) == 0 || task.Inputs[0].Path != "data" {
		return 0, false
	}
	return fileOf(task.Inputs[0].CID), true
}

func (c *cache) fetch(file int) *transfer {
	if i := slices.IndexFunc(c.transfers, func(t *transfer) bool { return t.file == file }); i >= 0 {
		return c.transfers[i]
	}
	f := c.peer.federation
	c.advance()
	t := &transfer{file: file, remaining: float64(f.files.list[file].Size), began: f.now}
	c.transfers = append(c.transfers, t)
	c.replan()
	return t
}

func (c *cache) rate() float64 {
	return float64(c.peer.federation.files.bandwidth) / float64(len(c.transfers))
}

// advance moves the transfers on to the present time.
func (c *cache) advance() {
	f := c.peer.federation
	for _, t := range c.transfers {
		moved := min(t.remaining, c.rate()*(f.now-c.movedAt).Seconds())
		t.remaining, f.files.moved = t.remaining-moved, f.files.moved+moved
	}
	c.movedAt = f.now
}

// replan plans the arrival of the transfer that will end first, at the present rate.
func (c *cache) replan() {
	c.plan++
	if len(c.transfers) == 0 {
		return
	}
	plan, first := c.plan, slices.MinFunc(c.transfers, func(a, b *transfer) int { return int(a.remaining - b.remaining) })
	c.peer.federation.after(time.Duration(math.Ceil(first.remaining/c.rate()*1e9)), func() {
		if plan == c.plan {
			c.advance()
			c.transfers = slices.DeleteFunc(c.transfers, func(t *transfer) bool { return t == first })
			c.replan()
			c.arrive(first)
		}
	})
}

func (c *cache) arrive(t *transfer) {
	p, f := c.peer, c.peer.federation
	file := f.files.list[t.file]
	evicted := c.makeRoom(file.Size)
	c.cached = append(c.cached, t.file)
	p.handle(func() {
		for _, gone := range evicted {
			p.apply(engine.FileChanged{CID: cidOf(gone)})
		}
		p.apply(engine.Measured{Site: f.peers[file.Site].id(), BytesPerSecond: float64(file.Size) / (f.now - t.began).Seconds()})
		p.apply(engine.FileChanged{CID: cidOf(t.file)})
	})
	for _, ready := range t.waiting {
		ready()
	}
}

// makeRoom lets the cache overflow if all in it is in use, so that every policy can run every job.
func (c *cache) makeRoom(size int64) (evicted []int) {
	f, core := c.peer.federation.files, c.peer.core
	for _, file := range c.cached {
		size += f.list[file].Size
	}
	c.cached = slices.DeleteFunc(c.cached, func(file int) bool {
		evict := size > f.cache && c.inUse[file] == 0 && (core == nil || !core.Keeps(cidOf(file)))
		if evict {
			size, evicted = size-f.list[file].Size, append(evicted, file)
		}
		return evict
	})
	return evicted
}
