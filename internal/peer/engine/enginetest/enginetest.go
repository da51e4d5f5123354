// Package enginetest gives an engine effects that only write down what they are asked, and a store that a test can break.
package enginetest

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"forage/internal/peer/engine"
	"forage/internal/peer/runas"
	"forage/job"
	"forage/scheduling"
)

// Recorder implements all four of an engine's effects. The zero value is ready, and it is safe for concurrent use.
type Recorder struct {
	mu    sync.Mutex
	lines []string
	state State
}

// State is what a Recorder answers with, and the last of each thing that it was given.
type State struct {
	// WriteErr fails every write to the store.
	WriteErr error
	// BeforeCommit, if set, runs at the start of each commit, and may hold it up.
	BeforeCommit func()
	Excluded     []scheduling.SiteID
	Names        map[scheduling.SiteID]string
	Sizes        map[string]int64
	// Lent is what the store has booked since each time.
	Lent map[time.Time][]scheduling.Usage

	Jobs     map[job.ID]job.State
	Seq      int64
	Sent     []scheduling.Envelope
	Loan     scheduling.Loan
	Pilot    scheduling.Pilot
	Pledge   scheduling.Pledge
	Summary  *scheduling.Summary
	Prefetch engine.PrefetchID
}

// Effects returns the recorder in all four roles.
func (r *Recorder) Effects() engine.Effects {
	return engine.Effects{Store: r, Network: r, Workers: r, Files: r}
}

// With lets a test read or change the state.
func (r *Recorder) With(use func(*State)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use(&r.state)
}

// State returns a copy of the state.
func (r *Recorder) State() (state State) {
	r.With(func(s *State) { state = *s })
	return state
}

// Take returns what has been asked since it was last called, as in "commit, start as ada".
func (r *Recorder) Take() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := strings.Join(r.lines, ", ")
	r.lines = nil
	return text
}

func (r *Recorder) note(line string, change func(*State)) {
	r.With(func(s *State) {
		r.lines = append(r.lines, line)
		if change != nil {
			change(s)
		}
	})
}

// Commit implements engine.Store. It keeps only the state of each job, and the last pledge.
func (r *Recorder) Commit(changes *scheduling.Changes) error {
	if before := r.State().BeforeCommit; before != nil {
		before()
	}
	if err := r.State().WriteErr; err != nil {
		return err
	}
	r.note("commit", func(s *State) {
		if s.Jobs == nil {
			s.Jobs = map[job.ID]job.State{}
		}
		for _, tally := range changes.Tallies {
			s.Jobs[tally.Job] = tally.State
		}
		for _, pledge := range changes.Pledges {
			s.Pledge = pledge
		}
	})
	return nil
}

// SetDrain implements engine.Store.
func (r *Recorder) SetDrain(scheduling.Drain) error { return r.State().WriteErr }

// States implements engine.Store.
func (r *Recorder) States(ids []job.ID) (map[job.ID]job.State, error) {
	states := map[job.ID]job.State{}
	r.With(func(s *State) {
		for _, id := range ids {
			if state, stored := s.Jobs[id]; stored {
				states[id] = state
			}
		}
	})
	return states, nil
}

// TakeNumbers implements engine.Store.
func (r *Recorder) TakeNumbers(count int) int64 {
	r.With(func(s *State) { s.Seq += int64(count) })
	return r.State().Seq - int64(count) + 1
}

// Send implements engine.Network.
func (r *Recorder) Send(e scheduling.Envelope) {
	r.note("send to "+string(e.To), func(s *State) { s.Sent = append(s.Sent, e) })
}

// Malformed implements engine.Network.
func (r *Recorder) Malformed(from scheduling.SiteID, _ error) {
	r.note("malformed from "+string(from), nil)
}

// Publish implements engine.Network.
func (r *Recorder) Publish(summary *scheduling.Summary) {
	r.note("publish", func(s *State) { s.Summary = summary })
}

// Name implements engine.Network. A site that has no entry in Names goes by its ID.
func (r *Recorder) Name(site scheduling.SiteID) string {
	if name, renamed := r.State().Names[site]; renamed {
		return name
	}
	return string(site)
}

// Excluded implements engine.Network.
func (r *Recorder) Excluded() []scheduling.SiteID { return r.State().Excluded }

// Start implements engine.Workers.
func (r *Recorder) Start(loan *scheduling.Loan, on runas.Runner) {
	r.note("start as "+on.User, func(s *State) { s.Loan = *loan })
}

// Stop implements engine.Workers.
func (r *Recorder) Stop(scheduling.Halt) { r.note("stop", nil) }

// Release implements engine.Workers.
func (r *Recorder) Release(scheduling.WorkerAttempt) { r.note("release", nil) }

// Launch implements engine.Workers.
func (r *Recorder) Launch(pilot scheduling.Pilot, kind scheduling.Kind) {
	r.note(fmt.Sprintf("launch on %s of %d cores", kind.Name, kind.Node.Cores), func(s *State) { s.Pilot = pilot })
}

// Retire implements engine.Workers.
func (r *Recorder) Retire(scheduling.WorkerID) { r.note("retire", nil) }

// Size implements engine.Files.
func (r *Recorder) Size(cid string) int64 { return r.State().Sizes[cid] }

// Collect implements engine.Files.
func (r *Recorder) Collect(scheduling.Collection) { r.note("collect", nil) }

// Locate implements engine.Files.
func (r *Recorder) Locate(cid string) { r.note("locate "+cid, nil) }

// Prefetch implements engine.Files.
func (r *Recorder) Prefetch(order scheduling.Prefetch, id engine.PrefetchID) {
	r.note("prefetch "+order.File.CID, func(s *State) { s.Prefetch = id })
}

// Abandon implements engine.Files.
func (r *Recorder) Abandon(cid string) { r.note("abandon "+cid, nil) }

// Save implements engine.Files.
func (r *Recorder) Save(scheduling.Saving) { r.note("save", nil) }

// Gather implements engine.Files.
func (r *Recorder) Gather(j *scheduling.Job) { r.note("gather "+string(j.ID), nil) }

// Deliver implements engine.Files.
func (r *Recorder) Deliver(scheduling.Delivery) { r.note("deliver", nil) }

// SetSanctions implements engine.Store.
func (r *Recorder) SetSanctions(scheduling.Sanctions) error { return r.State().WriteErr }

// LentSince implements engine.Store.
func (r *Recorder) LentSince(since time.Time) ([]scheduling.Usage, error) {
	return r.State().Lent[since], nil
}

// Cue implements engine.Workers.
func (*Recorder) Cue(scheduling.WorkerCue) {}
