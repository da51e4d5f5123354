package sandbox

import (
	"cmp"
	"errors"
	"fmt"

	"forage/internal/task/workerwire"
)

// Level names what keeps a confined task from the lender's files. Sites advertise it, so the names never change.
type Level string

// The levels, from the strongest down.
const (
	NamespacesAndLandlock Level = "namespaces+landlock"
	Namespaces            Level = "namespaces"
	Landlock              Level = "landlock"
	SeparateAccount       Level = "account"
	Unprotected           Level = "none"
)

// Network says how a task's connections are limited.
type Network uint8

const (
	// OpenNetwork lets a task reach all that its node can.
	OpenNetwork Network = iota
	// DeniedNetwork lets it make no TCP or UDP socket.
	DeniedNetwork
	// TunnelledNetwork gives it a network of its own, which it leaves only through package tunnel.
	TunnelledNetwork
	// GuardedNetwork leaves it in its node's network, where its guard makes each connection for it.
	GuardedNetwork
)

// Sockets says how a task is kept from other programs' Unix sockets.
type Sockets uint8

const (
	// FreeSockets need no check, because Landlock or a jail keeps the others out of reach.
	FreeSockets Sockets = iota
	// GuardedSockets are connected by the task's guard.
	GuardedSockets
	// DeniedSockets cannot be made, except as connected pairs.
	DeniedSockets
)

// Walls are the means that confine one task on one node.
type Walls struct {
	Level Level
	// Jail says that the task has namespaces and a root of its own, and OwnNetwork that a network is among them.
	// Link says that this network has a link to the tunnel. With nothing to reach, it can do without.
	Jail, OwnNetwork, Link bool
	// Landlock is the version to use, or 0 for none.
	Landlock      int
	Filter, Guard bool
	Network       Network
	Sockets       Sockets
	// Contained says that the command is a container's runtime, which itself sets what files the task can reach.
	Contained bool
	// Nested says that the task starts containers in its jail, and so may mount in namespaces of its own.
	Nested bool
}

// Situation is what, besides the node and the policy, decides a task's walls.
type Situation struct {
	// Separate says that the task's account is not the one that has the site's files.
	Separate bool
	// InBatchJob says that the task must be kept from Unix sockets: Slurm knows its users through one.
	InBatchJob bool
	Contained  bool
	Nested     bool
}

// Choose returns the strongest walls that a node has for a task. It fails if those cannot enforce the policy. The peer
// and the worker both call it, and so agree.
func Choose(node *workerwire.Node, policy *workerwire.Policy, s Situation) (Walls, error) {
	w := Walls{
		Jail: node.NoJails == "" && !policy.NoNamespaces, Landlock: node.Landlock, Contained: s.Contained,
		Filter: node.Filter && !s.Contained, Guard: node.Guard && !s.Contained,
	}
	w.Nested = s.Nested && w.Jail && !s.Contained
	if w.Nested {
		w.Landlock = 0 // it forbids every mount
	} else if w.Jail && w.Landlock < reparentABI {
		w.Landlock = 0 // the first version forbids every rename between folders, and a jail does without it
	}
	w.Level = w.level(s)
	if node.ScratchFault != "" {
		return w, errors.New(node.ScratchFault)
	}
	if w.Level == Unprotected && !s.Contained && !policy.WithoutLandlock {
		return w, fmt.Errorf("it has no Landlock, no namespaces (%s) and no separate account, so it cannot confine a task; "+
			"enable either of the first two, run the peer as root, or set confinement.lend_without_landlock", whyNoJails(node))
	}
	if err := w.chooseNetwork(node, policy); err != nil {
		return w, err
	}
	w.Sockets = w.sockets(node)
	if s.InBatchJob && !s.Contained && !w.Filter && !w.Jail && w.Landlock < socketsABI {
		return w, fmt.Errorf("keeping a task from the batch system without seccomp needs namespaces or Landlock %d; "+
			"enable user namespaces, or upgrade the kernel", socketsABI)
	}
	return w, nil
}

func whyNoJails(node *workerwire.Node) string {
	return cmp.Or(node.NoJails, "confinement.namespaces is false")
}

func (w *Walls) level(s Situation) Level {
	switch {
	case w.Jail && w.Landlock > 0:
		return NamespacesAndLandlock
	case w.Jail:
		return Namespaces
	case w.Landlock > 0:
		return Landlock
	case s.Separate:
		return SeparateAccount
	}
	return Unprotected
}

func (w *Walls) chooseNetwork(node *workerwire.Node, policy *workerwire.Policy) error {
	canOwn := w.Jail && node.NoOwnNetwork == ""
	switch reach := policy.Reach; {
	case !policy.NoNetwork:
	case reach == nil && (w.Filter || w.Contained || canOwn):
		w.Network, w.OwnNetwork = DeniedNetwork, canOwn
	case reach == nil:
		return errors.New("the site forbids network use, which takes namespaces, or seccomp on amd64, arm64 or riscv64, " +
			"and this machine lacks both; set confinement.network, or lend other machines")
	case canOwn && (node.NoTunnel == "" || len(reach.Entries) == 0):
		w.Network, w.OwnNetwork, w.Link = TunnelledNetwork, true, node.NoTunnel == ""
	case w.Guard && node.Connects:
		w.Network = GuardedNetwork
	default:
		why := whyNoJails(node)
		if w.Jail {
			why = cmp.Or(node.NoOwnNetwork, node.NoTunnel)
		}
		return fmt.Errorf("it cannot enforce confinement.reach, since a task can have neither a network of its own (%s) "+
			`nor a guard that may trace it; enable user and network namespaces, or set reach = ["all"] or network = false`, why)
	}
	return nil
}

func (w *Walls) sockets(node *workerwire.Node) Sockets {
	// A jail hides the sockets that have a path. The abstract ones belong to the network.
	hidden := w.Jail && (w.OwnNetwork || w.Landlock >= signalsABI)
	switch {
	case hidden || w.Landlock >= socketsABI || !w.Filter:
		return FreeSockets
	case w.Guard && node.Connects:
		return GuardedSockets
	}
	return DeniedSockets
}

// guardsConnect reports whether the guard makes the task's connections. A filter cannot tell one kind of socket from
// another by its descriptor, so the guard then makes them all.
func (w *Walls) guardsConnect() bool {
	return w.Network == GuardedNetwork || w.Sockets == GuardedSockets
}

// guardsFiles reports whether the guard stands in for what a jail would give: a private /dev/shm, and read-only
// mounts. It relies on Landlock for the calls that it lets proceed.
func (w *Walls) guardsFiles() bool { return w.Guard && !w.Jail && w.Landlock > 0 }

// needsGuard reports whether any call is handed to the guard. In a jail, a task sees no processes but its own.
func (w *Walls) needsGuard() bool { return w.Guard && !w.Jail || w.guardsConnect() }
