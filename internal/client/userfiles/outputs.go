package userfiles

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"forage/api"
	"forage/identity"
	"forage/internal/client/remote"
	"forage/internal/files"
	"forage/internal/mount"
	"forage/job"
)

// Fetched says what Fetch wrote.
type Fetched struct {
	Job api.Job `json:"job"`
	// Folders are those that got a task's outputs.
	Folders []string `json:"folders"`
	// URLs are the places on servers that got them.
	URLs []string `json:"urls,omitempty"`
	// Tasks counts the tasks whose outputs were written.
	Tasks    int      `json:"-"`
	Warnings []string `json:"warnings"`
	// Declared is false for a job that names no outputs.
	Declared bool `json:"declared"`
}

// eachPage visits all of a job's attempts, a page at a time. The spec has a table only if a delivery needs its values to
// know which outputs were declared, and that table is read once.
func (f Fetcher) eachPage(ctx context.Context, id job.ID, visit func(*api.Details) error) error {
	var table *job.Table
	for next := new(0); next != nil; {
		details, err := f.Client.Brief(ctx, id, *next)
		if err != nil {
			return err
		}
		if spec := &details.Spec; table == nil && spec.Table != nil && (spec.Delivers() || spec.WritesToMounts() || f.Target != nil) {
			whole, err := f.Client.TaskDetails(ctx, details.ID, spec.Array.Index(0))
			if err != nil {
				return err
			}
			table = whole.Spec.Table
		}
		details.Spec.Table = table
		if err := visit(&details); err != nil {
			return err
		}
		id, next = details.ID, details.NextTask
	}
	return nil
}

// Fetch writes the outputs of every task that has a result into dir. An array's go into dir/INDEX, and a step's into
// dir/STEP. If dir is "", they go to the job's own folder and URLs, or else to the current folder. Nothing is written
// elsewhere, whatever a lender has sent.
func Fetch(ctx context.Context, client *api.Client, id job.ID, dir string) (*Fetched, error) {
	return Fetcher{Client: client, Dir: dir}.Fetch(ctx, id)
}

// Fetcher does what the function Fetch does, with more options.
type Fetcher struct {
	Client *api.Client
	Dir    string
	// Target, if set, takes the place of Dir.
	Target *remote.Target
	Meter  Meter
	// Leave skips the outputs that were left at their lenders, and gives a warning for each.
	Leave bool
}

// fetching is one call of Fetch: its options, and its result so far.
type fetching struct {
	Fetcher
	*Fetched
	servers *Servers
}

// Fetch writes a job's outputs, as the function Fetch does.
func (f Fetcher) Fetch(ctx context.Context, id job.ID) (*Fetched, error) {
	fetched := &Fetched{Folders: []string{}, Warnings: []string{}}
	var servers Servers
	defer servers.Close(true)
	err := fetching{f, fetched, &servers}.job(ctx, id, "")
	fetched.URLs = slices.Compact(slices.Sorted(slices.Values(fetched.URLs)))
	return fetched, err
}

