// Package htcondor runs workers as HTCondor jobs.
//
// HTCondor's file transfer carries the program and the token, so the nodes need to share no folder with the peer.
// htcondor.go writes the submit description, and ads.go reads the ClassAds of jobs and slots, as JSON. Package
// lrms/internal/batch does everything else.
package htcondor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"forage/lrms"
	"forage/lrms/internal/batch"
)

// These are in a worker's spool, and in its directory on the node.
const scriptFile, programFile = "worker.sh", "forage"

// timeLimitSubcode marks the hold by which a worker is stopped at its time limit.
const timeLimitSubcode = 4770

type system struct{ run *batch.Runner }

// New returns a driver that keeps a record of each worker in dir.
func New(settings lrms.Settings, dir string) (lrms.Batch, error) {
	return batch.New(open, settings, dir)
}

// Detect returns the settings with the pool's kinds of node, and a tag if they had none.
func Detect(ctx context.Context, settings lrms.Settings) (lrms.Settings, error) {
	return batch.Detect(ctx, open, settings)
}

func open(settings lrms.Settings) (batch.System, error) {
	const useOptions = `means nothing to HTCondor; choose nodes with options = ["requirements = ..."]`
	switch {
	case settings.QOS != "":
		return nil, &lrms.SettingError{Key: "qos", Problem: useOptions}
	case settings.LendQOS != "":
		return nil, &lrms.SettingError{Key: "lend_qos", Problem: useOptions}
	case len(settings.Partitions) > 0:
		return nil, &lrms.SettingError{Key: "partitions", Problem: useOptions}
	case len(settings.LendPartitions) > 0:
		return nil, &lrms.SettingError{Key: "lend_partitions", Problem: useOptions}
	}
	if err := checkOptions("options", settings.Options); err != nil {
		return nil, err
	}
	for i, k := range settings.Kinds {
		key := fmt.Sprintf("kind.%d.", i+1)
		if k.Partition != "" || len(k.Features) > 0 {
			return nil, &lrms.SettingError{Key: key + "partition", Problem: "or features " + useOptions}
		}
		if err := checkOptions(key+"options", k.Options); err != nil {
			return nil, err
		}
	}
	return &system{run: batch.NewRunner(&settings, []string{"CONDOR_CONFIG=", "_CONDOR_", "_condor_"}, nil)}, nil
}

var assignment = batch.Pattern(`^\+?[\w.]+ *=.*[^\\]$`)

func checkOptions(key string, options []string) error {
	if slices.ContainsFunc(options, func(line string) bool { return !assignment().MatchString(line) }) {
		return &lrms.SettingError{Key: key, Problem: `must hold lines of a submit description, like "priority = -5"`}
	}
	return nil
}

func (s *system) Traits() batch.Traits {
	return batch.Traits{
		Name: "HTCondor", Runner: s.run, Sudo: []string{"condor_submit", "condor_rm"}, Harmless: "-help",
		Spools: true, Check: refuseRoot,
	}
}

func refuseRoot(_ context.Context, account string) error {
	if batch.Own(account) && os.Geteuid() == 0 {
		return errors.New("HTCondor runs no job as root; run the peer, and submit jobs, under an ordinary account")
	}
	return nil
}

func script(w *batch.Submission) string {
	return batch.Prologue + batch.SetArgs(w.Command[1:]) + fmt.Sprintf(`exec <%[1]s
rm %[1]s
chmod +x %[2]s
exec "$PWD/%[2]s" "$@"
`, batch.InputFile, programFile)
}

