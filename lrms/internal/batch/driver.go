package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"forage/lrms"
)

// Driver makes a System an lrms.Cluster.
type Driver struct {
	system   System
	traits   Traits
	settings lrms.Settings // as it was opened with; the layout has the present kinds and routes
	dir      string
	prefix   string // begins the name of each of this site's batch jobs

	mu        sync.Mutex // guards records, and is never locked while a command runs
	records   map[string]*record
	hasListed bool // the queue has been read once, so that jobs without a record have been adopted

	layoutMu sync.Mutex // orders the changes of layout
	layout   atomic.Pointer[layout]
}

// New returns a driver that keeps a record of each worker in dir, which it makes.
func New(open Open, settings lrms.Settings, dir string) (lrms.Batch, error) {
	system, err := open(settings)
	if err != nil {
		return nil, err
	}
	traits := system.Traits()
	d := &Driver{system: system, traits: traits, prefix: "forage-" + settings.Tag + "-"}
	if err := d.Use(settings); err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o711)
	}
	if err != nil {
		return nil, fmt.Errorf("make the driver's folder: %w", err)
	}
	settings.Spool = filepath.Clean(cmp.Or(settings.Spool, filepath.Join(dir, "spool")))
	if traits.Spools && !plainPath().MatchString(settings.Spool) {
		return nil, &lrms.SettingError{
			Key: "spool", Problem: fmt.Sprintf("must be a path of letters, digits and . _ - + @ /, which %q is not", settings.Spool),
		}
	}
	d.settings, d.dir = settings, dir
	if d.records, err = loadRecords(dir); err != nil {
		return nil, err
	}
	return d, nil
}

var (
	tagPattern = Pattern(`^[A-Za-z0-9][A-Za-z0-9-]{0,63}$`)
	// plainPath leaves out what batch systems expand or split at.
	plainPath = Pattern(`^[\pL\pN._+@/-]+$`)
)

func validTag(tag string) bool { return tagPattern().MatchString(tag) }

// Submit implements lrms.Driver. A tag is submitted once, even if that seemed to fail.
func (d *Driver) Submit(ctx context.Context, request lrms.Request) error {
	s, err := d.prepare(ctx, request)
	if err != nil {
		return err
	}
	r := &record{Account: cmp.Or(request.Account, Self()), submitting: true}
	d.mu.Lock()
	if d.records[request.Tag] != nil {
		err = fmt.Errorf("worker %s was already submitted; give each worker a tag of its own", request.Tag)
	} else {
		err = d.store(request.Tag, r)
	}
	d.mu.Unlock()
	if err != nil {
		return err
	}

	id, err := d.submit(ctx, s)

	d.mu.Lock()
	r.submitting, r.submittedAt = false, time.Now()
	if err == nil {
		r.ID, r.seenAt = id, time.Now()
		_ = d.store(request.Tag, r) // without its ID, the job is found by its name
	}
	if _, refused := errors.AsType[*lrms.RefusalError](err); refused {
		d.forget(request.Tag)
	}
	cancelledMeanwhile := r.Cancelled
	d.mu.Unlock()
	if err != nil {
		return fmt.Errorf("submit a worker to %s: %w", d.traits.Name, err)
	}
	if cancelledMeanwhile {
		_ = d.Cancel(ctx, request.Tag) // List tries again
	}
	return nil
}

func (d *Driver) submit(ctx context.Context, s *Submission) (string, error) {
	if d.traits.Spools {
		s.Spool = d.spool(s.Tag)
		if err := d.makeSpool(ctx, s.Spool, s.Account); err != nil {
			return "", err
		}
		if err := s.Spool.Write(InputFile, s.Input, 0o644); err != nil {
			return "", err
		}
		// The peer makes this one, so that the account's umask cannot hide it.
		if err := s.Spool.Write(ErrorsFile, nil, 0o666); err != nil {
			return "", err
		}
	}
	id, err := d.system.Submit(ctx, s)
	if err != nil && !Own(s.Account) && strings.Contains(err.Error(), "sudo: ") {
		err = d.explainSudo(ctx, s.Account, err)
	}
	return id, err
}

// Cancel implements lrms.Driver. It asks for no status, unless the job's ID is in doubt.
func (d *Driver) Cancel(ctx context.Context, tag string) error {
	target, err := d.markCancelled(tag)
	if target == nil {
		return err
	}
	if target.ID == "" {
		_, refused, err := d.survey(ctx)
		return cmp.Or(err, refused[tag])
	}
	return d.cancel(ctx, tag, *target)
}

// markCancelled stores the cancellation, and returns the batch job if it may still be in the queue. The job's ID
// is empty if it cannot be trusted.
func (d *Driver) markCancelled(tag string) (*Entry, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.records[tag]
	if r == nil {
		return nil, nil
	}
	if r.finished && !r.submitting {
		d.forget(tag)
		return nil, nil
	}
	r.Cancelled = true
	if err := d.store(tag, r); err != nil {
		return nil, err
	}
	target := &Entry{Name: d.prefix + tag, Owner: r.Account}
	switch {
	case r.ID != "" && !r.missingSince.IsZero():
		return nil, nil // List cancels it if it turns up again
	case time.Since(r.seenAt) < idLasts:
		target.ID = r.ID
	}
	return target, nil
}

func (d *Driver) cancel(ctx context.Context, tag string, e Entry) error {
	if err := d.system.Cancel(ctx, e); err != nil {
		return fmt.Errorf("cancel %s job %s: %w", d.traits.Name, e.ID, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.records[tag]; r != nil {
		r.cancelSentAt = time.Now()
	}
	return nil
}
