// Package service has everything that a user, an admin or a running task can ask of a peer, and decides who may ask it.
//
// It knows nothing of HTTP. A front end, such as package httpapi, finds out who is calling with [Callers], decodes the
// request, and calls one method with that [Caller]. The method checks the caller's rights: its level of [Access],
// unless every caller may use it, and then the job or file in question. It reads the store, and asks
// the engine for any change to jobs or to lending. Pins, shares and the marks of fetched outputs are of no concern to
// the scheduler, so those it writes to the store itself.
//
// A method that refuses returns an [*Error], which has a stable code and a sentence for people. [Service.Explain] turns
// every other error into one.
//
// The use cases are in groups, each a type with only the parts that it needs: [Submissions], [Jobs], [Tasks],
// [Data], [Mounts], [Secrets], [Reservations], [SentJobs], [Keeping], [Site], [Guests] and [Members].
// To follow a job into the peer, start at submit.go.
package service

import (
	"context"
	"log/slog"
	"net"

	lru "github.com/hashicorp/golang-lru/v2"

	"forage/api"
	"forage/identity"
	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/net/mesh"
	"forage/internal/net/transfer"
	"forage/internal/peer/audit"
	"forage/internal/peer/describe"
	"forage/internal/peer/engine"
	"forage/internal/peer/keepers"
	"forage/internal/peer/replicas"
	"forage/internal/peer/secrets"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/internal/streams"
	"forage/internal/task/questions"
	"forage/scheduling"
)

// Federation is the site's place among the others.
type Federation interface {
	// Excluded lists the sites that have left or been revoked.
	Excluded() []scheduling.SiteID
	Name(scheduling.SiteID) string
	Members() []identity.Member
	// NotMember says why this site's own membership has ended. It returns nil while the site is a member.
	NotMember() error
	Revoke(context.Context, mesh.Order) (mesh.Outcome, error)
	// AwaitMembers gives a peer that has only just started a moment to hear of the other sites.
	AwaitMembers(context.Context)
}

// Accounts knows the machine's accounts.
type Accounts interface {
	// IsGuest reports whether an account is kept for other sites' tasks.
	IsGuest(user string) bool
	// SubmitsAs reports whether a user's batch jobs are submitted under that user's own account.
	SubmitsAs(user string) bool
	// Warning says why a user's jobs cannot run here as that user, if they cannot.
	Warning(ctx context.Context, user string) string
}

// Deliveries writes results into their owners' folders.
type Deliveries interface {
	// ActsAs says why the peer cannot start a process as a user, if it cannot. It then neither writes nor reads their files.
	ActsAs(ctx context.Context, user string) error
}

// Processes knows the processes of the tasks on the peer's machine.
type Processes interface {
	InTask(pid int) bool
}

// Running reaches this site's running attempts, at their lenders.
type Running interface {
	ReadLog(ctx context.Context, lender scheduling.SiteID, request transfer.LogRequest) (transfer.LogChunk, error)
	Ask(ctx context.Context, lender scheduling.SiteID, question *questions.Question) (questions.Answer, error)
	Open(ctx context.Context, lender scheduling.SiteID, opening *streams.Opening) (net.Conn, error)
}

// Reloader reads config.toml again. If it fails, then nothing has changed.
type Reloader interface {
	Reload(context.Context) (warnings []string, err error)
}

// Monitor knows how the peer is doing.
type Monitor interface {
	Status(context.Context) (api.Status, error)
	// Problems is empty while the site is healthy.
	Problems(context.Context) []string
	Examine(context.Context) api.Examination
}

// Options are the parts of the peer that the use cases need.
type Options struct {
	Credentials *identity.Credentials
	Settings    *settings.Live
	Engine      *engine.Engine
	Store       *store.Store
	Cache       *files.Cache
	Curator     *replicas.Curator
	Vault       *secrets.Vault
	Keepers     *keepers.Keepers
	// Watchers must be among the engine's observers.
	Watchers *Watchers
	// So must ReservationAnswers.
	ReservationAnswers *ReservationAnswers
	Log                *slog.Logger

	Federation Federation
	Accounts   Accounts
	Deliveries Deliveries
	System     System
	Processes  Processes
	Running    Running
	Reloader   Reloader
	Monitor    Monitor
	Cluster    Cluster
	Nodes      Nodes
	Keys       Keys
	Roster     Roster
	Audit      *audit.Log
}

