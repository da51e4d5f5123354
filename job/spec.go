package job

import (
	"slices"
	"time"
)

// Spec is what a user submits.
type Spec struct {
	Name    string   `cbor:"1,keyasint,omitempty" json:"name,omitempty"`
	Command []string `cbor:"2,keyasint" json:"command"`
	Env     []string `cbor:"3,keyasint,omitempty" json:"env,omitempty"` // KEY=VALUE
	// Needs that are zero take the home's defaults.
	Needs  `cbor:"4,keyasint"`
	Array  Array   `cbor:"5,keyasint,omitempty" json:"array,omitempty"`
	Inputs []Input `cbor:"6,keyasint,omitempty" json:"inputs,omitempty"`
	// Outputs are paths or glob patterns below the task's directory.
	Outputs []string `cbor:"7,keyasint,omitempty" json:"outputs,omitempty"`
	// Require and Rank are CEL expressions over a site's attributes.
	Require string `cbor:"8,keyasint,omitempty" json:"require,omitempty"`
	Rank    string `cbor:"9,keyasint,omitempty" json:"rank,omitempty"`
	// Sites, if given, are the only ones that may run the job.
	Sites []string `cbor:"10,keyasint,omitempty" json:"sites,omitempty"`
	// Priority orders one owner's waiting jobs; higher goes first.
	Priority int `cbor:"11,keyasint,omitempty" json:"priority,omitempty"`
	// NoRerun fails a task that may have started, where it would otherwise run again.
	NoRerun bool `cbor:"12,keyasint,omitempty" json:"no_rerun,omitempty"`
	// NTasks is the number of MPI ranks on all of a task's nodes; 0 means one for each core.
	NTasks int `cbor:"13,keyasint,omitempty" json:"ntasks,omitempty"`

	Launch `cbor:"14,keyasint,omitzero"`
	// Table gives each task of a sweep its own values.
	Table *Table `cbor:"15,keyasint,omitempty" json:"table,omitempty"`
	// AtOnce, if set, is the most tasks that may run at a time.
	AtOnce int `cbor:"16,keyasint,omitempty" json:"at_once,omitempty"`
	// Retries is how often a task that fails by itself runs again.
	Retries int `cbor:"17,keyasint,omitempty" json:"retries,omitempty"`
	// After are jobs that must succeed first. The jobs that an input is From must do so too.
	After []ID `cbor:"18,keyasint,omitempty" json:"after,omitempty"`
	// Checkpoint, if set, says how tasks save their state. Time is then that of all attempts together, and a task
	// may run at a site whose time limit is shorter.
	Checkpoint *Checkpointing `cbor:"19,keyasint,omitempty" json:"checkpoint,omitempty"`
	// OutputBytes is the room that a lender must have for one task's outputs.
	OutputBytes int64 `cbor:"20,keyasint,omitempty" json:"output_bytes,omitempty"`
	// LeaveOver, if set, leaves a task's outputs at its lender if they take so many bytes or more.
	LeaveOver int64 `cbor:"21,keyasint,omitempty" json:"leave_over_bytes,omitempty"`
	// Folder, if set, is the absolute path at home to which the outputs of all tasks are delivered unasked.
	Folder string `cbor:"22,keyasint,omitempty" json:"folder,omitempty"`
	// InPlace runs the tasks at home, in Folder itself.
	InPlace bool    `cbor:"23,keyasint,omitempty" json:"in_place,omitempty"`
	Notify  *Notify `cbor:"24,keyasint,omitempty" json:"notify,omitempty"`
	// Parent is the job whose task submitted this one. The home sets it.
	Parent ID `cbor:"25,keyasint,omitempty" json:"parent,omitempty"`
	// CopiedAt is when the submitter began to read Folder, in Unix milliseconds, if that was before the
	// job was accepted. No result replaces a file that has changed since.
	CopiedAt int64 `cbor:"26,keyasint,omitempty" json:"copied_at_ms,omitempty"`
	// AllowData are names of the owner's data, or glob patterns, that a task at another site may read.
	AllowData []string `cbor:"27,keyasint,omitempty" json:"allow_data,omitempty"`

	World     `cbor:"28,keyasint,omitzero"`
	GPUChoice `cbor:"29,keyasint,omitzero"`
	// Route is the partition, account and QOS for tasks that run in the home's own batch system.
	Route Route `cbor:"30,keyasint,omitzero" json:"route,omitzero"`

	// AfterAny are jobs that must end first, however they do. AfterFailure are jobs that must fail or be cancelled first.
	AfterAny     []ID `cbor:"31,keyasint,omitempty" json:"after_any,omitempty"`
	AfterFailure []ID `cbor:"32,keyasint,omitempty" json:"after_failure,omitempty"`
	// Hold submits the job on hold, so that it waits for its owner to release it.
	Hold bool `cbor:"33,keyasint,omitempty" json:"hold,omitempty"`
	// BeginAt, if set, is the earliest start of a task, in Unix milliseconds on the home's clock.
	BeginAt int64 `cbor:"34,keyasint,omitempty" json:"begin_at_ms,omitempty"`
	// MaxMemory, if set, lets a task that runs out of memory run again with more, up to so many bytes.
	MaxMemory int64 `cbor:"35,keyasint,omitempty" json:"max_memory_bytes,omitempty"`
	// RefreshedAt is the CopiedAt of the last Refresh. The home sets it.
	RefreshedAt int64 `cbor:"36,keyasint,omitempty" json:"refreshed_at_ms,omitempty"`

	// Sealed holds the values of Secrets, under a key that only the home has. The home sets it, and never shows it.
	Sealed []byte `cbor:"37,keyasint,omitempty" json:"-"`
	// Comment is the owner's own note.
	Comment string `cbor:"38,keyasint,omitempty" json:"comment,omitempty"`
	// WholeNode has the home raise Cores to those of a node, and GPUs too unless they are 0. AllMemory does so for Memory.
	WholeNode bool `cbor:"39,keyasint,omitempty" json:"whole_node,omitempty"`
	AllMemory bool `cbor:"40,keyasint,omitempty" json:"all_memory,omitempty"`
	// NoRerunInPlace is like NoRerun, but only for an attempt that may have worked in the owner's own folder.
	NoRerunInPlace bool `cbor:"41,keyasint,omitempty" json:"no_rerun_in_place,omitempty"`
	// Warnings are those that the submitter has not been shown.
	Warnings []string `cbor:"42,keyasint,omitempty" json:"warnings,omitempty"`
	// InParentsFolder lets a job that a task submits have that task's Folder. Otherwise it has none.
	InParentsFolder bool `cbor:"43,keyasint,omitempty" json:"in_parents_folder,omitempty"`
	// Destinations are the URLs to which the outputs of all tasks are written unasked.
	Destinations []Destination `cbor:"45,keyasint,omitempty" json:"destinations,omitempty"`

	// Reservation, if set, is the one in which the tasks run. The home clears it when that ends before the job does.
	Reservation ID `cbor:"46,keyasint,omitempty" json:"reservation,omitempty"`
	Gang        `cbor:"47,keyasint,omitzero"`
	// KeptFor is the ID of the site whose user has submitted the job, if that is not its home. The home sets it.
	KeptFor string `cbor:"48,keyasint,omitempty" json:"kept_for,omitempty"`
	Repeats `cbor:"55,keyasint,omitzero"`
}

