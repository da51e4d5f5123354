package lookalike

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// minJobAge is how long squeue and scontrol list a job after its end, unless it is named.
const minJobAge = 300 * time.Second

var errNoSuchJob = errors.New("Invalid job id specified") //nolint:staticcheck // Programs look for these words of Slurm's.

// always is a time before the end of every job.
var always = time.UnixMilli(1)

var queueColumns = []column[record]{
	{"i", "JobArrayID", "JOBID", record.id},
	{"A", "JobID", "JOBID", record.number},
	{"F", "ArrayJobID", "ARRAY_JOB_ID", func(r record) string { return strconv.FormatInt(r.job.Number, 10) }},
	{"K", "ArrayTaskID", "ARRAY_TASK_ID", record.indexes},
	{"t", "StateCompact", "ST", func(r record) string { return r.queueState().short }},
	{"T", "State", "STATE", func(r record) string { return r.queueState().long }},
	{"j", "Name", "NAME", func(r record) string { return r.job.Name }},
	{"u", "UserName", "USER", func(r record) string { return r.job.Owner }},
	{"U", "UserID", "UID", func(r record) string { return userNumber(r.job.Owner) }},
	{"P", "Partition", "PARTITION", record.partition},
	{"a", "Account", "ACCOUNT", func(r record) string { return orNull(r.spec().Route.Account) }},
	{"q", "QOS", "QOS", func(r record) string { return cmp.Or(r.spec().Route.QOS, "normal") }},
	{"k", "Comment", "COMMENT", func(r record) string { return orNull(r.spec().Comment) }},
	{"M", "TimeUsed", "TIME", func(r record) string { return shortTime(r.elapsed()) }},
	{"l", "TimeLimit", "TIME_LIMIT", func(r record) string { return shortTime(r.needs().Time) }},
	{"L", "TimeLeft", "TIME_LEFT", func(r record) string { return shortTime(max(r.needs().Time-r.elapsed(), 0)) }},
	{"V", "SubmitTime", "SUBMIT_TIME", func(r record) string { return date(r.job.SubmittedAt, "N/A") }},
	{"S", "StartTime", "START_TIME", func(r record) string { return date(r.start(), "N/A") }},
	{"e", "EndTime", "END_TIME", func(r record) string { return date(r.expectedEnd(), "N/A") }},
	{"D", "NumNodes", "NODES", func(r record) string { return strconv.Itoa(r.needs().Nodes) }},
	{"C", "NumCPUs", "CPUS", func(r record) string { return strconv.Itoa(r.needs().TotalCores()) }},
	{"c", "MinCpus", "MIN_CPUS", func(r record) string { return strconv.Itoa(r.needs().Cores) }},
	{"", "NumTasks", "TASKS", func(r record) string { return strconv.Itoa(max(r.spec().NTasks, 1)) }},
	{"m", "MinMemory", "MIN_MEMORY", func(r record) string { return mebibytes(r.needs().Memory) }},
	{"b", "tres-per-node", "TRES_PER_NODE", record.gpus},
	{"", "tres-alloc", "TRES_ALLOC", record.resources},
	{"N", "NodeList", "NODELIST", record.node},
	{"B", "BatchHost", "EXEC_HOST", func(r record) string { return cmp.Or(r.node(), "n/a") }},
	{"r", "Reason", "REASON", record.reason},
	{"R", "ReasonList", "NODELIST(REASON)", record.nodeOrReason},
	{"E", "Dependency", "DEPENDENCY", record.dependency},
	{"Q", "PriorityLong", "PRIORITY", func(r record) string { return strconv.Itoa(r.spec().Priority) }},
	{"Z", "WorkDir", "WORK_DIR", record.folder},
	{"o", "Command", "COMMAND", func(r record) string { return r.spec().Command[0] }},
	{"", "StdOut", "STDOUT", func(r record) string { return r.file(r.spec().Stdout) }},
	{"", "StdErr", "STDERR", func(r record) string { return r.file(r.spec().Stderr) }},
	{"", "exit_code", "EXIT_CODE", record.waitStatus},
}

func (r record) expectedEnd() time.Time {
	if r.state() == running {
		return r.start().Add(r.needs().Time)
	}
	return r.end()
}

func (r record) gpus() string {
	if r.needs().GPUs == 0 {
		return "N/A"
	}
	return fmt.Sprint(strings.TrimSuffix("gres/gpu:"+r.spec().GPUType, ":"), ":", r.needs().GPUs)
}

func (r record) nodeOrReason() string {
	if r.reason() == "None" && r.node() != "" {
		return r.node()
	}
	return "(" + r.reason() + ")"
}

// waitStatus packs the exit code and the signal as wait(2) does.
func (r record) waitStatus() string {
	var code, signal int
	_, _ = fmt.Sscanf(r.exitCode(), "%d:%d", &code, &signal) // exitCode has this form
	return strconv.Itoa(code<<8 | signal)
}

func (s *Site) squeue(ctx context.Context, o *options, args []string) error {
	chosen := newSelection(o, selectionLetters{jobs: "j", names: "n", states: "t", partitions: "p", nodes: "w"})
	format, namedFormat := o.StringP("format", "o", "", ""), o.StringP("Format", "O", "", "")
	noHeading, isLong := o.BoolP("noheader", "h", false, ""), o.BoolP("long", "l", false, "")
	eachTask, order := o.BoolP("array", "r", false, ""), o.list("sort", "S")
	o.accept("all:a hide local federation only-job-state noconvert")
	if err := o.parseAlone(args); err != nil {
		return err
	}
	usual := cmp.Or(os.Getenv("SQUEUE_FORMAT"), "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R")
	if *isLong {
		usual = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	}
	form, err := chooseLayout(*namedFormat, *format, usual, queueColumns)
	if err != nil {
		return err
	}
	records, err := s.queue(ctx, chosen)
	if err == nil && *eachTask {
		records, err = oneForEachTask(records)
	}
	if err == nil {
		err = sortRows(records, *order, queueColumns)
	}
	if err != nil {
		return err
	}
	if *isLong && !*noHeading {
		fmt.Fprintln(s.Stdout, time.Now().Format(time.ANSIC))
	}
	return form.print(s.Stdout, records, !*noHeading)
}

// queue returns the chosen records, with those that wait first.
func (s *Site) queue(ctx context.Context, chosen *selection) ([]record, error) {
	var since time.Time
	if states, _ := parseStates(*chosen.states); slices.ContainsFunc(states, state.hasEnded) { // find reports a wrong state
		since = time.Now().Add(-minJobAge)
		if len(*chosen.jobs) > 0 {
			since = always
		}
	}
	records, jobs, err := chosen.find(ctx, s, since)
	if err == nil && jobs == 0 && len(*chosen.jobs) == 1 && len(*chosen.users)+len(*chosen.names) == 0 {
		return nil, errNoSuchJob
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(b.State, a.State) })
	return records, err
}
