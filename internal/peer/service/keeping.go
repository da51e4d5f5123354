package service

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"forage/api"
	"forage/identity"
	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/peer/engine"
	"forage/internal/peer/replicas"
	"forage/internal/peer/store"
	"forage/internal/task/account"
	"forage/internal/words"
	"forage/job"
	"forage/scheduling"
)

// maxVisitorBytes bounds the name of a user of another site, so that it fits a job's shape with that site's name.
const maxVisitorBytes = 128

// Keeping decides what the users of another site may leave here, and bounds what that takes. Such a user is a visitor. They are
// known as user@site, have no account here, and get at nothing but their own jobs and those jobs' files.
type Keeping struct {
	*thisSite
	store  *store.Store
	cache  *files.Cache
	engine *engine.Engine
	due    clock.Wakeup

	mu sync.Mutex
	// uploads are the bytes that each site has sent since its last submit.
	uploads map[scheduling.SiteID]uploaded
}

type uploaded struct {
	bytes int64
	at    time.Time
}

func (k *Keeping) keepsFor(origin scheduling.SiteID) bool {
	list := k.settings.Current().Lending.KeepJobsFor
	return len(list) > 0 && identity.Site{ID: string(origin), Name: k.federation.Name(origin)}.In(list)
}

func (k *Keeping) notKeptFor(origin scheduling.SiteID) error {
	return Refuse(api.CodeForbidden, "site %s keeps no jobs for %s; its admin can add that name to lending.keep_jobs_for",
		k.name, k.federation.Name(origin))
}

// Visitor returns the caller for a user of another site. A site that is no longer listed can still get at the jobs that it
// has here.
func (k *Keeping) Visitor(ctx context.Context, origin scheduling.SiteID, user string) (Caller, error) {
	if !k.keepsFor(origin) {
		if has, err := k.store.KeepsFor(ctx, origin); err != nil || !has {
			return Caller{}, cmp.Or(err, k.notKeptFor(origin))
		}
	}
	if user == "" || len(user) > maxVisitorBytes || strings.ContainsFunc(user, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return Caller{}, Refuse(api.CodeForbidden, "%.200q cannot name a user here", user)
	}
	name, err := k.nameFor(ctx, origin, user)
	if err != nil {
		return Caller{}, err
	} else if _, err := account.Named(name); err == nil {
		return Caller{}, Refuse(api.CodeForbidden, "site %s has an account of its own called %s, and so can keep no jobs for you",
			k.name, name)
	}
	return Caller{user: name, keptFor: origin}, nil
}

// nameFor returns user@site. A new site can take the name of a revoked one, and must not come into its jobs. Its users then go by
// its ID, for as long as they have any job here.
func (k *Keeping) nameFor(ctx context.Context, origin scheduling.SiteID, user string) (string, error) {
	byName, byID := words.UserAt(user, k.federation.Name(origin)), words.UserAt(user, string(origin))
	ofName, nameErr := k.store.OriginOf(ctx, byName)
	ofID, idErr := k.store.OriginOf(ctx, byID)
	if ofID != "" || ofName != "" && ofName != origin {
		return byID, cmp.Or(nameErr, idErr)
	}
	return byName, cmp.Or(nameErr, idErr)
}

// checkWelcome refuses a visitor, or a task of theirs, who may have no more work done here.
func (k *Keeping) checkWelcome(ctx context.Context, c Caller) error {
	if c.keptFor == "" {
		return nil
	} else if !k.keepsFor(c.keptFor) {
		return k.notKeptFor(c.keptFor)
	}
	bans, err := k.engine.Bans(ctx)
	if slices.ContainsFunc(bans, func(ban scheduling.Ban) bool {
		return ban.Home == c.keptFor && (ban.Owner == "" || ban.Owner == c.nameAtOrigin())
	}) {
		return Refuse(api.CodeForbidden, "the admin of %s has banned you or your site", k.name)
	}
	return err
}

// room refuses a caller who may leave nothing more here, and otherwise returns how many bytes they may.
func (k *Keeping) room(ctx context.Context, c Caller) (int64, error) {
	if err := k.checkWelcome(ctx, c); err != nil {
		return 0, err
	}
	bytes, err := k.measure(ctx)
	return k.settings.Current().Lending.KeepPerSite.Bytes - bytes[c.keptFor], err
}

func (c Caller) nameAtOrigin() string {
	name, _, _ := words.SplitUser(c.user)
	return name
}

func (k *Keeping) measure(ctx context.Context) (map[scheduling.SiteID]int64, error) {
	return k.store.KeptBytes(ctx, time.Now().Add(-replicas.RetryWithin), k.cache.Size)
}

