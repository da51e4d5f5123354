// Package script reads scripts: plain ones, and those with directives for Slurm, PBS or Grid Engine.
package script

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// The formats. The first three are dialects too.
const (
	Slurm      = string(job.Slurm)
	PBS        = string(job.PBS)
	GridEngine = string(job.GridEngine)
	Plain      = "script"
)

// system reads the directives of one batch system.
type system interface {
	// option takes one option from the front of words.
	option(at draft.Place, words []string) (rest []string, err error)
	// finish follows the last directive.
	finish() error
	// logs names the two log files, once flags have had their say. "" is no file.
	logs() (stdout, stderr string)
}

// batch is what the systems have in common.
type batch struct {
	plan *draft.Plan
	job  *draft.Job
	// The directives' own words, where they were given.
	stdin, stdout, stderr, folder, shell, mail draft.Mention
	args                                       []string
	// exportAll says that the old system would give the job its submitter's environment.
	exportAll bool
	// startedAtHome says that it would start the job in the home folder, unless folder is set.
	startedAtHome bool
	// wholeMemory is where all of a node's memory is asked for.
	wholeMemory  *draft.Place
	memoryPerGPU int64
}

// Read adds a script's job to the plan, in the plan's format.
func Read(plan *draft.Plan, file *draft.File) error {
	j := draft.NewJob(file.At(0))
	j.Name, j.Script, j.ReturnChanged, j.Prologue = filepath.Base(file.Name), file.Name, true, true
	plan.Jobs = append(plan.Jobs, j)
	b := &batch{plan: plan, job: j, exportAll: plan.Format == Slurm || plan.Format == Plain}
	b.startedAtHome = !b.exportAll
	s := map[string]system{Slurm: &slurm{batch: b}, PBS: &pbs{batch: b}, GridEngine: &gridEngine{batch: b}}[plan.Format]
	if s != nil {
		j.Dialect = job.Dialect(plan.Format)
		if err := b.obey(file, s); err != nil {
			return err
		}
		j.Settle = func() error { return b.settle(s) }
	}
	if err := b.enter(); err != nil {
		return err
	}
	b.send(file)
	return nil
}

func (b *batch) obey(file *draft.File, s system) error {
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
	if b.job.Notify != nil && b.mail.Text != "" {
		b.job.Notify.Email = b.plan.Mail(b.mail.At, b.mail.Text)
	}
	return s.finish()
}

// enter chooses the folder that travels, and the one in which the script starts.
func (b *batch) enter() error {
	j, start := b.job, b.plan.Abs(b.folder.Text)
	j.Along = b.plan.Folder
	if info, err := os.Stat(start); err != nil || !info.IsDir() {
		return b.folder.At.Errorf("the job is to start in %s, which is not a folder here; make it, or drop this setting", b.folder.Text)
	}
	if below, inside := draft.Below(j.Along, start); !inside {
		j.Along = start
		b.plan.Warn(b.folder.At, "%s is taken for the submit folder: it travels with the job, and gets the results", start)
	} else if below != "." {
		j.WorkDir = below
	}
	j.Folder = j.Along
	return nil
}

var findsItself = draft.Pattern(`\$\{?0|BASH_SOURCE|__file__`)

// send makes a copy of the script the command, so that later changes to the file do not reach the job.
func (b *batch) send(file *draft.File) {
	j, text := b.job, strings.TrimLeft(file.Text, " \t\n")
	switch first, rest, _ := strings.Cut(text, "\n"); {
	case b.shell.Text != "" && strings.HasPrefix(first, "#!") && j.Dialect != job.PBS: // there that shell only starts the script
		text = "#!" + b.shell.Text + "\n" + rest
	case !strings.HasPrefix(first, "#!"):
		text = "#!" + cmp.Or(b.shell.Text, "/bin/bash") + "\n" + file.Text
	}
	place, inside := draft.Below(j.Along, b.plan.Abs(file.Name))
	if !inside {
		place = ".forage/" + filepath.Base(file.Name)
	}
	j.Sends, j.Command = append(j.Sends, draft.Send{Path: place, Text: text}), append([]string{j.Call(place)}, b.args...)
	interpreter, _, _ := strings.Cut(text[len("#!"):], "\n")
	// In place, the copy does not lie beside the script's other files, where a plain script may look for them.
	if j.Dialect == "" && !file.Mended && findsItself().MatchString(text) {
		original, _ := filepath.Rel(j.Along, b.plan.Abs(file.Name))
		j.HomeProgram = append(strings.Fields(interpreter), j.Call(original))
	}
	inspect(b, file, strings.Fields(interpreter))
}

func (b *batch) settle(s system) error {
	j := b.job
	if b.wholeMemory != nil && j.Memory == 0 {
		return b.wholeMemory.Errorf("all of a node's memory is no one amount across sites; give a size here, or add --memory")
	}
	if b.memoryPerGPU > 0 && j.Memory == 0 {
		if j.Memory = b.memoryPerGPU * int64(j.GPUs); j.GPUs == 0 {
			return j.At.Errorf("--mem-per-gpu needs GPUs; ask for some, or use --mem")
		}
	}
	stdout, stderr := s.logs()
	j.Stdin = b.locate(b.stdin.At, b.stdin.Text)
	j.Stdout = b.perTask(b.stdout.At, b.locate(b.stdout.At, stdout))
	if j.Stderr = j.Stdout; stderr != stdout {
		j.Stderr = b.perTask(b.stderr.At, b.locate(b.stderr.At, stderr))
	}
	return nil
}

// locate turns the path of a log, or of the standard input, into one below the task's directory if it can.
func (b *batch) locate(at draft.Place, path string) string {
	j := b.job
	if path == "" || path == os.DevNull {
		return ""
	}
	whole := draft.Join(filepath.Join(j.Along, j.WorkDir), path)
	below, inside := draft.Below(j.Along, whole)
	if !inside {
		j.Ties = append(j.Ties, draft.Tie{At: at, Why: path + " lies outside the submit folder", Fix: "give a relative path"})
		return whole
	}
	return below
}

// perTask keeps the tasks of an array from writing one log, which they cannot share across sites.
func (b *batch) perTask(at draft.Place, path string) string {
	if path == "" || b.job.Array.Count() == 1 || b.job.Varies(path) || strings.Contains(path, taskNumber) {
		return path
	}
	ending := filepath.Ext(path)
	own := strings.TrimSuffix(path, ending) + "-" + job.TaskPlaceholder + ending
	b.plan.Warn(at, "all tasks would write %s, so each writes %s instead", path, own)
	return own
}

// The worker fills these in the names of logs, with the numbers that the script sees as its IDs.
const (
	jobNumber  = "{job-number}"
	taskNumber = "{task-number}"
)

// export takes a list like A=1,B, where B passes on the submitter's value.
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

// after makes the job wait. Forage only knows waiting for success.
func (b *batch) after(at draft.Place, kind string, ids []string) error {
	switch {
	case draft.OneOf(kind, "afterok aftercorr afterokarray") && len(ids) > 0:
	case draft.OneOf(kind, "afterany afteranyarray") && len(ids) > 0:
		b.plan.Warn(at, "the job waits for the others to succeed, and is cancelled if one of them fails")
	default:
		return cannot("the dependency "+kind, "a job can only wait for others to succeed, as in afterok:ID")
	}
	for _, text := range ids {
		id, err := draft.JobID(text)
		if err != nil {
			return err
		}
		b.job.After = append(b.job.After, id)
	}
	return nil
}

// notify takes the events on which the old system would send mail.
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
