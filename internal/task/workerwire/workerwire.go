// Package workerwire defines what a worker and its peer say to each other, in frames of package wire. It holds only
// the formats and the way to connect, and imports nothing that runs tasks.
//
// The worker dials every connection and opens it with a Hello, which the peer answers with a Reply. On the one
// control connection, Orders then go to the worker and Reports come back. Any other connection carries one file,
// a task's call home, its mounts, or a stream. Orders and reports are idempotent, and are repeated on reconnecting.
//
// A worker may be older than its peer, since it outlives an upgrade. Never reuse a key in a field tag.
package workerwire

import (
	"time"

	"forage/internal/expr"
	"forage/internal/owner"
	"forage/internal/task/questions"
	"forage/job"
)

// Version rises only with a change that an older worker could not ignore.
const Version = 1

// Setup is what a worker reads from its standard input.
type Setup struct {
	Worker string `cbor:"1,keyasint"`
	Token  []byte `cbor:"2,keyasint"`
	Site   string `cbor:"3,keyasint"` // the site's name
	// A worker on the peer's machine has a Socket, and a StateDir that exists for as long as the site does.
	Socket   string `cbor:"4,keyasint,omitempty"`
	StateDir string `cbor:"5,keyasint,omitempty"`
	// Scratch is where the worker makes a folder for the directories of its tasks. If it is empty, the worker chooses.
	Scratch string `cbor:"6,keyasint,omitempty"`
	// Hidden are paths that a confined task must not reach.
	Hidden []string `cbor:"7,keyasint,omitempty"`
	// Peer is set for a worker on another machine, in place of Socket.
	Peer *Endpoint `cbor:"8,keyasint,omitempty"`
	// Nodes, Limit and Margin are set for a pilot. Its batch job has so many Nodes and lasts for Limit. It takes no
	// task that would still be running in the last Margin of that time.
	Nodes  int           `cbor:"9,keyasint,omitempty"`
	Limit  time.Duration `cbor:"10,keyasint,omitempty"`
	Margin time.Duration `cbor:"11,keyasint,omitempty"`
	// GPUs are those that a pilot has asked for on each node.
	GPUs int `cbor:"12,keyasint,omitempty"`
	// WholeNode says that no other batch job runs beside a pilot.
	WholeNode bool `cbor:"13,keyasint,omitempty"`
}

// Hello opens a connection. With none of Get, Put, Call, Mounts, Opened and Reach, that is the control connection.
type Hello struct {
	Version int    `cbor:"1,keyasint"`
	Worker  string `cbor:"2,keyasint"`
	Token   []byte `cbor:"3,keyasint"`
	// Attempts are all those that the worker has, whether they have ended or not.
	Attempts []job.AttemptID `cbor:"4,keyasint,omitempty"`
	// Get asks for an input, whose stream follows the reply.
	Get *Get `cbor:"5,keyasint,omitempty"`
	// Put announces a stream, which follows at once. The reply says that it is stored.
	Put *Put `cbor:"6,keyasint,omitempty"`
	// Self comes on the control connection.
	Self Self `cbor:"7,keyasint,omitzero"`
	// Call asks for a connection to the API at a task's home, whose bytes follow the reply.
	Call *Call `cbor:"8,keyasint,omitempty"`
	// Mounts opens a connection for the requests of package mount, which follow at once. It gets no reply.
	Mounts *Call `cbor:"9,keyasint,omitempty"`
	// Opened answers an Open, and the worker's verdict follows. Reach opens a stream to the home, whose verdict is the reply.
	Opened uint64    `cbor:"10,keyasint,omitempty"`
	Reach  *HomePort `cbor:"11,keyasint,omitempty"`
	// Enrol is the secret of a fleet's token. With it, a Token that the peer does not know becomes the machine's own.
	Enrol []byte `cbor:"12,keyasint,omitempty"`
}

