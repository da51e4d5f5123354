package userfiles

import (
	"context"
	"slices"

	"forage/internal/client/images"
	"forage/internal/client/remote"
	"forage/internal/client/usercache"
	"forage/internal/words"
)

// Servers reaches web servers, S3 and registries for one command, with the logins of the user who runs it. Each URL and
// image is fetched once, however many tasks and steps name it. The copies last until Close.
type Servers struct {
	Meter      Meter
	CacheLimit CacheLimit

	logins remote.Logins
	client remote.Client
	// cache is nil until something is downloaded, so that other commands need no cache folder.
	cache  *usercache.Cache
	copies map[string]string
	pulled map[pullKey]images.Pulled
	// asked has the buckets that have been tried.
	asked map[string]bool
}

type pullKey struct{ ref, arch string }

// Close gives up the copies. If the command has failed, the cache keeps all of them for the next try.
func (s *Servers) Close(succeeded bool) {
	s.client.Close()
	if s.cache != nil {
		s.cache.Close(succeeded)
	}
	s.cache = nil
}

func (s *Servers) openCache(ctx context.Context) (err error) {
	if s.cache == nil {
		s.copies, s.pulled = map[string]string{}, map[pullKey]images.Pulled{}
		s.cache, err = usercache.Open(ctx)
	}
	return err
}

// Download fetches some files or folders. It returns the path of the copy of each, by its URL.
func (s *Servers) Download(ctx context.Context, urls []string) (copies map[string]string, err error) {
	urls = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(urls))),
		func(url string) bool { return s.copies[url] != "" })
	locations := make([]remote.Location, len(urls))
	for i, url := range urls {
		if locations[i], err = s.logins.Locate(url); err != nil {
			return nil, err
		}
	}
	if err := s.openCache(ctx); err != nil {
		return nil, err
	}
	progress := growing{meter: s.Meter, what: "downloading " + words.Count(len(urls), "input")}
	if len(urls) == 1 {
		progress.what = "downloading " + remote.LastName(urls[0])
	}
	defer progress.end()
	downloader := remote.Downloader{Client: &s.client, Cache: s.cache, CheckSize: s.CacheLimit.check, Progress: progress.reach}
	paths, err := downloader.Get(ctx, locations...)
	if err != nil {
		return nil, err
	}
	for i, url := range urls {
		s.copies[url] = paths[i]
	}
	return s.copies, nil
}

// Pull fetches an image from its registry.
func (s *Servers) Pull(ctx context.Context, ref images.Reference, arch string) (images.Pulled, error) {
	key := pullKey{ref.String(), arch}
	if known, found := s.pulled[key]; found {
		return known, nil
	} else if err := s.openCache(ctx); err != nil {
		return known, err
	}
	progress := growing{meter: s.Meter, what: "pulling " + ref.String()}
	defer progress.end()
	pulled, err := images.Pull(ctx, s.cache, ref, arch, progress.reach)
	if err == nil {
		s.pulled[key] = pulled
	}
	return pulled, err
}

// Pack returns the path of an image that is made of a folder.
func (s *Servers) Pack(ctx context.Context, folder string) (path string, err error) {
	if err := s.openCache(ctx); err != nil || s.copies[folder] != "" {
		return s.copies[folder], err
	}
	progress := growing{meter: s.Meter, what: "packing " + folder}
	defer progress.end()
	s.copies[folder], err = images.Pack(ctx, s.cache, folder, progress.reach)
	return s.copies[folder], err
}

// Prepare adds the user's credentials to a place that results will be written to, and refuses one where that is sure to fail.
// The doubt, if there is one, says why it may.
func (s *Servers) Prepare(ctx context.Context, to remote.Location) (_ remote.Location, doubt string, err error) {
	if to, err = s.logins.Complete(to); err != nil || !to.IsS3() || s.asked[to.Host] {
		return to, "", err
	}
	if s.asked == nil {
		s.asked = map[string]bool{}
	}
	s.asked[to.Host] = true
	isSure, err := s.client.TryBucket(ctx, to)
	if err != nil && !isSure {
		return to, err.Error() + "; if that lasts, the results are kept for `forage fetch`", ctx.Err()
	}
	return to, "", err
}

// growing shows the progress of work whose size is learnt as it goes. If that size changes, it shows none.
type growing struct {
	meter Meter
	what  string
	shown *Progress
	total int64
}

func (g *growing) reach(done, expected int64) {
	switch {
	case g.shown == nil:
		g.shown, g.total = new(g.meter.start(g.what, expected)), expected
	case g.total != 0 && g.total != expected:
		g.end()
		g.shown, g.total = new(g.meter.start(g.what, 0)), 0
	}
	g.shown.Reach(done)
}

func (g *growing) end() {
	if g.shown != nil {
		g.shown.End()
	}
}
