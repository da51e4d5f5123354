package lookalike

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/job"
)

// ofJob is for a field that is empty in the row of a step, and ofStep for one that is empty in the row of a job.
func ofJob(value func(record) string) func(record) string  { return onlyIf(false, value) }
func ofStep(value func(record) string) func(record) string { return onlyIf(true, value) }

func onlyIf(isStep bool, value func(record) string) func(record) string {
	return func(r record) string {
		if r.isBatchStep != isStep {
			return ""
		}
		return value(r)
	}
}

func (r record) stepSuffix() string {
	if r.isBatchStep {
		return ".batch"
	}
	return ""
}

func (r record) cores() string { return strconv.Itoa(r.needs().TotalCores()) }

func (r record) cpuTime() time.Duration {
	return time.Duration(r.attempt().CPUSeconds * float64(time.Second))
}

// coreTime is what the task has had of all its cores, used or not.
func (r record) coreTime() time.Duration {
	return r.elapsed().Truncate(time.Second) * time.Duration(r.needs().TotalCores())
}

func (r record) peakMemory() string {
	if r.attempt().PeakMemory == 0 {
		return ""
	}
	return fmt.Sprint(r.attempt().PeakMemory>>10, "K")
}

func seconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }

var accountingFields = []field[record]{
	{"JobID", -12, func(r record) string { return r.id() + r.stepSuffix() }},
	{"JobIDRaw", -12, func(r record) string { return r.number() + r.stepSuffix() }},
	{"JobName", 10, func(r record) string { return cmp.Or(strings.TrimPrefix(r.stepSuffix(), "."), r.job.Name) }},
	{"Account", 10, func(r record) string { return r.spec().Route.Account }},
	{"AllocCPUS", 10, record.cores},
	{"AllocNodes", 10, func(r record) string { return strconv.Itoa(r.needs().Nodes) }},
	{"AllocTRES", 10, record.resources},
	{"Cluster", 10, func(record) string { return partition }},
	{"Comment", 14, ofJob(func(r record) string { return r.spec().Comment })},
	{"CPUTime", 10, func(r record) string { return longTime(r.coreTime()) }},
	{"CPUTimeRAW", 10, func(r record) string { return seconds(r.coreTime()) }},
	{"Elapsed", 10, func(r record) string { return longTime(r.elapsed()) }},
	{"ElapsedRaw", 10, func(r record) string { return seconds(r.elapsed()) }},
	{"End", 19, func(r record) string { return date(r.end(), "Unknown") }},
	{"ExitCode", 8, record.exitCode},
	{"MaxRSS", 10, ofStep(record.peakMemory)},
	{"NCPUS", 10, record.cores},
	{"NNodes", 8, func(r record) string { return strconv.Itoa(r.needs().Nodes) }},
	{"NodeList", 15, func(r record) string { return cmp.Or(r.node(), "None assigned") }},
	{"NTasks", 8, ofStep(func(record) string { return "1" })},
	{"Partition", 10, ofJob(record.partition)},
	{"QOS", 10, ofJob(func(r record) string { return cmp.Or(r.spec().Route.QOS, "normal") })},
	{"Reason", 22, ofJob(record.lastHoldup)},
	{"ReqCPUS", 8, record.cores},
	{"ReqMem", 10, ofJob(func(r record) string { return mebibytes(r.needs().Memory * int64(r.needs().Nodes)) })},
	{"ReqNodes", 8, func(r record) string { return strconv.Itoa(r.needs().Nodes) }},
	{"ReqTRES", 10, ofJob(record.resources)},
	{"Start", 19, func(r record) string { return date(r.start(), "Unknown") }},
	{"State", 10, func(r record) string { return r.state().long }},
	{"Submit", 19, func(r record) string { return date(r.job.SubmittedAt, "Unknown") }},
	{"Timelimit", 10, ofJob(func(r record) string { return longTime(r.needs().Time) })},
	{"TimelimitRaw", 10, ofJob(func(r record) string { return strconv.Itoa(int(r.needs().Time.Minutes())) })},
	{"TotalCPU", 10, func(r record) string { return longTime(r.cpuTime()) }},
	{"User", 9, ofJob(func(r record) string { return r.job.Owner })},
	{"UID", 6, ofJob(func(r record) string { return userNumber(r.job.Owner) })},
	{"WorkDir", 20, ofJob(record.folder)},
}

// lastHoldup is the reason that sacct gives, which is never that of a failure.
func (r record) lastHoldup() string {
	if r.State == job.Waiting {
		return r.reason()
	}
	return "None"
}

// period is the time of which sacct reports.
type period struct{ from, to time.Time }

// parsePeriod reads --starttime and --endtime. Without a start, the period begins today, unless jobs are named.
func parsePeriod(start, end string, namesJobs bool) (p period, err error) {
	now := time.Now()
	if p.from, err = parseDate(cmp.Or(start, "today"), now); start == "" && namesJobs {
		p.from = always
	}
	if err == nil && end != "" {
		p.to, err = parseDate(end, now)
	}
	return p, err
}

func (s *Site) sacct(ctx context.Context, o *options, args []string) error {
	chosen := newSelection(o, selectionLetters{jobs: "j", states: "s", partitions: "r", nodes: "N"})
	table := newTable(o)
	names := o.list("format fields", "o")
	start, end := o.StringP("starttime", "S", "", ""), o.StringP("endtime", "E", "", "")
	noSteps, isBrief := o.BoolP("allocations", "X", false, ""), o.BoolP("brief", "b", false, "")
	ofAll, eachTask := o.BoolP("allusers", "a", false, ""), o.Bool("array", false, "")
	o.accept("allclusters:L duplicates:D local federation noconvert")
	// Slurm ignores operands here, and Snakemake passes the words of a pipe as some.
	if _, err := o.parse(args); err != nil {
		return err
	}
	if len(*names) == 0 && *isBrief {
		*names = []string{"JobID", "State", "ExitCode"}
	} else if len(*names) == 0 {
		*names = strings.Split(cmp.Or(os.Getenv("SACCT_FORMAT"), "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"), ",")
	}
	fields, err := chooseFields(*names, accountingFields)
	if err != nil {
		return err
	}
	during, err := parsePeriod(*start, *end, len(*chosen.jobs) > 0)
	if err != nil {
		return err
	}
	for i, name := range *chosen.jobs {
		(*chosen.jobs)[i], _, _ = strings.Cut(name, ".") // a step is shown with its job
	}
	*chosen.onlyMine = *chosen.onlyMine || !*ofAll && len(*chosen.users)+len(*chosen.jobs) == 0
	records, _, err := chosen.find(ctx, s, during.from)
	if err == nil && *eachTask {
		records, err = oneForEachTask(records)
	}
	if err != nil {
		return err
	}
	return printTable(s.Stdout, table, fields, accountingRows(records, during, !*noSteps))
}

func accountingRows(records []record, during period, withSteps bool) (rows []record) {
	slices.SortStableFunc(records, func(a, b record) int {
		return cmp.Or(cmp.Compare(a.job.Number, b.job.Number), cmp.Compare(a.index(), b.index()))
	})
	for _, r := range records {
		if !during.to.IsZero() && r.job.SubmittedAt.Truncate(time.Second).After(during.to) {
			continue
		}
		rows = append(rows, r)
		r.isBatchStep = true
		if withSteps && r.hasStarted() {
			rows = append(rows, r)
		}
	}
	return rows
}
