package lookalike

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

func (s *Site) scancel(ctx context.Context, o *options, args []string) error {
	chosen := newSelection(o, selectionLetters{names: "n", states: "t", partitions: "p", nodes: "w"})
	alsoNames := o.list("jobname", "")
	signal, toScript, toAll := o.StringP("signal", "s", "", ""), o.BoolP("batch", "b", false, ""), o.BoolP("full", "f", false, "")
	o.accept("quiet:Q verbose:v ctld hurry:H")
	operands, err := o.parse(args)
	if err == nil {
		*chosen.jobs, err = expandJobs(operands)
	}
	*chosen.names = append(*chosen.names, *alsoNames...)
	switch c := chosen; {
	case err != nil:
		return err
	case len(*c.jobs)+len(*c.users)+len(*c.names)+len(*c.states)+len(*c.nodes) == 0 && !*c.onlyMine:
		// A job that has no partition or account would match any, so those alone must not cancel it.
		return errors.New("no job identification provided; name jobs, or choose by --me, --user, --name or --state")
	case len(*c.jobs)+len(*c.users) == 0:
		*c.onlyMine = true // an admin sees everyone's jobs
	}
	records, _, err := chosen.find(ctx, s, time.Time{})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(records, chosen.cannotTell); i >= 0 {
		return fmt.Errorf("nothing was cancelled: this site keeps no partition or account for job %s, so it may or may not be meant; "+
			"choose jobs by ID, name or state", records[i].id())
	}
	switch {
	case *signal == "" || draft.OneOf(strings.ToUpper(*signal), "9 KILL SIGKILL") && !*toScript && !*toAll:
		return s.cancel(ctx, records)
	case *toAll:
		return s.signal(ctx, records, *signal, job.AllProcesses)
	case *toScript:
		return s.signal(ctx, records, *signal, job.CommandOnly)
	}
	return s.signal(ctx, records, *signal, job.StepsOnly)
}

var jobList = draft.Pattern(`\d+_\[[^\]]*\]|[^,\s]+`)

// expandJobs reads lists like "57,58_3,59_[1-3]", and returns one name for each job or task.
func expandJobs(lists []string) (names []string, err error) {
	const most = 50_000
	for _, name := range jobList().FindAllString(strings.Join(lists, " "), -1) {
		whole, indexes, hasList := strings.Cut(strings.TrimSuffix(name, "]"), "_[")
		if !hasList {
			names = append(names, strings.TrimSuffix(name, "_*"))
			continue
		}
		array, _, err := draft.Indexes(indexes)
		if err != nil {
			return nil, err
		} else if len(names)+array.Count() > most {
			return nil, fmt.Errorf("over %d tasks are named; name the whole job, or use `forage cancel --task`", most)
		}
		for position := range array.Count() {
			names = append(names, fmt.Sprint(whole, "_", array.Index(position)))
		}
	}
	return names, checkJobs(names)
}

// cancel takes the newest job first, so that none starts because a job that it awaits is cancelled.
func (s *Site) cancel(ctx context.Context, records []record) (err error) {
	slices.SortStableFunc(records, func(a, b record) int {
		return cmp.Or(cmp.Compare(b.job.Number, a.job.Number), cmp.Compare(a.index(), b.index()))
	})
	for len(records) > 0 {
		j, tasks, count := records[0].job, job.Array{}, 0
		for ; len(records) > 0 && records[0].job.ID == j.ID; records = records[1:] {
			tasks, count = append(tasks, records[0].Indexes...), count+records[0].Indexes.Count()
		}
		if count >= j.Tasks.Waiting+j.Tasks.Running {
			tasks = nil
		}
		err = cmp.Or(err, s.cancelTasks(ctx, j.ID, tasks))
	}
	return err
}

// cancelTasks takes ranges in any order, and none for the whole job.
func (s *Site) cancelTasks(ctx context.Context, id job.ID, tasks job.Array) error {
	const atOnce = 500
	slices.SortFunc(tasks, func(a, b job.Range) int { return cmp.Compare(a.First, b.First) })
	for more := true; more; more = len(tasks) > 0 {
		some := tasks[:min(len(tasks), atOnce)]
		tasks = tasks[len(some):]
		_, err := ask(ctx, s, func(ctx context.Context) (api.Job, error) {
			return s.Client.CancelTasks(ctx, id, api.Cancellation{Tasks: some})
		})
		if err != nil && !hasCode(err, api.CodeCannotChange) { // they may have ended meanwhile
			return err
		}
	}
	return nil
}

func (s *Site) signal(ctx context.Context, records []record, signal string, to job.Recipients) (err error) {
	records = slices.DeleteFunc(records, func(r record) bool { return r.State != job.Running })
	if len(records) == 0 {
		return fmt.Errorf("%w: no such job is running", errNoSuchJob)
	}
	for _, r := range records {
		_, failure := s.Client.SignalSome(ctx, r.job.ID, r.index(), signal, to)
		err = cmp.Or(err, failure)
	}
	return err
}