// description returns the submit description. The admin's lines come before those that Forage relies on, because
// the last one wins.
func description(w *batch.Submission) string {
	lines := []string{fmt.Sprint("request_cpus = ", w.Needs.Cores)}
	add := func(wanted bool, format string, value int64) {
		if wanted {
			lines = append(lines, fmt.Sprintf(format, value))
		}
	}
	add(w.Needs.Memory > 0, "request_memory = %dM", batch.Megabytes(w.Needs.Memory))
	// HTCondor's default is about 1 GB, and a task that names no disk may use 10. Half of its cores' share is safe to ask for.
	disk := cmp.Or(w.Needs.Disk, min(10<<30, w.Kind.Disk.Bytes/int64(2*w.Kind.Cores))*int64(w.Needs.Cores))
	add(disk > 0, "request_disk = %dM", batch.Megabytes(disk))
	add(w.Needs.GPUs > 0, "request_gpus = %d", int64(w.Needs.GPUs))
	if w.Needs.GPUs > 0 && w.Kind.GPUModel != "" {
		lines = append(lines, strings.ReplaceAll(fmt.Sprintf("require_gpus = DeviceName == %q", w.Kind.GPUModel), "$", "$(DOLLAR)"))
	}
	if w.Route.Account != "" {
		lines = append(lines, "accounting_group = "+w.Route.Account)
	}
	return strings.Join(append(lines, w.Options...), "\n") + fmt.Sprintf(`
universe = vanilla
initialdir = %[1]s
executable = %[1]s/%[2]s
transfer_input_files = %[3]s, %[4]s
transfer_output_files = ""
should_transfer_files = YES
when_to_transfer_output = ON_EXIT
error = %[5]s
getenv = false
notification = never
batch_name = %[6]s
+ForageWorker = "%[6]s"
+ForageOwner = "%[9]s"
# An evicted worker is not started again.
requirements = ($(requirements:true)) && MY.NumJobStarts =?= 0%[10]s
on_exit_remove = true
periodic_release = false
periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > %[7]d
periodic_hold_subcode = %[8]d
# It stays in the queue until the peer has seen its end, so that no history is needed.
leave_in_queue = JobStatus == 4 && time() - EnteredCurrentStatus < 86400
queue
`, w.Spool, scriptFile, programFile, batch.InputFile, batch.ErrorsFile, w.Name,
		batch.Seconds(w.Limit), timeLimitSubcode, w.Label(), avoiding(w.Avoid))
}

// avoiding returns the requirements that keep a worker off some nodes.
func avoiding(nodes []string) string {
	if len(nodes) == 0 {
		return ""
	}
	return fmt.Sprintf(" && !stringListIMember(TARGET.Machine, %q)", strings.Join(nodes, ","))
}

func (s *system) Submit(ctx context.Context, w *batch.Submission) (string, error) {
	if err := refuseRoot(ctx, w.Account); err != nil {
		return "", err
	}
	// HTCondor replaces the file of errors with one of the account's own. The link keeps the
	// program's path, whatever it holds, out of the description.
	if err := errors.Join(os.Remove(w.Spool.Path(batch.ErrorsFile)), os.Symlink(w.Command[0], w.Spool.Path(programFile)),
		w.Spool.Write(scriptFile, []byte(script(w)), 0o755)); err != nil {
		return "", err
	}
	reply, err := s.run.Run(ctx, batch.Command{
		Args: []string{"condor_submit", "-terse", "-"}, Input: []byte(description(w)), Account: w.Account, Bare: true,
	})
	if err != nil {
		return "", err
	}
	return parseReply(reply)
}

var replyPattern = batch.Pattern(`(?m)^(\d+\.\d+) - \d+\.\d+$`)

func parseReply(reply string) (string, error) {
	match := replyPattern().FindStringSubmatch(reply)
	if match == nil {
		return "", batch.Unreadable("condor_submit", reply)
	}
	return match[1], nil
}

var gonePattern = batch.Pattern(`Job \S+ (not found|already marked for removal)`)

func (s *system) Cancel(ctx context.Context, e batch.Entry) error {
	_, err := s.run.Run(ctx, batch.Command{Args: []string{"condor_rm", e.ID}, Account: e.Owner})
	if err != nil && gonePattern().MatchString(err.Error()) {
		return nil
	}
	return err
}
