package scheduling

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/job"
)

// Message goes one way between a home and a lender, and has one of its fields set beside Load. Any
// message may be lost, repeated or overtaken. One of a kind unknown to this version is ignored.
type Message struct {
	// From home to lender.
	Ticket     *Ticket     `cbor:"1,keyasint,omitempty"`
	Withdrawal *Withdrawal `cbor:"2,keyasint,omitempty"`
	Bind       *Bind       `cbor:"3,keyasint,omitempty"`
	Stop       *Stop       `cbor:"4,keyasint,omitempty"`
	Ack        *Ack        `cbor:"5,keyasint,omitempty"`
	Renewal    *Renewal    `cbor:"6,keyasint,omitempty"`

	// From lender to home.
	Answer *Answer `cbor:"7,keyasint,omitempty"`
	Offer  *Offer  `cbor:"8,keyasint,omitempty"`
	Report *Report `cbor:"9,keyasint,omitempty"`
	Result *Result `cbor:"10,keyasint,omitempty"`

	// Load rides along with answers, offers and results.
	Load *Load `cbor:"11,keyasint,omitempty"`

	// From home to lender, for reservations and gangs.
	Inquiry *Inquiry `cbor:"12,keyasint,omitempty"`
	Reserve *Reserve `cbor:"13,keyasint,omitempty"`
	Pulse   *Pulse   `cbor:"14,keyasint,omitempty"`

	// From lender to home, for reservations and gangs.
	Openings *Openings `cbor:"15,keyasint,omitempty"`
	Pledged  *Pledged  `cbor:"16,keyasint,omitempty"`
	Muster   *Muster   `cbor:"17,keyasint,omitempty"`
}

// TicketID is random, and the same at every lender that is asked for one waiting shape.
type TicketID uint64

// OfferID is random, so an offer made before a restart is never mistaken for a live one.
type OfferID uint64

// Ticket asks for slots of one shape until further notice. A repeat updates Want.
type Ticket struct {
	ID    TicketID  `cbor:"1,keyasint"`
	Shape job.Shape `cbor:"2,keyasint"`
	Want  Want      `cbor:"3,keyasint"`
	// Data lists large inputs, which must be at the lender before it offers a slot. The lender may fetch those
	// that it lacks only if Fetch is set.
	Data  []job.File `cbor:"4,keyasint,omitempty"`
	Fetch bool       `cbor:"5,keyasint,omitempty"`
	// Elsewhere, if set, is how soon another lender expects to start a task. This one should then save room only if it
	// can do better.
	Elsewhere time.Duration `cbor:"6,keyasint,omitempty"`
	// NoRerun says that the tasks cannot be run a second time, so they are not to be risked on a machine's trial.
	NoRerun bool `cbor:"7,keyasint,omitempty"`
	// Patience is how much longer the tasks would rather wait than start on a workstation that will not last for them.
	Patience time.Duration `cbor:"8,keyasint,omitempty"`
	// Gang is set if the shape's tasks start together. The lender then answers with a Muster in place of an Offer.
	Gang *GangTerms `cbor:"9,keyasint,omitempty"`
}

// Want is what waits behind a ticket.
type Want struct {
	Tasks int `cbor:"1,keyasint,omitempty"`
	// Priority and Seq are the foremost job's. They order the tickets of one home.
	Priority int   `cbor:"2,keyasint,omitempty"`
	Seq      int64 `cbor:"3,keyasint,omitempty"`
	// Pilots is how many workers the lender may keep waiting in a busy batch queue.
	Pilots int `cbor:"4,keyasint,omitempty"`
	// Covered is for how many of the tasks other lenders are starting workers, so that this one need not.
	Covered int `cbor:"5,keyasint,omitempty"`
	// Expects is how long the foremost task will probably run, or 0 if that is not known or does not matter.
	Expects time.Duration `cbor:"6,keyasint,omitempty"`
}

// Withdrawal takes a ticket back.
type Withdrawal struct {
	Ticket TicketID `cbor:"1,keyasint"`
}

// Standing is a ticket's status at a lender.
type Standing uint8

// The answers to a ticket, other than an offer.
const (
	Queued   Standing = iota + 1 // it waits for a slot to free
	Starting                     // workers are starting on idle nodes
	Refused                      // the lender will not run the shape
	Dropped                      // the lender does not have it; the home may ask again
	Fetching                     // it waits for its data to arrive
	Lacking                      // as Dropped, because the data is not there
)

