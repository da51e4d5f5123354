// Package mounts carries the requests of package mount between a site's workers, other sites, and the site's own users.
//
// A [Lender] takes the requests of this site's workers, answers them from its shelf where it can, and otherwise asks the
// task's home (lender.go). A [Home] takes those of any lender, checks each against the store, and has it answered with the
// rights of the job's owner (owners.go). It remembers what a job's first task has read, so that later ones can ask for it
// ahead (habits.go). system.go says what the site offers of its own system.
//
// Both are safe for concurrent use. Each request is served on a goroutine of its own.
package mounts

import (
	"bufio"
	"context"
	"io"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"forage/identity"
	"forage/internal/mount"
	"forage/internal/peer/audit"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

const (
	// answersAtOnce bounds the replies in memory for one owner on one stream. A disk that hangs holds up nobody else's.
	answersAtOnce = 8
	// maxStreams bounds the streams of one lender, which needs four. Others are those that it has not yet found broken.
	maxStreams = 12
	recentJobs = 256
)

// Home serves the mounts of this site's jobs.
type Home struct {
	self     scheduling.SiteID
	store    *store.Store
	settings *settings.Live
	siteName func(scheduling.SiteID) string
	owners   *Owners
	jobs     *lru.Cache[job.ID, *servedJob]
	habits   *habits
	audit    *audit.Log

	mu      sync.Mutex
	streams map[scheduling.SiteID]int
}

// servedJob is what does not change about a job.
type servedJob struct {
	owner, name string
	mounts      []job.Mount
}

// NewHome returns a Home whose files are read by some Owners.
func NewHome(self scheduling.SiteID, records *store.Store, live *settings.Live, siteName func(scheduling.SiteID) string,
	owners *Owners, log *audit.Log,
) *Home {
	jobs, _ := lru.New[job.ID, *servedJob](recentJobs) // the size is valid
	return &Home{
		self: self, store: records, settings: live, siteName: siteName, owners: owners, jobs: jobs, habits: newHabits(),
		streams: map[scheduling.SiteID]int{}, audit: log,
	}
}

// Serve answers the requests on one of a lender's streams, until that breaks or ctx ends.
func (h *Home) Serve(ctx context.Context, lender scheduling.SiteID, requests *bufio.Reader, replies io.WriteCloser) {
	defer h.countStream(lender, -1)
	if h.countStream(lender, 1) > maxStreams {
		return
	}
	var mu sync.Mutex
	turns := map[string]chan struct{}{} // by owner
	mount.Serve(ctx, requests, replies, h.For(lender), func(ctx context.Context, request *mount.Request) func() {
		j, err := h.job(ctx, request.Attempt.Job)
		if err != nil {
			return func() {}
		}
		mu.Lock()
		if turns[j.owner] == nil {
			turns[j.owner] = make(chan struct{}, answersAtOnce)
		}
		turn := turns[j.owner]
		mu.Unlock()
		turn <- struct{}{}
		return func() { <-turn }
	})
}

func (h *Home) countStream(lender scheduling.SiteID, more int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.streams[lender] += more
	return h.streams[lender]
}

func (h *Home) job(ctx context.Context, id job.ID) (*servedJob, error) {
	if j, known := h.jobs.Get(id); known {
		return j, nil
	}
	record, err := h.store.Job(ctx, id)
	if err != nil {
		return nil, err
	}
	spec, err := h.store.Brief(ctx, &record)
	if err != nil {
		return nil, err
	}
	j := &servedJob{record.Owner, spec.Name, spec.AllMounts()}
	h.jobs.Add(id, j)
	return j, nil
}

// For returns the source that answers one lender, which may be this site.
func (h *Home) For(lender scheduling.SiteID) mount.Source {
	return mount.SourceFunc(func(ctx context.Context, request mount.Request) (mount.Reply, error) {
		switch liveness, err := h.store.Liveness(ctx, lender, request.Attempt); {
		case err != nil:
			return mount.Reply{}, mount.Faultf(mount.Away, "the job's home cannot read its store")
		case liveness == store.InDoubt:
			return mount.Reply{}, mount.Faultf(mount.Away, "the job's home has taken this attempt for lost")
		case liveness == store.Over:
			return mount.Reply{}, mount.Faultf(mount.Ended, "the attempt is over at its home, and can read nothing more there")
		}
		j, err := h.job(ctx, request.Attempt.Job)
		if err != nil {
			return mount.Reply{}, mount.Faultf(mount.Away, "the job's home cannot read its store")
		}
		mayRead := func(index int) bool {
			return index >= 0 && index < len(j.mounts) && h.mayRead(lender, &j.mounts[index])
		}
		if request.Op == mount.Recall {
			habits := slices.DeleteFunc(h.habits.recall(request.Attempt, j), func(habit mount.Habit) bool { return !mayRead(habit.Mount) })
			return mount.Pack(wire.Marshal(habits), nil), nil
		} else if !mayRead(request.Mount) {
			return mount.Reply{}, mount.Faultf(mount.Missing, "the job has no such mount at this site")
		}
		request.Root, request.Withheld = &j.mounts[request.Mount], nil
		for i := range j.mounts {
			if m := &j.mounts[i]; len(m.Sites) > 0 && !h.mayRead(lender, m) {
				request.Withheld = append(request.Withheld, m.Path)
			}
		}
		h.audit.ReadingMount(lender, j.owner, request.Attempt.Job, request.Root)
		reply, err := h.owners.ask(ctx, j.owner, request)
		if err == nil {
			h.habits.note(&request, j)
		}
		return reply, err
	})
}

// mayRead reports whether a lender may read one of a job's mounts. An admin who withdraws a part of the system does so
// for the jobs that run too.
func (h *Home) mayRead(lender scheduling.SiteID, m *job.Mount) bool {
	switch {
	case m.Copy != "":
		return false
	case m.Kind == job.SystemMount:
		offered, _ := systemMounts(h.settings.Current().Software.OfferSystem)
		return slices.ContainsFunc(offered, func(o job.Mount) bool { return o.Path == m.Path && slices.Equal(o.Omit, m.Omit) })
	}
	return len(m.Sites) == 0 || identity.Site{ID: string(lender), Name: h.siteName(lender)}.In(m.Sites)
}
