package scheduling

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/job"
)

// A reservation is made in two steps. The home sends an Inquiry to each lender that might serve, and gets its Openings.
// It then sends a Reserve to those that it chooses, and each answers with Pledged. Every time in these messages counts
// from their receipt, so clocks need not agree.

// MakesPledges is the capability of a site that knows of reservations. Its policy may still allow none.
const MakesPledges job.Capabilities = "reservations"

// These bound a reservation.
const (
	// MaxReservationAhead is how far ahead one may begin.
	MaxReservationAhead = 90 * 24 * time.Hour
	// MaxReservationLength is how long one may last.
	MaxReservationLength = 90 * 24 * time.Hour
	// MaxReservationSlots is the most slots that one may have.
	MaxReservationSlots = maxWant
	maxOpenings         = 64
)

// Plan is what a home wants to reserve.
type Plan struct {
	// Shape has the size of one slot, which is never split over machines. Its Time is how long the slots are wanted for.
	Shape job.Shape `cbor:"1,keyasint"`
	Slots int       `cbor:"2,keyasint"`
	// In is the time until the beginning.
	In time.Duration `cbor:"3,keyasint,omitempty"`
}

// Inquiry asks when a lender could pledge the slots of a plan. The lender keeps no record of it.
type Inquiry struct {
	Number uint64 `cbor:"1,keyasint"`
	Plan   `cbor:"2,keyasint"`
}

// Openings answers an Inquiry, with steps or with a reason to refuse.
type Openings struct {
	Number uint64 `cbor:"1,keyasint"`
	// Steps are in the order of time. Each holds until the next.
	Steps  []Opening `cbor:"2,keyasint,omitempty"`
	Reason string    `cbor:"3,keyasint,omitempty"`
}

// Opening says how many slots a lender could pledge if the plan began so much later.
type Opening struct {
	Later time.Duration `cbor:"1,keyasint,omitempty"`
	Slots int           `cbor:"2,keyasint,omitempty"`
	// BestEffort says that the slots would come from a batch system, which does not promise a time.
	BestEffort bool `cbor:"3,keyasint,omitempty"`
}

// PledgeID is random, and chosen by the home.
type PledgeID uint64

// Reserve asks a lender to pledge all slots of a plan, or none. Without a plan, it asks whether the lender still has the pledge.
type Reserve struct {
	ID          PledgeID `cbor:"1,keyasint"`
	Reservation job.ID   `cbor:"2,keyasint"`
	Plan        *Plan    `cbor:"3,keyasint,omitempty"`
	// Release gives the pledge up.
	Release bool `cbor:"4,keyasint,omitempty"`
}

// Pledged tells of a pledge. A lender repeats it from time to time, and a home that has no use for the pledge releases it.
type Pledged struct {
	ID          PledgeID `cbor:"1,keyasint"`
	Reservation job.ID   `cbor:"2,keyasint"`
	// Slots only ever falls. It is 0 if the lender has no such pledge, and Reason then says why.
	Slots int `cbor:"3,keyasint,omitempty"`
	// Widest is the most of the slots that are on one machine.
	Widest int `cbor:"4,keyasint,omitempty"`
	// OnBatch says that pilots will bring the slots, and BestEffort is as in an Opening.
	OnBatch    bool   `cbor:"5,keyasint,omitempty"`
	BestEffort bool   `cbor:"6,keyasint,omitempty"`
	Reason     string `cbor:"7,keyasint,omitempty"`
}

const maxReasonBytes = 1000

var errReservationMessage = errors.New("message about a reservation out of range")

func validSlots(slots int) bool { return slots >= 0 && slots <= MaxReservationSlots }

func (p *Plan) validate() error {
	if !validSlots(p.Slots) || p.Slots == 0 || p.In < 0 || p.In > MaxReservationAhead || p.Shape.Time > MaxReservationLength ||
		p.Shape.Nodes != 1 || p.Shape.KeptFor != "" || p.Shape.Reservation == "" {
		return errReservationMessage
	}
	return validateShape(&p.Shape)
}

// Each of the following methods may be called on nil.

func (i *Inquiry) validate() error {
	if i == nil {
		return nil
	}
	return i.Plan.validate()
}

func (r *Reserve) validate() error {
	switch {
	case r == nil:
		return nil
	case len(r.Reservation) > maxOwnerBytes || r.ID == 0 || r.Plan != nil && r.Plan.Shape.Reservation != r.Reservation:
		return errReservationMessage
	case r.Plan == nil:
		return nil
	}
	return r.Plan.validate()
}

func (o *Openings) validate() error {
	isBad := func(step Opening) bool { return !validForecast(step.Later) || !validSlots(step.Slots) }
	byTime := func(a, b Opening) int { return cmp.Compare(a.Later, b.Later) }
	if o != nil && (len(o.Steps) > maxOpenings || len(o.Reason) > maxReasonBytes || slices.ContainsFunc(o.Steps, isBad) ||
		!slices.IsSortedFunc(o.Steps, byTime)) {
		return errReservationMessage
	}
	return nil
}

func (p *Pledged) validate() error {
	if p != nil && (!validSlots(p.Slots) || !validSlots(p.Widest) || len(p.Reason) > maxReasonBytes ||
		len(p.Reservation) > maxOwnerBytes || p.ID == 0) {
		return errReservationMessage
	}
	return nil
}

// brief cuts a reason to what a message about a reservation may carry. A character takes up to four bytes.
func brief(reason string) string { return fmt.Sprintf("%.*s", maxReasonBytes/4, reason) }