// Answer replies to a ticket that gets no offer yet.
type Answer struct {
	Ticket   TicketID `cbor:"1,keyasint"`
	Standing Standing `cbor:"2,keyasint"`
	Workers  int      `cbor:"3,keyasint,omitempty"` // with Starting: the slots that they bring
	Reason   string   `cbor:"4,keyasint,omitempty"`
	// Passing marks a temporary refusal, as when a cache is full.
	Passing bool `cbor:"5,keyasint,omitempty"`
	// Code comes with every Reason for turning a ticket down, except from a version that has no codes.
	Code Code `cbor:"6,keyasint,omitempty"`
	// Saves, if set, says that room is being saved for a task, which should start within this time.
	Saves time.Duration `cbor:"7,keyasint,omitempty"`
	// BatchReason, with Queued, is the batch system's own reason for keeping a worker waiting.
	BatchReason string `cbor:"8,keyasint,omitempty"`
	// OwnersAreDue, with Queued, says that there is room only on workstations whose owners will probably be back too soon.
	OwnersAreDue bool `cbor:"9,keyasint,omitempty"`
	// BudgetIsPromised, with Queued, says that the rest of a budget is held for the tasks that run.
	BudgetIsPromised bool `cbor:"10,keyasint,omitempty"`
	// PledgedIn, with Queued, says that the free slots are pledged from so soon that the task's time limit does not fit before.
	PledgedIn time.Duration `cbor:"11,keyasint,omitempty"`
}

// Offer reserves slots for a few seconds. It can be taken up once, and only within that time. So a
// late or repeated Bind starts nothing, and a lender need not remember the attempts it refused.
type Offer struct {
	ID     OfferID  `cbor:"1,keyasint"`
	Ticket TicketID `cbor:"2,keyasint"`
	Slots  int      `cbor:"3,keyasint"`
	// Starting is how many more workers are on their way.
	Starting int `cbor:"4,keyasint,omitempty"`
}

// Bind forwards tasks to an offer's slots and declines the rest. Left is what still waits behind the
// ticket, and if that is nothing, the ticket ends.
type Bind struct {
	Offer    OfferID   `cbor:"1,keyasint"`
	Ticket   TicketID  `cbor:"2,keyasint"`
	Bindings []Binding `cbor:"3,keyasint,omitempty"`
	Left     Want      `cbor:"4,keyasint"`
}

// Binding is one forwarded task.
type Binding struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Task    job.Task      `cbor:"2,keyasint"`
}

// Stop asks for an attempt to end. A recall leaves it alone if it has got under way.
type Stop struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Recall  bool          `cbor:"2,keyasint,omitempty"`
	// Staging extends a recall to an attempt whose inputs are still on their way.
	Staging bool `cbor:"3,keyasint,omitempty"`
	// Salvage asks for the files that the task has written so far. A lender of the first release throws them away.
	Salvage bool `cbor:"4,keyasint,omitempty"`
}

// Ack says that the home has stored a result, or has no use for it.
type Ack struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
}

// Renewal lists all that a home believes a lender to have. The lender corrects what is wrong, and
// reports the attempts that are missing or have come further.
type Renewal struct {
	Tickets  []TicketID    `cbor:"1,keyasint,omitempty"`
	Attempts []OpenAttempt `cbor:"2,keyasint,omitempty"`
}

// OpenAttempt is one line of a Renewal. It names the offer too, so that a lender that never saw the Bind can
// close the offer, and so make sure that the task will not start.
type OpenAttempt struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Offer   OfferID       `cbor:"2,keyasint"`
	Phase   job.Phase     `cbor:"3,keyasint"`
}

// Report tells how far attempts have come. Even an empty one shows that the lender lives.
type Report struct {
	Attempts []Progress `cbor:"1,keyasint,omitempty"`
}

// Progress is one line of a Report.
type Progress struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Phase   job.Phase     `cbor:"2,keyasint"`
	// Checkpoint is the last state that the task has saved, if any.
	Checkpoint job.Checkpoint `cbor:"3,keyasint,omitzero"`
	// Ready says that a task of a gang has its inputs, and needs only the word to start.
	Ready bool `cbor:"4,keyasint,omitempty"`
}

// Result ends an attempt. It is repeated until it is acknowledged.
type Result struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Outcome job.Outcome   `cbor:"2,keyasint"`
}

