package mountfs

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/mount"
	"forage/job"
)

const (
	// A listing is trusted for freshFor. Each time that it turns out to be unchanged, the names that it has are trusted for
	// twice as long, up to steadyFor. A missing name is always asked for after freshFor, since programs wait for files.
	freshFor, steadyFor = time.Second, 30 * time.Second
	// systemFreshFor takes the place of both in a home's system.
	systemFreshFor = time.Minute
	// maxListed bounds the entries in one Listings.
	maxListed = 200_000
)

// Listings is what is known of some folders of one home. It is safe for concurrent use.
type Listings struct {
	fetching clock.Turns[folderKey]

	mu       sync.Mutex
	byFolder map[folderKey]*listing
	entries  int
}

type folderKey struct{ mount, below string }

// listing is one folder. Only its known changes after it is made, under the mu of its Listings.
type listing struct {
	mount.Listing
	sum []byte
	// The listing was true at its time, and is trusted for a while after that.
	at      time.Time
	trusted time.Duration
	// known has the entries of a large folder that its pages have shown.
	known map[string]mount.Entry
}

// NewListings returns an empty Listings.
func NewListings() *Listings { return &Listings{byFolder: map[folderKey]*listing{}} }

func (l *Listings) get(key folderKey) *listing {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byFolder[key]
}

func (l *Listings) put(key folderKey, fresh *listing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(key)
	for other := range l.byFolder { // any will do, since each is soon out of date
		if l.entries+len(fresh.Entries) < maxListed {
			break
		}
		l.remove(other)
	}
	l.byFolder[key] = fresh
	l.entries += 1 + len(fresh.Entries)
}

func (l *Listings) remove(key folderKey) {
	if old := l.byFolder[key]; old != nil {
		l.entries -= 1 + len(old.Entries) + len(old.known)
		delete(l.byFolder, key)
	}
}

// forget makes the next look at a folder ask the home.
func (s *shown) forget(folder string) {
	s.listings.mu.Lock()
	defer s.listings.mu.Unlock()
	s.listings.remove(folderKey{s.Path, folder})
}

// learn remembers a page of a large folder, so that a task which lists it need not ask again for each name.
func (s *shown) learn(folder string, page []mount.Entry) {
	l := s.listings
	l.mu.Lock()
	defer l.mu.Unlock()
	large := l.byFolder[folderKey{s.Path, folder}]
	if large == nil || !large.Large || l.entries+len(page) > maxListed {
		return
	}
	if large.known == nil {
		large.known = map[string]mount.Entry{}
	}
	l.entries -= len(large.known)
	for _, entry := range page {
		large.known[entry.Name] = entry
	}
	l.entries += len(large.known)
}

func (l *listing) find(name string) (int, bool) {
	return slices.BinarySearchFunc(l.Entries, name, func(e mount.Entry, name string) int { return strings.Compare(e.Name, name) })
}

// answers reports whether a listing is still good for a name. The name "" stands for all of them.
func (l *listing) answers(in *shown, name string) bool {
	if l == nil {
		return false
	}
	age := time.Since(l.at)
	_, has := l.find(name)
	return age < freshFor || has && age < l.trusted || l.Large && age < steadyFor ||
		in.Kind == job.SystemMount && age < systemFreshFor
}

// list returns a folder's listing, which is good for a name.
func (f *FS) list(in *shown, folder, name string) (*listing, error) {
	key := folderKey{in.Path, folder}
	if old := in.listings.get(key); old.answers(in, name) {
		return old, nil
	}
	end, err := in.listings.fetching.Take(f.ctx, key)
	if err != nil {
		return nil, err
	}
	defer end()
	old := in.listings.get(key)
	if old.answers(in, name) {
		return old, nil
	}
	request := mount.Request{Op: mount.List, Mount: in.index, Path: folder, Deep: old == nil}
	if old != nil {
		request.Have = old.sum
	}
	reply, err := f.Source.Ask(f.ctx, request)
	if err != nil {
		return nil, err
	}
	if old != nil && len(reply.Data) == 0 && bytes.Equal(reply.Sum, old.sum) {
		same := &listing{Listing: old.Listing, sum: old.sum, at: time.Now(), trusted: min(2*old.trusted, steadyFor)}
		in.listings.put(key, same)
		return same, nil
	}
	return in.take(&reply, folder)
}

// take keeps all the listings of a reply, and returns that of the folder which was asked for.
func (s *shown) take(reply *mount.Reply, folder string) (*listing, error) {
	all, err := mount.Decode[[]mount.Listing](reply)
	if err != nil {
		return nil, err
	} else if len(all) == 0 || all[0].Path != folder {
		return nil, mount.Faultf(mount.Broken, "the job's home did not list %.200q", folder)
	}
	var fresh *listing
	for _, l := range slices.Backward(all) {
		l.Entries = slices.DeleteFunc(l.Entries, unfit)
		fresh = &listing{Listing: l, at: time.Now(), trusted: freshFor}
		if len(all) == 1 {
			fresh.sum = reply.Sum
		}
		s.listings.put(folderKey{s.Path, l.Path}, fresh)
	}
	return fresh, nil
}

// unfit reports whether a home has described something that no folder can hold.
func unfit(e mount.Entry) bool {
	kind := e.Mode.Type()
	return !mount.ValidName(e.Name) || e.Size < 0 || kind != 0 && kind != fs.ModeDir && kind != fs.ModeSymlink
}

var errMissing = &mount.Fault{Kind: mount.Missing}

// stat returns the entry at a path of a mount, from its folder's listing where that can tell.
func (f *FS) stat(in *shown, below string) (mount.Entry, error) {
	folder, name := path.Dir(below), path.Base(below)
	if below == "." {
		return f.ask(in, below)
	}
	l, err := f.list(in, folder, name)
	if err != nil {
		return mount.Entry{}, err
	}
	if i, has := l.find(name); has {
		return l.Entries[i], nil
	} else if !l.Large {
		return mount.Entry{}, errMissing
	}
	in.listings.mu.Lock()
	entry, known := l.known[name]
	in.listings.mu.Unlock()
	if known {
		return entry, nil
	}
	return f.ask(in, below)
}

// ask is stat without the listings.
func (f *FS) ask(in *shown, below string) (mount.Entry, error) {
	entry, err := mount.Get[mount.Entry](f.ctx, f.Source, mount.Request{Op: mount.Stat, Mount: in.index, Path: below})
	if err == nil && unfit(entry) {
		err = errMissing
	}
	return entry, err
}
