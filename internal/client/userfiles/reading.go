package userfiles

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"forage/api"
	"forage/internal/files"
	"forage/internal/words"
	"forage/job"
)

const (
	// quietFor is how long files are hashed before that is shown.
	quietFor = time.Second
	// askRoomBytes is the size from which the site is asked whether it could take a file, before that is hashed.
	askRoomBytes = 1 << 30
)

// CacheLimit returns the size of the site's cache, or 0 if that cannot be found out. A nil CacheLimit does not ask.
type CacheLimit func() int64

// CacheLimitAt asks a peer. One that does not answer will say why at the upload.
func CacheLimitAt(ctx context.Context, client *api.Client) CacheLimit {
	return sync.OnceValue(func() int64 {
		peer, _ := client.Peer(ctx)
		return peer.CacheLimit
	})
}

func (limit CacheLimit) check(bytes int64) error {
	if limit == nil || bytes < askRoomBytes {
		return nil
	}
	if most := limit(); most > 0 && bytes > most {
		return fmt.Errorf("it takes %s, counting the holes in sparse files, and the site's file cache (data.cache_size) holds "+
			"only %s; compress it, give it to the job with --mount, or ask the site's admin for more",
			job.FormatBytes(bytes), job.FormatBytes(most))
	}
	return nil
}

// reading shows the progress of one or more scans, once they have lasted for quietFor.
type reading struct {
	meter Meter
	limit CacheLimit
	what  string
	// bytes is the size of all the scans. If it is 0, the first scan is the only one.
	bytes int64

	began time.Time
	done  int64
	shown *Progress
}

// vet is the files.Vet of each scan.
func (r *reading) vet(bytes int64) (io.Writer, error) {
	if r.began.IsZero() {
		r.began, r.bytes = time.Now(), max(r.bytes, bytes)
	}
	return r, r.limit.check(bytes)
}

func (r *reading) Write(p []byte) (int, error) {
	r.done += int64(len(p))
	if r.shown == nil && time.Since(r.began) >= quietFor {
		r.shown = new(r.meter.start("reading "+r.what, r.bytes))
	}
	if r.shown != nil {
		r.shown.Reach(r.done)
	}
	return len(p), nil
}

func (r *reading) end() {
	if r.shown != nil {
		r.shown.End()
	}
}

// beginReading has the scans that follow shown as one piece of work, until end is called. Inside another such piece of work,
// it changes nothing.
func (in *Inputs) beginReading(what string, bytes int64) (end func()) {
	if in.reading != nil {
		return func() {}
	}
	in.reading = &reading{meter: in.Meter, limit: in.CacheLimit, what: what, bytes: bytes}
	return func() {
		in.reading.end()
		in.reading = nil
	}
}

// Expect announces the scans of several paths, and returns the function to call after them. It refuses at once if one of
// them is too large.
func (in *Inputs) Expect(ctx context.Context, paths []string) (end func(), err error) {
	var sum int64
	for _, path := range paths {
		if in.scanned[scanKey{asItIs, path}] != nil {
			continue
		}
		bytes, _ := files.Measure(ctx, path) // its scan says why it cannot be read
		if err := cmp.Or(files.CheckSize(bytes), in.CacheLimit.check(bytes)); err != nil {
			return nil, unusable(path, err)
		}
		sum = files.AddSize(sum, bytes)
	}
	return in.beginReading(words.Count(len(paths), "input"), sum), nil
}
