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

type worker struct {
	id     string
	origin origin
	pilot  *pilot // if it is piloted
	// turn is held by whoever calls Events for the worker.
	turn sync.Mutex

	link      *link           // nil while it is down
	linked    chan struct{}   // closed when link is next set, or the worker is gone
	changed   time.Time       // when link was last cleared, or the record made
	submitted time.Time       // zero unless this pool started it, as a standing worker
	token     []byte          // that it last connected with
	footprint *proc.Footprint // if it is on this machine
	cameUp    bool
	outdated  bool
	leaving   bool
	gone      bool
}

// add makes a worker's record. It needs mu.
func (p *Pool) add(id string, from origin) *worker {
	p.workers[id] = &worker{id: id, origin: from, linked: make(chan struct{}), changed: time.Now()}
	return p.workers[id]
}

// worker returns the record of a worker that is no pilot, new if need be, or nil if it is gone. It needs mu.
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

// holds needs mu.
func (p *Pool) holds(w *worker) bool {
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
		if admitted, err := p.machineAdmitted(machine, hello.Token); !admitted {
			return "the token was revoked or replaced; ask the site's admin for `forage worker token NAME`", err
		}
	} else if !hmac.Equal(hello.Token, p.token(hello.Worker)) {
		return "the worker's token is not from this site; let the peer start its workers", nil
	}
	if hello.Version != workerwire.Version {
		return fmt.Sprintf("the worker speaks version %d and its peer %d; give both the same forage", hello.Version, workerwire.Version), nil
	}
	return "", nil
}

// recognise finds whose control connection a hello opens, and hangs up the worker's last one.
func (p *Pool) recognise(hello *workerwire.Hello, remote bool) (*worker, *workerwire.Refusal) {
	refusal := &workerwire.Refusal{Cause: job.CauseSite, Reason: "the peer has given this worker up"}
	_, byHand := workerwire.MachineOf(hello.Worker)
	if problem := checkMachine(hello.Self.Machine); byHand && problem != "" {
		refusal.Reason = problem
		return nil, refusal
	}
	p.mu.Lock()
	defer p.mu.Unlock()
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
		// It would be sent the first one's attempts, which may have run.
		refusal.Reason = "the batch system has started this worker a second time"
	default:
		w.link.hangUp()
		return w, nil
	}
	return nil, refusal
}

// dismiss lets a worker that is leaving go, once all its outcomes are stored. A standing one from before
// an upgrade is told to leave when it is idle, so that the new program takes its place. It needs mu.
func (p *Pool) dismiss(w *worker) {
	if (w.leaving || w.outdated) && !p.holds(w) {
		w.link.send(workerwire.Order{HangUp: w.leaving, Retire: !w.leaving})
	}
}

// giveUp reports a worker gone, after its last reports.
func (p *Pool) giveUp(w *worker, cause job.Cause, reason string) {
	p.mu.Lock()
	already := w.gone
	if w.gone = true; w.origin != piloted && !already { // a pilot without a record is refused anyway
		p.gone[w.id] = reason
	}
	w.link.hangUp()
	p.mu.Unlock()

	w.turn.Lock()
	defer w.turn.Unlock()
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
