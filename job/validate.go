package job

import (
	"cmp"
	"errors"
	"fmt"
	"net/mail"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	maxTasks     = 10_000_000
	maxIndex     = 1<<31 - 1
	maxRanges    = 1000
	maxNameBytes = 256
	maxTaskBytes = 1 << 20
	maxPerTask   = 250_000 // of a list with an item for each task, which must be short enough to decode from the store
	maxSites     = 1000
	maxReach     = 96
	maxRetries   = 100
	maxCount     = 1 << 20 // of cores, nodes or GPUs
	maxBytes     = 1 << 50
	maxTime      = 366 * 24 * time.Hour
	maxPathBytes = 4096
	lastBeginAt  = 7_258_118_400_000 // the year 2200, in Unix milliseconds
	// maxReferenceBytes bounds whatever names something else: a CID, a name of data, a job, a site or an address.
	maxReferenceBytes = 1024
	// maxExpressionBytes only bounds what is stored. The compiler of expressions has a stricter limit of its own.
	maxExpressionBytes = 64 << 10
)

var warningSignals = []string{"TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "XCPU", "URG", "CONT"}

// Validate checks a spec whose defaults have been filled in. It builds the task of every row of a sweep, which
// can take long.
func (s *Spec) Validate() error {
	if err := s.Array.validate(); err != nil {
		return err
	}
	if err := cmp.Or(s.validateLengths(), s.validateInputList(), s.validateDestinations(), s.validateRepeats()); err != nil {
		return err
	}
	if err := cmp.Or(s.validateOptions(), s.validateAllowData(), s.validateChoice(s.GPUs), s.Route.Validate()); err != nil {
		return err
	}
	if s.Table == nil { // the last index is the longest
		task := s.Task(s.Array.Index(s.Array.Count() - 1))
		return cmp.Or(s.validateGang(), task.Validate())
	}
	if err := s.Table.validate(s.Array.Count()); err != nil {
		return err
	}
	for position := range s.Table.Rows {
		task := s.Task(s.Array.Index(position))
		if err := task.Validate(); err != nil {
			return fmt.Errorf("row %d: %w", position+1, err)
		}
	}
	return s.validateGang()
}

// ValidateInputs checks the inputs of a spec that has passed Validate, after they have been replaced. Its cost
// does not grow with the command or with the rows of a sweep, because it fills in the paths of the last task
// alone. A lender checks each whole task before it runs it.
func (s *Spec) ValidateInputs() error {
	if err := s.validateInputList(); err != nil {
		return err
	}
	task := Task{Inputs: s.fillerFor(s.Array.Index(s.Array.Count() - 1)).inputs(s.Inputs)}
	if err := task.validateSize(); err != nil {
		return err
	}
	return task.validatePaths()
}

// validateInputList checks all that can be said of the inputs without filling in their placeholders.
func (s *Spec) validateInputList() error {
	if count := len(s.After) + len(s.AfterAny) + len(s.AfterFailure) + len(s.Inputs); count > maxPerTask {
		return fmt.Errorf("the job has %d inputs and jobs to await, and the limit is %d; join some in a step of their own",
			count, maxPerTask)
	}
	const cidBytes = 90 // a CID, with the encoding around it
	pendingBytes, tasks := 0, s.Array.Count()
	for i := range s.Inputs {
		input := &s.Inputs[i]
		if input.Pending() {
			pendingBytes += len(input.Path) + cidBytes
		}
		if pendingBytes > maxTaskBytes {
			return errors.New("the job takes the outputs of more jobs than fit in a task, which is about 10,000; " +
				"make them one array, or merge them in stages")
		}
		if err := input.validate(tasks); err != nil {
			return err
		}
	}
	return nil
}

func (i *Input) validate(tasks int) error {
	switch {
	case len(i.PerTask) > maxPerTask:
		return fmt.Errorf("input %q has a file for each of %d tasks and the limit is %d; send their folder instead",
			i.Path, len(i.PerTask), maxPerTask)
	case len(i.PerTask) > 0 && (len(i.PerTask) != tasks || i.CID != ""):
		return fmt.Errorf("input %q must have either one CID, or one for each of the %d tasks", i.Path, tasks)
	case i.From != "" && (!isLocal(i.Path) || !slices.Contains([]Layout{ByIndex, Flat, SameTask}, i.Layout)):
		return fmt.Errorf("the outputs of job %s need a relative path with no .. in it, and the layout flat, same-task or none",
			i.From)
	}
	return cmp.Or(
		checkLength("the path of an input", maxTaskBytes, i.Path),
		checkLength("the CID of an input", maxReferenceBytes, i.CID),
		checkLength("the CID of an input", maxReferenceBytes, i.PerTask...),
		checkLength("the job that an input is from", maxReferenceBytes, i.From),
		checkLength("the layout of an input", maxNameBytes, i.Layout),
		checkLength("the source of an input", maxPathBytes, i.Source),
		checkLength("the URL of an input", maxURLBytes, i.URL),
		checkLength("the role of an input", maxNameBytes, i.Role),
	)
}

// validateLengths bounds the texts that Task.Size does not bound, or not tightly enough.
func (s *Spec) validateLengths() error {
	if len(s.Sites) > maxSites {
		return fmt.Errorf("the job names %d sites and the limit is %d; use a requirement instead", len(s.Sites), maxSites)
	}
	return cmp.Or(
		checkLength("the requirement", maxExpressionBytes, s.Require),
		checkLength("the reservation", maxNameBytes, s.Reservation),
		checkLength("the site that the job is kept for", maxNameBytes, s.KeptFor),
		checkLength("the rank", maxExpressionBytes, s.Rank),
		checkLength("the name of a site", maxReferenceBytes, s.Sites...),
		checkLength("the name of a job to await", maxReferenceBytes, slices.Concat(s.After, s.AfterAny, s.AfterFailure)...),
		checkLength("the ID of the parent job", maxReferenceBytes, s.Parent),
		validateWarnings(s.Warnings),
		checkLength("the comment", maxReferenceBytes, s.Comment),
		checkLength("the sealed form of the secrets", maxSealedBytes, string(s.Sealed)),
		checkLength("the job's folder", maxPathBytes, s.Folder),
		checkLength("the checkpoint's path", maxPathBytes, cmp.Or(s.Checkpoint, &Checkpointing{}).Path),
		checkLength("the e-mail address", maxReferenceBytes, cmp.Or(s.Notify, &Notify{}).Email),
	)
}

func checkLength[Text ~string](what string, limit int, texts ...Text) error {
	for _, text := range texts {
		if len(text) > limit {
			return fmt.Errorf("%s has %d bytes and the limit is %d; shorten it", what, len(text), limit)
		}
	}
	return nil
}

// validateOptions checks the settings that are chosen for a job as a whole.
func (s *Spec) validateOptions() error {
	switch {
	// Task.Validate accepts any dialect, since a stored job or another version's may have one that is unknown here.
	case !slices.Contains([]Dialect{"", Slurm, PBS, GridEngine, HTCondor}, s.Dialect):
		return fmt.Errorf("%.80q is not a dialect; use slurm, pbs, gridengine or htcondor", s.Dialect)
	case s.AtOnce < 0 || s.Retries < 0 || s.Retries > maxRetries:
		return fmt.Errorf("tasks at once must not be negative, and retries must be between 0 and %d", maxRetries)
	case min(s.OutputBytes, s.LeaveOver) < 0 || s.OutputBytes > maxBytes:
		return fmt.Errorf("the size of outputs must be between 0 and %s", FormatBytes(maxBytes))
	case s.NoRerun && (s.Retries > 0 || s.Checkpoint != nil):
		return errors.New("a no-rerun job cannot have retries or checkpoints, since those run it again; drop one of the two")
	case s.NoRerun && s.MaxMemory > 0:
		return errors.New("a no-rerun job cannot have --max-memory, since that runs it again; drop one of the two")
	case s.MaxMemory < 0 || s.MaxMemory > maxBytes:
		return fmt.Errorf("the most memory must be between 0 and %s", FormatBytes(maxBytes))
	case s.BeginAt < 0 || s.BeginAt > lastBeginAt:
		return errors.New("the time to begin must lie between the years 1970 and 2200")
	case (s.InPlace || s.Folder != "") && (!filepath.IsAbs(s.Folder) || strings.ContainsRune(s.Folder, 0)):
		return fmt.Errorf("the job's folder %q must be an absolute path", s.Folder)
	case s.InPlace && s.Checkpoint != nil:
		return errors.New("a job that runs in place keeps its state in its folder; drop --checkpoint")
	}
	if s.Notify != nil && s.Notify.Email != "" {
		if address, err := mail.ParseAddress(s.Notify.Email); err != nil || address.Address != s.Notify.Email {
			return fmt.Errorf("%q is not an e-mail address; give one like name@example.org", s.Notify.Email)
		}
	}
	return nil
}

func (s *Spec) validateAllowData() error {
	const most = 1000
	if len(s.AllowData) > most {
		return fmt.Errorf("the job allows %d names of data and the limit is %d; use a pattern", len(s.AllowData), most)
	}
	for _, pattern := range s.AllowData {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || len(pattern) > maxNameBytes {
			return fmt.Errorf("%.80q is no name of data, nor a pattern like genome-*; put \\ before a literal [ or \\", pattern)
		}
	}
	return nil
}

// Validate checks that a worker can run the task and that its paths stay in its directory.
func (t *Task) Validate() error {
	switch {
	case len(t.Command) == 0 || t.Command[0] == "":
		return errors.New("the job has no command; give one after --")
	case len(t.Name) > maxNameBytes:
		return fmt.Errorf("the job's name has %d bytes and the limit is %d; shorten it", len(t.Name), maxNameBytes)
	}
	if err := t.validateSize(); err != nil {
		return err
	}
	for _, arg := range t.Command {
		if strings.ContainsRune(arg, 0) {
			return fmt.Errorf("argument %q holds a NUL byte, which no program can receive", arg)
		}
	}
	for _, entry := range slices.Concat(t.Env, t.HomeEnv) {
		if strings.IndexByte(entry, '=') < 1 || strings.ContainsRune(entry, 0) {
			return fmt.Errorf("environment entry %q is not of the form KEY=VALUE", entry)
		}
	}
	if err := t.Needs.Validate(); err != nil {
		return err
	}
	if t.NTasks != 0 && (t.NTasks < t.Nodes || t.NTasks > t.TotalCores()) {
		return fmt.Errorf("%d MPI ranks do not fit: each of the %d nodes needs a rank, and each rank one of the %d cores; "+
			"change --ntasks, --nodes or --cores", t.NTasks, t.Nodes, t.TotalCores())
	}
	return cmp.Or(t.validatePaths(), t.validateWorld(), t.validateLaunch())
}

func (t *Task) validateSize() error {
	if size := t.Size(); size > maxTaskBytes {
		return fmt.Errorf("the command, environment and file names take %s and the limit is %s; "+
			"pass a file or folder as an input instead", FormatBytes(int64(size)), FormatBytes(maxTaskBytes))
	}
	return nil
}

func (t *Task) validateLaunch() error {
	for _, place := range [...]string{t.Stdin, t.Stdout, t.Stderr, t.WorkDir} {
		isMountedLog := place != t.Stdin && place != t.WorkDir && t.WritesTo(place)
		if place != "" && !isLocal(place) && (t.Dir == "" && !isMountedLog || strings.ContainsRune(place, 0)) {
			return fmt.Errorf("%q lies outside the task's directory; give a relative path with no .. in it", place)
		}
	}
	if len(t.Reach) > maxReach || slices.Contains(t.Reach, 0) ||
		len(slices.Compact(slices.Sorted(slices.Values(t.Reach)))) < len(t.Reach) {
		return fmt.Errorf("a job may reach up to %d ports, each once, and each between 1 and 65535", maxReach)
	}
	if t.Terminal != nil && (t.Fed || t.Stdin != "" || t.Stderr != "") {
		return errors.New("a command on a terminal has no other standard input, and no standard error apart; drop one of the two")
	}
	if t.Image != "" && !slices.ContainsFunc(t.Inputs, func(input Input) bool { return input.Path == t.Image }) {
		return fmt.Errorf("the image %q is none of the job's inputs", t.Image)
	}
	if c := t.Checkpoint; c != nil && (!isLocal(c.Path) || path.Clean(c.Path) == "." || min(c.Every, c.Grace) < 0) {
		return fmt.Errorf("the checkpoint %q must be a file or folder below the task's directory, with no .. in its path", c.Path)
	}
	if c := t.Checkpoint; c != nil && !slices.Contains(warningSignals, c.Signal) {
		return fmt.Errorf("%q cannot warn of an eviction; use one of %s", c.Signal, strings.Join(warningSignals, ", "))
	}
	return cmp.Or(validateSecrets(t.Secrets), t.TimeSignal.validate(), t.Array.validate())
}

func (t *Task) validatePaths() error {
	placed := make(map[string]string, len(t.Inputs))
	for _, input := range t.Inputs {
		switch place := path.Clean(input.Path); {
		case !isLocal(input.Path):
			return fmt.Errorf("input %q would lie outside the task's directory; give a relative path with no .. in it", input.Path)
		case input.CID == "":
			return fmt.Errorf("input %q has no CID; upload it first", input.Path)
		case input.From != "" || input.CID == t.Resume.CID: // these inputs may overwrite others
		case placed[place] != "" && placed[place] != input.CID:
			return fmt.Errorf("two inputs would both be called %q; rename one, or pass the folder that holds them", place)
		default:
			placed[place] = input.CID
		}
	}
	for _, output := range t.Outputs {
		if !isLocal(output) {
			return fmt.Errorf("output %q lies outside the task's directory; give a relative path with no .. in it", output)
		}
		if _, err := path.Match(output, ""); err != nil {
			return fmt.Errorf("output %q is not a valid pattern; put \\ before a literal [ or \\", output)
		}
	}
	return nil
}

func isLocal(p string) bool { return filepath.IsLocal(p) && !strings.ContainsRune(p, 0) }

// Validate checks that every amount is in range.
func (n Needs) Validate() error {
	switch {
	case n.Cores < 1 || n.Cores > maxCount:
		return fmt.Errorf("cores must be between 1 and %d", maxCount)
	case n.Nodes < 1 || n.Nodes > maxCount:
		return fmt.Errorf("nodes must be between 1 and %d", maxCount)
	case n.GPUs < 0 || n.GPUs > maxCount:
		return fmt.Errorf("GPUs must be between 0 and %d", maxCount)
	case n.Memory < 0 || n.Memory > maxBytes || n.Disk < 0 || n.Disk > maxBytes:
		return fmt.Errorf("memory and disk must be between 0 and %s", FormatBytes(maxBytes))
	case n.Time <= 0 || n.Time > maxTime:
		return fmt.Errorf("the time limit must be above 0 and at most %s", FormatDuration(maxTime))
	}
	return nil
}
