// Package owner senses whether a workstation's owner is using it, and learns when the owner is likely to come back.
//
// A Watch does the sensing, and a History the learning. A Sensor joins the two, and keeps the history in a file. That file never
// leaves the machine: all that others get is one cautious figure.
package owner

import "time"

const (
	day        = 24 * time.Hour
	slot       = 30 * time.Minute
	dailySlots = int(day / slot)
	slots      = 7 * dailySlots

	// longAbsence tells an owner who has not come in from one who is at lunch. The two return at quite different times.
	longAbsence = 3 * time.Hour
	// fading is the weight of last week beside this one, so that a new timetable is learned within a month.
	fading = 0.75
	// confidence is the least chance that the machine is still free when a forecast ends.
	confidence      = 0.75
	longestForecast = 3 * day
)

// History counts, for each half hour of the week, how often the machine was free in it and how often that ended there.
// The zero value knows nothing.
type History struct {
	Short Absences `cbor:"1,keyasint"`
	Long  Absences `cbor:"2,keyasint"`
	// Watched counts the half hours that have been seen, up to a week's.
	Watched int `cbor:"3,keyasint"`

	// slot is the half hour of the last observation. during is nil unless the machine was free then.
	slot       int
	during     *Absences
	isWatching bool
}

// Absences has the counts for absences of one length.
type Absences struct {
	Free    [slots]float32 `cbor:"1,keyasint"`
	Returns [slots]float32 `cbor:"2,keyasint"`

	// isCounted says that Free has the present half hour already.
	isCounted bool
}

func (h *History) absencesOf(idle time.Duration) *Absences {
	if idle >= longAbsence {
		return &h.Long
	}
	return &h.Short
}

func slotAt(timeOfWeek time.Duration) int { return int(timeOfWeek/slot) % slots }

// Observe notes for how long the owner has been away, and whether that makes the machine free. The time counts from Monday's
// midnight. It must be called at least once in each half hour, and reports whether a new one has begun.
func (h *History) Observe(now, idle time.Duration, isFree bool) (isNewSlot bool) {
	present := slotAt(now)
	isNewSlot = !h.isWatching || present != h.slot
	if isNewSlot && present != (h.slot+1)%slots {
		h.Interrupt() // the machine has slept meanwhile
	}
	if isNewSlot {
		h.slot, h.isWatching, h.Watched = present, true, min(h.Watched+1, slots)
		for _, a := range [...]*Absences{&h.Short, &h.Long} {
			a.Free[present], a.Returns[present], a.isCounted = fading*a.Free[present], fading*a.Returns[present], false
		}
	}
	if isFree {
		h.during = h.absencesOf(idle)
	}
	if a := h.during; a != nil && !a.isCounted {
		a.Free[present]++
		a.isCounted = true
	}
	if !isFree {
		h.Interrupt()
	}
	return isNewSlot
}

// Interrupt ends a free period. To a task, a machine that is switched off is no better than one whose owner is back.
func (h *History) Interrupt() {
	if a := h.during; a != nil {
		a.Returns[h.slot] = min(a.Returns[h.slot]+1, a.Free[h.slot])
	}
	h.during = nil
}

// LikelyFreeFor returns how long a machine that is free now will probably stay so. That is at least a minute. It returns 0 until
// a week has been watched.
func (h *History) LikelyFreeFor(now, idle time.Duration) time.Duration {
	if h.Watched < slots {
		return 0
	}
	chance, until := 1.0, now
	for until < now+longestForecast {
		next := until.Truncate(slot) + slot
		risk := h.absencesOf(min(idle, longAbsence) + until - now).risk(slotAt(until))
		chance *= 1 - risk*float64(next-until)/float64(slot)
		if !(chance >= confidence) { // a damaged file may hold NaN
			break
		}
		until = next
	}
	return max(min(until-now, longestForecast).Truncate(time.Minute), time.Minute)
}

// risk is the chance of a return in a half hour. A few weeks say little of one day, so the like days count too: the
// five of the working week, or the two of the weekend.
func (a *Absences) risk(at int) float64 {
	// An owner who has hardly ever been away at this time has broken a habit, and may be back soon or not at all.
	const likeDaysWeight, unknownRisk, leastEvidence = 2, 0.04, 0.5
	first, last := 0, 4
	if at/dailySlots > last {
		first, last = 5, 6
	}
	var free, returns float64
	for d := first; d <= last; d++ {
		free += float64(a.Free[d*dailySlots+at%dailySlots])
		returns += float64(a.Returns[d*dailySlots+at%dailySlots])
	}
	if free < leastEvidence {
		return unknownRisk
	}
	return (float64(a.Returns[at]) + likeDaysWeight*returns/free) / (float64(a.Free[at]) + likeDaysWeight)
}

// TimeOfWeek returns the time since Monday's midnight, by the wall clock of t's own zone.
func TimeOfWeek(t time.Time) time.Duration {
	return time.Duration((t.Weekday()+6)%7)*day + time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}
