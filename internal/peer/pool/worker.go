package pool

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/job"
)

// origin is who has started a worker, and so who can tell that it has ended.
type origin uint8

const (
	standing origin = iota // the local driver: supervise.go
	piloted                // a batch system: batch.go
	joined                 // a person: machines.go
)

// worker is the pool's record of one worker process.
type worker struct {
	id     string
	origin origin
	pilot  *pilot // if it is piloted
	// eventsMu is locked by whoever calls Events for the worker, which keeps those calls in order.
	eventsMu sync.Mutex

	// The fields below are under the pool's mu.
	link         *link           // nil while it is down
	linked       chan struct{}   // closed when link is next set, or the worker is gone
	changed      time.Time       // when link was last cleared, or the record made
	submitted    time.Time       // zero unless this pool started it, as a standing worker
	kind         string          // of a joined worker that has connected
	token        []byte          // the token that it last connected with
	footprint    *proc.Footprint // nil unless it is on this machine
	cameUp       bool            // it has connected at least once
	outdated     bool            // it is a standing worker whose program has been replaced
	knowsStreams bool            // it obeys an Open
	leaving      bool            // it has said that it is exiting
	gone         bool            // the pool has given it up
}

// add makes a worker's record. The caller must hold mu.
func (p *Pool) add(id string, from origin) *worker {
	p.workers[id] = &worker{id: id, origin: from, linked: make(chan struct{}), changed: time.Now()}
	return p.workers[id]
}

// worker returns the record of a standing or joined worker, and makes one if need be. It returns nil if the worker
// is gone. The caller must hold mu.
func (p *Pool) worker(id string) *worker {
	if _, gone := p.gone[id]; gone || p.workers[id] != nil {
		return p.workers[id]
	}
	if _, byHand := workerwire.MachineOf(id); byHand {
		return p.add(id, joined)
	}
	return p.add(id, standing)
}

func (p *Pool) all(from origin) (workers []*worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		if w.origin == from {
			workers = append(workers, w)
		}
	}
	return workers
}

// hasAttempts reports whether any attempt is the worker's. The caller must hold mu.
func (p *Pool) hasAttempts(w *worker) bool {
	for _, a := range p.attempts {
		if a.worker == w {
			return true
		}
	}
	return false
}

func (p *Pool) token(worker string) []byte {
	mac := hmac.New(sha256.New, p.opts.Secret)
	mac.Write([]byte("forage worker token " + worker))
	return mac.Sum(nil)
}

// authenticate returns a refusal, or an error if it cannot tell.
func (p *Pool) authenticate(hello *workerwire.Hello) (refusal string, err error) {
	if machine, byHand := workerwire.MachineOf(hello.Worker); byHand {
		admitted, err := p.machineAdmitted(machine, hello.Token)
		if fleet, _ := workerwire.SplitMachine(machine); !admitted && (err != nil || fleet == "" || hello.Enrol == nil) {
			return revokedToken, err
		} else if !admitted {
			if refusal, err := p.enrol(machine, hello); refusal != "" || err != nil {
				return refusal, err
			}
		}
	} else if !hmac.Equal(hello.Token, p.token(hello.Worker)) {
		return "the worker's token is not from this site; let the peer start its workers", nil
	}
	if hello.Version != workerwire.Version {
		return fmt.Sprintf("the worker speaks version %d and its peer %d; "+
			"give both the same forage", hello.Version, workerwire.Version), nil
	}
	return "", nil
}

// recognise finds the worker whose control connection a hello opens, and hangs up that worker's previous one.
func (p *Pool) recognise(hello *workerwire.Hello, remote bool) (*worker, *workerwire.Refusal) {
	refusal := &workerwire.Refusal{Cause: job.CauseSite, Reason: "the peer has given this worker up"}
	_, byHand := workerwire.MachineOf(hello.Worker)
	if problem := checkMachine(hello.Self.Machine); byHand && problem != "" {
		refusal.Reason = problem
		return nil, refusal
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var kind string
	if byHand {
		kind, _ = KindOf(hello.Worker, &hello.Self)
		if problem := p.checkKinds(kind); problem != "" {
			refusal.Reason = problem
			return nil, refusal
		}
	}
	w := p.workers[hello.Worker]
	if byHand || !remote {
		w = p.worker(hello.Worker)
	}
	switch reason := p.gone[hello.Worker]; {
	case reason == silentMachine:
		refusal.Cause = job.CauseRecalled
	case reason != "":
		refusal.Reason += ": " + reason
	case w == nil:
	case w.origin == piloted && w.cameUp && !hello.Self.Again:
		// This second process would be sent the attempts of the first, which may already have run.
		refusal.Reason = "the batch system has started this worker a second time"
	default:
		w.kind = kind
		w.link.hangUp()
		return w, nil
	}
	return nil, refusal
}

// dismiss lets a worker that is leaving go, once all its outcomes are stored. It also tells an idle standing worker from
// before an upgrade to leave, so that the new program takes its place. The caller must hold mu.
func (p *Pool) dismiss(w *worker) {
	if (w.leaving || w.outdated) && !p.hasAttempts(w) {
		w.link.send(workerwire.Order{HangUp: w.leaving, Retire: !w.leaving})
	}
}

// giveUp reports a worker gone, after its last reports.
func (p *Pool) giveUp(w *worker, cause job.Cause, reason string) {
	p.mu.Lock()
	already := w.gone
	w.gone = true
	if w.origin != piloted && !already { // a pilot without a record is refused anyway
		p.gone[w.id] = reason
	}
	w.link.hangUp()
	p.mu.Unlock()

	w.eventsMu.Lock()
	defer w.eventsMu.Unlock()
	p.mu.Lock()
	recorded := p.workers[w.id] == w
	delete(p.workers, w.id)
	maps.DeleteFunc(p.attempts, func(_ job.AttemptID, a *attempt) bool { return a.worker == w })
	p.mu.Unlock()
	if recorded {
		close(w.linked)
		level := slog.LevelDebug
		if cause == job.CauseSite {
			level = slog.LevelInfo
		}
		p.opts.Log.Log(p.ctx, level, "worker gone", "worker", w.id, "reason", reason)
		p.opts.Events.WorkerGone(w.id, cause, reason)
	}
}
