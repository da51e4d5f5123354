// Package script runs workers on any batch system, through four commands that the admin gives.
//
// The commands submit, list and cancel batch jobs, and report the nodes. docs/script-driver.md defines what they
// are told, in environment variables, and what they must print, which parse.go reads. Package lrms/internal/batch
// does everything else.
package script

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"forage/lrms"
	"forage/lrms/internal/batch"
)

type system struct {
	run      *batch.Runner
	settings lrms.Settings
}

// New returns a driver that keeps a record of each worker in dir.
func New(settings lrms.Settings, dir string) (lrms.Batch, error) {
	return batch.New(open, settings, dir)
}

// Detect returns the settings with the kinds of node that their capacity command reports, and a tag if they had none.
func Detect(ctx context.Context, settings lrms.Settings) (lrms.Settings, error) {
	return batch.Detect(ctx, open, settings)
}

func open(settings lrms.Settings) (batch.System, error) {
	c := settings.Script
	for i, command := range [][]string{c.Submit, c.List, c.Cancel, c.Capacity} {
		if len(command) == 0 || !filepath.IsAbs(command[0]) {
			name := []string{"submit", "list", "cancel", "capacity"}[i]
			problem := fmt.Sprintf(`must start with a program's absolute path, like ["/etc/forage/%s"]`, name)
			return nil, &lrms.SettingError{Key: "script." + name, Problem: problem}
		}
	}
	locate := []string{"PBS_CONF_FILE=", "PBS_DEFAULT=", "PBS_SERVER=", "LSF_", "SLURM_CONF="}
	return &system{settings: settings, run: batch.NewRunner(&settings, locate, []string{"FORAGE_"})}, nil
}

func (s *system) Traits() batch.Traits {
	spools := s.settings.Spool != ""
	return batch.Traits{
		Name: "the batch system", Runner: s.run, Sudo: []string{s.settings.Script.Submit[0], s.settings.Script.Cancel[0]},
		MultiNode: true, Spools: spools, ExitRecord: spools,
	}
}

func (s *system) Submit(ctx context.Context, w *batch.Submission) (string, error) {
	script := batch.SpoolScript(w)
	if w.Spool == "" {
		script = batch.Prologue + batch.SetArgs(w.Command) + batch.OpenInput(w.Input) + `exec "$@" <&3 3<&-` + "\n"
	}
	reply, err := s.run.Run(ctx, batch.Command{
		Args: slices.Concat(s.settings.Script.Submit, w.Options), Input: []byte(script), Account: w.Account, Bare: true,
		Env: []string{
			"FORAGE_NAME=" + w.Name, "FORAGE_OWNER=" + w.Label(), "FORAGE_KIND=" + w.Kind.Name, "FORAGE_PARTITION=" + w.Route.Partition,
			"FORAGE_FEATURES=" + strings.Join(w.Kind.Features, ","), "FORAGE_AVOID=" + strings.Join(w.Avoid, ","),
			"FORAGE_ACCOUNT=" + w.Route.Account, "FORAGE_QOS=" + w.Route.QOS,
			fmt.Sprint("FORAGE_NODES=", w.Needs.Nodes), fmt.Sprint("FORAGE_CORES=", w.Needs.Cores),
			fmt.Sprint("FORAGE_GPUS=", w.Needs.GPUs),
			fmt.Sprint("FORAGE_MEMORY_MB=", batch.Megabytes(w.Needs.Memory)), fmt.Sprint("FORAGE_DISK_MB=", batch.Megabytes(w.Needs.Disk)),
			fmt.Sprint("FORAGE_SECONDS=", batch.Seconds(w.Limit)), "FORAGE_GPU_MODEL=" + w.Kind.GPUModel,
		},
	})
	if err != nil {
		return "", err
	}
	id := strings.TrimSpace(reply)
	if !idPattern().MatchString(id) {
		return "", unreadable("submit", reply, "the job's ID alone")
	}
	return id, nil
}

func (s *system) Cancel(ctx context.Context, e batch.Entry) error {
	_, err := s.run.Run(ctx, batch.Command{
		Args: s.settings.Script.Cancel, Env: []string{"FORAGE_ID=" + e.ID, "FORAGE_NAME=" + e.Name}, Account: e.Owner,
	})
	return err
}

func (s *system) Query(ctx context.Context, prefix, account string) ([]batch.Entry, error) {
	env := []string{"FORAGE_PREFIX=" + prefix, "FORAGE_USER=" + account}
	text, err := s.run.Run(ctx, batch.Command{Args: s.settings.Script.List, Env: env})
	if err != nil {
		return nil, err
	}
	return parseQueue(text)
}

func (s *system) Nodes(ctx context.Context) ([]batch.Node, error) {
	text, err := s.run.Output(ctx, s.settings.Script.Capacity...)
	if err != nil {
		return nil, err
	}
	return parseNodes(text)
}