// Self is what a worker says of itself.
type Self struct {
	// User is its account, and Root whether that can act as others.
	User string `cbor:"1,keyasint"`
	Root bool   `cbor:"2,keyasint,omitempty"`
	// Again says that a peer has accepted this very process before.
	Again bool `cbor:"3,keyasint,omitempty"`
	// Left is the time that remains for a pilot's tasks.
	Left time.Duration `cbor:"4,keyasint,omitempty"`
	// Machine is set by a worker that was started by hand.
	Machine *Machine `cbor:"5,keyasint,omitempty"`
	// Footprint lets a peer on the worker's machine recognise the processes of the worker's tasks.
	Footprint Footprint `cbor:"6,keyasint"`
	// Outdated says that the worker's program file has been replaced since it started.
	Outdated bool `cbor:"7,keyasint,omitempty"`
	// Node is nil if the worker is too old to tell.
	Node *Node `cbor:"8,keyasint,omitempty"`
	// MaxTasks is the most tasks that its descriptors allow at once, or 0 if it is too old to tell. Further ones wait in staging.
	MaxTasks int `cbor:"9,keyasint,omitempty"`
	// NodeName is the batch system's name for a pilot's node.
	NodeName string `cbor:"10,keyasint,omitempty"`
	// Ran is the time since a pilot's worker started.
	Ran time.Duration `cbor:"11,keyasint,omitempty"`
	// BatchJob is the batch system's ID of a pilot.
	BatchJob string  `cbor:"12,keyasint,omitempty"`
	Outlook  Outlook `cbor:"13,keyasint,omitzero"`
}

// Outlook is all that a workstation tells of its owner. Its fields are those of scheduling.Outlook.
type Outlook struct {
	IsWatched     bool          `cbor:"1,keyasint,omitempty"`
	OwnerPresent  bool          `cbor:"2,keyasint,omitempty"`
	LikelyFreeFor time.Duration `cbor:"3,keyasint,omitempty"`
}

// Machine is what a worker that was started by hand lends.
type Machine struct {
	Size       job.Resources   `cbor:"1,keyasint"`
	Attributes expr.Attributes `cbor:"2,keyasint,omitempty"`
}

// Get names an input of an attempt.
type Get struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	CID     string        `cbor:"2,keyasint"`
	// Home is repeated here, because a peer that has restarted no longer has the Assignment.
	Home string `cbor:"3,keyasint"`
	// Damaged says that the last copy failed verification.
	Damaged bool `cbor:"4,keyasint,omitempty"`
	// Owner is the job's. With Have the worker only asks whether that user may use its copy.
	Owner string `cbor:"5,keyasint,omitempty"`
	Have  bool   `cbor:"6,keyasint,omitempty"`
}

// Put names a log or the outputs of an attempt.
type Put struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	CID     string        `cbor:"2,keyasint"`
	Size    int64         `cbor:"3,keyasint"`
}

// Reply answers a Hello. A connection that closes without one is worth another try.
type Reply struct {
	Refusal *Refusal `cbor:"1,keyasint,omitempty"`
	Size    int64    `cbor:"2,keyasint,omitempty"` // of the stream that follows
	// Path, if set, is the stream's file. The stream then follows only if the worker sends a byte.
	Path string `cbor:"3,keyasint,omitempty"`
	// Disk, on the control connection, is the size of the disk that has the peer's cache. No larger result can be stored.
	Disk int64 `cbor:"4,keyasint,omitempty"`
}

// Refusal is a final no. On a connection for a file it ends the attempt, and on the control connection it ends the
// worker. In the second case, the cause job.CauseRecalled says that a new worker with the same token would be accepted.
type Refusal struct {
	Cause  job.Cause `cbor:"1,keyasint"`
	Reason string    `cbor:"2,keyasint"`
}

func (r *Refusal) Error() string { return r.Reason }

// Assignment is an attempt for a worker to run.
type Assignment struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Task    job.Task      `cbor:"2,keyasint"`
	Home    string        `cbor:"3,keyasint"` // a site's ID
	Owner   string        `cbor:"4,keyasint"`
	// GPUs are indexes among the worker's own.
	GPUs []int `cbor:"5,keyasint,omitempty"`
	// Account is the local user to run as; empty is the worker's own.
	Account  string `cbor:"6,keyasint,omitempty"`
	Confined bool   `cbor:"7,keyasint,omitempty"`
	// Apart says that the worker's account serves only other sites' tasks.
	Apart bool `cbor:"8,keyasint,omitempty"`
	// Policy binds the task if it is confined or apart.
	Policy   Policy   `cbor:"9,keyasint,omitzero"`
	Software Software `cbor:"10,keyasint,omitzero"`
	// HomeSystem has the task run in the system that its home has offered.
	HomeSystem bool `cbor:"11,keyasint,omitempty"`
	// HomeNetwork names the network of the peer, for a task that is at its home and has ports to reach.
	HomeNetwork string `cbor:"12,keyasint,omitempty"`
	// Audited asks for Traces.
	Audited bool `cbor:"13,keyasint,omitempty"`
}

