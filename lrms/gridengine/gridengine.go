// Package gridengine runs workers as Grid Engine jobs. It needs no accounting.
//
// Grid Engine shows a job's script and variables to other users, so a worker's token travels through a folder that
// the nodes share. The worker's script also writes there how it ended, since qstat forgets a job at once. Each
// installation, or cell, has its own names for memory and GPUs, which cell.go finds out. queue.go and nodes.go
// read qstat. Package lrms/internal/batch does everything else.
package gridengine

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"forage/lrms"
	"forage/lrms/internal/batch"
)

type system struct {
	run *batch.Runner

	mu   sync.Mutex
	cell *cell // nil until it has been read
}

// New returns a driver that keeps a record of each worker in dir.
func New(settings lrms.Settings, dir string) (lrms.Batch, error) {
	return batch.New(open, settings, dir)
}

// Detect returns the settings with the cell's kinds of node, and a tag if they had none.
func Detect(ctx context.Context, settings lrms.Settings) (lrms.Settings, error) {
	return batch.Detect(ctx, open, settings)
}

func open(settings lrms.Settings) (batch.System, error) {
	const useOptions = `means nothing to Grid Engine; ask for a resource with options = ["-l", "NAME=VALUE"]`
	if settings.QOS != "" {
		return nil, &lrms.SettingError{Key: "qos", Problem: useOptions}
	}
	if settings.LendQOS != "" {
		return nil, &lrms.SettingError{Key: "lend_qos", Problem: useOptions}
	}
	for i, k := range settings.Kinds {
		if len(k.Features) > 0 {
			return nil, &lrms.SettingError{Key: fmt.Sprintf("kind.%d.features", i+1), Problem: useOptions}
		}
	}
	locate := []string{"SGE_ROOT=", "SGE_CELL=", "SGE_QMASTER_PORT=", "SGE_EXECD_PORT=", "SGE_CLUSTER_NAME="}
	return &system{run: batch.NewRunner(&settings, locate, nil)}, nil
}

func (s *system) Traits() batch.Traits {
	return batch.Traits{
		Name: "Grid Engine", Runner: s.run, Sudo: []string{"qsub", "qdel"}, Harmless: "-help", Spools: true, ExitRecord: true,
	}
}

func (s *system) Submit(ctx context.Context, w *batch.Submission) (string, error) {
	reply, err := s.qsub(ctx, w, "-e", w.Spool.Path(batch.ErrorsFile))
	if err != nil {
		return "", err
	}
	id := replyPattern().FindString(reply)
	if id == "" {
		return "", batch.Unreadable("qsub", reply)
	}
	return id, nil
}

// Try implements batch.Trier. Grid Engine judges the job as if the cell were empty.
func (s *system) Try(ctx context.Context, w *batch.Submission) error {
	_, err := s.qsub(ctx, w, "-w", "v")
	return err
}

// placement keeps a worker to its queue and its hosts. It names those that are allowed where it can, because Grid Engine
// refuses an expression of over 2,048 characters.
func placement(w *batch.Submission) (args []string) {
	queue := w.Route.Partition
	if len(w.Avoid) > 0 && len(w.Allowed) > 0 {
		return []string{"-q", queue + "@" + strings.Join(w.Allowed, ","+queue+"@")}
	}
	if queue != "" {
		args = []string{"-q", queue}
	}
	if len(w.Avoid) > 0 {
		args = append(args, "-l", "h=!("+strings.Join(w.Avoid, "|")+")")
	}
	return args
}

func (s *system) qsub(ctx context.Context, w *batch.Submission, more ...string) (string, error) {
	c, err := s.readCell(ctx)
	if err != nil {
		return "", err
	}
	request, err := c.request(w)
	if err != nil {
		return "", &lrms.RefusalError{Cause: err, Refusal: lrms.RefusedRequest}
	}
	args := append([]string{"qsub", "-wd", "/tmp", "-m", "n"}, request...)
	args = append(args, placement(w)...)
	if w.Route.Account != "" {
		args = append(args, "-P", w.Route.Account)
	}
	// The last option wins, so the admin's cannot undo those that follow. With -notify and s_rt the
	// worker is signalled before it is killed, and can end its tasks. An empty -C reads no directives.
	args = append(append(args, w.Options...), "-terse", "-N", w.Name, "-ac", "forage_owner="+w.Label(),
		"-r", "n", "-b", "n", "-S", "/bin/sh", "-C", "", "-notify",
		"-j", "n", "-o", "/dev/null", "-hard", "-l", fmt.Sprintf("h_rt=%d,s_rt=%d", batch.Seconds(w.Limit), batch.Seconds(w.Warning())))
	reply, err := s.run.Run(ctx, batch.Command{
		Args: append(args, more...), Input: []byte(batch.SpoolScript(w)), Account: w.Account, Bare: true,
	})
	if err != nil && refusalPattern().MatchString(err.Error()) {
		refusal := &lrms.RefusalError{Cause: err, Refusal: lrms.RefusedRequest}
		if strings.Contains(err.Error(), "jobs are allowed per") {
			refusal.Refusal = lrms.RefusedForNow
		}
		err = refusal
	}
	return reply, err
}

var (
	replyPattern   = batch.Pattern(`(?m)^\d+$`)
	gonePattern    = batch.Pattern(`does not exist|already in deletion`)
	refusalPattern = batch.Pattern(`(?i)no suitable queues|job (was )?rejected|no access to project`)
)

func (s *system) Cancel(ctx context.Context, e batch.Entry) error {
	_, err := s.run.Run(ctx, batch.Command{Args: []string{"qdel", e.ID}, Account: e.Owner})
	if err != nil && gonePattern().MatchString(err.Error()) {
		return nil
	}
	return err
}