// These bound what a message may say.
const (
	maxWant       = 1 << 16 // tasks that a ticket speaks of
	maxOfferSlots = 256
	maxBindBytes  = 4 << 20
	maxOwnerBytes = 256
	maxTextBytes  = 16 << 10
	maxWarnings   = 1024
	maxCIDBytes   = 256
	maxFileBytes  = 1 << 54
	maxForecast   = 10 * 366 * 24 * time.Hour
)

// validate checks what needs no knowledge of the site. Bindings are checked one by one later, so
// that the home learns which was refused.
func (m *Message) validate() error {
	switch {
	case m.Ticket != nil:
		if !validForecast(m.Ticket.Elsewhere) {
			return errors.New("ticket with a time out of range")
		}
		return errors.Join(validateShape(&m.Ticket.Shape), m.Ticket.Want.validate(), m.Ticket.validateData(), m.Ticket.validateGang())
	case m.Bind != nil:
		if len(m.Bind.Bindings) > maxOfferSlots {
			return fmt.Errorf("bind of %d tasks", len(m.Bind.Bindings))
		}
		return m.Bind.Left.validate()
	case m.Answer != nil:
		if a := m.Answer; a.Workers < 0 || a.Workers > maxWant || len(a.Reason)+len(a.BatchReason) > maxTextBytes ||
			!validForecast(a.Saves) {
			return errors.New("answer out of range")
		}
	case m.Offer != nil:
		if o := m.Offer; o.Slots < 1 || o.Slots > maxOfferSlots || o.Starting < 0 || o.Starting > maxWant {
			return errors.New("offer out of range")
		}
	case m.Report != nil:
		for _, progress := range m.Report.Attempts {
			if err := validateCheckpoint(progress.Checkpoint); err != nil {
				return err
			}
		}
	case m.Result != nil:
		return validateOutcome(&m.Result.Outcome)
	}
	return errors.Join(m.Inquiry.validate(), m.Reserve.validate(), m.Openings.validate(), m.Pledged.validate(),
		m.Pulse.validate(), m.Muster.validate())
}

func validateShape(shape *job.Shape) error {
	if shape.Owner == "" || len(shape.Owner) > maxOwnerBytes || max(len(shape.Require), len(shape.Organisations)) > maxTextBytes {
		return errors.New("shape with a bad owner or requirement")
	}
	return shape.Validate()
}

func validForecast(wait time.Duration) bool { return wait >= 0 && wait <= maxForecast }

func validFile(cid string, size int64) bool {
	return len(cid) <= maxCIDBytes && size >= 0 && size <= maxFileBytes
}

func (t *Ticket) validateData() error {
	bad := len(t.Data) > maxData || !validFile("", t.Shape.Room)
	for i := 0; i < len(t.Data) && !bad; i++ {
		file := t.Data[i]
		repeated := slices.ContainsFunc(t.Data[:i], func(other job.File) bool { return other.CID == file.CID })
		bad = repeated || !validFile(file.CID, file.Size)
	}
	if bad {
		return errors.New("ticket with data out of range")
	}
	return nil
}

func validateCheckpoint(c job.Checkpoint) error {
	if !validFile(c.CID, c.Size) || c.Ran < 0 {
		return errors.New("checkpoint out of range")
	}
	return nil
}

func (w Want) validate() error {
	if w.Tasks < 0 || w.Tasks > maxWant || w.Pilots < 0 || w.Pilots > maxWant || w.Covered < 0 || w.Covered > maxWant {
		return errors.New("count of tasks or pilots out of range")
	}
	return nil
}

func validateOutcome(o *job.Outcome) error {
	switch o.Cause {
	case job.CauseJob, job.CauseSite, job.CauseEvicted, job.CauseRecalled:
	default:
		return errors.New("result with an unknown cause")
	}
	if len(o.Reason) > maxTextBytes || len(o.Warnings) > maxWarnings || !validFile(o.Outputs, o.OutputBytes) ||
		!validFile(o.Changes, 0) ||
		max(len(o.Stdout.Text), len(o.Stderr.Text)) > job.InlineLogBytes {
		return errors.New("result over a size limit")
	}
	if !validFile("", o.PeakMemory) || !validFile("", o.PeakDisk) || o.CPU < 0 || o.Ran < 0 ||
		max(len(o.Node), len(o.Passed)) > maxOwnerBytes || len(o.LastLine) > job.MaxLastLineBytes {
		return errors.New("result with measures out of range")
	}
	return validateCheckpoint(o.Checkpoint)
}
