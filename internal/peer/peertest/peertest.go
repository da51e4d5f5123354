// Package peertest gives tests the middle of a peer: a real service and engine, on a real store and cache.
//
// The site is alone in its federation and has no worker, so every job waits, and a test decides what happens next.
// All that lies beyond the service and the engine is a stand-in that does nothing.
package peertest

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/api"
	"forage/identity"
	"forage/internal/files"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/net/transfer"
	"forage/internal/peer/audit"
	"forage/internal/peer/engine"
	"forage/internal/peer/engine/enginetest"
	"forage/internal/peer/keepers"
	"forage/internal/peer/replicas"
	"forage/internal/peer/service"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/internal/site/sitedir"
	"forage/internal/streams"
	"forage/internal/task/questions"
	"forage/job"
	"forage/lrms"
	"forage/scheduling"
)

// These user IDs have no name on any usual machine, so each user is called by its number.
const (
	Ada = "61001"
	Bob = "61002"
	// GuestUID is the account that runs other sites' tasks.
	GuestUID = 61003
)

// Site is the site "home", which has one node of four cores.
type Site struct {
	*service.Service
	Settings *settings.Live
	Store    *store.Store
	Cache    *files.Cache
	Audit    *audit.Log
	ID       scheduling.SiteID
	// Admin, Ada and Bob are callers at the site's socket.
	Admin, Ada, Bob service.Caller

	t *testing.T
}

// New starts a site that lasts as long as the test.
func New(t *testing.T) *Site {
	dir, log := sitedir.Dir(t.TempDir()), slog.New(slog.DiscardHandler)
	credentials := meshtest.Found(t, "home")
	s := &Site{t: t, ID: scheduling.SiteID(credentials.ID.String()), Settings: settings.NewLive(dir, config.Default())}
	meshtest.Must(t, os.Mkdir(dir.Private(), 0o700))
	var err error
	s.Store, err = store.Create(dir.Store())
	meshtest.Must(t, err)
	t.Cleanup(func() { _ = s.Store.Close() })
	s.Cache, err = files.OpenCache(dir.Files())
	meshtest.Must(t, err)

	s.Audit, err = audit.Open(dir.Audit(), s.ID, surroundings{credentials.Member}, log)
	meshtest.Must(t, err)
	t.Cleanup(func() { _ = s.Audit.Close() })
	alone := surroundings{identity.Member{ID: credentials.ID, Name: "home"}}
	curator := replicas.New(replicas.Options{
		Self: credentials.ID, Store: s.Store, Cache: s.Cache, Settings: s.Settings.Current, SiteName: alone.Name,
		DHT: alone, Scheduler: alone, Audit: s.Audit, Log: log,
	})
	network, err := mesh.New(mesh.Options{Credentials: credentials, Book: s.Store})
	meshtest.Must(t, err)
	t.Cleanup(func() { _ = network.Close() })
	curator.Transfer = transfer.New(t.Context(), transfer.Options{
		Mesh: network, Credentials: credentials, Cache: s.Cache, Rules: curator, Log: log,
	})
	watchers, answers := &service.Watchers{}, &service.ReservationAnswers{}
	s.Service = service.New(service.Options{
		Credentials: credentials, Settings: s.Settings, Engine: s.startEngine(log, watchers, answers), Store: s.Store, Cache: s.Cache,
		Curator: curator, Watchers: watchers, ReservationAnswers: answers, Log: log,
		Keepers:    keepers.New(keepers.Options{Store: s.Store, Log: log}),
		Federation: alone, Accounts: alone, Deliveries: alone, System: alone, Processes: alone, Running: alone,
		Reloader: alone, Monitor: alone, Cluster: alone, Roster: alone, Nodes: noNodes{},
		Keys: fixedKeys{network}, Audit: s.Audit,
	})
	s.Admin, s.Ada, s.Bob = s.local(os.Getuid()), s.local(61001), s.local(61002)
	return s
}

func (s *Site) startEngine(log *slog.Logger, observers ...engine.Observer) *engine.Engine {
	e, effects := engine.New(log), new(enginetest.Recorder).Effects()
	effects.Store, effects.Observers = s.Store.ForEngine(), observers
	node := scheduling.Kind{Name: "node", Nodes: 1, Node: job.Resources{Cores: 4, Memory: 64 << 30}}
	core := engine.NewCore(0, engine.Options{
		Config: scheduling.Config{Site: s.ID, Name: "home", Kinds: []scheduling.Kind{node}, LostAfter: time.Hour, MaxAttempts: 3},
		View:   &scheduling.View{}, Rand: rand.New(rand.NewPCG(1, 2)), Saved: &scheduling.Saved{}, Effects: effects,
	})
	stopped := make(chan error)
	go func() { stopped <- e.Run(s.t.Context(), core) }()
	s.t.Cleanup(func() { meshtest.Must(s.t, <-stopped) })
	return e
}

func (s *Site) local(uid int) service.Caller {
	caller, err := s.Callers.Local(uid)
	meshtest.Must(s.t, err)
	return caller
}

