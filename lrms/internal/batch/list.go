package batch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"forage/lrms"
)

const (
	// lateSubmit is how long a submit that failed may still turn up in the queue.
	lateSubmit = 10 * time.Minute
	// lateFiles is how long a shared file system may hide what a worker wrote last.
	lateFiles = time.Minute
	// idLasts is how long a job's ID is trusted after it was last seen. A batch system that has lost its state may
	// give the ID to another job.
	idLasts = 10 * time.Minute
	// cancelAgain is how long a cancelled job may linger before it is cancelled again.
	cancelAgain = time.Minute
)

// List implements lrms.Driver.
func (d *Driver) List(ctx context.Context) ([]lrms.Worker, error) {
	workers, _, err := d.survey(ctx)
	return workers, err
}

// survey queries the batch system once, and cancels the jobs that should not be in its queue. It returns the
// workers, and the errors of those cancellations by tag. The next survey tries a failed one again.
func (d *Driver) survey(ctx context.Context) ([]lrms.Worker, map[string]error, error) {
	began := time.Now()
	account, hasAny := d.soleAccount()
	if !hasAny {
		return nil, nil, nil
	}
	entries, err := d.system.Query(ctx, d.prefix, account)
	if err != nil {
		return nil, nil, fmt.Errorf("ask %s for the workers: %w", d.traits.Name, err)
	}
	workers, unwanted := d.reconcile(entries, began)
	refused := map[string]error{}
	for _, e := range unwanted {
		refused[e.Tag] = d.cancel(ctx, e.Tag, e)
	}
	return workers, refused, nil
}

// soleAccount returns the account that has all of the site's batch jobs, or "" if there are several. It reports false if the
// site is known to have none, so that an idle site costs the batch system no query.
func (d *Driver) soleAccount() (account string, hasAny bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.hasListed {
		account = Self()
	}
	for _, r := range d.records {
		if account != "" && r.Account != account {
			return "", true
		}
		account = r.Account
	}
	return account, account != ""
}

// reconcile brings the records up to date with the result of a query that began at the given time. It returns the
// workers to report, and the batch jobs that were cancelled and are still in the queue.
func (d *Driver) reconcile(entries []Entry, began time.Time) (workers []lrms.Worker, unwanted []Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	found := d.match(entries)
	d.hasListed = true
	for _, tag := range slices.Sorted(maps.Keys(d.records)) {
		r := d.records[tag]
		e, listed := found[tag]
		if listed {
			r.last, r.seenAt, r.missingSince, r.finished = e.Worker, time.Now(), time.Time{}, !e.inQueue()
			if r.ID != e.ID {
				r.ID = e.ID
				_ = d.store(tag, r) // without its ID, the job is found by its name
			}
		}
		// Only a query that began after the submit had returned can show that a job is absent.
		current := !r.submitting && r.submittedAt.Before(began)
		switch {
		case r.Cancelled && listed && e.inQueue():
			if time.Since(r.cancelSentAt) > cancelAgain {
				unwanted = append(unwanted, e)
			}
		case r.Cancelled:
			if current && (r.ID != "" || time.Since(r.submittedAt) > lateSubmit) {
				d.forget(tag)
			}
		case listed:
			workers = append(workers, d.withOutput(e.Worker))
		case !current:
			workers = append(workers, lrms.Worker{Tag: tag, State: lrms.Queued, ID: r.ID})
		default:
			if w, known := d.absent(tag, r); known {
				workers = append(workers, d.withOutput(w))
			}
		}
	}
	return workers, unwanted
}

func (e *Entry) inQueue() bool { return e.State != lrms.Ended || e.Parked }

// match picks this site's batch jobs, by tag.
func (d *Driver) match(entries []Entry) map[string]Entry {
	found := map[string]Entry{}
	for _, e := range entries {
		tag, ours := strings.CutPrefix(e.Name, d.prefix)
		if !ours || !validTag(tag) {
			continue
		}
		if d.records[tag] == nil && e.Owner == Self() && e.State != lrms.Ended {
			d.records[tag] = &record{Account: e.Owner} // a job without a record, as after a restore from a backup, is adopted
		}
		r := d.records[tag]
		if r == nil || e.Owner != r.Account {
			continue
		}
		if _, twice := found[tag]; !twice || e.ID == r.ID {
			e.Tag, e.Reason = tag, Tail(e.Reason)
			found[tag] = e
		}
	}
	return found
}

// absent works out what became of a worker that a query did not list. It reports false if the submit seems to have
// failed.
func (d *Driver) absent(tag string, r *record) (w lrms.Worker, known bool) {
	if r.missingSince.IsZero() {
		r.missingSince = time.Now()
	}
	if d.traits.ExitRecord {
		w, known = d.spool(tag).exit()
	}
	switch {
	case known:
	case r.last.State == lrms.Ended:
		w = r.last
	case r.ID == "":
		if time.Since(r.submittedAt) > lateSubmit {
			d.forget(tag)
		}
		return w, false
	case d.traits.ExitRecord && time.Since(r.missingSince) < lateFiles && remote(d.settings.Spool):
		state := cmp.Or(r.last.State, lrms.Queued)
		return lrms.Worker{Tag: tag, ID: r.ID, State: state, Reason: "it has left the queue, and its exit record is awaited"}, true
	default:
		w = lrms.Worker{
			Cause: lrms.Evicted, Reason: d.traits.Name + " no longer lists the worker: it was removed, or its end was not kept",
		}
		if _, unread := d.spool(tag).Read(InputFile); unread && d.traits.ExitRecord {
			w.Reason = d.traits.Name + " no longer lists the worker, which never began: " +
				"it was removed or could not be started, or its node lacks " + d.settings.Spool
		}
	}
	w.Tag, w.ID, w.State, r.finished = tag, r.ID, lrms.Ended, known || r.finished
	return w, true
}

func (d *Driver) withOutput(w lrms.Worker) lrms.Worker {
	if w.State == lrms.Ended && d.traits.Spools {
		w.Output, _ = d.spool(w.Tag).Read(ErrorsFile)
	}
	return w
}