// Software is the part of the site's settings that a task needs.
type Software struct {
	// Prologue is lines of bash.
	Prologue string `cbor:"1,keyasint,omitempty"`
	// Apptainer is the program that runs images, and Paths are what a container is shown of the site.
	Apptainer string   `cbor:"2,keyasint,omitempty"`
	Paths     []string `cbor:"3,keyasint,omitempty"`
}

// Order goes from the peer to the worker, with one field set.
type Order struct {
	Start *Assignment    `cbor:"1,keyasint,omitempty"`
	Stop  *job.AttemptID `cbor:"2,keyasint,omitempty"`
	// Release lets the worker forget an attempt.
	Release *job.AttemptID `cbor:"3,keyasint,omitempty"`
	Read    *Read          `cbor:"4,keyasint,omitempty"`
	// Abandon is the number of a Read or an Ask whose answer nobody waits for any more.
	Abandon uint64 `cbor:"5,keyasint,omitempty"`
	// HangUp is the last order on a link. The peer is shutting down, or has every outcome of a worker that is leaving.
	HangUp bool `cbor:"6,keyasint,omitempty"`
	// Retire makes the worker exit.
	Retire bool `cbor:"7,keyasint,omitempty"`
	// Ping asks for an empty Report, which shows that the worker is not frozen.
	Ping bool `cbor:"8,keyasint,omitempty"`
	// Save goes with Stop: a task that keeps checkpoints is warned, and its last one taken.
	Save bool `cbor:"9,keyasint,omitempty"`
	Ask  *Ask `cbor:"10,keyasint,omitempty"`
	// Salvage goes with Stop: the outcome is to have the files that the task has written so far.
	Salvage bool  `cbor:"11,keyasint,omitempty"`
	Open    *Open `cbor:"12,keyasint,omitempty"`
	// Terms tell a fleet's machine when it is free.
	Terms *owner.Terms `cbor:"13,keyasint,omitempty"`
	Cue   *Cue         `cbor:"14,keyasint,omitempty"`
}

// Cue renews the lease of a task of a gang. With Run, its command may start. Without, a task that is ready says so.
type Cue struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Run     bool          `cbor:"2,keyasint,omitempty"`
}

// Read asks for part of a log.
type Read struct {
	Number  uint64        `cbor:"1,keyasint"` // from 1
	Attempt job.AttemptID `cbor:"2,keyasint"`
	Stream  job.Stream    `cbor:"3,keyasint"`
	Offset  int64         `cbor:"4,keyasint,omitempty"`
	// Wait delays the answer until there is data or the log has ended.
	Wait bool `cbor:"5,keyasint,omitempty"`
}

// Report goes from the worker to the peer, with one field set besides Attempt.
type Report struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Phase   job.Phase     `cbor:"2,keyasint,omitempty"`
	// Outcome is sent once the peer has stored every file that it names.
	Outcome *job.Outcome `cbor:"3,keyasint,omitempty"`
	Log     *LogPart     `cbor:"4,keyasint,omitempty"`
	// Leaving says that the worker is ending its tasks and will then exit.
	Leaving bool `cbor:"5,keyasint,omitempty"`
	// Checkpoint too is sent once the peer has stored it.
	Checkpoint job.Checkpoint    `cbor:"6,keyasint,omitzero"`
	Answer     *questions.Answer `cbor:"7,keyasint,omitempty"`
	// Node replaces the one in Self, when the worker has found out more.
	Node  *Node  `cbor:"8,keyasint,omitempty"`
	Trace *Trace `cbor:"9,keyasint,omitempty"`
	// Outlook replaces the one in Self.
	Outlook *Outlook `cbor:"10,keyasint,omitempty"`
	// Ready says that a task of a gang needs only a Cue to run.
	Ready bool `cbor:"11,keyasint,omitempty"`
}

// MaxTracedProcesses bounds the PIDs in all Traces of one attempt.
const MaxTracedProcesses = 4096

// Trace is what a worker has seen of an attempt since its last Trace, for the audit log.
type Trace struct {
	// Script is the first word of the command that names one of the task's files, and SHA256 is that file's hash.
	Script string `cbor:"1,keyasint,omitempty"`
	SHA256 string `cbor:"2,keyasint,omitempty"`
	PIDs   []int  `cbor:"3,keyasint,omitempty"`
}

// LogPart answers a Read.
type LogPart struct {
	Number uint64 `cbor:"1,keyasint"`
	Data   []byte `cbor:"2,keyasint,omitempty"`
	// Ended says that nothing will ever follow Data.
	Ended bool `cbor:"3,keyasint,omitempty"`
	// Missing says that the worker does not have the log.
	Missing bool `cbor:"4,keyasint,omitempty"`
}