// Launch is how a command is started. The zero value just runs it.
type Launch struct {
	// Stdin is a file below the task's directory. Stdout and Stderr are files there that get a copy
	// of the logs and come back as outputs; they may be the same.
	Stdin  string `cbor:"1,keyasint,omitempty" json:"stdin,omitempty"`
	Stdout string `cbor:"2,keyasint,omitempty" json:"stdout,omitempty"`
	Stderr string `cbor:"3,keyasint,omitempty" json:"stderr,omitempty"`
	// Fed keeps standard input open for what the owner sends while the task runs.
	Fed bool `cbor:"4,keyasint,omitempty" json:"fed,omitempty"`
	// ReturnChanged adds to the outputs every file that the task has made or changed.
	ReturnChanged bool `cbor:"5,keyasint,omitempty" json:"return_changed,omitempty"`
	// Image is the Path of the input that is the container to run in.
	Image string `cbor:"6,keyasint,omitempty" json:"image,omitempty"`
	// Programs take the place of the command's first word on their platforms.
	Programs []Program `cbor:"7,keyasint,omitempty" json:"programs,omitempty"`
	// Dialect names the batch system whose variables and commands the task expects.
	Dialect Dialect `cbor:"8,keyasint,omitempty" json:"dialect,omitempty"`
	// Prologue has the site's prologue run first, which makes `module` work.
	Prologue bool `cbor:"9,keyasint,omitempty" json:"prologue,omitempty"`
	// Confined treats the task as another site's even at home. The home sets it for a job that a task
	// at another site has submitted.
	Confined bool `cbor:"10,keyasint,omitempty" json:"confined,omitempty"`
	// WorkDir is the folder below the task's directory in which the command starts.
	WorkDir string `cbor:"11,keyasint,omitempty" json:"work_dir,omitempty"`
	// Terminal, if set, runs the command on a terminal of that size, to which its owner can attach. All its output is then
	// standard output.
	Terminal *Terminal `cbor:"12,keyasint,omitempty" json:"terminal,omitempty"`
	// Reach are ports of the home's loopback, which the task finds at the same ports of its own.
	Reach []uint16 `cbor:"13,keyasint,omitempty" json:"reach,omitempty"`
	// Secrets name the variables whose values a task gets from its home as it starts.
	Secrets    []string    `cbor:"14,keyasint,omitempty" json:"secrets,omitempty"`
	TimeSignal *TimeSignal `cbor:"15,keyasint,omitempty" json:"time_signal,omitempty"`
	// AppendLogs adds to the files of Stdout and Stderr, where they would otherwise be written anew.
	AppendLogs bool `cbor:"16,keyasint,omitempty" json:"append_logs,omitempty"`
}

