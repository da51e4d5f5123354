// Package script reads scripts: plain ones, and those with directives for Slurm, PBS or Grid Engine.
//
// [Read] does three things. It finds the directives, such as #SBATCH lines (directives.go), and hands their options
// to the reader for that batch system (slurm.go, pbs.go, gridengine.go). It makes a copy of the script the job's
// command, and has the job take its submit folder along. And it inspects the script's commands, without running them,
// for the modules, paths and variables that it needs (inspect.go, with paths.go, programs.go and variables.go). Those
// become the job's mounts and requirements, or reasons to keep it at home.
//
// The "old site" in comments and messages is the site that the script was written for.
package script

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
	"forage/job"
)

// These are the formats that Read takes. The first three are also the names of dialects.
const (
	Slurm      = string(job.Slurm)
	PBS        = string(job.PBS)
	GridEngine = string(job.GridEngine)
	Plain      = "script"
)

// system reads the directives of one batch system.
type system interface {
	// option applies the first option in words, and returns the words after it.
	option(at draft.Place, words []string) (rest []string, err error)
	// finish is called after the last directive, to combine options that depend on each other.
	finish() error
	// logs returns the names of the two log files, where "" means no file. It is called after the flags have been
	// applied.
	logs() (stdout, stderr string)
}

// batch is the state that the readers of all batch systems share.
type batch struct {
	plan *draft.Plan
	job  *draft.Job
	// These are the values of the directives that set them, as they were written.
	stdin, stdout, stderr, folder, shell, mail draft.Mention
	args                                       []string
	// exportAll says that the old system would give the job its submitter's environment.
	exportAll bool
	// startedAtHome says that the old system would start the job in the user's home folder, unless folder is set.
	startedAtHome bool
	// isForLookAlike says that the submitter has sbatch's options, and not the flags of `forage submit`.
	isForLookAlike bool
	// wholeMemory says that a directive asks for all of a node's memory.
	wholeMemory  bool
	memoryPerGPU int64
}

// Read adds a script's job to the plan, in the plan's format.
func Read(plan *draft.Plan, file *draft.File) error {
	b := newBatch(plan, file)
	systems := map[string]system{Slurm: &slurm{batch: b}, PBS: &pbs{batch: b}, GridEngine: &gridEngine{batch: b}}
	return b.read(file, systems[plan.Format])
}

func newBatch(plan *draft.Plan, file *draft.File) *batch {
	j := draft.NewJob(file.At(0))
	j.Name, j.Script, j.ReturnChanged, j.Prologue = filepath.Base(file.Name), file.Name, true, true
	plan.Jobs = append(plan.Jobs, j)
	b := &batch{plan: plan, job: j, exportAll: plan.Format == Slurm || plan.Format == Plain}
	b.startedAtHome = !b.exportAll
	return b
}

// read takes nil for a script without a batch system.
func (b *batch) read(file *draft.File, s system) error {
	j := b.job
	if s != nil {
		j.Dialect = job.Dialect(b.plan.Format)
		if err := b.applyDirectives(file, s); err != nil {
			return err
		}
	}
	if err := b.chooseFolders(); err != nil {
		return err
	}
	interpreter := b.sendScript(file)
	j.Finalize = func() error {
		inspect(b, file, interpreter)
		return b.finalize(s)
	}
	return nil
}

func (b *batch) applyDirectives(file *draft.File, s system) error {
	lines, err := directives(b.plan, file, b.plan.Format)
	if err != nil {
		return err
	}
	for _, line := range lines {
		for words := line.words; len(words) > 0; {
			if words, err = s.option(line.at, words); err != nil {
				return line.at.Wrap(err)
			}
		}
	}
	if err := s.finish(); err != nil {
		return err
	}
	if b.job.Notify != nil && b.mail.Text != "" {
		b.job.Notify.Email = b.plan.Mail(b.mail.At, b.mail.Text)
	}
	return nil
}

// chooseFolders decides which folder the job takes along, and in which folder the script starts.
func (b *batch) chooseFolders() error {
	j, start := b.job, b.plan.Abs(b.folder.Text)
	j.SentFolder = b.plan.Folder
	if info, err := os.Stat(start); err != nil || !info.IsDir() {
		return b.folder.At.Errorf("the job is to start in %s, which is not a folder here; make it, or drop this setting", b.folder.Text)
	}
	if below, inside := draft.Below(j.SentFolder, start); !inside {
		j.SentFolder = start
		b.plan.Warn(b.folder.At, "%s is taken for the submit folder: it travels with the job, and gets the results", start)
	} else if below != "." {
		j.WorkDir = below
	}
	j.Folder = j.SentFolder
	return nil
}

// findsItself matches the ways in which a script asks for its own path.
var findsItself = draft.Pattern(`\$\{?0|BASH_SOURCE|__file__`)

// findsItsFolder is stricter. It is for scripts with directives, which often have a $0 for awk, and seldom rely on their path.
var findsItsFolder = draft.Pattern(`(dirname|realpath|readlink)[^\n]*(\$\{?0|BASH_SOURCE)|\$\{0%|__file__`)

