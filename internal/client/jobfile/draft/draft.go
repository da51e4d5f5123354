// Package draft holds what every reader of job files produces, and the helpers that the readers share.
//
// A [Plan] is one submission, and holds one [Job] or the steps of a workflow. A Job is a job.Spec that is not
// finished: its inputs are still paths on the user's machine ([Send]), and it refers to other steps by name ([Link]).
// Each part remembers the [Place] that it came from, so that an error or warning can name the file and line.
// jobfile.Builder turns the plan into a submission.
//
// Start with draft.go. file.go reads text as any editor saves it, values.go parses sizes, times and arrays, inputs.go
// adds files and programs to a job, and fold.go merges similar jobs into arrays. Nothing here is safe for concurrent
// use.
package draft

import (
	"fmt"
	"net/mail"
	"os"
	"slices"
	"strings"

	"forage/internal/client/jobfile/environs"
	"forage/internal/client/remote"
	"forage/job"
)

// MaxSteps is the most jobs that one file may describe.
const MaxSteps = 100_000

// Plan is all that one submission asks for.
type Plan struct {
	// Home, if set, is the site that is to keep the jobs.
	Home string
	// Format is the name of the file's format.
	Format string
	// Folder is the current folder. Relative paths in a Send start there.
	Folder string
	Jobs   []*Job
	// Workflow is set if the Jobs are steps. Only its Name, Notify and what says when to start are used.
	Workflow *job.Spec
	Warnings []string
	// Notes say what the user should know, though nothing is wrong.
	Notes  []string
	warned map[string]bool
}

// NewPlan returns an empty plan for the current folder.
func NewPlan() (*Plan, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell the current folder: %w; change to one that exists", err)
	}
	return &Plan{Folder: folder, warned: map[string]bool{}}, nil
}

// Warn adds a warning, unless the plan has the same one already. One line of a file may produce many jobs.
func (p *Plan) Warn(at Place, format string, args ...any) {
	if text := at.Errorf(format, args...).Error(); !p.warned[text] {
		p.warned[text], p.Warnings = true, append(p.Warnings, text)
	}
}

// Note adds a note, unless the plan has the same one already.
func (p *Plan) Note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

// Ignore warns that a setting is ignored because it had a meaning only at the old site.
func (p *Plan) Ignore(at Place, setting string) {
	p.Warn(at, "%s is ignored: it only has a meaning at the site that the file was written for", setting)
}

// Mail returns the first e-mail address in text. If there is none, it warns and returns "", which means the job's
// owner.
func (p *Plan) Mail(at Place, text string) string {
	first, _, _ := strings.Cut(text, ",")
	address, err := mail.ParseAddress(first)
	if err != nil || strings.Contains(first, "$") {
		p.Warn(at, "%q is not an e-mail address, so mail goes to your account at this site", text)
		return ""
	}
	if first != text {
		p.Warn(at, "mail goes only to the first address, %s", address.Address)
	}
	return address.Address
}

// Job is one job, or one step of a workflow, while it is being put together.
type Job struct {
	job.Spec
	ID          job.ID
	HoldForSite bool
	// At is where the file declares the job.
	At    Place
	Sends []Send
	Links []Link
	// Targets become the job's Destinations, and Accesses the values that are sealed for those, by name.
	Targets  []remote.Target
	Accesses map[string]string
	// Script is the path of the job file, if that file is itself the command.
	Script string
	// SentFolder, if set, is the absolute path of a folder that the job takes along, as a script does.
	SentFolder string
	FolderUse  FolderUse
	// Folded says that the reader made the job's placeholders, to merge several jobs into one array. Their values
	// come from the file itself, so they are trusted as code.
	Folded bool
	// MemoryPerCore is used if Memory is not set.
	MemoryPerCore int64
	// LeastMemory is the memory that the job's requirements ask of a machine. If Memory is not set and this is above
	// the default, the job gets this much.
	LeastMemory int64
	// RanksPerNode says that NTasks was given for each node, so it grows with Nodes.
	RanksPerNode bool
	// Container is the image to run in, as the user names it.
	Container Mention
	// Conditions are CEL requirements that come from the job's modules, paths and image. They are separate from
	// Require, because --require replaces that and must keep these.
	Conditions []string
	// Uses are the absolute paths that the job names, and Modules the modules that it loads.
	Uses    []Use
	Modules []ModuleUse
	// Environments become mounts if the job travels.
	Environments environs.Set
	// Needed has the paths of the mounts that the job is known to need.
	Needed map[string]bool
	// NeedsPaths and ComparesTimes are as in a job.Origin.
	NeedsPaths, ComparesTimes bool
	// StartupFiles are those of the user's shell, if the job reads them.
	StartupFiles []string
	// HomeReasons say why the job cannot leave its home.
	HomeReasons []HomeReason
	// HomeProgram, if set, replaces the command's first word and the first Send when the job stays at home.
	HomeProgram []string
	// Withheld are variables of the submitter's environment that the job reads, but that are sent only with --env.
	Withheld []Mention
	// Aliases give inputs a second name while the command runs. Renames move outputs after it has ended. Their paths
	// are relative to WorkDir.
	Aliases, Renames []Move
	// Finalize, if set, is called after the flags have been applied. It does the reader's work that depends on them,
	// such as naming the logs after the job.
	Finalize func() error
}

// NewJob returns a job that is declared at a place.
func NewJob(at Place) *Job { return &Job{ID: job.NewID(), At: at} }

// Send is a file or folder that becomes an input. Source and Path may hold placeholders.
type Send struct {
	At Place
	// Source is a path on this machine or a URL, and Path is where the input goes in the task's directory.
	Source, Path string
	// Program makes the input executable, and converts a script's Windows line ends.
	Program bool
	// Image packs a folder into a file that Apptainer runs.
	Image bool
	// Text, if set, is sent as an executable file, and Source only says where it is from.
	Text string
	// PerTask, if set, has a source for each task.
	PerTask []string
}

// Link makes a step wait for the step of another name. If Path is set, that step's outputs are put there.
type Link struct {
	// AnyEnd lets the step run even if the other fails.
	AnyEnd bool
	At     Place
	Step   string
	Path   string
	Layout job.Layout
}

// Mention is a text from a job file, with the place where it is written.
type Mention struct {
	At   Place
	Text string
}

// HomeReason says why a job must run at home, and what would let it travel.
type HomeReason struct {
	At       Place
	Why, Fix string
}

// Move is a file's old name and its new one.
type Move struct{ From, To string }
