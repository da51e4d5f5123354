package scheduling

import (
	"cmp"
	"errors"
	"time"

	"forage/job"
)

// A gang starts in two phases. Lenders set slots aside for its ticket, and tell of them in a Muster. Once the musters add up,
// the home binds all tasks at once. It then sends a Pulse every few seconds, until the last task has ended.

// GangTerms are the part of a Ticket that is about a gang.
type GangTerms struct {
	// Seniority and then Job put all gangs into one order, which is the same at every lender.
	Seniority int64  `cbor:"1,keyasint"`
	Job       job.ID `cbor:"2,keyasint"`
	// Waits is the longest that the slots need be set aside.
	Waits time.Duration `cbor:"3,keyasint"`
}

func (g *GangTerms) isSeniorTo(other *GangTerms) bool {
	return cmp.Or(cmp.Compare(g.Seniority, other.Seniority), cmp.Compare(g.Job, other.Job)) < 0
}

// Muster says how many slots a lender has set aside for a gang's ticket. It replaces every earlier one, and is repeated.
// A Bind takes it up as it does an Offer.
type Muster struct {
	Ticket TicketID `cbor:"1,keyasint"`
	Offer  OfferID  `cbor:"2,keyasint"`
	// Seq rises with each muster that the lender sends.
	Seq   uint64 `cbor:"3,keyasint"`
	Slots int    `cbor:"4,keyasint,omitempty"`
	// Most is how many slots the lender could ever set aside, and Starting how many its pilots will soon bring.
	Most     int `cbor:"5,keyasint,omitempty"`
	Starting int `cbor:"6,keyasint,omitempty"`
}

// Cue is what a Pulse tells the tasks of a gang.
type Cue uint8

// The first two cues renew a task's lease.
const (
	CueWait Cue = iota + 1 // not all tasks are ready
	CueRun
	CueStop // one task has failed or is lost
	CueAsk  // the home only wants the report
)

// Pulse goes to each lender that has tasks of a gang. The lender answers with a Report of those that it can reach.
type Pulse struct {
	Attempts []job.AttemptID `cbor:"1,keyasint"`
	Cue      Cue             `cbor:"2,keyasint"`
}

var errGangMessage = errors.New("message about a gang out of range")

func (t *Ticket) validateGang() error {
	if g := t.Gang; t.Shape.Together != (g != nil) || g != nil && (len(g.Job) > maxOwnerBytes || !validForecast(g.Waits)) {
		return errGangMessage
	}
	return nil
}

// Each of the following methods may be called on nil.

func (m *Muster) validate() error {
	if m != nil && (min(m.Slots, m.Most, m.Starting) < 0 || max(m.Slots, m.Most) > job.MaxGangTasks || m.Starting > maxWant) {
		return errGangMessage
	}
	return nil
}

func (p *Pulse) validate() error {
	if p != nil && len(p.Attempts) > job.MaxGangTasks {
		return errGangMessage
	}
	return nil
}
