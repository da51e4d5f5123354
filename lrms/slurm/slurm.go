// Package slurm runs workers as Slurm jobs. It needs neither accounting nor a folder that the nodes share.
//
// It submits with sbatch (submit.go), reads the workers' states from squeue (queue.go), and the nodes from sinfo
// (nodes.go) and scontrol (rules.go). A worker's token travels inside the job script, and its last errors come back
// in the job's comment. Package lrms/internal/batch does everything else.
package slurm

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync/atomic"

	"forage/lrms"
	"forage/lrms/internal/batch"
)

type system struct {
	run      *batch.Runner
	settings lrms.Settings
	// clusters is the option that names the clusters to use, if the admin has given one.
	clusters []string
	// reservation is the one that the admin's options put workers in, if any.
	reservation string
	rules       atomic.Pointer[rules]
	lastNodes   atomic.Pointer[[]batch.Node]
}

// New returns a driver that keeps a record of each worker in dir.
func New(settings lrms.Settings, dir string) (lrms.Batch, error) {
	return batch.New(open, settings, dir)
}

// Detect returns the settings with the cluster's kinds of node, and a tag if they had none.
func Detect(ctx context.Context, settings lrms.Settings) (lrms.Settings, error) {
	return batch.Detect(ctx, open, settings)
}

func open(settings lrms.Settings) (batch.System, error) {
	s := &system{settings: settings, run: batch.NewRunner(&settings,
		[]string{"SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_CLUSTERS="},
		[]string{"SLURM_", "SBATCH_", "SQUEUE_", "SINFO_", "SCANCEL_", "SCONTROL_"})}
	option := regexp.MustCompile(`(?:^| )(?:-M ?|--clusters?[= ])(\S+)`)
	if match := option.FindStringSubmatch(strings.Join(settings.Options, " ")); match != nil {
		s.clusters = []string{"--clusters=" + match[1]}
	}
	option = regexp.MustCompile(`(?:^| )--reservation[= ](\S+)`)
	if match := option.FindStringSubmatch(strings.Join(settings.Options, " ")); match != nil {
		s.reservation = match[1]
	}
	return s, nil
}

func (s *system) Traits() batch.Traits {
	return batch.Traits{
		Name: "Slurm", Runner: s.run, Sudo: []string{"sbatch", "scancel"}, Harmless: "--version",
		MultiNode: true, Check: s.checkVisible,
	}
}

// checkVisible fails if Slurm hides other accounts' jobs from the peer. Their workers would then seem to vanish.
func (s *system) checkVisible(ctx context.Context, account string) error {
	if batch.Own(account) || batch.Self() == "root" {
		return nil
	}
	config, err := s.run.Output(ctx, "scontrol", "show", "config")
	if err != nil || !regexp.MustCompile(`(?m)^PrivateData *=.*\bjobs\b`).MatchString(config) {
		return err
	}
	level, _ := s.run.Output(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "user", batch.Self(), "format=AdminLevel")
	if strings.Contains(level, "Operator") || strings.Contains(level, "Administrator") {
		return nil
	}
	return errors.New("PrivateData=jobs hides other accounts' workers from the peer; " +
		"an admin can show them with: sacctmgr modify user " +
		batch.Self() + " set AdminLevel=Operator")
}

func jobID(number, cluster string) string { return strings.TrimSuffix(number+";"+cluster, ";") }

var gonePattern = batch.Pattern(`Invalid job id|already completing or completed`)

// Cancel names the cluster only if one was asked for, because that needs the accounting database.
func (s *system) Cancel(ctx context.Context, e batch.Entry) error {
	number, cluster, _ := strings.Cut(e.ID, ";")
	args := []string{"scancel"}
	if cluster != "" && (s.clusters != nil || s.run.Getenv("SLURM_CLUSTERS") != "") {
		args = append(args, "--clusters="+cluster)
	}
	_, err := s.run.Run(ctx, batch.Command{Args: append(args, number), Account: e.Owner})
	if err != nil && gonePattern().MatchString(err.Error()) {
		return nil
	}
	return err
}
