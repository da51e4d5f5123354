package lookalike

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"forage/api"
	"forage/job"
)

// allocationVariable tells srun the job that salloc holds.
const allocationVariable = "FORAGE_ALLOCATION"

// salloc holds a task while a command runs here, whose srun lines then run in that task. The task only reads its standard input,
// and so ends well when that is closed.
func (s *Site) salloc(ctx context.Context, o *options, args []string) error {
	r := &request{Site: s, script: madeUp("salloc", "exec cat")}
	keeps := o.Bool("no-shell", false, "")
	r.addOptions(o, "SALLOC_", batchOnly)
	command, err := o.parse(args)
	if err != nil {
		return err
	} else if len(command) == 0 {
		command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	}
	if err := r.prepareAttended(ctx, "interactive"); err != nil {
		return err
	}
	r.submission.Fed, r.submission.NoRerun = true, true
	receipt, err := r.submit(ctx)
	if err != nil {
		return err
	}
	say := func(what string) {
		if !r.has("quiet") {
			fmt.Fprintf(s.Stderr, "salloc: %s job allocation %d\n", what, receipt.Number)
		}
	}
	lasting := context.WithoutCancel(ctx)
	started, err := s.Client.AwaitRunning(ctx, receipt.ID, api.OnlyTask)
	if err != nil || started.Attempt == 0 {
		j, _ := s.Client.Cancel(lasting, receipt.ID) // the first error says more
		return cmp.Or(err, fmt.Errorf("job %d has ended before it could be used: %s",
			receipt.Number, cmp.Or(j.Reason, string(j.State))))
	}
	say("Granted")
	if *keeps {
		return nil
	}
	err = s.runWithin(receipt.Number, started.Site, &r.submission.Spec, command)
	say("Relinquishing")
	if err := s.Client.Feed(lasting, receipt.ID, io.MultiReader()); err != nil {
		return fmt.Errorf("%w; end the job with `scancel %d`", err, receipt.Number)
	}
	ended, waitErr := s.Client.Wait(lasting, receipt.ID) // its files are home by then
	s.SayWarnings(&ended)
	return cmp.Or(err, waitErr)
}

// runWithin runs the user's command, which gets Ctrl-C by itself.
func (s *Site) runWithin(number int64, site string, spec *job.Spec, command []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGQUIT, syscall.SIGHUP)
	process, id := exec.Command(command[0], command[1:]...), strconv.FormatInt(number, 10)
	process.Stdin, process.Stdout, process.Stderr = s.Stdin, s.Stdout, s.Stderr
	process.Env = append(os.Environ(), "PATH="+s.GivenPath, allocationVariable+"="+id, "SLURM_JOB_ID="+id, "SLURM_JOBID="+id,
		"SLURM_JOB_NODELIST="+site, fmt.Sprint("SLURM_JOB_NUM_NODES=", spec.Nodes), fmt.Sprint("SLURM_NTASKS=", spec.NTasks))
	err := process.Run()
	if exit, hasRun := errors.AsType[*exec.ExitError](err); hasRun {
		return Status(max(exit.ExitCode(), 1))
	}
	return err
}
