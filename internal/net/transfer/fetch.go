package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/files"
	"forage/job"
)

// smallBytes is the most that is taken from the site that should have it, without a look at others.
const smallBytes = 1 << 20

// Want is a file to get, and by what right.
type Want struct {
	CID string
	// Home is set if it is for another site's job, whose owner is User if that is known.
	Home peer.ID
	// User, without Home, is a user of this site whose right is for the replicas to judge. With
	// neither, the site asks in its own right.
	User string
	// Holders are asked besides those that the DHT names or, with OnlyHolders, in their place.
	Holders     []peer.ID
	OnlyHolders bool
	// Result is as in files.Arrival. A file that is no result arrives as a Spare.
	Result bool
	// Copy, if set, returns a writer for the stream of a size, which then need not fit the cache.
	Copy func(size int64) io.Writer
}

// Fetched is what Fetch did.
type Fetched struct {
	// Moved is false if the cache had the file. Nothing has then gone to Copy.
	Moved bool
	// Listed says that another site has announced the file.
	Listed bool
}

// Fetch brings a file into the cache from the best replica, and from the next where that fails. If
// it is there, Fetch only makes sure of the right to it. What has arrived is kept for the next call.
// After files.ErrMissing, files.ErrRefused or files.ErrCorrupt, trying again at once will not help.
func (t *Transfer) Fetch(ctx context.Context, want Want) (Fetched, error) {
	if err := files.CheckCID(want.CID); err != nil {
		return Fetched{}, fmt.Errorf("%w: %w", files.ErrCorrupt, err)
	}
	unlock, err := t.fetching.Take(ctx, want.CID)
	if err != nil {
		return Fetched{}, err
	}
	defer unlock()
	if t.Cache.Has(want.CID) {
		unlock()
		s := t.newSearch(want)
		err := s.justify(ctx)
		// This site's copy may be the one that is damaged.
		if errors.Is(err, files.ErrCorrupt) && errors.Is(t.Cache.Check(want.CID), files.ErrCorrupt) && !t.Cache.Has(want.CID) {
			return t.Fetch(ctx, want)
		}
		return Fetched{Listed: s.listed}, err
	}
	f := &fetch{search: t.newSearch(want), ctx: ctx}
	f.tail, _ = t.tails.Get(want.CID)
	if err = f.run(); err != nil && len(f.tail.data) > 0 {
		f.tail.trim()
		t.tails.Add(want.CID, f.tail)
	} else {
		t.tails.Remove(want.CID)
	}
	if err != nil {
		err = cmp.Or(ctx.Err(), err) // a stream's reset would look like a fault of the link
	}
	return Fetched{Moved: err == nil, Listed: f.listed}, err
}

// fetch is one file on its way here.
type fetch struct {
	*search
	ctx     context.Context
	current *download
	unread  bool // current has not been handed out yet
	// tail is that of the last download that brought any bytes.
	tail tail
	// furthest is the highest offset that a download has reached.
	furthest int64
	// stale says that the list of replicas is worth making anew when it runs out.
	stale bool
}

func (f *fetch) run() error {
	size, err := f.begin()
	if err != nil {
		return err
	}
	arrival := files.Arrival{File: job.File{CID: f.CID, Size: size}, Result: f.Result, Spare: !f.Result}
	copied := &counter{}
	if f.Copy != nil {
		copied.to = f.Copy(size)
		arrival.Copy = copied
	}
	err = f.Cache.Receive(arrival, f.next)
	if errors.Is(err, files.ErrFull) && f.Copy != nil {
		f.stale = true
		err = files.Relay(&files.Skipping{To: copied.to, Bytes: copied.bytes}, f.CID, f.next)
	}
	f.hangUp(err)
	return err
}

// begin finds a first replica, and returns the size that it states.
func (f *fetch) begin() (int64, error) {
	first, alone := f.Home, f.OnlyHolders && len(f.Holders) == 1
	if alone {
		first = f.Holders[0]
	}
	if first != "" {
		request := f.newRequest(first)
		if f.Cache.Arrived(f.CID) == 0 && len(f.tail.data) == 0 {
			request.Within = tinyBytes
		}
		d, err := f.request(f.ctx, first, request, request.Within)
		if err != nil {
			f.fail(first, err)
			return 0, f.failure
		}
		f.hear(reply{site: first, answer: &d.fileAnswer})
		f.addHolders(&d.fileAnswer)
		if 0 < d.Size && d.Size <= request.Within {
			f.current, f.unread, f.stale, f.replicas = d, true, true, nil
			return d.Size, nil
		}
		d.close()
		if 0 < d.Size && (alone || d.Size <= smallBytes) {
			f.stale = true
			return d.Size, nil
		}
	}
	if !f.OnlyHolders || first == "" {
		f.survey(f.ctx)
	}
	if len(f.replicas) == 0 {
		return 0, f.verdict()
	}
	return f.replicas[0].Size, nil
}

// next is a files.Source. It returns the stream from an offset on, from the best replica that remains.
func (f *fetch) next(offset int64, cause error) (io.Reader, error) {
	if d := f.current; f.unread && offset == d.offset {
		f.unread = false
		return d.body(nil), nil
	} else if d != nil {
		f.giveUp(cause)
	}
	for f.ctx.Err() == nil {
		if len(f.replicas) == 0 && f.stale {
			f.stale, f.failure = false, nil
			if f.Home != "" {
				_ = f.askHome(f.ctx) // if the home is away, its last pass still opens the other replicas
			}
			f.survey(f.ctx)
		}
		if len(f.replicas) == 0 {
			return nil, f.verdict()
		}
		site, size := f.replicas[0].Site, f.replicas[0].Size
		f.replicas = f.replicas[1:]
		request, unverified := f.newRequest(site), f.tail.from(site, offset)
		request.Offset, request.Within = offset+int64(len(unverified)), math.MaxInt64
		d, err := f.request(f.ctx, site, request, max(size-request.Offset, 1))
		if err == nil && d.Size > 0 {
			f.current = d
			return d.body(unverified), nil
		} else if err == nil {
			d.close()
			err = files.ErrMissing
		}
		f.fail(site, err)
	}
	return nil, f.ctx.Err()
}

// giveUp stops using the current replica, after its stream has failed.
func (f *fetch) giveUp(cause error) {
	d := f.current
	if d.remaining() <= 0 && errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = fmt.Errorf("%w: its copy is cut short", files.ErrCorrupt)
	}
	f.hangUp(cause)
	// A replica earns another try by getting further than any before it, so one that always breaks at one place does not.
	if d.link.bytes > 0 && d.tail.end > f.furthest {
		f.stale, f.furthest = true, d.tail.end
	}
	if cause == nil || f.ctx.Err() != nil {
		return
	}
	f.fail(d.site, cause)
	if errors.Is(cause, files.ErrCorrupt) {
		f.Log.Warn("passing over a corrupt replica", "site", f.Mesh.Name(d.site), "cid", f.CID)
		request := f.newRequest(d.site)
		request.Damaged = true
		_ = f.tell(f.ctx, d.site, request)
	}
}

func (f *fetch) hangUp(cause error) {
	if d := f.current; d != nil {
		d.close()
		f.totals.count(cause)
		if errors.Is(cause, files.ErrCorrupt) {
			f.tail = tail{}
		} else if d.link.bytes > 0 {
			f.tail = d.tail
		}
		if cause == nil {
			f.measure(d.site, d.link.bytes, d.link.last.Sub(d.began))
		}
	}
	f.current, f.unread = nil, false
}

type counter struct {
	to    io.Writer
	bytes int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.to.Write(p)
	c.bytes += int64(n)
	return n, err
}
