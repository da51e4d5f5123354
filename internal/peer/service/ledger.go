package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/describe"
	"forage/internal/peer/store"
	"forage/job"
)

// maxLedgerTerms bounds each list of a filter.
const maxLedgerTerms = 50_000

// ledgerPlace is where a page begins. Entry counts through the jobs that the filter names, or else is a job's number.
type ledgerPlace struct {
	entry int64
	task  int
}

// ledgerReader fills one page of the ledger.
type ledgerReader struct {
	*Jobs
	caller Caller
	filter api.LedgerFilter
	from   ledgerPlace
	page   api.LedgerPage
	// work counts the jobs and attempts that have been read, and ends the page.
	work int
}

// Ledger returns a page of the tasks of many jobs. It leaves out, without a word, the jobs that the caller may not see.
func (js *Jobs) Ledger(ctx context.Context, c Caller, filter api.LedgerFilter, after string) (api.LedgerPage, error) {
	r := &ledgerReader{Jobs: js, caller: c, filter: filter, page: api.LedgerPage{Jobs: []api.LedgerJob{}}}
	if _, err := fmt.Sscanf(after, "%d:%d", &r.from.entry, &r.from.task); after != "" && (err != nil || r.from.entry < 0) {
		return r.page, Refuse(api.CodeBadRequest, "after must be the next of an earlier page, and not %.40q", after)
	} else if max(len(filter.Jobs), len(filter.Owners), len(filter.Names)) > maxLedgerTerms {
		return r.page, Refuse(api.CodeTooLarge, "at most %d jobs, owners or names can be asked for at once", maxLedgerTerms)
	}
	read := r.readAll
	if len(filter.Jobs) > 0 {
		read = r.readNamed
	}
	err := read(ctx)
	return r.page, err
}

func (r *ledgerReader) readAll(ctx context.Context) error {
	filter := store.LedgerFilter{
		Owners: r.filter.Owners, Names: r.filter.Names, EndedSince: r.filter.EndedSince, From: r.from.entry, Limit: maxPage + 1,
	}
	if !r.caller.admin {
		filter.Owners = []string{r.caller.user}
	}
	jobs, err := r.store.Ledger(ctx, filter)
	for i := 0; i < len(jobs) && err == nil && r.hasRoomFor(jobs[i].Seq); i++ {
		err = r.add(ctx, jobs[i].Seq, &jobs[i], nil)
	}
	return err
}

