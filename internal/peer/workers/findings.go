package workers

import (
	"cmp"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"forage/internal/expr"
	"forage/internal/peer/engine"
	"forage/internal/peer/runas"
	"forage/internal/peer/settings"
	"forage/internal/site/setup"
	"forage/internal/site/sitepolicy"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/scheduling"
)

const (
	// levelAttribute advertises how a kind of node confines its guests. It is "" until a worker there has told.
	levelAttribute = "confinement"
	// faultLifetime is how long a fault that a pilot has found is held against its kind. No guest's pilot goes there
	// meanwhile, so only forgetting the fault can show that it has been mended, or was one node's alone.
	faultLifetime = 10 * time.Minute
)

// findings keeps what the latest worker of each kind has found out about its node. It tells the engine what follows from
// that under the site's policy. It is safe for concurrent use.
type findings struct {
	settings *settings.Live
	accounts runas.Accounts
	post     func(engine.Event)
	log      *slog.Logger

	// pilotsMu guards the kind of each pilot that has not gone. The engine's loop takes it, and so must not need mu.
	pilotsMu   sync.Mutex
	pilotKinds map[string]string

	// mu is held until the engine has been told, so that it hears of changes in order.
	mu     sync.Mutex
	byKind map[string]finding
	// joinedKinds has the kind of each worker that was started by hand.
	joinedKinds map[string]string
	told        engine.NodesExamined
	// expiries review each batch kind when its finding has reached faultLifetime.
	expiries map[string]*time.Timer
}

func newFindings(o *Options) *findings {
	f := &findings{
		settings: o.Settings, accounts: o.Accounts, post: o.Engine.Post, log: o.Log,
		joinedKinds: map[string]string{},
		pilotKinds:  map[string]string{}, byKind: map[string]finding{}, expiries: map[string]*time.Timer{},
	}
	for _, pilot := range o.Saved.Pilots {
		f.expect(pilot)
	}
	return f
}

// expect notes which kind a pilot will report on.
func (f *findings) expect(pilot scheduling.Pilot) {
	f.pilotsMu.Lock()
	defer f.pilotsMu.Unlock()
	f.pilotKinds[string(pilot.ID)] = pilot.Kind
}

func (f *findings) kindOfPilot(worker string) (kind string, isPilot bool) {
	f.pilotsMu.Lock()
	defer f.pilotsMu.Unlock()
	kind, isPilot = f.pilotKinds[worker]
	return kind, isPilot
}

type finding struct {
	sandbox.Examined
	at time.Time
}

// join notes the kind of a worker that was started by hand.
func (f *findings) join(worker, kind string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.joinedKinds[worker] = kind
}

// hasJoined reports whether a kind still has a worker that was started by hand. The caller must hold mu.
func (f *findings) hasJoined(kind string) bool {
	return slices.Contains(slices.Collect(maps.Values(f.joinedKinds)), kind)
}

// note records what a worker says of its node. The runner is nil if the worker has told it before.
func (f *findings) note(worker string, node *workerwire.Node, runner *runas.Runner) {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind, situation := setup.OwnMachine, sandbox.Situation{}
	if name, joined := f.joinedKinds[worker]; joined {
		kind = name
	} else if name, isPilot := f.kindOfPilot(worker); isPilot {
		kind, situation = name, sandbox.Situation{Separate: f.accounts.GuestApart(), InBatchJob: true}
	}
	if runner == nil {
		situation = f.byKind[kind].Situation
	} else if guest := f.accounts.Place(*runner, "", false, 1); !situation.InBatchJob {
		situation.Separate = guest.Apart || guest.Account != ""
	}
	f.byKind[kind] = finding{sandbox.Examined{Kind: kind, Node: node, Situation: situation}, time.Now()}
	f.tell()
	if situation.InBatchJob && f.expiries[kind] == nil {
		f.expiries[kind] = time.AfterFunc(faultLifetime, f.review)
	} else if situation.InBatchJob {
		f.expiries[kind].Reset(faultLifetime)
	}
}

// forget drops what was known only through a worker that has gone.
func (f *findings) forget(worker string) {
	f.pilotsMu.Lock()
	delete(f.pilotKinds, worker)
	f.pilotsMu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if kind, joined := f.joinedKinds[worker]; joined {
		delete(f.joinedKinds, worker)
		if !f.hasJoined(kind) {
			delete(f.byKind, kind)
			f.tell()
		}
	}
}

// review judges the findings again, after a change of the config or the end of a fault's lifetime.
func (f *findings) review() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tell()
}

// repeat tells the engine of the findings again, after it has been given its kinds anew.
func (f *findings) repeat() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.told.Attributes = nil
	f.tell()
}

// tell posts the verdicts if they have changed. The caller must hold mu.
func (f *findings) tell() {
	policy := sitepolicy.Confinement(f.settings.Current())
	verdicts := engine.NodesExamined{Attributes: map[string]expr.Attributes{}, Shortcomings: map[string]scheduling.Shortcoming{}}
	for kind, found := range f.byKind {
		level, shortcoming := judge(&found.Examined, &policy)
		// An expired finding no longer keeps tasks away, so that the next pilot can tell whether it still holds.
		expired := found.InBatchJob && time.Since(found.at) >= faultLifetime
		shortcoming.Lacks = engine.NodeCapabilities.MissingFrom(found.Capabilities(&policy))
		hasFUSE := job.ReadsOnDemand.MissingFrom(shortcoming.Lacks) != ""
		verdicts.Attributes[kind] = expr.Attributes{
			levelAttribute: expr.Text(string(level)), job.HomeSystemsAttribute: expr.Bool(hasFUSE || expired),
		}
		maps.DeleteFunc(verdicts.Attributes[kind], func(name string, _ expr.Value) bool {
			_, setByAdmin := f.settings.Started.Attributes[name]
			return setByAdmin
		})
		if expired || shortcoming.CannotConfine == "" && shortcoming.ForGuests == nil && shortcoming.Lacks == "" {
			continue
		}
		verdicts.Shortcomings[kind] = shortcoming
		if why := shortcoming.CannotConfine; why != "" && why != f.told.Shortcomings[kind].CannotConfine {
			f.log.Warn("this site lends nothing on the nodes "+kind+": "+why, "host", found.Host())
		}
	}
	if !reflect.DeepEqual(verdicts, f.told) {
		f.told = verdicts
		f.post(verdicts)
	}
}

func judge(found *sandbox.Examined, policy *workerwire.Policy) (sandbox.Level, scheduling.Shortcoming) {
	walls, err := found.Walls(policy)
	if err != nil {
		return walls.Level, scheduling.Shortcoming{CannotConfine: err.Error()}
	}
	if found.CheckImages(policy) != nil {
		return walls.Level, scheduling.Shortcoming{ForGuests: expr.Attributes{"apptainer": expr.Bool(false)}}
	}
	return walls.Level, scheduling.Shortcoming{}
}

// all returns the findings in the order of their kinds' names.
func (f *findings) all() (examined []sandbox.Examined) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for found := range maps.Values(f.byKind) {
		examined = append(examined, found.Examined)
	}
	slices.SortFunc(examined, func(a, b sandbox.Examined) int { return cmp.Compare(a.Kind, b.Kind) })
	return examined
}
