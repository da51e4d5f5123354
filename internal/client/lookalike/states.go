package lookalike

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/job"
)

// state is one of Slurm's, by its two names.
type state struct{ long, short string }

// Only these states are shown, since programs take any that they do not know for an end, or even for a success.
var (
	pending     = state{"PENDING", "PD"}
	running     = state{"RUNNING", "R"}
	completed   = state{"COMPLETED", "CD"}
	failed      = state{"FAILED", "F"}
	cancelled   = state{"CANCELLED", "CA"}
	timeout     = state{"TIMEOUT", "TO"}
	outOfMemory = state{"OUT_OF_MEMORY", "OOM"}
	nodeFail    = state{"NODE_FAIL", "NF"}

	shownStates = []state{pending, running, completed, failed, cancelled, timeout, outOfMemory, nodeFail}
)

// otherStates can be asked for, and no job is ever in one.
const otherStates = "SUSPENDED S PREEMPTED PR BOOT_FAIL BF DEADLINE DL COMPLETING CG CONFIGURING CF RESIZING RS " +
	"RESV_DEL_HOLD RD REQUEUED RQ REQUEUE_FED RF REQUEUE_HOLD RH REVOKED RV SIGNALING SI SPECIAL_EXIT SE STAGE_OUT SO STOPPED ST"

func parseStates(names []string) (states []state, err error) {
	for _, name := range names {
		name = strings.ToUpper(name)
		switch i := slices.IndexFunc(shownStates, func(s state) bool { return s.long == name || s.short == name }); {
		case name == "ALL":
			states = append(states, shownStates...)
		case i >= 0:
			states = append(states, shownStates[i])
		case !slices.Contains(strings.Fields(otherStates), name):
			return nil, fmt.Errorf("invalid job state %.40q; give some like PENDING, RUNNING or ALL", name)
		}
	}
	return states, nil
}

func (s state) hasEnded() bool { return s != pending && s != running }

func (r record) state() state {
	a := r.attempt()
	switch {
	case r.State != job.Failed:
		return map[job.State]state{
			job.Waiting: pending, job.Running: running, job.Succeeded: completed, job.Cancelled: cancelled,
		}[r.State]
	case a.Passed == job.MemoryLimit:
		return outOfMemory
	case a.Passed == job.TimeLimit:
		return timeout
	case a.Cause != job.CauseJob && a.Cause != "":
		return nodeFail
	}
	return failed
}

// queueState is for squeue, whose readers do not all know the state of a job that is out of memory.
func (r record) queueState() state {
	if r.state() == outOfMemory {
		return failed
	}
	return r.state()
}

// reason is one word, since programs split a row at its blanks.
func (r record) reason() string {
	spec := r.spec()
	switch state := r.state(); {
	case state != pending:
		return cmp.Or(map[string]string{
			failed.long: "NonZeroExitCode", timeout.long: "TimeLimit", outOfMemory.long: "OutOfMemory", nodeFail.long: "NodeDown",
		}[state.long], "None")
	case r.job.Held:
		return "JobHeldUser"
	case r.job.Awaiting:
		return "Dependency"
	case time.UnixMilli(spec.BeginAt).After(time.Now()):
		return "BeginTime"
	case spec.AtOnce > 0 && r.job.Tasks.Running >= spec.AtOnce:
		return "JobArrayTaskLimit"
	}
	return "Resources"
}