// Running stores a job of Ada's, with an attempt that runs at a lender. The engine knows nothing of that job.
func (s *Site) Running(lender scheduling.SiteID, spec job.Spec) scheduling.Attempt {
	id := job.NewID()
	attempt := scheduling.Attempt{ID: job.AttemptID{Job: id, Number: 1, Token: 7}, Lender: lender, Phase: job.PhaseRunning}
	s.Commit(&scheduling.Changes{
		Jobs:    []*scheduling.Job{{ID: id, Seq: s.Store.TakeNumbers(1), Shape: job.Shape{Owner: Ada}, Spec: spec}},
		Tallies: []scheduling.Tally{{Job: id, State: job.Running, Bound: 1, Running: 1}}, Attempts: []scheduling.Attempt{attempt},
	})
	return attempt
}

// Task returns the caller for a running task of Ada's.
func (s *Site) Task(lender scheduling.SiteID, spec job.Spec) service.Caller {
	caller, err := s.Callers.Task(s.t.Context(), &service.TaskClaim{Lender: lender, Attempt: s.Running(lender, spec).ID})
	meshtest.Must(s.t, err)
	return caller
}

// Commit stores records behind the engine's back.
func (s *Site) Commit(changes *scheduling.Changes) {
	meshtest.Must(s.t, s.Store.Commit(changes, time.Now()))
}

// surroundings stands in for all parts of the peer beyond the service and the engine.
type surroundings struct{ self identity.Member }

var errAlone = errors.New("there is no other site")

func (s surroundings) Name(site scheduling.SiteID) string {
	if string(site) == s.self.ID.String() {
		return s.self.Name
	}
	return string(site)
}

func (s surroundings) Members() []identity.Member                 { return []identity.Member{s.self} }
func (surroundings) Excluded() []scheduling.SiteID                { return nil }
func (surroundings) NotMember() error                             { return nil }
func (surroundings) AwaitMembers(context.Context)                 {}
func (surroundings) IsGuest(user string) bool                     { return user == "61003" }
func (surroundings) Warning(context.Context, string) string       { return "" }
func (surroundings) ActsAs(context.Context, string) error         { return nil }
func (surroundings) Offer() *job.SystemOffer                      { return nil }
func (surroundings) Describe() *api.System                        { return nil }
func (surroundings) InTask(int) bool                              { return false }
func (surroundings) Reload(context.Context) ([]string, error)     { return nil, nil }
func (surroundings) Status(context.Context) (api.Status, error)   { return api.Status{}, nil }
func (surroundings) Problems(context.Context) []string            { return nil }
func (surroundings) Examine(context.Context) api.Examination      { return api.Examination{} }
func (surroundings) Provide(context.Context, cid.Cid, bool) error { return nil }
func (surroundings) Keeps([]string) ([]bool, bool)                { return nil, false }
func (surroundings) Changed(string)                               {}
func (surroundings) Measured(scheduling.SiteID, float64)          {}

func (surroundings) Revoke(context.Context, mesh.Order) (mesh.Outcome, error) {
	return mesh.Outcome{}, errAlone
}

func (surroundings) ReadLog(context.Context, scheduling.SiteID, transfer.LogRequest) (transfer.LogChunk, error) {
	return transfer.LogChunk{}, errAlone
}

func (surroundings) Open(context.Context, scheduling.SiteID, *streams.Opening) (net.Conn, error) {
	return nil, errAlone
}

func (surroundings) Ask(context.Context, scheduling.SiteID, *questions.Question) (questions.Answer, error) {
	return questions.Answer{}, errAlone
}

func (surroundings) TicketOwners(context.Context, scheduling.SiteID, string) ([]string, error) {
	return nil, nil
}

func (surroundings) Providers(context.Context, cid.Cid) <-chan peer.AddrInfo {
	none := make(chan peer.AddrInfo)
	close(none)
	return none
}

func (surroundings) SubmitsAs(string) bool   { return false }
func (surroundings) BatchKinds() []lrms.Kind { return nil }
func (surroundings) Drift() []string         { return nil }

func (surroundings) Unapproved(scheduling.SiteID) string       { return "" }
func (surroundings) SetApproval(scheduling.SiteID, bool) error { return errAlone }
func (surroundings) InviterOf(identity.Lineage) string         { return "" }
func (surroundings) HeardAt(scheduling.SiteID) time.Time       { return time.Time{} }

// noNodes stands in for the workers of a site that has none.
type noNodes struct{}

func (noNodes) PlaceOf(scheduling.WorkerID) audit.Place { return audit.Place{} }
func (noNodes) Machines() ([]api.Machine, error)        { return nil, nil }

func (noNodes) Ask(context.Context, *questions.Question) (questions.Answer, error) {
	return questions.Answer{}, errAlone
}

// fixedKeys are those of a site that cannot restart under a new one.
type fixedKeys struct{ *mesh.Mesh }

func (fixedKeys) ReplaceKey(context.Context, sitedir.Dir, bool) (identity.Member, error) {
	return identity.Member{}, errAlone
}
