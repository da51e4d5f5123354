package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"forage/internal/words"
	"forage/job"
)

// maxNotes bounds what a reservation's record says of its past. The oldest notes go first.
const maxNotes = 8

// Reservation is a home's record of slots that lenders have pledged to one of its users, for one stretch of time.
type Reservation struct {
	// Shape is as in a Plan. It has the reservation's ID and owner.
	Shape job.Shape `cbor:"1,keyasint"`
	Slots int       `cbor:"2,keyasint"`
	// Sites, if given, are the only ones that may have a part of it.
	Sites []string `cbor:"3,keyasint,omitempty"`
	Parts []Part   `cbor:"4,keyasint,omitempty"`
	// Notes tell of the lenders that were lost, and of what has replaced them.
	Notes     []string `cbor:"5,keyasint,omitempty"`
	Ended     bool     `cbor:"6,keyasint,omitempty"`
	Cancelled bool     `cbor:"7,keyasint,omitempty"`
	// BeginsIn is as in a Pledge.
	BeginsIn time.Duration `cbor:"-"`
}

// Part is what a home knows of one pledge.
type Part struct {
	ID     PledgeID `cbor:"1,keyasint"`
	Lender SiteID   `cbor:"2,keyasint"`
	// These are as in a Pledged.
	Slots      int  `cbor:"3,keyasint"`
	Widest     int  `cbor:"4,keyasint,omitempty"`
	OnBatch    bool `cbor:"5,keyasint,omitempty"`
	BestEffort bool `cbor:"6,keyasint,omitempty"`
	// Late is how long after the reservation's beginning it was made, if it was.
	Late time.Duration `cbor:"7,keyasint,omitempty"`
	// Silent says that its lender does not answer. The part stays until it is replaced, since the lender may come back.
	Silent bool `cbor:"8,keyasint,omitempty"`
}

// ID names the reservation.
func (r *Reservation) ID() job.ID { return r.Shape.Reservation }

// Missing counts the slots that no lender is known to keep.
func (r *Reservation) Missing() int {
	missing := r.Slots
	for _, part := range r.Parts {
		if !part.Silent {
			missing -= part.Slots
		}
	}
	return max(missing, 0)
}

// reservation is the live record of a Reservation that has not ended.
type reservation struct {
	Reservation
	from, until Time
	// isMade is false until all slots have been pledged for the first time. Until then nothing is stored.
	isMade bool

	// The reservationTracker keeps these.
	timer    timer
	heardAt  map[PledgeID]Time
	checkAt  Time
	searchAt Time

	search *search // the reservationSearch keeps this
}

// reservationTable has the home's open reservations, and has them stored.
type reservationTable struct {
	*core
	byID map[job.ID]*reservation
}

func (rt *reservationTable) add(record Reservation) *reservation {
	r := &reservation{Reservation: record, from: rt.now + record.BeginsIn, heardAt: map[PledgeID]Time{}}
	r.until, rt.byID[record.ID()] = r.from+record.Shape.Time, r
	return r
}

// findMade returns nil for a reservation that has ended, or is still being made.
func (rt *reservationTable) findMade(id job.ID) *reservation {
	if r := rt.byID[id]; r != nil && r.isMade {
		return r
	}
	return nil
}

func (rt *reservationTable) inOrder() (all []*reservation) {
	for _, id := range slices.Sorted(maps.Keys(rt.byID)) {
		all = append(all, rt.byID[id])
	}
	return all
}

func (rt *reservationTable) store(r *reservation) {
	record := r.Reservation
	record.BeginsIn, record.Parts, record.Notes = r.from-rt.now, slices.Clone(r.Parts), slices.Clone(r.Notes)
	rt.out.Changes.Reservations = append(rt.out.Changes.Reservations, record)
}

// note tells a reservation's owner of a change, now and in the record.
func (rt *reservationTable) note(r *reservation, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.Notes = append(r.Notes[max(len(r.Notes)+1-maxNotes, 0):], text)
	rt.out.Changes.Notices, rt.out.Notify = append(rt.out.Changes.Notices, Notice{r.ID(), r.Shape.Owner, text}), true
	rt.store(r)
}

func (r *reservation) isAt(site SiteID) bool {
	return slices.ContainsFunc(r.Parts, func(part Part) bool { return part.Lender == site })
}

// allows reports whether the tasks of a shape may go to a site, as far as their reservation is concerned.
func (rt *reservationTable) allows(shape *job.Shape, site SiteID) bool {
	r := rt.findMade(shape.Reservation)
	return shape.Reservation == "" || r != nil && r.isAt(site)
}

// checkReserved refuses a job that could not run in its reservation.
func (m *members) checkReserved(spec *job.Spec, r *reservation) error {
	if r == nil {
		return fmt.Errorf("the reservation %s has ended; `forage reservations` lists those that are open", spec.Reservation)
	}
	shape, tasks := spec.Shape(""), 0
	var widest job.Resources
	var unfit error
	for _, part := range r.Parts {
		size := r.Shape.Times(part.Widest)
		if size.Cores > widest.Cores {
			widest = size
		}
		summary := m.summaryOf(part.Lender)
		if summary == nil || !m.permits(spec.Sites, summary) {
			unfit = fmt.Errorf("the job may not go to %s", m.nameOf(part.Lender))
		} else if nearest, missed := m.matcher.nearestMiss(&shape, summary); missed {
			unfit = fmt.Errorf("at %s, %s", summary.Name, nearest.reason)
		} else if size.Covers(shape.Resources) && shape.Nodes == 1 {
			tasks += r.Shape.Times(part.Slots).Slots(shape.Resources)
		}
	}
	switch {
	case len(r.Parts) == 0 || tasks >= spec.Array.Count() || tasks > 0 && !spec.Together:
		return nil
	case tasks > 0:
		return fmt.Errorf("the reservation has room for %d of the %d tasks that are to start together", tasks, spec.Array.Count())
	case unfit != nil:
		return fmt.Errorf("the job does not fit its reservation: %w", unfit)
	}
	return fmt.Errorf("a task needs %s, and the reservation has at most %s on one machine; "+
		"ask for less, or reserve with --task-cores",
		describeSize(shape.Times(shape.Nodes)), describeSize(widest))
}

func describeSize(size job.Resources) string {
	text := words.Count(size.Cores, "core") + ", " + job.FormatBytes(size.Memory) + " of memory"
	if size.Disk > 0 {
		text += ", " + job.FormatBytes(size.Disk) + " of disk"
	}
	if size.GPUs > 0 {
		text += ", " + words.Count(size.GPUs, "GPU")
	}
	return text
}
