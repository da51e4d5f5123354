package mounts

import (
	"context"
	"errors"
	"io"

	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/peer/store"
	"forage/internal/task/workerwire"
	"forage/scheduling"
)

// Lender gets the mounts of the tasks that run at this site.
type Lender struct {
	home  *Home
	store *store.Store
	shelf mount.Shelf
	ways  kept[way, *mount.Remote]
}

// way is one stream to a home. A reply holds its stream until it has crossed, so listings and content have different ones,
// and so have the small and the large requests for each.
type way struct {
	home               scheduling.SiteID
	ofContent, isLarge bool
}

// smallReadBytes is the most that a small read asks for.
const smallReadBytes = 256 << 10

func wayOf(home scheduling.SiteID, request *mount.Request) way {
	var bytes int64
	for _, span := range request.Spans {
		bytes += span.Length
	}
	return way{home, request.Op == mount.Read, request.Op == mount.Tree || bytes > smallReadBytes}
}

// NewLender returns a Lender that keeps content in the site's cache. Its streams end with ctx.
func NewLender(ctx context.Context, home *Home, cache *files.Cache,
	dial func(context.Context, scheduling.SiteID) (io.ReadWriteCloser, error),
) *Lender {
	l := &Lender{home: home, store: home.store, shelf: mount.Shelf{Cache: cache}}
	l.ways.open = func(w way) *mount.Remote {
		return mount.NewRemote(func(ctx context.Context) (io.ReadWriteCloser, error) { return dial(ctx, w.home) })
	}
	context.AfterFunc(ctx, l.ways.closeAll)
	return l
}

// OpenMounts returns the source for one attempt, which can ask about nothing but that attempt's mounts.
func (l *Lender) OpenMounts(ctx context.Context, call *workerwire.Call) (mount.Source, error) {
	loan, err := l.store.Loan(ctx, scheduling.SiteID(call.Home), call.Attempt)
	if err != nil {
		return nil, err
	} else if loan == nil {
		return nil, errors.New("this site runs no such attempt for that home")
	}
	home, isOwn := loan.Home, loan.Home == l.home.self
	source := mount.SourceFunc(func(ctx context.Context, request mount.Request) (mount.Reply, error) {
		request.Attempt, request.Root = call.Attempt, nil
		if isOwn {
			return l.home.For(home).Ask(ctx, request)
		}
		remote, done := l.ways.use(wayOf(home, &request))
		defer done()
		return remote.Ask(ctx, request)
	})
	if isOwn {
		return source, nil
	}
	return l.shelf.For(call.Home, loan.Shape.Owner, loan.Task.AllMounts(), source), nil
}
