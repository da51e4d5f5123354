package job

import (
	"cmp"
	"slices"
)

// LargeBytes is the size from which an input counts in placement, and is fetched ahead of its task.
const LargeBytes = 16 << 20

// Input is a file or folder that is put at Path, below the task's directory, before it starts.
type Input struct {
	Path string `cbor:"1,keyasint" json:"path"`
	// CID names the content. In a submission it may instead be a name that the owner has given the content.
	CID string `cbor:"2,keyasint,omitempty" json:"cid,omitempty"`
	// PerTask takes the place of CID when each task has its own content, in the array's order.
	PerTask []string `cbor:"3,keyasint,omitempty" json:"per_task,omitempty"`
	// From takes the place of both CID and PerTask: the content is the outputs of that job.
	From   ID     `cbor:"4,keyasint,omitempty" json:"from,omitempty"`
	Layout Layout `cbor:"5,keyasint,omitempty" json:"layout,omitempty"`
	// The home sets Size and Away. Size is that of the content, or of the largest in PerTask, or 0 if it is unknown.
	// Away says that the home has no copy of the content.
	Size int64 `cbor:"6,keyasint,omitempty" json:"size_bytes,omitempty"`
	Away bool  `cbor:"7,keyasint,omitempty" json:"away,omitempty"`
	// Part marks one of the inputs that together are the submit folder. They may share a Path.
	Part bool `cbor:"8,keyasint,omitempty" json:"part,omitempty"`
	// Shared marks stored data. ReturnChanged does not bring back what a task changes in it.
	Shared bool `cbor:"9,keyasint,omitempty" json:"shared,omitempty"`
	// Source is the submitter's own path for the content, which may hold placeholders, and Role how it was read. They serve only
	// to read it again, and never leave the home.
	Source string `cbor:"10,keyasint,omitempty" json:"source,omitempty"`
	Role   Role   `cbor:"11,keyasint,omitempty" json:"role,omitempty"`
	// URL says where the submitter has fetched the content, without any secret. An image's has its digest. It is only shown.
	URL string `cbor:"12,keyasint,omitempty" json:"url,omitempty"`
}

// Role is what an input's Source was read as.
type Role string

// A program is made executable. A script is the job file itself. An image is a folder that is packed into a file.
const (
	PlainRole   Role = ""
	ProgramRole Role = "program"
	ScriptRole  Role = "script"
	ImageRole   Role = "image"
)

// Layout is where the outputs of an array go, when they are another job's input.
type Layout string

// The layouts. A job that is no array has its outputs at Path in each.
const (
	ByIndex  Layout = ""          // each task's at Path/INDEX
	Flat     Layout = "flat"      // all at Path
	SameTask Layout = "same-task" // at Path, and only those of the task with the same index
)

// File is content and its size, which is 0 if unknown.
type File struct {
	CID  string `cbor:"1,keyasint"`
	Size int64  `cbor:"2,keyasint,omitempty"`
}

// Files lists the CIDs of all inputs, perhaps with repeats.
func (s *Spec) Files() []string {
	var cids []string
	for _, input := range s.Inputs {
		cids = append(append(cids, input.CID), input.PerTask...)
	}
	return slices.DeleteFunc(cids, func(cid string) bool { return cid == "" })
}

// Data lists the inputs that decide where the job runs: those that all its tasks share, and that
// are large or not at home. The largest come first.
func (s *Spec) Data() []File {
	var data []File
	for _, input := range s.Inputs {
		if input.CID != "" && (input.Size >= LargeBytes || input.Away) {
			data = append(data, File{input.CID, input.Size})
		}
	}
	slices.SortFunc(data, func(a, b File) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.CID, b.CID)) })
	return slices.Compact(data)
}

// Pending reports whether the input is another job's outputs, and has no content yet.
func (i *Input) Pending() bool { return i.From != "" && i.CID == "" && len(i.PerTask) == 0 }
