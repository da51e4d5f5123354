package replicas

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/site/config"
	"forage/job"
)

// Set is a data set as it stands. It has either a CID or a Problem.
type Set struct {
	config.DataSet
	job.File
	Problem error
}

var errHashing = errors.New("it is being read; that takes about a second for each gigabyte")

type watched struct {
	config.DataSet
	state atomic.Pointer[Set]
	// loaded is closed when the first look has ended.
	loaded chan struct{}
	load   func()
}

type sets struct{ all []*watched }

func (s *sets) open(described []config.DataSet) {
	for _, set := range described {
		w := &watched{DataSet: set, loaded: make(chan struct{})}
		w.load = sync.OnceFunc(func() { close(w.loaded) })
		w.state.Store(&Set{DataSet: set, Problem: errHashing})
		s.all = append(s.all, w)
	}
}

// await gives a peer that has just started a moment to find its data sets unchanged.
func (s *sets) await(ctx context.Context) {
	if len(s.all) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for _, w := range s.all {
		select {
		case <-w.loaded:
		case <-ctx.Done():
			w.load() // it is being hashed, and nobody else need wait for that
		}
	}
}

// Sets lists the site's data sets.
func (k *Keeper) Sets(ctx context.Context) []Set {
	k.sets.await(ctx)
	all := make([]Set, len(k.sets.all))
	for i, w := range k.sets.all {
		all[i] = *w.state.Load()
	}
	return all
}

// sharedWith reports whether a user of a site may read the set or, with no user, anyone there.
func (s *Set) sharedWith(site identity.Site, user string) bool {
	return slices.ContainsFunc(s.Share, func(with string) bool {
		at := strings.LastIndex(with, "@")
		return with == "*" || site.In([]string{with[at+1:]}) && (at < 0 || user == "" || user == with[:at])
	})
}

// watch keeps a set registered as what it now is. Each change gives it a new CID.
func (k *Keeper) watch(ctx context.Context, w *watched) {
	outline := filepath.Join(k.Outlines, fmt.Sprintf("%x", sha256.Sum256([]byte(w.Name+"/"+w.Path))))
	for known := ""; ctx.Err() == nil; {
		began := time.Now()
		set, err := files.LoadSet(ctx, w.Path, outline)
		if err != nil {
			w.state.Store(&Set{DataSet: w.DataSet, Problem: err})
			if w.load(); ctx.Err() == nil && err.Error() != known {
				k.Log.Warn("cannot use a data set", "name", w.Name, "error", err)
			}
			known = err.Error()
			rest(ctx, began, func() bool { return false })
			continue
		}
		withdraw := k.Cache.Register(set)
		w.state.Store(&Set{DataSet: w.DataSet, File: set.File})
		k.List(set.CID)
		w.load()
		for began = time.Now(); set.Current(ctx) && rest(ctx, began, set.Damaged); {
			began = time.Now()
		}
		if ctx.Err() == nil {
			k.Log.Warn("a data set has changed, and is read again", "name", w.Name, "was", set.CID)
			w.state.Store(&Set{DataSet: w.DataSet, Problem: errHashing})
			withdraw()
			rest(ctx, time.Now(), func() bool { return true }) // it may still be being written
		}
	}
}

// rest lasts a hundred times as long as the look that began at a time, so that a large set does not
// keep its file system busy. It ends early on a condition, and reports false when ctx has ended.
func rest(ctx context.Context, began time.Time, cutShort func() bool) bool {
	for end := time.Now().Add(min(100*time.Since(began), time.Hour)); clock.Sleep(ctx, time.Second); {
		if time.Now().After(end) || cutShort() {
			return true
		}
	}
	return false
}
