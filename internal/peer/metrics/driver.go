package metrics

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"forage/lrms"
)

var commandNames = [...]string{"capacity", "submit", "list", "cancel"}

// Driver wraps a batch driver, and counts and times its calls.
type Driver struct {
	lrms.Cluster
	Counts *Counts
	silent atomic.Pointer[error]
}

// Silent returns the error of the last query for capacity, or nil if the batch system answered. The peer repeats
// that query all the time, so the answer is always recent.
func (d *Driver) Silent() error {
	if err := d.silent.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *Driver) count(ctx context.Context, name string, began time.Time, err *error) {
	d.Counts.Command(name, time.Since(began), *err != nil && !errors.Is(ctx.Err(), context.Canceled))
}

// Capacity implements lrms.Driver.
func (d *Driver) Capacity(ctx context.Context) (kinds []lrms.Kind, err error) {
	defer d.count(ctx, "capacity", time.Now(), &err)
	if kinds, err = d.Cluster.Capacity(ctx); ctx.Err() == nil {
		d.silent.Store(new(err))
	}
	return kinds, err
}

// Submit implements lrms.Driver.
func (d *Driver) Submit(ctx context.Context, request lrms.Request) (err error) {
	defer d.count(ctx, "submit", time.Now(), &err)
	return d.Cluster.Submit(ctx, request)
}

// List implements lrms.Driver.
func (d *Driver) List(ctx context.Context) (workers []lrms.Worker, err error) {
	defer d.count(ctx, "list", time.Now(), &err)
	return d.Cluster.List(ctx)
}

// Cancel implements lrms.Driver.
func (d *Driver) Cancel(ctx context.Context, tag string) (err error) {
	defer d.count(ctx, "cancel", time.Now(), &err)
	return d.Cluster.Cancel(ctx, tag)
}
