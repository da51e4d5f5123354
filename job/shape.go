package job

import (
	"cmp"
	"math/bits"
	"time"
)

// Shape is all that a lender needs to know to reserve a slot. Tasks of one shape can take each
// other's slots, which is what lets a home choose the task at the last moment.
type Shape struct {
	Owner   string `cbor:"1,keyasint"` // the user's name at the home
	Needs   `cbor:"2,keyasint"`
	Require string `cbor:"3,keyasint,omitempty"`
	// Organisations are those that the home vouches for the owner being in, with commas between.
	Organisations string `cbor:"4,keyasint,omitempty"`
	// Divisible tasks keep checkpoints, so a lender may give them less than Time.
	Divisible bool `cbor:"5,keyasint,omitempty"`
	// Room is the bytes of the lender's cache that each task needs, for its outputs and its own large inputs.
	Room int64 `cbor:"6,keyasint,omitempty"`
	// Confined tasks run as another site's would, even at home.
	Confined bool `cbor:"7,keyasint,omitempty"`
	// Capabilities are those that a lender must have to run the tasks.
	Capabilities Capabilities `cbor:"8,keyasint,omitempty"`
	GPUChoice    `cbor:"9,keyasint,omitzero"`
	// Route is the owner's choice for the home's own batch system. It means nothing to another site.
	Route Route `cbor:"10,keyasint,omitzero"`
	// Reservation, if set, is the only one whose slots the tasks take.
	Reservation ID `cbor:"11,keyasint,omitempty"`
	// Together says that the tasks are a gang.
	Together bool `cbor:"12,keyasint,omitempty"`
	// KeptFor is the ID of the site for which the home keeps the tasks, if it does. Owner is then like user@site.
	KeptFor string `cbor:"13,keyasint,omitempty"`
}

// Validate checks that the needs are in range and that the names are well formed.
func (s Shape) Validate() error {
	return cmp.Or(s.Needs.Validate(), s.Capabilities.Validate(), s.validateChoice(s.GPUs), s.Route.Validate(),
		checkLength("a reservation or a site", maxNameBytes, string(s.Reservation), s.KeptFor))
}

// Rounded returns s with time, memory and disk rounded up to buckets, so that similar jobs share
// tickets. A task's own limits stay exactly those that it asked for.
func (s Shape) Rounded() Shape {
	s.Time, s.Memory, s.Disk = roundTime(s.Time), roundBytes(s.Memory), roundBytes(s.Disk)
	return s
}

// roundBytes keeps three significant bits, which wastes less than a quarter.
func roundBytes(n int64) int64 {
	if n <= 0 {
		return 0
	}
	step := max(int64(1)<<max(bits.Len64(uint64(n))-3, 0), 64<<20)
	return (n + step - 1) / step * step
}

// The buckets include the limits that sites commonly set.
var timeBuckets = [...]time.Duration{
	time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 4 * time.Hour, 8 * time.Hour, 12 * time.Hour,
}

func roundTime(d time.Duration) time.Duration {
	for _, bucket := range timeBuckets {
		if d <= bucket {
			return bucket
		}
	}
	const day = 24 * time.Hour
	return (d + day - 1) / day * day
}
