// Package slurm runs workers as Slurm jobs. It needs neither accounting nor a folder that the nodes share.
//
// It submits with sbatch (slurm.go), reads the workers' states from squeue (queue.go), and the nodes from sinfo
// (nodes.go). A worker's token travels inside the job script, and its last errors come back in the job's comment.
// Package lrms/internal/batch does everything else.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"forage/lrms"
	"forage/lrms/internal/batch"
)

type system struct {
	run      *batch.Runner
	settings lrms.Settings
	// clusters is the option that names the clusters to use, if the admin has given one.
	clusters  []string
	lastNodes atomic.Pointer[[]batch.Node]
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

// script returns the job script. It puts the end of a failed worker's errors in the job's comment, where the next
// status query finds it. The token in the script is safe, since Slurm shows a script only to its owner and to
// admins.
func script(s *batch.Submission) string {
	owner := ""
	if s.Owner != "" {
		owner = " (for " + s.Label() + ")"
	}
	return batch.Prologue + batch.SetArgs(s.Command) + `errors=$(mktemp) && exec 2>"$errors" 5<"$errors" && rm "$errors"
` + batch.OpenInput(s.Input) + batch.Supervise + fmt.Sprintf(`if [ $status != 0 ] && [ -z "$signalled" ]; then
	timeout 10 scontrol update JobId="$SLURM_JOB_ID" Comment="%s$(tail -c %d <&5 | tr -c '[:print:]' ' ')%s"
fi
exit $status
`, outputMark, batch.TailBytes, owner)
}

func (s *system) Submit(ctx context.Context, w *batch.Submission) (string, error) {
	needs := w.Needs
	args := []string{"sbatch", "--chdir=/tmp", "--output=/dev/null"}
	add := func(wanted bool, option, value string) {
		if wanted {
			args = append(args, option+"="+value)
		}
	}
	add(w.Kind.Partition != "", "--partition", w.Kind.Partition)
	add(s.settings.Account != "", "--account", s.settings.Account)
	add(w.Owner != "", "--comment", "for "+w.Label())
	add(s.settings.QOS != "", "--qos", s.settings.QOS)
	add(len(w.Kind.Features) > 0, "--constraint", strings.Join(w.Kind.Features, "&"))
	add(needs.Memory > 0 && s.countsMemory(ctx, w.Kind.Partition), "--mem", fmt.Sprintf("%dM", batch.Megabytes(needs.Memory)))
	add(needs.Disk > 0, "--tmp", fmt.Sprintf("%dM", batch.Megabytes(needs.Disk)))
	add(needs.GPUs > 0, "--gres", strings.Replace(fmt.Sprintf("gpu:%s:%d", w.Kind.GPUModel, needs.GPUs), "::", ":", 1))
	// On several nodes each core is a slot, so that srun and mpirun start one rank on each.
	add(needs.Nodes > 1, "--ntasks-per-node", fmt.Sprint(needs.Cores))
	add(needs.Nodes == 1, "--ntasks", "1")
	add(needs.Nodes == 1, "--cpus-per-task", fmt.Sprint(needs.Cores))
	// The last option wins, so the admin's cannot undo those that follow. The command's environment is almost
	// empty, so --export=ALL reveals nothing. NONE would run the account's login shell, and strip the environment of
	// what srun starts.
	args = append(append(args, w.Options...), "--parsable", "--no-requeue", "--export=ALL", "--job-name="+w.Name,
		fmt.Sprintf("--nodes=%d", needs.Nodes), fmt.Sprintf("--time=%d", (w.Limit+time.Minute-1)/time.Minute))
	add(len(w.Avoid) > 0, "--exclude", strings.Join(append(excludedBy(w.Options), w.Avoid...), ","))
	reply, err := s.run.Run(ctx, batch.Command{Args: args, Input: []byte(script(w)), Account: w.Account, Bare: true})
	if err != nil {
		return "", err
	}
	return parseReply(reply)
}

// excludedBy returns the admin's own list of nodes to exclude, which a later --exclude would replace.
func excludedBy(options []string) (nodes []string) {
	for i, option := range options {
		switch {
		case (option == "--exclude" || option == "-x") && i+1 < len(options):
			nodes = []string{options[i+1]}
		case strings.HasPrefix(option, "--exclude="):
			nodes = []string{strings.TrimPrefix(option, "--exclude=")}
		case strings.HasPrefix(option, "-x"):
			nodes = []string{strings.TrimPrefix(option, "-x")}
		}
	}
	return nodes
}

var replyPattern = batch.Pattern(`(?m)^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\w[\w.-]*))?$`)

// parseReply returns "ID" or, where there are several clusters, "ID;CLUSTER". A site's plugins may print more.
func parseReply(reply string) (string, error) {
	match := replyPattern().FindStringSubmatch(reply)
	if match == nil {
		return "", batch.Unreadable("sbatch", reply)
	}
	return jobID(match[1], match[2]), nil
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
