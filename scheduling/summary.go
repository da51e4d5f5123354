package scheduling

import (
	"time"

	"forage/internal/expr"
	"forage/job"
)

// SiteID is a site's key, in the text form of a libp2p peer ID.
type SiteID string

// Summary is a site's description of itself. It only ever decides whom to ask. Summaries and their
// parts are shared, so they are never changed once made.
type Summary struct {
	Site SiteID
	Name string // from the site's certificate
	// Kinds change rarely, so they travel apart from Load.
	Kinds []Kind
	// Capabilities are what the site can do on all of its nodes. They travel with Kinds.
	Capabilities job.Capabilities
	// Version is that of the site's program, and is only shown. The first release sends none.
	Version string
	Load
}

// Kind describes nodes that are alike.
type Kind struct {
	Name       string          `cbor:"1,keyasint"`
	Attributes expr.Attributes `cbor:"2,keyasint,omitempty"`
	Node       job.Resources   `cbor:"3,keyasint"` // of each node
	Nodes      int             `cbor:"4,keyasint"`
	// MaxTime is the longest task that the nodes take; 0 sets no limit.
	MaxTime time.Duration `cbor:"5,keyasint,omitempty"`
	// Batch nodes get their workers from a batch system, and one worker may span several.
	Batch bool `cbor:"6,keyasint,omitempty"`
	// MaxSpan, if set, is the most batch nodes that one task can have.
	MaxSpan int `cbor:"7,keyasint,omitempty"`
	// Margin is what the batch system allows beyond MaxTime, for a worker to start and to return
	// its result. A task may ask for that too, as scripts written for the partition's limit do, but
	// gets only what its worker leaves.
	Margin time.Duration `cbor:"8,keyasint,omitempty"`
	// Capabilities are what these nodes can do, beyond what the whole site can.
	Capabilities job.Capabilities `cbor:"9,keyasint,omitempty"`
	// GPUTasksOnly keeps tasks that ask for no GPU off the nodes.
	GPUTasksOnly bool `cbor:"10,keyasint,omitempty"`
	// UncountedCores are those of the nodes that add nothing to the site's total: another kind has the same nodes, or
	// the site uses only so many cores at once.
	UncountedCores int `cbor:"11,keyasint,omitempty"`
	// Routes lead to batch nodes, the preferred ones first. Only the site itself knows them. A batch kind that lists none
	// has one, for everyone.
	Routes []Route `cbor:"-"`
	// Edition changes when the admin changes which hosts the kind has. A pilot of another edition may be on one that is not lent.
	Edition uint32 `cbor:"-"`

	// forGuests is set in a site's own view of itself. A confined task gets these nodes as a guest does, even at home.
	forGuests *Kind
}

// slots is how many tasks of a shape all of the nodes could hold.
func (k *Kind) slots(shape *job.Shape) int {
	return k.Node.Slots(k.countable(shape.Resources)) * k.Nodes / shape.Nodes
}

// countable leaves the disk out of a need if the kind's batch system does not count any. Unknown disk is not zero disk.
func (k *Kind) countable(need job.Resources) job.Resources {
	if k.Batch && k.Node.Disk == 0 {
		need.Disk = 0
	}
	return need
}

// TimeLimit is the most that a task may ask for, if MaxTime is set.
func (k *Kind) TimeLimit() time.Duration { return k.MaxTime + k.Margin }

// Load is the part of a summary that changes.
type Load struct {
	// Seq rises with every load that a site issues, by gossip or in an answer.
	Seq uint64 `cbor:"1,keyasint"`
	// Free is summed over the nodes of each kind, in the order of Kinds.
	Free []job.Resources `cbor:"2,keyasint,omitempty"`
	// Backlog is the cores that the site's own waiting tasks ask for.
	Backlog int `cbor:"3,keyasint,omitempty"`
	// Closed says that the site lends nothing just now.
	Closed bool `cbor:"4,keyasint,omitempty"`
	// Rate is the speed of the site's recent transfers in bytes a second, or 0.
	Rate float64 `cbor:"5,keyasint,omitempty"`
	// Saved is how many of the free cores are kept for a blocked task. Only a task that ends within SavedFor can have them.
	Saved    int           `cbor:"6,keyasint,omitempty"`
	SavedFor time.Duration `cbor:"7,keyasint,omitempty"`
	// BatchDelay is how long the site's batch system has lately taken to start a worker on idle nodes, or 0.
	BatchDelay time.Duration `cbor:"8,keyasint,omitempty"`
	// LikelyFreeFor is set if all free cores are on workstations. Some of those will probably stay free for at least so long.
	LikelyFreeFor time.Duration `cbor:"9,keyasint,omitempty"`
}

// lacks returns those of the needed capabilities that neither the site nor one kind of its nodes has.
func (s *Summary) lacks(needed job.Capabilities, kind *Kind) job.Capabilities {
	return needed.MissingFrom(s.Capabilities).MissingFrom(kind.Capabilities)
}

// Cores returns the cores of all the site's nodes.
func (s *Summary) Cores() int {
	cores := 0
	for i := range s.Kinds {
		all := s.Kinds[i].Node.Cores * s.Kinds[i].Nodes
		cores += all - min(max(s.Kinds[i].UncountedCores, 0), all)
	}
	return cores
}

// FreeCores returns the cores that are idle.
func (l *Load) FreeCores() int {
	cores := 0
	for _, free := range l.Free {
		cores += free.Cores
	}
	return cores
}

// batchDelay is BatchDelay within bounds, since another site may report anything. The load may be nil.
func (l *Load) batchDelay() time.Duration {
	if l == nil {
		return 0
	}
	return min(max(l.BatchDelay, 0), maxBackoff)
}
