package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"forage/api"
	"forage/internal/client/userfiles"
	"forage/internal/clock"
	"forage/job"
)

// order is a job that one user submits, and what the user does with it.
type order struct {
	// origin is the user's own site. It is the job's home too, unless another site keeps the job.
	home, origin int
	// reserves has the user ask for a reservation first.
	reserves bool
	spec     job.Spec
	// files sends an input that the task copies to its output.
	files bool
	// mount gives the task a writable mount, in which it copies one file and removes another.
	mount bool
	// cancelWithin, if set, is how long the user waits for a start before cancelling. Such a job
	// would sleep far beyond the run.
	cancelWithin time.Duration
}

// jobRecord is what a home has told a user about a job.
type jobRecord struct {
	id job.ID
	// home and origin are as in an order.
	home, origin int
	// storedAt names each site that lists the job as its own.
	storedAt    []string
	reservation job.ID
	isGang      bool
	tasks       int
	noRerun     bool
	cancelled   bool
	// seen holds the job when it was first seen to have ended, and again after the last fault.
	seen    []api.Details
	fetched bool
	mounted bool
	damage  string
}

func (r *run) spec(name string, sleep time.Duration, exitCode int) job.Spec {
	spec := job.Spec{
		Name: name, Env: []string{"LEDGER=" + r.ledger.path()},
		Command: []string{"sh", "-c", taskScript, "task", strconv.FormatFloat(sleep.Seconds(), 'f', -1, 64), strconv.Itoa(exitCode)},
	}
	spec.Cores = 1
	return spec
}

func (r *run) drawOrder(random *rand.Rand, index int) *order {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	o := &order{home: random.IntN(r.Sites)}
	sleep, exitCode := time.Duration(random.IntN(150))*time.Millisecond, 0
	var array job.Array
	switch draw := random.IntN(100); {
	case draw < 4:
		sleep, o.cancelWithin = time.Hour, time.Duration(1+random.IntN(3000))*time.Millisecond
	case draw < 8:
		exitCode = 3
	case draw < 12:
		sleep *= 15 // long enough to span a fault
	case draw < 15:
		array, _ = job.ParseArray("1-4")
	case draw < 25:
		o.files = true
	case draw < 35:
		o.mount = r.showsMounts
	case draw < 50:
		sleep = 0
	}
	o.spec = r.spec("job"+strconv.Itoa(index), sleep, exitCode)
	o.spec.Array, o.spec.NoRerun = array, oneIn(5)
	if oneIn(10) {
		o.spec.Cores = 2
	}
	// Homes with room of their own would otherwise forward little.
	if oneIn(2) {
		for i, site := range r.net.Sites {
			if i != o.home {
				o.spec.Sites = append(o.spec.Sites, site.Name)
			}
		}
	}
	o.origin = o.home
	r.addPlan(o, index)
	return o
}

// whenUp repeats a call for as long as its peer is away.
func whenUp[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for {
		result, err := call()
		if !errors.Is(err, api.ErrUnreachable) {
			return result, err
		}
		if !clock.Sleep(ctx, 100*time.Millisecond) {
			return result, ctx.Err()
		}
	}
}

// follow submits a job, waits for its end, and returns its final state. If the job never ends it returns no state,
// and the audit reports that.
func (r *run) follow(ctx context.Context, o *order) job.State {
	client := r.net.Sites[o.origin].Client
	if o.reserves {
		r.reserve(ctx, o)
	}
	id, err := r.submit(ctx, o)
	if err != nil {
		if ctx.Err() == nil {
			r.abort(fmt.Errorf("%s refused a job: %w", r.net.Sites[o.home].Name, err))
		}
		return ""
	}
	a := r.accepted(id, o)
	if o.cancelWithin > 0 {
		await(ctx, o.cancelWithin, func() bool {
			return slices.ContainsFunc(r.ledger.running(), func(e entry) bool { return e.attempt.Job == id })
		})
		r.cancel(ctx, a)
	}
	if _, err := client.Wait(ctx, id); err != nil {
		return ""
	}
	state := r.look(ctx, a)
	if o.files && state == job.Succeeded {
		r.compareOutput(ctx, a, o)
	}
	if o.mount && state == job.Succeeded {
		r.compareMount(a, o)
	}
	return state
}

func (r *run) filesDir() string { return filepath.Join(r.Dir, "files") }

func content(o *order) []byte { return bytes.Repeat([]byte(o.spec.Name+"\n"), 4000) }

func (r *run) submit(ctx context.Context, o *order) (job.ID, error) {
	var inputs userfiles.Inputs
	if o.files {
		path := filepath.Join(r.filesDir(), o.spec.Name+".in")
		defer os.Remove(path)
		o.spec.Outputs = []string{"out"}
		if err := errors.Join(os.WriteFile(path, content(o), 0o644), inputs.AddAs(ctx, &o.spec, path, "in")); err != nil {
			return "", err
		}
	}
	submission := &api.Submission{}
	if o.origin != o.home {
		submission.ID, submission.Home = job.NewID(), r.net.Sites[o.home].Name
	}
	if o.mount {
		if err := r.fillMount(o); err != nil {
			return "", err
		}
		// A peer may store a job and die before it answers. With an ID, the next try makes no second job for the same mount.
		submission.ID = job.NewID()
	}
	receipt, err := whenUp(ctx, func() (api.Receipt, error) {
		submission.Spec = o.spec
		return inputs.Submit(ctx, r.net.Sites[o.origin].Client, submission)
	})
	if refusal, refused := errors.AsType[*api.Error](err); refused && refusal.Code == api.CodeDuplicateJob {
		return submission.ID, nil
	} else if refused && o.spec.Reservation != "" { // the reservation has ended while its home was away
		o.spec.Reservation = ""
		return r.submit(ctx, o)
	}
	return receipt.ID, err
}

// accepted starts the record of a job that a home has accepted.
func (r *run) accepted(id job.ID, o *order) *jobRecord {
	a := &jobRecord{
		id: id, home: o.home, origin: o.origin, tasks: o.spec.Array.Count(), noRerun: o.spec.NoRerun,
		reservation: o.spec.Reservation, isGang: o.spec.Together,
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = append(r.records, a)
	return a
}

func (r *run) cancel(ctx context.Context, a *jobRecord) {
	answer, _ := whenUp(ctx, func() (api.Job, error) { return r.net.Sites[a.origin].Client.Cancel(ctx, a.id) })
	a.cancelled = answer.State == job.Cancelled
}

// look notes what the home says of a job now.
func (r *run) look(ctx context.Context, a *jobRecord) job.State {
	details, err := whenUp(ctx, func() (api.Details, error) { return r.net.Sites[a.origin].Client.Details(ctx, a.id, 0) })
	if err == nil {
		details.Events, details.Spec = nil, job.Spec{}
		a.seen = append(a.seen, details)
	}
	return details.State
}

func (r *run) compareOutput(ctx context.Context, a *jobRecord, o *order) {
	dir := filepath.Join(r.filesDir(), o.spec.Name)
	var err error
	// A fault may break a download in any way, so only an error that lasts counts as damage.
	await(ctx, patience/2, func() bool {
		_, err = userfiles.Fetch(ctx, r.net.Sites[a.origin].Client, a.id, dir)
		return err == nil
	})
	output, readErr := os.ReadFile(filepath.Join(dir, "out"))
	if err = errors.Join(err, readErr); err != nil {
		a.damage = "its output cannot be fetched: " + err.Error()
	} else if !bytes.Equal(output, content(o)) {
		a.damage = "its output differs from its input"
	} else {
		a.fetched = true
		_ = os.RemoveAll(dir)
	}
}
