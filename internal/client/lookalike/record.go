package lookalike

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// partition is the name of the one partition, which has the nodes of all sites.
const partition = "forage"

// record is what Slurm calls a job: one task, or those of an array that have had no attempt.
type record struct {
	job *api.LedgerJob
	api.LedgerRow
	// isBatchStep marks the second row that sacct gives a task, for the step that runs its script.
	isBatchStep bool
}

// records returns each record that a filter chooses once, and the jobs that have an entry.
func (s *Site) records(ctx context.Context, filter api.LedgerFilter) (all []record, jobs int, err error) {
	err = s.patiently(ctx, func() error {
		seen := map[string]bool{}
		all, jobs = nil, 0
		return s.Client.Ledger(ctx, filter, func(j *api.LedgerJob) {
			jobs++
			for _, row := range j.Rows {
				if r := (record{job: j, LedgerRow: row}); len(filter.Jobs) < 2 || !seen[r.id()] {
					all = append(all, r)
					if len(filter.Jobs) >= 2 {
						seen[r.id()] = true
					}
				}
			}
		})
	})
	return all, jobs, err
}

// maxRecords bounds what a command holds, when each task of an array is to have a row of its own.
const maxRecords = 2_000_000

// oneForEachTask takes apart the records of several tasks.
func oneForEachTask(records []record) (single []record, err error) {
	for _, r := range records {
		indexes := r.Indexes
		if len(single)+indexes.Count() > maxRecords {
			return nil, fmt.Errorf("there would be over %d rows; name fewer jobs, or leave out --array", maxRecords)
		}
		for position := range indexes.Count() {
			if len(indexes) > 0 {
				r.Indexes = job.ArrayOf([]int{indexes.Index(position)})
			}
			single = append(single, r)
		}
	}
	return single, nil
}

var jobName = draft.Pattern(`^\d{1,18}(_\d{1,10})?$`)

// checkJobs refuses what is not like 57 or 57_3.
func checkJobs(names []string) error {
	if i := slices.IndexFunc(names, func(name string) bool { return !jobName().MatchString(name) }); i >= 0 {
		return fmt.Errorf("invalid job id %.40q; give a number like 57, or 57_3 for one task of an array", names[i])
	}
	return nil
}

func (r record) spec() *job.Spec { return &r.job.Spec }

func (r record) index() int { return r.Indexes.Index(0) }

// id is like 57, 57_3 or 57_[4-9%2].
func (r record) id() string {
	id := strconv.FormatInt(r.job.Number, 10)
	switch {
	case len(r.Indexes) == 0:
		return id
	case r.Indexes.Count() == 1:
		return id + "_" + r.indexes()
	}
	return id + "_[" + r.indexes() + "]"
}

func (r record) indexes() string {
	switch {
	case len(r.Indexes) == 0:
		return "N/A"
	case r.Indexes.Count() > 1 && r.spec().AtOnce > 0:
		return fmt.Sprintf("%v%%%d", r.Indexes, r.spec().AtOnce)
	}
	return r.Indexes.String()
}

// number is the SLURM_JOB_ID of the record's first task.
func (r record) number() string {
	position, _ := r.spec().Array.Position(r.index())
	return strconv.FormatInt(r.job.Number+int64(min(position, r.spec().Numbers()-1)), 10)
}

// attempt is the zero value for tasks that have had none.
func (r record) attempt() *api.Attempt { return cmp.Or(r.Attempt, &api.Attempt{}) }

// needs are those of the attempt that is shown, since an update may have changed the job's.
func (r record) needs() job.Needs {
	if r.hasStarted() {
		return r.Attempt.Asked
	}
	return r.spec().Needs
}

func (r record) hasStarted() bool { return r.State != job.Waiting && r.Attempt != nil }

// mayBeRunning reports whether the task runs or has been sent to a site. A task that has been sent can start,
// and ask to be requeued, before its home hears of the start.
func (r record) mayBeRunning() bool {
	return r.State == job.Running || r.State == job.Waiting && r.Attempt != nil && r.Attempt.Phase != job.PhaseEnded.String()
}

// node is the site at which the task runs or has run. Slurm's commands know each site as one node.
func (r record) node() string {
	if !r.hasStarted() {
		return ""
	}
	return r.Attempt.Site
}

func (r record) partition() string { return cmp.Or(r.spec().Route.Partition, partition) }

func (r record) start() time.Time {
	if !r.hasStarted() {
		return time.Time{}
	}
	return *cmp.Or(r.Attempt.StartedAt, &r.Attempt.BoundAt)
}

// end is zero unless the record has ended.
func (r record) end() time.Time {
	if !r.State.Ended() {
		return time.Time{}
	}
	return *cmp.Or(r.attempt().EndedAt, r.job.EndedAt, new(time.Now()))
}

func (r record) elapsed() time.Duration {
	if !r.hasStarted() {
		return 0
	}
	return max(cmp.Or(r.attempt().EndedAt, new(time.Now())).Sub(r.start()), 0)
}

// exitCode is like 3:0, or 0:9 after a signal.
func (r record) exitCode() string {
	const afterSignal = 128
	code := *cmp.Or(r.attempt().ExitCode, new(1))
	switch r.state() {
	case outOfMemory:
		return "0:125"
	case failed, nodeFail:
		if code > afterSignal && r.attempt().Reason != "" { // a command that only exits has no reason
			return fmt.Sprint("0:", code-afterSignal)
		}
		return fmt.Sprint(code, ":0")
	}
	return "0:0"
}

func (r record) folder() string { return path.Join(r.spec().Folder, r.spec().WorkDir) }

// file returns the whole path of one of the task's standard streams.
func (r record) file(name string) string {
	if name == "" {
		return "/dev/null"
	}
	name = strings.NewReplacer(draft.JobNumber, strconv.FormatInt(r.job.Number, 10), draft.TaskNumber, r.number()).Replace(name)
	return draft.Join(r.spec().Folder, r.spec().Fill(name, r.index()))
}

// dependency names jobs by their IDs in Forage, which sbatch takes too.
func (r record) dependency() string {
	var parts []string
	add := func(kind string, ids []job.ID) {
		for _, id := range ids {
			parts = append(parts, kind+":"+string(id)+"(unfulfilled)")
		}
	}
	if r.job.Awaiting {
		add("afterok", r.spec().After)
		add("afterany", r.spec().AfterAny)
		add("afternotok", r.spec().AfterFailure)
	}
	return orNull(strings.Join(parts, ","))
}

// resources is like cpu=4,mem=2G,node=1.
func (r record) resources() string {
	n := r.needs()
	text := fmt.Sprintf("cpu=%d,mem=%s,node=%d", n.TotalCores(), mebibytes(n.Memory*int64(n.Nodes)), n.Nodes)
	if n.GPUs > 0 {
		text += fmt.Sprint(",gres/gpu=", n.GPUs*n.Nodes)
	}
	return text
}
