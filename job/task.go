package job

import (
	"cmp"
	"time"
)

// Task is one element of a job, with every placeholder filled: all that a worker needs to run it.
type Task struct {
	Name    string   `cbor:"1,keyasint,omitempty"`
	Command []string `cbor:"2,keyasint"`
	Env     []string `cbor:"3,keyasint,omitempty"`
	Needs   `cbor:"4,keyasint"`
	Inputs  []Input  `cbor:"5,keyasint,omitempty"` // each with a CID
	Outputs []string `cbor:"6,keyasint,omitempty"`
	NTasks  int      `cbor:"7,keyasint,omitempty"`
	Launch  `cbor:"8,keyasint,omitzero"`
	// Array is the job's, for a task with a Dialect.
	Array Array `cbor:"9,keyasint,omitempty"`
	// Dir, if set, is the owner's own folder, which takes the place of the task's directory.
	Dir       string `cbor:"10,keyasint,omitempty"`
	LeaveOver int64  `cbor:"11,keyasint,omitempty"`

	Checkpoint *Checkpointing `cbor:"12,keyasint,omitempty"`
	// Resume, if set, is the state to start from. It is the last of the Inputs too.
	Resume Checkpoint `cbor:"13,keyasint,omitzero"`
	// Divided says that Time is the lender's limit and not the job's. When that time is up, the task is evicted
	// and goes on later from its checkpoint.
	Divided bool `cbor:"14,keyasint,omitempty"`

	World `cbor:"15,keyasint,omitzero"`
	// Number is the job's Spec.NumberSeen, for a task with a Dialect. It is 0 from a home of the first release.
	Number int64 `cbor:"16,keyasint,omitempty"`
	// Lease is set for a task of a gang. Its command starts on its home's word, and stops after so long without any.
	Lease time.Duration `cbor:"17,keyasint,omitempty"`
}

// Ranks is the number of MPI ranks that the task is for.
func (t *Task) Ranks() int { return cmp.Or(t.NTasks, t.TotalCores()) }

// Task returns the task of an array index.
func (s *Spec) Task(index int) Task {
	f := s.fillerFor(index)
	task := Task{
		Name: s.Name, Needs: s.Needs, NTasks: s.NTasks, Launch: s.Launch, LeaveOver: s.LeaveOver, Checkpoint: s.Checkpoint,
		Command: f.fillAll(s.Command), Env: f.environment(s.Env), Inputs: f.inputs(s.Inputs), Outputs: f.fillAll(s.Outputs),
		World: s.World,
	}
	for _, path := range [...]*string{&task.Stdin, &task.Stdout, &task.Stderr, &task.WorkDir} {
		*path = f.fill(*path)
	}
	if s.Dialect != "" {
		task.Array = s.Array
	}
	if s.InPlace {
		task.Dir = s.Folder
	}
	task.Confined = s.isConfined()
	if s.Port > 0 {
		s.linkToPeers(&task, f.position)
	}
	return task
}

// fromFolder is the From of a Part in a task. The first release lets two inputs share a path only if they have a From.
const fromFolder = "folder"

// inputs returns the job's inputs as one task gets them, each with a single CID.
func (f *filler) inputs(ofJob []Input) []Input {
	var inputs []Input
	for _, input := range ofJob {
		cid := input.CID
		if len(input.PerTask) > 0 {
			cid = input.PerTask[f.position]
		}
		from := input.From
		if input.Part {
			from = fromFolder
		}
		// Another job's outputs have no CID if that job has yet to run, or had no outputs. They are left out.
		if cid != "" || input.From == "" {
			inputs = append(inputs, Input{
				Path: f.fill(input.Path), CID: cid, Size: input.Size, From: from, Part: input.Part, Shared: input.Shared,
			})
		}
	}
	return inputs
}

// Size estimates the bytes that the task takes in a message. It counts every field whose length can vary.
func (t *Task) Size() int {
	const overhead = 8 // the encoding around one text or number
	size := (3*len(t.Array)+len(t.Reach))*overhead + len(t.Dialect) + len(t.Resume.CID)
	if t.Checkpoint != nil {
		size += len(t.Checkpoint.Path) + len(t.Checkpoint.Signal)
	}
	if t.TimeSignal != nil {
		size += len(t.TimeSignal.Signal) + len(t.TimeSignal.To)
	}
	singles := []string{t.Name, t.Stdin, t.Stdout, t.Stderr, t.Image, t.WorkDir, t.Dir}
	for _, texts := range [...][]string{t.Command, t.Env, t.Outputs, t.Secrets, singles, t.texts()} {
		for _, text := range texts {
			size += len(text) + overhead
		}
	}
	for _, input := range t.Inputs {
		size += len(input.Path) + len(input.CID) + len(input.From) + len(input.Layout) + 2*overhead
		size += len(input.Source) + len(input.Role) + len(input.URL)
		for _, cid := range input.PerTask {
			size += len(cid) + overhead
		}
	}
	for _, program := range t.Programs {
		size += len(program.OS) + len(program.Arch) + len(program.Path) + overhead
	}
	return size
}
