package lookalike

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
	"forage/internal/hostlist"
	"forage/job"
)

func (s *Site) scontrol(ctx context.Context, o *options, args []string) error {
	isOneLine := o.BoolP("oneliner", "o", false, "")
	o.list("clusters", "M")
	o.accept("all:a details:d hide local federation quiet:Q verbose:v")
	words, err := o.parse(args)
	if err != nil {
		return err
	}
	words = append(words, "")
	rest := words[min(1, len(words)-1) : len(words)-1]
	switch verb := strings.ToLower(words[0]); verb {
	case "show":
		return s.show(ctx, rest, *isOneLine)
	case "hold", "uhold":
		return s.steer(ctx, rest, s.Client.Hold)
	case "release":
		return s.steer(ctx, rest, s.Client.Release)
	case "requeue":
		return s.requeue(ctx, rest)
	case "update":
		return s.update(ctx, rest)
	case "ping":
		peer, err := s.Client.Peer(ctx)
		if err == nil {
			fmt.Fprintf(s.Stdout, "Slurmctld(primary) at %s is UP\n", peer.Name)
		}
		return err
	case "version":
		_, err := fmt.Fprintln(s.Stdout, "slurm", slurmVersion)
		return err
	default:
		return fmt.Errorf("%.40q cannot be done here; there are show, hold, release, requeue, update and ping", verb)
	}
}

func (s *Site) show(ctx context.Context, words []string, isOneLine bool) (err error) {
	words = append(words, "", "")
	what, name, _ := strings.Cut(words[0], "=")
	name = cmp.Or(name, words[1])
	var entries []entry
	switch strings.TrimSuffix(strings.ToLower(what), "s") {
	case "hostname":
		return s.printHosts(cmp.Or(name, os.Getenv("SLURM_JOB_NODELIST")), func(hosts []string) string {
			return strings.Join(hosts, "\n")
		})
	case "hostlist", "hostlistsorted":
		return s.printHosts(name, hostlist.Compress)
	case "config":
		_, err := fmt.Fprint(s.Stdout, configuration())
		return err
	case "job", "jobid":
		if entries, err = s.jobEntries(ctx, name); err == nil && len(entries) == 0 {
			fmt.Fprintln(s.Stdout, "No jobs in the system")
		}
	case "partition":
		entries, err = s.partitionEntries(ctx, name)
	case "node":
		entries, err = s.nodeEntries(ctx, name)
	default:
		return fmt.Errorf("%.40q cannot be shown here; there are job, node, partition, config, hostnames and hostlist", what)
	}
	if err != nil {
		return err
	}
	return printEntries(s.Stdout, entries, isOneLine)
}

func (s *Site) printHosts(list string, join func([]string) string) error {
	if list == "" {
		return errors.New("host list is empty; give one like c[01-04]")
	}
	hosts, err := hostlist.Expand(list)
	if err == nil {
		_, err = fmt.Fprintln(s.Stdout, join(hosts))
	}
	return err
}

// named returns the records of some jobs or tasks, all of which must exist.
func (s *Site) named(ctx context.Context, lists []string) ([]record, error) {
	names, err := expandJobs(lists)
	if err != nil {
		return nil, err
	} else if len(names) == 0 {
		return nil, errors.New("no job is named; give its number")
	}
	records, jobs, err := s.records(ctx, api.LedgerFilter{Jobs: names, EndedSince: always})
	if err == nil && jobs < len(names) {
		err = errNoSuchJob
	}
	return records, err
}

// steer is for the changes that Forage makes only to a whole job.
func (s *Site) steer(ctx context.Context, lists []string, change func(context.Context, job.ID) (api.Job, error)) error {
	names, err := expandJobs(lists)
	if err == nil && len(names) == 0 {
		err = errors.New("no job is named; give its number")
	}
	for i := 0; i < len(names) && err == nil; i++ {
		_, err = ask(ctx, s, func(ctx context.Context) (api.Job, error) { return change(ctx, job.ID(names[i])) })
	}
	return err
}

// requeue stops the tasks that run, and has them run again once their files are home. It retries those that have failed.
func (s *Site) requeue(ctx context.Context, lists []string) error {
	ctx = context.WithoutCancel(ctx) // a task that requeues itself gets SIGTERM, perhaps before the answer
	records, err := s.named(ctx, lists)
	for i := 0; i < len(records) && err == nil; i++ {
		switch r := records[i]; {
		case r.mayBeRunning():
			_, err = s.Client.Requeue(ctx, r.job.ID, r.index())
		case r.State == job.Failed || r.State == job.Cancelled:
			_, err = s.Client.Repair(ctx, r.job.ID, &api.Repair{Tasks: r.Indexes.String()})
		case r.State == job.Succeeded:
			err = fmt.Errorf("job %s has succeeded, and Forage keeps that result; submit it again", r.id())
		}
	}
	return err
}

func (s *Site) update(ctx context.Context, settings []string) error {
	var names []string
	var amendment job.Amendment
	for i, setting := range settings {
		key, value, hasValue := strings.Cut(setting, "=")
		key = strings.ToLower(key)
		switch {
		case !hasValue && i == 0 && draft.OneOf(key, "job jobid"):
		case !hasValue && i == 1:
			names = append(names, setting)
		case draft.OneOf(key, "job jobid"):
			names = append(names, value)
		default:
			if err := amend(&amendment, key, value); err != nil {
				return fmt.Errorf("%.80s: %w", setting, err)
			}
		}
	}
	return s.steer(ctx, names, func(ctx context.Context, id job.ID) (api.Job, error) {
		if j, err := s.Client.Job(ctx, id); err != nil {
			return j, err
		} else if j.Tasks.Waiting == 0 && amendment.Name == nil {
			return j, fmt.Errorf("job %s has no task that waits, and one that has started keeps what it was given", id)
		}
		changed, err := s.Client.Update(ctx, id, &amendment)
		return changed.Job, err
	})
}

func amend(a *job.Amendment, key, value string) (err error) {
	switch key {
	case "timelimit":
		if a.Time, err = script.SlurmTime(value); err == nil && a.Time == 0 {
			err = errors.New("every job has a time limit here; give one")
		}
	case "minmemorynode":
		a.Memory, err = draft.Size(value, draft.MiB)
	case "jobname", "name":
		a.Name = &value
	case "priority", "nice":
		var number int
		if number, err = strconv.Atoi(value); key == "nice" {
			number = -number
		}
		a.Priority = &number
	case "arraytaskthrottle":
		var count int
		count, err = draft.Count(value, 0)
		a.AtOnce = &count
	case "starttime":
		var begin time.Time
		begin, err = draft.Begin(value, time.Now())
		a.BeginAt = new(begin.UnixMilli())
	default:
		err = errors.New("it cannot be changed here; there are TimeLimit, MinMemoryNode, JobName, Priority, Nice, " +
			"ArrayTaskThrottle and StartTime")
	}
	return err
}
