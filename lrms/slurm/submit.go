package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/internal/hostlist"
	"forage/lrms"
	"forage/lrms/internal/batch"
)

// tellEndTime tells the worker its real time limit, which Slurm or a site's filter may have lowered. Before 23.02 only the
// controller knows it.
const tellEndTime = `export FORAGE_END_TIME="${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s \
	timeout 10 squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e 2>/dev/null)}"
`

// tellGPUsOfType is for a job that gets more GPUs than it has asked for, as it does with a whole node. They may be of several
// types, and only a step shows which are of the wanted one.
func tellGPUsOfType(s *batch.Submission) string {
	if s.Needs.GPUs == 0 || s.Kind.GPUModel == "" || s.Needs.Nodes > 1 {
		return ""
	}
	return fmt.Sprintf(`if [ "$(echo "${SLURM_JOB_GPUS:-}" | tr , ' ' | wc -w)" -gt %d ]; then
	export FORAGE_GPUS_OF_TYPE="$(timeout 60 srun --ntasks=1 --gres=%s printenv SLURM_STEP_GPUS </dev/null)"
fi
`, s.Needs.GPUs, batch.Quote(gres(s)))
}

func gres(s *batch.Submission) string {
	return strings.Replace(fmt.Sprintf("gpu:%s:%d", s.Kind.GPUModel, s.Needs.GPUs), "::", ":", 1)
}

// script returns the job script. It puts the end of a failed worker's errors in the job's comment, where the next
// status query finds it. The token in the script is safe, since Slurm shows a script only to its owner and to
// admins.
func script(s *batch.Submission) string {
	owner := ""
	if s.Owner != "" {
		owner = " (for " + s.Label() + ")"
	}
	return batch.Prologue + tellEndTime + tellGPUsOfType(s) + batch.SetArgs(s.Command) +
		`errors=$(mktemp) && exec 2>"$errors" 5<"$errors" && rm "$errors"
` + batch.OpenInput(s.Input) + batch.Supervise + fmt.Sprintf(`if [ $status != 0 ] && [ -z "$signalled" ]; then
	timeout 10 scontrol update JobId="$SLURM_JOB_ID" Comment="%s$(tail -c %d <&5 | tr -c '[:print:]' ' ')%s"
fi
exit $status
`, outputMark, batch.TailBytes, owner)
}

func (s *system) Submit(ctx context.Context, w *batch.Submission) (string, error) {
	reply, err := s.sbatch(ctx, w)
	if err != nil {
		return "", err
	}
	return parseReply(reply)
}

// Try implements batch.Trier. Nodes that are down or drained do not count against a route.
func (s *system) Try(ctx context.Context, w *batch.Submission) error {
	_, err := s.sbatch(ctx, w, "--test-only")
	if err != nil && unavailablePattern().MatchString(err.Error()) {
		return nil
	}
	return err
}

var (
	refusalPattern = batch.Pattern(`Batch job submission failed: |allocation failure: `)
	// After these errors the job may have been queued, or the same request may succeed later.
	doubtPattern = batch.Pattern(`(?i)timed out|unable to contact|zero bytes|temporarily|` +
		`communicat|connect|protocol|standby|I/O error`)
	routePattern       = batch.Pattern(`(?i)invalid ?(account|qos|partition)|permission denied|not ?allowed|permitted[ _]to[ _]use`)
	unavailablePattern = batch.Pattern(`node configuration is not available|not available \(down|nodes are busy`)
)

// reachOf tells from sbatch's error, or from a pending job's reason, what Slurm has refused.
func reachOf(text string) lrms.Refusal {
	switch {
	case strings.Contains(text, "SubmitJob"):
		return lrms.RefusedForNow
	case routePattern().MatchString(text):
		return lrms.RefusedRoute
	}
	return lrms.RefusedRequest
}

func (s *system) sbatch(ctx context.Context, w *batch.Submission, more ...string) (string, error) {
	reply, err := s.run.Run(ctx, batch.Command{
		Args: append(s.arguments(w), more...), Input: []byte(script(w)), Account: w.Account, Bare: true,
	})
	if err != nil && refusalPattern().MatchString(err.Error()) && !doubtPattern().MatchString(err.Error()) {
		err = &lrms.RefusalError{Cause: err, Refusal: reachOf(err.Error())}
	} else if err != nil && (doubtPattern().MatchString(err.Error()) || errors.Is(err, context.DeadlineExceeded)) {
		err = fmt.Errorf("%w: %w", lrms.ErrUnanswered, err)
	}
	return reply, err
}

func (s *system) arguments(w *batch.Submission) []string {
	needs, route, features := w.Needs, w.Route, w.Kind.Features
	args := []string{"sbatch", "--chdir=/tmp", "--output=/dev/null"}
	add := func(wanted bool, option, value string) {
		if wanted {
			args = append(args, option+"="+value)
		}
	}
	if w.Kind.Hosts != "" { // the nodes are chosen by name, so Slurm needs only the features that it may have to switch on
		features = slices.DeleteFunc(slices.Clone(features), func(feature string) bool {
			return !strings.Contains(strings.ReplaceAll(w.Require, "'", `"`), `"`+feature+`"`)
		})
	}
	add(route.Partition != "", "--partition", route.Partition)
	add(route.Account != "", "--account", route.Account)
	add(route.QOS != "", "--qos", route.QOS)
	add(w.Reservation != "", "--reservation", w.Reservation)
	add(w.Owner != "", "--comment", "for "+w.Label())
	add(len(features) > 0, "--constraint", strings.Join(features, "&"))
	add(needs.Memory > 0 && s.countsMemory(route.Partition), "--mem", fmt.Sprintf("%dM", batch.Megabytes(needs.Memory)))
	add(needs.Disk > 0, "--tmp", fmt.Sprintf("%dM", batch.Megabytes(needs.Disk)))
	add(needs.GPUs > 0, "--gres", gres(w))
	// On several nodes each core is a slot, so that srun and mpirun start one rank on each.
	add(needs.Nodes > 1, "--ntasks-per-node", fmt.Sprint(needs.Cores))
	add(needs.Nodes == 1, "--ntasks", "1")
	add(needs.Nodes == 1, "--cpus-per-task", fmt.Sprint(needs.Cores))
	// The last option wins, so the admin's cannot undo those that follow. The command's environment is almost
	// empty, so --export=ALL reveals nothing. NONE would run the account's login shell, and strip the environment of
	// what srun starts.
	args = append(append(args, w.Options...), "--parsable", "--no-requeue", "--export=ALL", "--job-name="+w.Name,
		fmt.Sprintf("--nodes=%d", needs.Nodes), "--time="+minutes(w.Limit))
	add(w.LeastLimit > 0 && w.LeastLimit < w.Limit, "--time-min", minutes(w.LeastLimit))
	add(len(w.Avoid) > 0, "--exclude", strings.Join(append(excludedBy(w.Options), hostlist.Compress(w.Avoid)), ","))
	return args
}

func minutes(d time.Duration) string { return fmt.Sprint(int64((d + time.Minute - 1) / time.Minute)) }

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
