package engine

import (
	"forage/job"
	"forage/scheduling"
)

// PrefetchID tells a prefetch from earlier ones of the same file.
type PrefetchID uint64

// prefetches knows which prefetch of each file is the current one. The answer to an abandoned one may still be on
// its way, and must not be taken for the answer to its successor.
type prefetches struct {
	current map[string]PrefetchID
	last    PrefetchID
}

func (p *prefetches) begin(cid string) PrefetchID {
	if p.current == nil {
		p.current = map[string]PrefetchID{}
	}
	p.last++
	p.current[cid] = p.last
	return p.last
}

func (p *prefetches) end(cid string) { delete(p.current, cid) }

// Prefetched answers Files.Prefetch.
type Prefetched struct {
	CID string
	ID  PrefetchID
	Err error
}

func (e Prefetched) apply(c *Core, now scheduling.Time) {
	if c.prefetches.current[e.CID] != e.ID {
		return
	}
	c.prefetches.end(e.CID)
	switch size := c.effects.Files.Size(e.CID); {
	case e.Err != nil:
		c.site.NotFetched(now, e.CID, e.Err.Error())
	case size == 0:
		c.site.NotFetched(now, e.CID, "the file has left the cache again")
	default:
		c.site.Holds(now, job.File{CID: e.CID, Size: size})
	}
}

// FileChanged says that a file has come into the site's cache, or has gone from it. It does not say which. The Core
// asks Files for the present state, so that two such events which overtake each other still end in the truth.
type FileChanged struct{ CID string }

func (e FileChanged) apply(c *Core, now scheduling.Time) {
	if size := c.effects.Files.Size(e.CID); size > 0 {
		c.site.Holds(now, job.File{CID: e.CID, Size: size})
	} else {
		c.site.Lacks(now, e.CID)
	}
}

// Located answers Files.Locate.
type Located struct {
	CID     string
	Size    int64
	Holders []scheduling.SiteID
	// LeftAt are the lenders at which tasks have left the file as their outputs.
	LeftAt []scheduling.SiteID
}

func (e Located) apply(c *Core, now scheduling.Time) {
	c.site.LeftAt(now, e.CID, e.LeftAt)
	c.site.Located(now, e.CID, e.Size, e.Holders)
}

// Measured gives the speed of a transfer to or from a site.
type Measured struct {
	Site           scheduling.SiteID
	BytesPerSecond float64
}

func (e Measured) apply(c *Core, now scheduling.Time) { c.site.Measured(now, e.Site, e.BytesPerSecond) }

// Collected answers Files.Collect. After an error the scheduler asks again, unless the files are Lost for good.
type Collected struct {
	Attempt job.AttemptID
	Err     error
	Lost    bool
}

func (e Collected) apply(c *Core, now scheduling.Time) {
	if e.Err == nil {
		c.site.Collected(now, e.Attempt)
	} else {
		c.site.NotCollected(now, e.Attempt, e.Lost, e.Err.Error())
	}
}

// Saved answers Files.Save.
type Saved struct {
	Saving  scheduling.Saving
	Arrived bool
}

func (e Saved) apply(c *Core, now scheduling.Time) {
	c.site.CheckpointArrived(now, e.Saving, e.Arrived)
}

// Gathered answers Files.Gather with all of the job's inputs. A Problem fails the job, so it must be one that
// no later try could mend.
type Gathered struct {
	Job     job.ID
	Inputs  []job.Input
	Problem string
}

func (e Gathered) apply(c *Core, now scheduling.Time) {
	c.site.Gathered(now, e.Job, e.Inputs, e.Problem)
}

// Delivered answers Files.Deliver. Its warnings name what was not written, or not under its own name.
type Delivered struct {
	Attempt  job.AttemptID
	Written  bool
	Warnings []string
}

func (e Delivered) apply(c *Core, now scheduling.Time) {
	c.site.Delivered(now, e.Attempt, e.Written, e.Warnings)
}
