package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"forage/internal/clock"
	"forage/internal/escape"
	"forage/internal/files"
	"forage/internal/mount"
	"forage/job"
)

// results is what a task has made, before any of it is read.
type results struct {
	// The patterns and the items are its outputs.
	patterns []string
	items    []files.Item
	changes  []mount.Written
	err      error
}

func (r *results) empty() bool {
	return len(r.patterns)+len(r.items)+len(r.changes) == 0 && r.err == nil
}

// findResults lists the declared outputs, the logs' files, and what has changed if that is wanted. A task that has run in
// place must have been alone there for the changes to be its own.
func (a *attempt) findResults(alone bool) (r results) {
	t := &a.Task
	if t.Dir != "" && !a.outcome.InPlace {
		return r
	}
	r.patterns, a.outcome.Partial = slices.Clone(t.Outputs), a.hasLiveFolder()
	r.changes, r.err = a.mounted.changes()
	if a.outcome.InPlace {
		a.markLogs()
		a.outcome.Partial = !alone || !a.watchesFolder() || len(a.stampsAtStart) >= maxWatchedEntries
		if a.outcome.Partial {
			return r
		}
	}
	if t.Stdout == "" && t.Stderr == "" && !t.ReturnChanged {
		return r
	}
	err := a.inRoot(func(root *os.Root) error {
		for _, name := range [...]string{t.Stdout, t.Stderr} {
			if _, err := root.Lstat(name); err == nil { // a script may move its own log
				r.patterns = append(r.patterns, escape.Pattern(name))
			}
		}
		if t.ReturnChanged {
			a.addChanged(&r, root)
		}
		return nil
	})
	if err != nil {
		a.warn("the task has removed or locked its directory: " + err.Error())
	}
	return r
}

// addChanged adds what has changed in the task's directory. Only for a submit folder is that more than the files' bytes.
func (a *attempt) addChanged(r *results, root *os.Root) {
	now := takeSomeStamps(root, ".", a.stampLimit())
	if a.Task.Origin == nil {
		for _, name := range now.since(a.stampsAtStart) {
			if !a.isSharedData(name) {
				r.patterns = append(r.patterns, escape.Pattern(name))
			}
		}
		return
	}
	var bytes int64
	for _, change := range now.changesSince(a.stampsAtStart, root) {
		if change.Name == "." || a.isSharedData(change.Name) {
			continue
		}
		r.changes, bytes = append(r.changes, mount.Written{Change: change}), bytes+change.Size
		isLink := change.Mode.Type() == fs.ModeSymlink
		if !change.Removed && (!isLink || files.StaysInside(change.Target, strings.Count(change.Name, "/")+1)) {
			r.items = append(r.items, files.Item{Path: change.Name, Target: change.Target})
		}
	}
	if a.outcome.InPlace {
		r.changes = nil
		a.outcome.Partial = bytes > maxCopiedBytes || len(now) >= maxWatchedEntries
		if a.outcome.Partial {
			*r = results{}
		}
	}
}

// isSharedData reports whether a path lies in stored data, whose changes do not come back. It warns of the first such
// change that is more than Python's own doing.
func (a *attempt) isSharedData(name string) bool {
	i := slices.IndexFunc(a.Task.Inputs, func(input job.Input) bool {
		return input.Shared && job.Within(name, path.Clean(input.Path))
	})
	if i >= 0 && !strings.Contains(name+"/", "/__pycache__/") {
		data := a.Task.Inputs[i].Path
		warning := fmt.Sprintf("changes to the shared data at %.200s do not come back; name those that you want with --output", data)
		if !slices.Contains(a.outcome.Warnings, warning) && len(a.Task.Outputs) == 0 {
			a.warn(warning)
		}
	}
	return i >= 0
}

// returnResults has the peer store the task's outputs and its changes.
func (a *attempt) returnResults(r *results) error {
	// A task that is stopped now keeps its result, if that is returned within the grace. Files that are salvaged
	// may take as long as the worker lasts.
	ctx, cancel := context.WithCancelCause(a.logCtx)
	defer cancel(nil)
	giveUp := func() { cancel(context.Cause(a.runCtx)) }
	defer context.AfterFunc(a.runCtx, func() {
		if clock.Sleep(ctx, stopGrace) && !a.salvaging.Load() {
			giveUp()
		}
	})()
	defer context.AfterFunc(a.worker.working, func() {
		if clock.Sleep(ctx, stopGrace) {
			giveUp()
		}
	})()
	err := r.err
	if err == nil {
		err = a.returnOutputs(ctx, r)
	}
	// An empty list tells the home that this worker does know of changes.
	if err == nil && (len(r.changes) > 0 || a.Task.Origin != nil && !a.outcome.InPlace) {
		err = a.returnChanges(ctx, r.changes)
	}
	switch {
	case err == nil:
		return nil
	case a.outcome.InPlace: // the results themselves are where they belong
		a.outcome.Partial = true
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, files.ErrTooMany) || errors.Is(err, files.ErrTooLarge):
		return &failure{code: exitFailed, reason: "outputs: " + err.Error()}
	default:
		return fmt.Errorf("return the outputs: %w", err)
	}
}

func (a *attempt) returnOutputs(ctx context.Context, r *results) error {
	if len(r.patterns)+len(r.items) == 0 {
		return nil
	}
	var root *os.Root
	open := func() (err error) {
		root, err = os.OpenRoot(a.dir())
		return err
	}
	if err := a.account.Do(open); err != nil {
		a.warn("no outputs were collected, since the task has removed or locked its directory: " + err.Error())
		return nil
	}
	defer root.Close()
	var tree *files.Tree
	var warnings []string
	err := a.account.Do(func() (err error) {
		vet := func(bytes int64) (io.Writer, error) { return nil, a.worker.checkResult(bytes) }
		tree, warnings, err = files.ScanOutputs(ctx, root, r.patterns, vet, r.items...)
		return err
	})
	for _, warning := range warnings {
		a.warn(warning)
	}
	if tree != nil {
		if a.outcome.Outputs, err = a.send(ctx, tree, a.account.Do); err == nil {
			a.outcome.OutputBytes = tree.Size()
		}
	}
	return err
}

func (a *attempt) returnChanges(ctx context.Context, changes []mount.Written) error {
	if len(changes) > mount.MaxChanges {
		return fmt.Errorf("%w have changed: the limit is %d; pack them into an archive", files.ErrTooMany, mount.MaxChanges)
	}
	if i := slices.IndexFunc(changes, func(c mount.Written) bool { return len(c.Name) >= unix.PathMax }); i >= 0 {
		return &failure{code: exitFailed, reason: fmt.Sprintf("the path %.200s... is too long to bring back; pack it into an archive",
			changes[i].Name)}
	}
	var carried int64
	for i := range changes {
		if changes[i].Carried() {
			carried = files.AddSize(carried, changes[i].Size)
		}
	}
	if err := a.worker.checkResult(carried); err != nil {
		return fmt.Errorf("what it wrote to its mounts: %w", err)
	}
	mount.SortChanges(changes)
	tree, err := files.ScanWritten(ctx, "the task's changes", func(w io.Writer) error { return mount.WriteChanges(w, changes) })
	if err == nil {
		a.outcome.Changes, err = a.send(ctx, tree, func(write func() error) error { return write() })
	}
	return err
}