// sendScript makes a copy of the script the command, so that later changes to the file do not reach the job. It returns
// the words of the script's #! line.
func (b *batch) sendScript(file *draft.File) []string {
	j, text := b.job, strings.TrimLeft(file.Text, " \t\n")
	switch first, rest, _ := strings.Cut(text, "\n"); {
	case b.shell.Text != "" && strings.HasPrefix(first, "#!") && j.Dialect != job.PBS:
		// Under PBS the shell of -S only starts the script, so there the #! line stays.
		text = "#!" + b.shell.Text + "\n" + rest
	case !strings.HasPrefix(first, "#!"):
		text = "#!" + cmp.Or(b.shell.Text, "/bin/bash") + "\n" + file.Text
	}
	place, inside := draft.Below(j.SentFolder, b.plan.Abs(file.Name))
	send := draft.Send{Source: file.Name, Text: text}
	if !inside || file.IsMadeUp {
		place = ".forage/" + filepath.Base(file.Name)
	}
	send.Path = place
	if file.IsMadeUp {
		send.Source = ""
	}
	j.Sends, j.Command = append(j.Sends, send), append([]string{j.Call(place)}, b.args...)
	interpreter, _, _ := strings.Cut(text[len("#!"):], "\n")
	// A script may look for other files beside itself. When the job runs in place, the copy is not beside
	// them, so the job runs the original file.
	if !file.Converted && !file.IsMadeUp &&
		(j.Dialect == "" && findsItself().MatchString(text) || findsItsFolder().MatchString(text)) {
		original, _ := filepath.Rel(j.SentFolder, b.plan.Abs(file.Name))
		j.HomeProgram = append(strings.Fields(interpreter), j.Call(original))
	}
	return strings.Fields(interpreter)
}

// finalize sets what depends on values that flags can change: the memory, and the names of the logs.
func (b *batch) finalize(s system) error {
	j := b.job
	if s == nil {
		return nil
	}
	j.AllMemory = j.Memory == 0 && (b.wholeMemory || j.WholeNode && j.MemoryPerCore > 0)
	if b.memoryPerGPU > 0 && j.Memory == 0 {
		if j.GPUs == 0 {
			return j.At.Errorf("--mem-per-gpu needs GPUs; ask for some, or use --mem")
		}
		j.Memory = b.memoryPerGPU * int64(j.GPUs)
	}
	stdout, stderr := s.logs()
	j.Stdin = b.placeStream(b.stdin.At, b.stdin.Text, draft.Reads)
	j.Stdout = b.logPerTask(b.stdout.At, b.placeStream(b.stdout.At, stdout, draft.Writes))
	j.Stderr = j.Stdout
	if stderr != stdout {
		j.Stderr = b.logPerTask(b.stderr.At, b.placeStream(b.stderr.At, stderr, draft.Writes))
	}
	return nil
}

// placeStream returns the path of a log, or of the standard input, in the task's directory. A path outside the submit
// folder stays absolute, and needs a mount.
func (b *batch) placeStream(at draft.Place, path string, access draft.Access) string {
	j := b.job
	if path == "" || path == os.DevNull {
		return ""
	} else if draft.IsURL(path) {
		return path // it is refused when the job is built
	}
	whole := draft.Join(filepath.Join(j.SentFolder, j.WorkDir), path)
	below, inside := draft.Below(j.SentFolder, whole)
	if inside {
		return below
	}
	folder, _ := mount.Resolve(filepath.Dir(whole))
	whole = filepath.Join(folder, filepath.Base(whole))
	j.Uses = append(j.Uses, draft.Use{At: at, Path: whole, Access: access})
	return whole
}

// logPerTask adds the task's index to a log's name if all tasks would otherwise write the same file. Tasks at
// different sites cannot share one.
func (b *batch) logPerTask(at draft.Place, path string) string {
	if path == "" || b.job.Array.Count() == 1 || b.job.Varies(path) || strings.Contains(path, draft.TaskNumber) {
		return path
	}
	ending := filepath.Ext(path)
	own := strings.TrimSuffix(path, ending) + "-" + job.TaskPlaceholder + ending
	b.plan.Warn(at, "all tasks would write %s, so each writes %s instead",
		draft.ShowLog(path, "NUMBER", "NUMBER"), draft.ShowLog(own, "NUMBER", "NUMBER"))
	return own
}

// export adds variables from a list like A=1,B. A name with no value gets the submitter's value.
func (b *batch) export(at draft.Place, list string) {
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if value, set := os.LookupEnv(entry); set {
			entry += "=" + value
		}
		if strings.Contains(entry, "=") {
			b.job.Env = append(b.job.Env, entry)
		} else if entry != "" {
			b.plan.Warn(at, "%s is not in your environment, so the job does not get it", entry)
		}
	}
}

// after makes a job wait for others.
func after(spec *job.Spec, kind string, ids []string) error {
	var awaited *[]job.ID
	switch {
	case draft.OneOf(kind, "afterok aftercorr afterokarray"):
		awaited = &spec.After
	case draft.OneOf(kind, "afterany afteranyarray"):
		awaited = &spec.AfterAny
	case draft.OneOf(kind, "afternotok afternotokarray"):
		awaited = &spec.AfterFailure
	}
	if awaited == nil || len(ids) == 0 {
		return unsupported("the dependency "+kind, "a job can wait for others to end, with afterok:ID, afterany:ID or afternotok:ID")
	}
	for _, text := range ids {
		id, err := draft.JobID(text)
		if err != nil {
			return err
		}
		*awaited = append(*awaited, id)
	}
	return nil
}

// notify sets the job's mail from the events on which the old system would send it.
func (b *batch) notify(at draft.Place, onEnd, onFailure, onOthers bool) {
	b.job.Notify = nil
	if onEnd || onFailure {
		b.job.Notify = &job.Notify{OnFailure: !onEnd}
	} else if onOthers {
		b.plan.Warn(at, "no mail is sent, since Forage sends it only when a job ends")
	}
}

func (b *batch) array(text string) (err error) {
	var atOnce int
	b.job.Array, atOnce, err = draft.Indexes(text)
	b.job.AtOnce = cmp.Or(atOnce, b.job.AtOnce)
	return err
}