// job fetches the job that was asked for, or one of its steps.
func (f fetching) job(ctx context.Context, id job.ID, step string) error {
	return f.eachPage(ctx, id, func(details *api.Details) error {
		f.Declared = f.Declared || details.Spec.HasOutputs() || details.Spec.WritesToMounts()
		if step == "" {
			f.Job = details.Job
		}
		for i := range details.Steps {
			next := &details.Steps[i]
			name := next.Name
			if files.CheckName(name) != nil {
				name = string(next.ID)
			}
			if err := f.job(ctx, next.ID, name); err != nil {
				return err
			}
		}
		targets, err := f.targetsOf(ctx, details, step)
		if err != nil {
			return err
		}
		small := &bundles{client: f.Client, job: details.ID, wanted: details.Tasks.Total > 1}
		defer small.mark(ctx)
		for i := range details.Attempts {
			if attempt := &details.Attempts[i]; attempt.Final || attempt.Salvaged && attempt.Phase == job.PhaseEnded.String() {
				if err := f.task(ctx, details, attempt, step, targets, small); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// task fetches the outputs of the attempt that gave a task its result, or that was running when it was cancelled.
func (f fetching) task(
	ctx context.Context, details *api.Details, attempt *api.Attempt, step string, targets []remote.Target, small *bundles,
) error {
	place, prefix := cmp.Or(step, "."), ""
	if step != "" {
		prefix = "step " + step + ": "
	}
	if len(details.Spec.Array) > 0 {
		place, prefix = filepath.Join(place, strconv.Itoa(attempt.Task)), fmt.Sprintf("%stask %d: ", prefix, attempt.Task)
	}
	warn := func(warnings ...string) { f.warn(prefix, warnings) }
	warn(attempt.Warnings...)
	toOwnFolder := f.Dir == "" && f.Target == nil && details.Spec.Folder != ""
	if attempt.Partial && !toOwnFolder {
		warn("the task wrote its files straight to " + details.Spec.Folder +
			", and no whole copy was kept; a job with --output keeps one")
	}
	returned := Returned{
		Task: attempt.Task, Site: identity.Site{Name: attempt.Site},
		Outputs: attempt.Outputs, Changes: attempt.Changes, BoundAt: attempt.BoundAt,
	}
	if attempt.Left && f.Leave {
		warn(fmt.Sprintf("the outputs (%s) stay at %s as %s; `forage fetch %s` brings them",
			job.FormatBytes(attempt.OutputBytes), attempt.Site, attempt.Outputs, details.ID))
		returned.Outputs = ""
	}
	if returned.Outputs != "" || attempt.InPlace && toOwnFolder {
		f.Tasks++
	}
	if len(targets) > 0 && returned.Outputs != "" {
		warnings, err := f.upload(ctx, details, attempt, targets, small)
		if err != nil {
			return err
		}
		warn(warnings...)
		if f.allGoToURLs(details.Spec) {
			returned.Outputs = ""
		}
	}
	return f.write(ctx, details, attempt, returned, spot{place, prefix, toOwnFolder}, small)
}

func (f fetching) warn(prefix string, warnings []string) {
	for _, warning := range warnings {
		f.Warnings = append(f.Warnings, prefix+warning)
	}
}

// spot says where in the fetch's folder a task's outputs go, unless they go to the job's own. prefix names the task in messages.
type spot struct {
	place, prefix string
	toOwnFolder   bool
}

// write writes what a task has returned to this machine's disk.
func (f fetching) write(
	ctx context.Context, details *api.Details, attempt *api.Attempt, returned Returned, at spot, small *bundles,
) error {
	place, prefix, toOwnFolder := at.place, at.prefix, at.toOwnFolder
	d := NewDelivery(details.ID, &details.Spec, details.SubmittedAt, returned)
	d.Writer = "." + strconv.Itoa(os.Getpid())
	dir := cmp.Or(f.Dir, ".")
	var gotOutputs bool
	withStream := func(cid string, use func(io.Reader) error) error {
		open := opener(ctx, f.Client, cid)
		if cid == attempt.Outputs {
			open = func(from api.Position) (*api.Content, error) { return f.Client.Outputs(ctx, details.ID, attempt, from) }
		}
		_, err := receive(small.opener(ctx, attempt.Task, cid, open), f.Meter, prefix+"fetching outputs", func(stream io.Reader) error {
			err := use(stream)
			if _, refused := errors.AsType[*api.Error](err); err != nil && !refused {
				err = fmt.Errorf("cannot write the outputs to %s: %w; they are kept, so try `forage fetch %s --to DIR`", dir, err, details.ID)
			}
			return err
		})
		gotOutputs = gotOutputs || cid == attempt.Outputs
		return err
	}
	if toOwnFolder {
		dir, place = details.Spec.Folder, "."
	} else if err := copyOutputs(d, dir, place, withStream); err != nil {
		return err
	}
	if f.Dir != "" || f.Target != nil { // the site has written all but the mounts that were copied at submit
		d.Spare(func(m *job.Mount) bool { return m.Copy == "" })
	}
	if !attempt.InPlace && (toOwnFolder && len(d.Files()) > 0 || d.Changes != "" && d.WritesToMounts()) {
		warnings, err := deliver(d, withStream)
		f.warn(prefix, warnings)
		if err != nil {
			return err
		}
	}
	if gotOutputs {
		small.noteWritten(attempt)
	}
	if returned.Outputs != "" || attempt.InPlace && toOwnFolder {
		f.Folders = append(f.Folders, filepath.Join(dir, place))
	}
	return nil
}

type streamUser = func(cid string, use func(io.Reader) error) error

// deliver returns a failure to get a stream as the error that it was.
func deliver(d *Delivery, withStream streamUser) (warnings []string, err error) {
	receipt := d.WriteFrom(func(cid string, use func(io.Reader) error) error {
		err = withStream(cid, use)
		return err
	})
	if err == nil && receipt.Error != "" {
		err = errors.New(receipt.Error)
	}
	return receipt.Warnings, err
}

// copyOutputs writes a delivery's outputs, with their times, to a place in a folder that the user has named. It leaves the
// delivery with only its mounts to write.
func copyOutputs(d *Delivery, dir, place string, withStream streamUser) error {
	outputs, hasTimes := d.Outputs, d.Changes != "" && d.SubmitFolder != ""
	d.Outputs, d.Folder = "", ""
	if outputs == "" {
		return nil
	}
	err := withStream(outputs, func(stream io.Reader) error {
		return unpack(dir, func(root *os.Root) error { return files.Unpack(stream, outputs, root, place) })
	})
	if err != nil || !hasTimes {
		return err
	}
	return withStream(d.Changes, func(stream io.Reader) error {
		changes, err := mount.ReadChanges(bufio.NewReader(files.Cat(stream, d.Changes)))
		return cmp.Or(err, unpack(dir, func(root *os.Root) error {
			for _, c := range changes {
				if !c.InMount() && !c.Removed && c.Mode.IsRegular() {
					_ = root.Chtimes(filepath.Join(place, c.Name), time.Time{}, time.Unix(0, c.Modified)) // it may have been left out
				}
			}
			return nil
		}))
	})
}

// unpack makes a folder and calls into with a root that cannot be escaped from.
func unpack(dir string, into func(*os.Root) error) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return into(root)
}
