package lookalike

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
	"forage/job"
)

// Options of a step are passed on to the srun inside the task. A letter follows a colon.
const (
	stepSwitches = "label:l unbuffered:u overlap exact whole kill-on-bad-exit:K preserve-env:E disable-status:X quit-on-interrupt"
	stepOptions  = "output:o error:e input:i open-mode mpi"
	// batchOnly are the options of sbatch that mean nothing for a job that its owner attends.
	batchOnly = "array wrap parsable wait test-only output error input open-mode"
)

// srun runs a command as a step: of the job of salloc or --jobid, or else of a new job.
func (s *Site) srun(ctx context.Context, o *options, args []string) error {
	r := &request{Site: s}
	onTerminal, within := o.Bool("pty", false, ""), o.String("jobid", os.Getenv(allocationVariable), "")
	step := addStepOptions(o)
	r.addOptions(o, "SLURM_", batchOnly)
	command, err := o.parse(args)
	switch {
	case err != nil:
		return err
	case len(command) == 0:
		return errors.New("no command was given; name one after the options")
	case *within != "":
		return s.runStepIn(ctx, *within, args, *onTerminal)
	}
	line := command
	if !*onTerminal {
		line = slices.Concat([]string{"srun"}, *step, command)
	}
	r.script = madeUp("srun", "exec "+shellWords(line))
	if err := r.prepareAttended(ctx, filepath.Base(command[0])); err != nil {
		return err
	}
	return s.Attend(&r.submission.Spec, *onTerminal, func() (job.ID, error) {
		receipt, err := r.submit(ctx)
		return receipt.ID, err
	})
}

// addStepOptions adds a step's options to a command line. Parsing fills the returned list with those that the user gives.
func addStepOptions(o *options) *[]string {
	words := new([]string)
	for text := range strings.FieldsSeq(stepSwitches + " " + stepOptions) {
		name, letter, _ := strings.Cut(text, ":")
		o.FuncP(name, letter, "", func(value string) error {
			*words = append(*words, strings.TrimSuffix("--"+name+"="+value, "="+switchedOn))
			return nil
		})
		if draft.OneOf(text, stepSwitches) {
			o.Lookup(name).NoOptDefVal = switchedOn
		}
	}
	return words
}

// prepareAttended prepares a job whose output goes to its owner, and into no file.
func (r *request) prepareAttended(ctx context.Context, name string) error {
	r.options[0] = slices.Insert(r.options[0], 0, script.Option{Name: "job-name", Value: name})
	r.options[1] = append(r.options[1], script.Option{Name: "output", Value: "none"}, script.Option{Name: "error", Value: "none"})
	err := r.prepare(ctx, func(j *draft.Job) { j.Array = nil })
	if err == nil && r.awaitsParent {
		return errWouldDeadlock
	}
	return err
}

// runStepIn gives a whole command line to the srun inside a running task.
func (s *Site) runStepIn(ctx context.Context, name string, args []string, onTerminal bool) error {
	records, err := s.named(ctx, []string{name})
	if err != nil {
		return err
	} else if len(records) != 1 || records[0].State != job.Running {
		return fmt.Errorf("job %s is not one running task; name such a task, like 57 or 57_3", console.Printable(name))
	}
	r, command := records[0], []string{"srun"}
	if folder, _ := os.Getwd(); job.Within(folder, cmp.Or(r.spec().Folder, "/dev/null")) {
		command = append(command, "--chdir="+folder)
		s.warnOfEdits(ctx, r, folder)
	}
	return s.Enter(r.job.ID, r.index(), append(command, args...), stepVariables(), onTerminal)
}

// stepVariables are those of the caller's that a step gets anew. The task keeps its own PATH and its secrets.
func stepVariables() []string {
	return script.Exported(&draft.Plan{}, func(name string) bool {
		return name != "PATH" && name != "LD_LIBRARY_PATH" && !slices.Contains(standingSecrets(), name)
	})
}

// warnOfEdits is for a task at another site, which goes on seeing a file as it was when the task first opened it.
func (s *Site) warnOfEdits(ctx context.Context, r record, folder string) {
	if peer, err := s.Client.Peer(ctx); err != nil || peer.Name == r.node() {
		return
	}
	if path := changedSince(folder, r.start()); path != "" {
		fmt.Fprintf(s.Stderr, "srun: warning: %s has changed since job %s started, and its steps may not see that; "+
			"to run what you have edited, use srun outside the allocation\n", console.Printable(path), r.id())
	}
}
