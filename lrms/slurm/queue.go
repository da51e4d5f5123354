package slurm

import (
	"context"
	"fmt"
	"strings"

	"forage/lrms"
	"forage/lrms/internal/batch"
)

// outputMark begins a comment that holds a worker's errors.
const outputMark = "forage: "

// Slurm escapes nothing, so the comment, which can hold anything, comes last.
const queueFormat = "Name:|,JobID:|,UserName:|,State:|,exit_code:|,NumCPUs:|,TimeUsed:|,tres-alloc:|,Reason:|,Comment:"

func (s *system) Query(ctx context.Context, prefix, account string) ([]batch.Entry, error) {
	args := []string{"squeue", "--noheader", "--all", "--states=all", "--Format=" + queueFormat}
	if account != "" { // only for one account does the controller send less than its whole queue
		args = append(args, "--user="+account)
	}
	text, err := s.run.Output(ctx, append(args, s.clusters...)...)
	if err != nil {
		return nil, err
	}
	return parseQueue(text, prefix)
}

func parseQueue(text, prefix string) ([]batch.Entry, error) {
	var entries []batch.Entry
	cluster := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if name, ok := strings.CutPrefix(line, "CLUSTER: "); ok {
			cluster = name
		}
		f := strings.SplitN(line, "|", 10)
		// Anyone can name a job so that its line looks wrong. That must not fail the query.
		if len(f) < 10 || !strings.HasPrefix(f[0], prefix) || batch.Count(f[1]) == 0 {
			continue
		}
		e := batch.Entry{Name: f[0], Owner: f[2]}
		e.Worker, e.Parked = interpret(f[3], waitStatus(f[4]), f[8])
		e.Ran = parseLimit(f[6])
		if e.Ran > 0 || e.State == lrms.Running {
			e.Cores, e.GPUs = batch.Count(f[5]), countGPUs(f[7])
		}
		e.ID = jobID(f[1], cluster)
		if output, ok := strings.CutPrefix(f[9], outputMark); ok && e.State == lrms.Ended {
			e.Output = batch.Tail(output)
		}
		entries = append(entries, e)
	}
	if first, _, _ := strings.Cut(strings.TrimSpace(text), "\n"); first != "" && cluster == "" && !strings.Contains(text, "|") {
		return nil, batch.Unreadable("squeue", first)
	}
	return entries, nil
}

// waitStatus reads an exit code, which is a wait status up to Slurm 22.05, and STATUS:SIGNAL from 23.02 on.
func waitStatus(text string) int {
	if status, signal, found := strings.Cut(text, ":"); found {
		return min(batch.Count(status), 0xff)<<8 | min(batch.Count(signal), 0x7f)
	}
	return batch.Count(text)
}

// countGPUs reads a list like "cpu=4,gres/gpu=2". Slurm lists GPUs only if it accounts for them.
func countGPUs(allocated string) int {
	_, count, _ := strings.Cut(allocated, "gres/gpu=")
	count, _, _ = strings.Cut(count, ",")
	return batch.Count(count)
}

// interpret turns a job's state, wait status and reason into a worker's. Parked is as in batch.Entry.
func interpret(state string, status int, reason string) (w lrms.Worker, parked bool) {
	ended := func(cause lrms.Cause, text string) lrms.Worker {
		return lrms.Worker{State: lrms.Ended, Cause: cause, Reason: text}
	}
	switch state {
	case "PENDING":
		if stuck(reason) {
			w = ended(lrms.Failed, "Slurm will not start the worker: "+reason)
			w.Refusal = reachOf(reason)
			return w, true
		}
		if strings.HasSuffix(strings.ReplaceAll(reason, "_", " "), "requeued held") {
			return ended(lrms.Failed, "the worker's node could not start it: "+reason), true
		}
		if reason == "None" {
			reason = ""
		}
		return lrms.Worker{State: lrms.Queued, Reason: reason}, false
	case "CONFIGURING", "POWER_UP_NODE":
		return lrms.Worker{State: lrms.Queued, Starting: true, Reason: "its nodes are starting"}, false
	case "REQUEUED", "REQUEUE_FED", "EXPEDITING":
		return ended(lrms.Evicted, "Slurm stopped the worker and put it back in the queue"), true
	case "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT":
		return ended(lrms.Failed, fmt.Sprintf("Slurm holds the worker in state %s: %s", state, reason)), true
	case "RUNNING", "COMPLETING", "RESIZING", "SIGNALING", "STAGE_OUT":
		return lrms.Worker{State: lrms.Running}, false
	case "SUSPENDED", "STOPPED":
		return lrms.Worker{State: lrms.Running, Reason: "Slurm has suspended the worker"}, false
	case "COMPLETED", "FAILED":
		if state == "COMPLETED" && status == 0 {
			return ended(lrms.Exited, "the worker exited"), false
		}
		return ended(lrms.Failed, failure(status, reason)), false
	case "OUT_OF_MEMORY":
		return ended(lrms.Failed, "Slurm killed the worker for using too much memory"), false
	case "BOOT_FAIL", "LAUNCH_FAILED", "RECONFIG_FAIL":
		return ended(lrms.Failed, "Slurm could not start the worker: "+state), false
	case "TIMEOUT", "DEADLINE":
		return ended(lrms.Evicted, "Slurm ended the worker at its time limit"), false
	case "PREEMPTED":
		return ended(lrms.Evicted, "Slurm preempted the worker"), false
	case "NODE_FAIL":
		return ended(lrms.Evicted, "the worker's node failed"), false
	case "CANCELLED":
		return ended(lrms.Evicted, "the worker was cancelled in Slurm"), false
	case "REVOKED":
		return lrms.Worker{State: lrms.Queued, Reason: "another of Slurm's clusters has taken the worker"}, false
	}
	return lrms.Worker{State: lrms.Queued, Reason: "Slurm reports the unknown state " + state}, false
}

// stuck reports whether a pending job's reason means that it waits until someone steps in. PartitionNodeLimit and
// PartitionConfig do not count, because Slurm also gives them while nodes are drained.
func stuck(reason string) bool {
	switch reason {
	case "JobHeldAdmin", "JobHeldUser", "PartitionTimeLimit", "BadConstraints", "InvalidAccount", "InvalidQOS",
		"AccountNotAllowed", "QOSNotAllowed", "DependencyNeverSatisfied", "MaxMemPerLimit", "ReservationInvalid":
		return true
	}
	// For a partition's AllowQos, AllowAccounts and AllowGroups, squeue prints a sentence.
	return strings.Contains(reason, "PerJob") || strings.HasSuffix(reason, "PerNode") || strings.HasPrefix(reason, "QOSMin") ||
		strings.Contains(strings.ReplaceAll(reason, "_", " "), "permitted to use this partition")
}

// failure describes how a worker failed, from its wait status.
func failure(status int, reason string) string {
	const signalBits, lastSignal = 0x7f, 64
	switch signal := status & signalBits; {
	case signal == 0 && status != 0:
		return batch.ExitReason(status >> 8)
	case status != 0 && status <= lastSignal:
		return fmt.Sprintf("the worker was killed by signal %d", signal)
	}
	return fmt.Sprintf("Slurm could not run the worker (%s, code %d); see the log of slurmd", reason, status)
}
