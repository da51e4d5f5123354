package replicas

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/site/config"
	"forage/internal/words"
	"forage/job"
)

// Set is the present state of a data set. It has either a CID or a Problem.
type Set struct {
	config.DataSet
	job.File
	Problem error
}

var errHashing = errors.New("it is being read; that takes about a second for each gigabyte")

// watched is a data set that a goroutine of Run keeps up to date.
type watched struct {
	config.DataSet
	state atomic.Pointer[Set]
	// ready is closed once nobody need wait for the first look at the set.
	ready     chan struct{}
	markReady func()
}

type sets []*watched

func newSets(described []config.DataSet) (all sets) {
	for _, set := range described {
		w := &watched{DataSet: set, ready: make(chan struct{})}
		w.markReady = sync.OnceFunc(func() { close(w.ready) })
		w.state.Store(&Set{DataSet: set, Problem: errHashing})
		all = append(all, w)
	}
	return all
}

// await gives a peer that has just started a moment to find its data sets unchanged. Without that, the first requests
// after a restart would be told that the sets are missing.
func (s sets) await(ctx context.Context) {
	if len(s) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for _, w := range s {
		select {
		case <-w.ready:
		case <-ctx.Done():
			w.markReady() // the set is being hashed, which may take hours, so later callers do not wait at all
		}
	}
}

// Sets lists the site's data sets.
func (cu *Curator) Sets(ctx context.Context) []Set {
	cu.sets.await(ctx)
	all := make([]Set, len(cu.sets))
	for i, w := range cu.sets {
		all[i] = *w.state.Load()
	}
	return all
}

// sharedWith reports whether a user of a site may read the set. With no user, a share with anyone there counts.
func (s *Set) sharedWith(site identity.Site, user string) bool {
	return slices.ContainsFunc(s.Share, func(with string) bool {
		withUser, withSite, hasUser := words.SplitUser(with)
		coversUser := !hasUser || user == "" || user == withUser
		return with == "*" || (site.In([]string{withSite}) && coversUser)
	})
}

// watch keeps the cache's view of a data set true to what is on the disk, until ctx ends. Each change gives the
// set a new CID.
func (cu *Curator) watch(ctx context.Context, w *watched) {
	outline := filepath.Join(cu.Outlines, fmt.Sprintf("%x", sha256.Sum256([]byte(w.Name+"/"+w.Path))))
	for loggedError := ""; ctx.Err() == nil; {
		began := time.Now()
		slow := time.AfterFunc(10*time.Second, func() { cu.Log.Info("still reading a data set", "name", w.Name) })
		set, err := files.LoadSet(ctx, w.Path, outline)
		slow.Stop()
		if err != nil {
			w.state.Store(&Set{DataSet: w.DataSet, Problem: err})
			w.markReady()
			if ctx.Err() == nil && err.Error() != loggedError {
				cu.Log.Warn("cannot use a data set", "name", w.Name, "error", err)
			}
			loggedError = err.Error()
			rest(ctx, began, func() bool { return false })
			continue
		}
		withdraw := cu.Cache.Register(set)
		w.state.Store(&Set{DataSet: w.DataSet, File: set.File})
		cu.List(set.CID)
		w.markReady()
		for began = time.Now(); set.Current(ctx) && rest(ctx, began, set.Damaged); {
			began = time.Now()
		}
		if ctx.Err() == nil {
			cu.Log.Warn("a data set has changed, and is read again", "name", w.Name, "was", set.CID)
			w.state.Store(&Set{DataSet: w.DataSet, Problem: errHashing})
			withdraw()
			rest(ctx, time.Now(), func() bool { return true }) // one short pause, since it may still be being written
		}
	}
}

// rest pauses after a look at a set that began at the given time. The pause is a hundred times as long as the
// look, so that a large set does not keep its file system busy. It ends early once cutShort is true. The result is
// false if ctx has ended.
func rest(ctx context.Context, began time.Time, cutShort func() bool) bool {
	for end := time.Now().Add(min(100*time.Since(began), time.Hour)); clock.Sleep(ctx, time.Second); {
		if time.Now().After(end) || cutShort() {
			return true
		}
	}
	return false
}