// Service holds all use cases of one peer. They are safe for concurrent use.
type Service struct {
	Callers      *Callers
	Submissions  *Submissions
	Jobs         *Jobs
	Tasks        *Tasks
	Data         *Data
	Mounts       *Mounts
	Secrets      *Secrets
	Site         *Site
	Guests       *Guests
	Members      *Members
	Reservations *Reservations
	Sent         *SentJobs
	Keeping      *Keeping

	name string
}

// thisSite is what every use case knows of its site.
type thisSite struct {
	id         scheduling.SiteID
	name       string
	settings   *settings.Live
	federation Federation
	audit      *audit.Log
}

// findMember returns the member with a name or an ID.
func (t *thisSite) findMember(text string) (scheduling.SiteID, error) {
	for _, member := range t.federation.Members() {
		if id := scheduling.SiteID(member.Site().String()); text == string(id) || text == t.federation.Name(id) {
			return id, nil
		}
	}
	return "", Refuse(api.CodeNoSuchSite, "no member has the name or ID %.100q; `forage members` lists them", text)
}

func (t *thisSite) describeJob(j *store.Job) api.Job {
	described := describe.Job(j, t.federation, t.settings.Current().Jobs.KeepFor.Duration)
	if j.KeptFor != "" { // at its owner's site, this site's number would name another job
		described.Number, described.Home = 0, t.name
	}
	return described
}

// notMember says why this site is no longer a member. It returns "" while the site is one.
func (t *thisSite) notMember() string {
	if err := t.federation.NotMember(); err != nil {
		return err.Error()
	}
	return ""
}

// New connects the use cases to a peer.
func New(o Options) *Service {
	h := &thisSite{
		id: scheduling.SiteID(o.Credentials.Site().String()), name: o.Credentials.Name,
		settings: o.Settings, federation: o.Federation, audit: o.Audit,
	}
	find := &finder{thisSite: h, store: o.Store}
	keeping := &Keeping{
		thisSite: h, store: o.Store, cache: o.Cache, engine: o.Engine, due: clock.NewWakeup(),
		uploads: map[scheduling.SiteID]uploaded{},
	}
	data := &Data{thisSite: h, store: o.Store, cache: o.Cache, curator: o.Curator, keeping: keeping, log: o.Log}
	sent := &SentJobs{thisSite: h, store: o.Store, engine: o.Engine, data: data, keepers: o.Keepers, deliveries: o.Deliveries}
	sent.results, _ = lru.New[userFile, *Sent](rememberedResults) // it fails only for a size of 0
	mounts := &Mounts{thisSite: h, store: o.Store, deliveries: o.Deliveries, system: o.System}
	sealer := &Secrets{vault: o.Vault}
	reservations := &Reservations{thisSite: h, store: o.Store, engine: o.Engine, answers: o.ReservationAnswers}
	submissions := &Submissions{
		thisSite: h, find: find, data: data, engine: o.Engine, accounts: o.Accounts, deliveries: o.Deliveries, mounts: mounts,
		cluster: o.Cluster, secrets: sealer, reservations: reservations, sent: sent, keeping: keeping,
	}
	return &Service{
		Mounts:       mounts,
		Reservations: reservations, Sent: sent, Keeping: keeping,
		Secrets:     sealer,
		name:        h.name,
		Callers:     &Callers{self: h.id, store: o.Store, accounts: o.Accounts, processes: o.Processes},
		Submissions: submissions,
		Jobs: &Jobs{
			thisSite: h, find: find, store: o.Store, engine: o.Engine, watchers: o.Watchers, submissions: submissions,
			sent: sent,
		},
		Tasks: &Tasks{
			thisSite: h, find: find, data: data, store: o.Store, cache: o.Cache, watchers: o.Watchers,
			running: o.Running,
		},
		Data:    data,
		Members: &Members{thisSite: h, engine: o.Engine, keys: o.Keys, roster: o.Roster},
		Guests:  &Guests{thisSite: h, engine: o.Engine, nodes: o.Nodes},
		Site: &Site{
			thisSite: h, find: find, federationID: o.Credentials.Federation.String(), store: o.Store, engine: o.Engine,
			cache: o.Cache, reloader: o.Reloader, monitor: o.Monitor, cluster: o.Cluster, roster: o.Roster, nodes: o.Nodes,
		},
	}
}