func (r *ledgerReader) readNamed(ctx context.Context) error {
	for i := r.from.entry; i < int64(len(r.filter.Jobs)) && r.hasRoomFor(i); i++ {
		name, index, namesTask := strings.Cut(r.filter.Jobs[i], "_")
		j, only, err := r.find.lookUp(ctx, r.caller.nameHere(name))
		if task, notIndex := strconv.Atoi(index); namesTask && (notIndex != nil || only != nil) || errors.Is(err, store.ErrNoJob) {
			continue
		} else if namesTask {
			only = &task
		}
		found := store.BriefJob{Job: j}
		if err == nil {
			found.Spec, err = r.store.Brief(ctx, &j)
		}
		if err == nil && !j.IsWorkflow {
			err = r.add(ctx, i, &found, only)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hasRoomFor ends the page before an entry if it is full.
func (r *ledgerReader) hasRoomFor(entry int64) bool {
	if r.page.Next == "" && r.work >= maxPage {
		r.page.Next = fmt.Sprintf("%d:0", entry)
	}
	r.work++
	return r.page.Next == ""
}

func (r *ledgerReader) chooses(j *store.BriefJob) bool {
	c, among := r.caller, func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	return (c.admin || j.Owner == c.user) && (!c.foreign() || j.Job.Job == c.task.job || j.Spec.Parent == c.task.job) &&
		among(r.filter.Owners, j.Owner) && among(r.filter.Names, j.Name)
}

// add adds a job with its chosen tasks, or with only one of them.
func (r *ledgerReader) add(ctx context.Context, entry int64, j *store.BriefJob, only *int) error {
	if _, hasTask := j.Spec.Array.Position(*cmp.Or(only, new(j.Spec.Array.Index(0)))); !hasTask || !r.chooses(j) {
		return nil
	}
	first := 0
	if entry == r.from.entry {
		first = r.from.task
	}
	attempts, err := r.attemptsOf(ctx, &j.Job, first, only)
	if err != nil {
		return err
	}
	r.work += len(attempts)
	if len(attempts) >= maxPage && only == nil && !r.filter.EndedSince.IsZero() {
		r.page.Next = fmt.Sprintf("%d:%d", entry, attempts[len(attempts)-1].ID.Task+1)
	}
	listed := api.LedgerJob{Job: r.describeJob(&j.Job), Spec: describe.LedgerSpec(&j.Spec), Rows: []api.LedgerRow{}}
	listed.Number = j.Seq
	if r.caller.task != nil {
		listed.Number = j.Spec.NumberSeen(j.Job.Job, j.Seq)
	}
	if first == 0 {
		listed.Rows = append(listed.Rows, freshRows(j, attempts, only)...)
	}
	listed.Rows = slices.DeleteFunc(append(listed.Rows, describe.LedgerRows(attempts, &j.Spec, r.federation)...),
		func(row api.LedgerRow) bool { return row.State.Ended() && !r.hasEndedLately(j, &row) })
	if j.Bound == 0 && !j.State.Ended() && len(j.Spec.Awaits()) > 0 {
		listed.Awaiting, err = r.engine.Awaiting(ctx, j.Job.Job)
	}
	r.page.Jobs = append(r.page.Jobs, listed)
	return err
}

func (r *ledgerReader) attemptsOf(ctx context.Context, j *store.Job, first int, only *int) ([]store.Attempt, error) {
	switch {
	case j.Bound == 0:
		return nil, nil
	case only != nil:
		return r.store.Attempts(ctx, j, *only, *only, 1)
	case r.filter.EndedSince.IsZero():
		return r.store.Unsettled(ctx, j)
	}
	return r.store.Attempts(ctx, j, first, math.MaxInt, maxPage)
}

func (r *ledgerReader) hasEndedLately(j *store.BriefJob, row *api.LedgerRow) bool {
	end := j.EndedAt
	if row.Attempt != nil && row.Attempt.EndedAt != nil && j.Tasks > 1 {
		end = *row.Attempt.EndedAt
	} else if end.IsZero() { // the time at which it was cancelled is not kept
		end = time.Now()
	}
	return !r.filter.EndedSince.IsZero() && !end.Before(r.filter.EndedSince)
}

// freshRows has the tasks that have had no attempt. The attempts were read after the job, and so may be of some of those.
func freshRows(j *store.BriefJob, attempts []store.Attempt, only *int) (rows []api.LedgerRow) {
	array, chosen := j.Spec.Array, job.Between(0, j.Tasks)
	if only != nil {
		position, _ := array.Position(*only)
		chosen = job.Between(position, position+1)
	}
	var bound job.Positions
	for i := range attempts {
		position, _ := array.Position(attempts[i].ID.Task)
		bound = append(bound, job.Span{From: position, To: position + 1})
	}
	add := func(positions job.Positions, state job.State) {
		row := api.LedgerRow{State: state}
		positions = positions.Among(chosen).Minus(bound.Plus(nil))
		for _, span := range positions {
			row.Indexes = append(row.Indexes, array.Part(array.Index(span.From), array.Index(span.To-1))...)
		}
		if len(positions) > 0 {
			rows = append(rows, row)
		}
	}
	fresh := j.FreshTasks(j.Tasks)
	if j.State.Ended() {
		add(fresh.Waiting, j.State)
	} else {
		add(fresh.Waiting, job.Waiting)
	}
	add(fresh.Cancelled, job.Cancelled)
	return rows
}
