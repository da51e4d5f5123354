// Package draft is what every reader of job files produces: jobs whose files are still paths on the
// user's machine, and whose steps still go by name. Each part remembers the line that it came from.
package draft

import (
	"fmt"
	"net/mail"
	"os"
	"strings"

	"forage/job"
)

// MaxSteps bounds the jobs of one file.
const MaxSteps = 100_000

// Plan is all that one submission asks for.
type Plan struct {
	Format string
	// Folder is the current folder. Relative paths in a Send start there.
	Folder string
	Jobs   []*Job
	// Workflow is set if Jobs are steps. Only its Name, After and Notify count.
	Workflow *job.Spec
	Warnings []string
	warned   map[string]bool
}

// NewPlan returns an empty plan for the current folder.
func NewPlan() (*Plan, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell the current folder: %w; change to one that exists", err)
	}
	return &Plan{Folder: folder, warned: map[string]bool{}}, nil
}

// Warn notes something once, however many jobs come from its line.
func (p *Plan) Warn(at Place, format string, args ...any) {
	if text := at.Errorf(format, args...).Error(); !p.warned[text] {
		p.warned[text], p.Warnings = true, append(p.Warnings, text)
	}
}

// Ignore warns of a setting that has no effect on the result.
func (p *Plan) Ignore(at Place, setting string) {
	p.Warn(at, "%s is ignored: it only has a meaning at the site that the file was written for", setting)
}

// Mail returns an address for Notify, or "" for the owner's own.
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

// Job is one job, or one step.
type Job struct {
	job.Spec
	ID          job.ID
	HoldForSite bool
	At          Place
	Sends       []Send
	Links       []Link
	// Script is the path of the job file, if that is the command.
	Script string
	// Along, if set, is an absolute path: the folder that the job takes with it.
	Along string
	// Folded says that the table holds texts which the file itself has put together.
	Folded bool
	// MemoryPerCore counts if Memory is not set.
	MemoryPerCore int64
	// LeastMemory is what the job asks of a machine. It can only raise the default.
	LeastMemory int64
	// RanksPerNode says that NTasks was given for each node, so it grows with Nodes.
	RanksPerNode bool
	// Container is the image to run in, as the user names it.
	Container Mention
	// Conditions are what the job needs of a site besides Require, which a flag may replace.
	Conditions []string
	// Paths are absolute paths that the job uses, which a site must advertise.
	Paths []Mention
	// Ties are the reasons that it cannot leave home. If it stays there, HomeEnv is added to Env, and
	// HomeProgram, if set, takes the place of the command's first word and of the first Send.
	Ties                 []Tie
	HomeEnv, HomeProgram []string
	// Withheld are variables of the submitter's that the job reads, and only gets with --env.
	Withheld []Mention
	// Aliases give inputs a second name while the command runs, and Renames move outputs after it.
	// Their paths start in WorkDir.
	Aliases, Renames []Move
	// Settle, if set, finishes what depends on settings that flags may have changed.
	Settle func() error
}

// NewJob returns a job that is declared at a place.
func NewJob(at Place) *Job { return &Job{ID: job.NewID(), At: at} }

// Send is a local file or folder that becomes an input. Source and Path may hold placeholders.
type Send struct {
	At           Place
	Source, Path string
	// Program makes it executable, and mends a script's line ends.
	Program bool
	// Text, if set, is sent as a program in the place of Source's content.
	Text string
	// PerTask, if set, has a source for each task.
	PerTask []string
}

// Link makes a step wait for another. With a Path, that one's outputs are put there.
type Link struct {
	At     Place
	Step   string
	Path   string
	Layout job.Layout
}

// Mention is a text and where it stands.
type Mention struct {
	At   Place
	Text string
}

// Tie says why a job must run at home, and what would let it travel.
type Tie struct {
	At       Place
	Why, Fix string
}

// Move is a file's two names.
type Move struct{ From, To string }