// Terminal is the size of one, in characters.
type Terminal struct {
	Rows    uint16 `cbor:"1,keyasint" json:"rows"`
	Columns uint16 `cbor:"2,keyasint" json:"columns"`
}

// CarriesStreams is the capability of a lender that gives tasks terminals, and leads their ports home.
const CarriesStreams Capabilities = "streams"

// AppendsLogs is the capability of a lender that knows of AppendLogs.
const AppendsLogs Capabilities = "append"

// Program is what runs on one operating system and architecture, as Go names them.
type Program struct {
	OS   string `cbor:"1,keyasint" json:"os"`
	Arch string `cbor:"2,keyasint" json:"arch"`
	Path string `cbor:"3,keyasint" json:"path"`
}

// Dialect is a batch system that a job was written for.
type Dialect string

// The dialects that workers speak.
const (
	Slurm      Dialect = "slurm"
	PBS        Dialect = "pbs"
	GridEngine Dialect = "gridengine"
	HTCondor   Dialect = "htcondor"
)

// Checkpointing is how a task's state is saved.
type Checkpointing struct {
	// Path is the file or folder, below the task's directory, in which it keeps its state.
	Path string `cbor:"1,keyasint" json:"path"`
	// Every is how often the state goes home, if it has changed.
	Every time.Duration `cbor:"2,keyasint,omitempty" json:"every_ns,omitempty"`
	// Signal, like "USR1", warns the task that it will be stopped after Grace.
	Signal string        `cbor:"3,keyasint,omitempty" json:"signal,omitempty"`
	Grace  time.Duration `cbor:"4,keyasint,omitempty" json:"grace_ns,omitempty"`
}

// Notify asks for one message when a job ends.
type Notify struct {
	// Email is where it goes. Without one it goes to the owner, at the site's domain.
	Email     string `cbor:"1,keyasint,omitempty" json:"email,omitempty"`
	OnFailure bool   `cbor:"2,keyasint,omitempty" json:"on_failure,omitempty"` // send it only if the job does not succeed
}

// Shape returns the exact shape of the spec's tasks.
func (s *Spec) Shape(owner string) Shape {
	shape := Shape{
		Owner: owner, Needs: s.Needs, Require: s.Require, Divisible: s.Checkpoint != nil, Room: s.OutputBytes,
		Confined: s.isConfined(), Reservation: s.Reservation, Together: s.Together, KeptFor: s.KeptFor,
		Capabilities: s.NeededCapabilities(), GPUChoice: s.GPUChoice, Route: s.Route,
	}
	need := func(when bool, c Capabilities) {
		if when {
			shape.Capabilities = NewCapabilities(string(shape.Capabilities), string(c))
		}
	}
	need(s.GPUChoice != GPUChoice{}, ChoosesGPUs)
	need(s.Terminal != nil || len(s.Reach) > 0 || s.Port > 0, CarriesStreams)
	need(s.Together, RunsGangs)
	need(s.Port > 0, LinksGangs)
	need(len(s.Secrets) > 0, FetchesSecrets)
	need(s.TimeSignal != nil, SignalsInTime)
	need(s.AppendLogs, AppendsLogs)
	need(s.Pauses, RunsDAGNodes)
	for _, input := range s.Inputs {
		if len(input.PerTask) > 0 && input.Size >= LargeBytes {
			shape.Room += input.Size
		}
	}
	return shape
}

// isConfined reports whether the tasks are confined even at home. Those of a gang need a network of their own for its port.
func (s *Spec) isConfined() bool { return s.Confined || s.Port > 0 }

// Awaits lists, once each, the jobs that must end first.
func (s *Spec) Awaits() []ID {
	ids := slices.Concat(s.After, s.AfterAny, s.AfterFailure)
	for _, input := range s.Inputs {
		if input.From != "" {
			ids = append(ids, input.From)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Accepts reports whether the job may start after one that it awaits has ended in a state.
func (s *Spec) Accepts(awaited ID, ended State) bool {
	if ended == Succeeded {
		return !slices.Contains(s.AfterFailure, awaited)
	}
	isSource := func(input Input) bool { return input.From == awaited }
	return !slices.Contains(s.After, awaited) && !slices.ContainsFunc(s.Inputs, isSource)
}

// Numbers is how many job numbers the job takes. Each task of a batch script has its own, as under Slurm.
func (s *Spec) Numbers() int {
	if s.Dialect == "" {
		return 1
	}
	return s.Array.Count()
}

// NumberSeen is the number by which a job's tasks know it. Logs are named after that, so a job whose logs go to another site's
// folder must not have one of its home's numbers.
func (s *Spec) NumberSeen(id ID, atHome int64) int64 {
	if s.KeptFor != "" && s.Parent == "" {
		return id.StandInNumber()
	}
	return atHome
}

// HasOutputs reports whether the tasks return files.
func (s *Spec) HasOutputs() bool {
	return !s.InPlace && (len(s.Outputs) > 0 || s.ReturnChanged || s.Stdout != "" || s.Stderr != "")
}