func (k *Keeping) tooMuch(c Caller) error {
	return Refuse(api.CodeKeepsTooMuch, "site %s keeps at most %s for %s, and this would take more. Results count until "+
		"they are fetched, and logs until %s after their job's end; fetch them, send less, or ask its admin to raise "+
		"lending.keep_per_site", k.name, job.FormatBytes(k.settings.Current().Lending.KeepPerSite.Bytes),
		k.federation.Name(c.keptFor), k.settings.Current().Jobs.KeepFor)
}

// receive has an upload stored, unless it takes its site past the bound.
func (k *Keeping) receive(ctx context.Context, c Caller, content io.Reader, receive func(io.Reader) error) error {
	room, err := k.room(ctx, c)
	if err != nil {
		return err
	}
	limited := &io.LimitedReader{R: content, N: max(room-k.addUpload(c.keptFor, 0), 0) + 1}
	before := limited.N
	if err = receive(limited); limited.N == 0 {
		return k.tooMuch(c)
	} else if err == nil {
		k.addUpload(c.keptFor, before-limited.N)
	}
	return err
}

// addUpload returns the new sum. Uploads that no job has come for are forgotten, since the cache can evict them.
func (k *Keeping) addUpload(origin scheduling.SiteID, bytes int64) int64 {
	const forgottenAfter = 10 * time.Minute
	k.mu.Lock()
	defer k.mu.Unlock()
	sum := k.uploads[origin]
	if time.Since(sum.at) > forgottenAfter {
		sum = uploaded{at: time.Now()}
	}
	sum.bytes += bytes
	k.uploads[origin] = sum
	return sum.bytes
}

// admit refuses a plan that a visitor, or a task of theirs, may not leave here.
func (k *Keeping) admit(ctx context.Context, c Caller, p *plan) error {
	room, err := k.room(ctx, c)
	if err != nil {
		return err
	}
	isCounted := map[string]bool{}
	for _, j := range p.sorted {
		for _, input := range j.Inputs {
			for _, cid := range append([]string{input.CID}, input.PerTask...) {
				if awaiting, _ := k.store.Awaiting(ctx, cid); !isCounted[cid] && !slices.Contains(awaiting, c.user) {
					room, isCounted[cid] = room-k.cache.Size(cid), true
				}
			}
		}
	}
	k.mu.Lock()
	delete(k.uploads, c.keptFor)
	k.mu.Unlock()
	if room < 0 {
		return k.tooMuch(c)
	}
	k.due.Wake()
	return nil
}

// Watch tells the scheduler how much is stored for each site, until ctx ends. It rests while the site keeps no job.
func (k *Keeping) Watch(ctx context.Context) {
	const period = time.Second
	for {
		began := time.Now()
		bytes, err := k.measure(ctx)
		if err == nil {
			k.engine.Post(engine.KeptBytes(bytes))
		}
		if err == nil && len(bytes) == 0 {
			select {
			case <-k.due:
			case <-ctx.Done():
			}
		}
		if !clock.Sleep(ctx, max(period, 20*min(time.Since(began), period))) {
			return
		}
	}
}

// restrictKept holds a job to what can be done for a user who has no account here.
func (c Caller) restrictKept(spec *job.Spec) error {
	if what := whatNeedsItsSite(spec); what != "" {
		return Refuse(api.CodeBadJob, "a job that another site keeps cannot %s", what)
	}
	spec.KeptFor, spec.Confined, spec.Route, spec.AllowData = string(c.keptFor), true, job.Route{}, nil
	spec.Env = slices.Insert(spec.Env, 0, "USER="+c.nameAtOrigin())
	if spec.Origin != nil {
		spec.Origin.InPlaceAtHome, spec.Origin.Linked = false, nil
	}
	return nil
}

// whatNeedsItsSite names the first thing in a job that takes its owner's own machine or account, or returns "".
func whatNeedsItsSite(spec *job.Spec) string {
	switch {
	case spec.InPlace:
		return "run in place"
	case slices.ContainsFunc(spec.Mounts, func(m job.Mount) bool { return m.Copy == "" }):
		return "have a mount that was not copied at submit"
	case spec.System == job.HomeSystem:
		return "run in its home's system"
	case len(spec.Reach) > 0:
		return "reach a port of this machine"
	case len(spec.Destinations) > 0:
		return "write its results to a URL"
	case spec.Reservation != "":
		return "run in a reservation"
	case spec.Pauses:
		return "run the scripts of a DAG"
	case spec.Notify != nil && spec.Notify.Email == "":
		return "send a message unless --notify is given an address"
	}
	return ""
}

// checkVisitorReads refuses a visitor any file but their own. The site's data sets and shares are for its own users.
func (d *Data) checkVisitorReads(ctx context.Context, c Caller, ref string) error {
	if c.keptFor == "" || d.curator.HasUploaded(c.user, ref) {
		return nil
	}
	owns, err := d.store.Owns(ctx, c.user, ref)
	if err != nil || owns {
		return err
	}
	return Refuse(api.CodeNoSuchData, "site %s keeps no file %.80q for you", d.name, ref)
}
