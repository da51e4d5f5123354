package workerwire

import (
	"forage/internal/streams"
	"forage/internal/task/questions"
	"forage/job"
)

// SocketVariable names the path through which a task reaches the API at its home.
const SocketVariable = "FORAGE_SOCKET"

// Call is a connection that a task has made to its socket.
type Call struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Home    string        `cbor:"2,keyasint"`
}

// HomePort is a connection that a task has made to one of its job's ports to reach.
type HomePort struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Home    string        `cbor:"2,keyasint"`
	Port    uint16        `cbor:"3,keyasint"`
}

// Open asks the worker to dial its peer for a stream, with the Number as its hello's Opened.
type Open struct {
	Number          uint64 `cbor:"1,keyasint"`
	streams.Opening `cbor:"2,keyasint"`
}

// Ask is a question with a number, which the answer repeats. Asks and Reads draw their numbers from one counter.
type Ask struct {
	Number             uint64 `cbor:"1,keyasint"`
	questions.Question `cbor:"2,keyasint"`
}

// Policy is what a site's admin has set for confined tasks. It travels with each of them.
type Policy struct {
	// Readable and Writable are paths that a task may use, besides the system's files and its own folders.
	Readable []string `cbor:"1,keyasint,omitempty"`
	Writable []string `cbor:"2,keyasint,omitempty"`
	// NoNetwork denies the network, except for what Reach allows. A worker that does not know Reach so errs on the safe side.
	NoNetwork bool   `cbor:"3,keyasint,omitempty"`
	Reach     *Reach `cbor:"8,keyasint,omitempty"`
	// WithoutLandlock lets a task run under the worker's own account with its files unprotected.
	WithoutLandlock bool `cbor:"4,keyasint,omitempty"`
	// NoNamespaces keeps a task out of a jail even where the node could make one.
	NoNamespaces bool `cbor:"9,keyasint,omitempty"`
	// The sandbox enforces the fields above, and the worker enforces those below. A value of 0 sets no limit.
	ProcessesPerCore int   `cbor:"5,keyasint,omitempty"`
	DefaultDisk      int64 `cbor:"6,keyasint,omitempty"`
	KeepFree         int64 `cbor:"7,keyasint,omitempty"`
}

// Reach is what a task may connect to, besides its own ports. Package reach reads the entries.
type Reach struct {
	Entries []string `cbor:"1,keyasint,omitempty"`
}

// Node is what a worker has found out about its machine, by trying each thing.
type Node struct {
	Host string `cbor:"1,keyasint,omitempty"`
	// Landlock is the highest version whose features all work, or 0.
	Landlock int `cbor:"2,keyasint,omitempty"`
	// Filter says that system calls can be filtered, and Guard that a filter can hand them to the worker. Connects says
	// that the worker can also read a task's memory and take its sockets, and so make its connections.
	Filter   bool `cbor:"3,keyasint,omitempty"`
	Guard    bool `cbor:"4,keyasint,omitempty"`
	Connects bool `cbor:"10,keyasint,omitempty"`
	// NoJails, NoOwnNetwork and NoTunnel say why a task cannot have namespaces, a network of its own among them, or a
	// way out of that network. Each is empty if it can, and each needs the one before.
	NoJails      string `cbor:"5,keyasint,omitempty"`
	NoOwnNetwork string `cbor:"6,keyasint,omitempty"`
	NoTunnel     string `cbor:"7,keyasint,omitempty"`
	// ScratchFault says why no program can run from the scratch folder, and ImageFault why no container can start.
	ScratchFault string `cbor:"8,keyasint,omitempty"`
	ImageFault   string `cbor:"9,keyasint,omitempty"`
	// KnowsMounts is false for a worker from before mounts. NoFUSE and NoLayers say why a jail cannot have files that are
	// read on demand, or a private layer over a folder.
	KnowsMounts bool   `cbor:"11,keyasint,omitempty"`
	NoFUSE      string `cbor:"12,keyasint,omitempty"`
	NoLayers    string `cbor:"13,keyasint,omitempty"`
	// KnowsStreams is false for a worker that would ignore an Open.
	KnowsStreams bool `cbor:"14,keyasint,omitempty"`
	// Capabilities are those that the worker's version has on any node.
	Capabilities job.Capabilities `cbor:"15,keyasint,omitempty"`
}

// Footprint is what it takes to recognise a worker's processes and to clean up after it. Package proc does both.
type Footprint struct {
	// PID and Start name the worker's process. Start is in clock ticks after boot.
	PID   int    `cbor:"1,keyasint"`
	Start uint64 `cbor:"2,keyasint"`
	// Mark is the number that all of the worker's descendants inherit, or 0 if the worker could not set one.
	Mark uint64 `cbor:"3,keyasint,omitempty"`
	// Scratch holds the directories of the worker's tasks, and nothing else.
	Scratch string `cbor:"4,keyasint"`
	// Boot says where the numbers above are valid, since a footprint may be read on another machine.
	Boot    string  `cbor:"5,keyasint,omitempty"`
	Cgroups Cgroups `cbor:"6,keyasint,omitzero"`
	// Shortcut is a short name, at which the worker may have made a link to Scratch.
	Shortcut string `cbor:"7,keyasint,omitempty"`
	// Machine names the worker's machine in a way that outlasts a boot. It is empty if the machine has no such name.
	Machine string `cbor:"8,keyasint,omitempty"`
}

// Cgroups names the folders below which a worker keeps its tasks' cgroups. Under cgroup v2 they are
// the same, and they are empty if the worker may make none.
type Cgroups struct {
	Memory string `cbor:"1,keyasint,omitempty"`
	Pids   string `cbor:"2,keyasint,omitempty"`
}
