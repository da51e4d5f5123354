package jobfile

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/remote"
	"forage/internal/client/usercache"
	"forage/internal/mount"
	"forage/job"
)

// scan hashes the job's local files and makes them inputs. They go first in the list, because the outputs of other
// jobs must overwrite them.
func (b *Builder) scan(ctx context.Context, j *draft.Job) error {
	for i := range j.Inputs {
		j.Inputs[i].Shared = j.ReturnChanged && j.Inputs[i].From == "" && path.Clean(j.Inputs[i].Path) != "." && !b.oldPeer
	}
	inputs, err := b.scanFolder(ctx, j)
	if err != nil {
		return j.At.Wrap(err)
	}
	placed := map[string]job.Input{}
	scripts := map[string]bool{}
	for _, send := range j.Sends {
		if send.Text != "" {
			scripts[send.Path] = true
		} else if scripts[send.Path] && b.plan.Abs(send.Source) == filepath.Join(j.SentFolder, send.Path) {
			continue // --input *.sh names the script again, and its runnable copy is already an input
		}
		input, err := b.input(ctx, j, send)
		if err != nil {
			return send.At.Wrap(err)
		}
		if other, found := placed[input.Path]; !found || other.CID != input.CID || !slices.Equal(other.PerTask, input.PerTask) {
			placed[input.Path], inputs = input, append(inputs, input)
		}
	}
	j.Inputs = append(inputs, j.Inputs...)
	return nil
}

// separatelySent lists the paths that are inputs of their own, or hold their copies. The scan of the job's folder skips
// them, so they are not sent twice.
func separatelySent(j *draft.Job) []string {
	var places []string
	leaveOut := func(path string) {
		path, _ = filepath.Abs(path)
		path, _ = mount.Resolve(path)
		if below, inside := draft.Below(j.Origin.Folder, path); inside {
			places = append(places, below)
		}
	}
	for _, send := range j.Sends {
		for _, path := range j.ForTasks(send.Path) {
			places = append(places, filepath.Clean(path))
		}
		if send.Image {
			leaveOut(send.Source)
		}
	}
	if cache, err := usercache.Dir(); err == nil {
		leaveOut(cache)
	}
	return places
}

// input scans one Send. If each task has its own source, the input gets a CID for each task.
func (b *Builder) input(ctx context.Context, j *draft.Job, send draft.Send) (job.Input, error) {
	input, scan, sources := job.Input{Path: send.Path}, b.Inputs.Scan, send.PerTask
	input.Source, input.Role = b.source(j, send)
	b.noteURL(j, &input, send)
	switch {
	case send.Text != "":
		scan, sources = b.Inputs.ScanScript, []string{send.Text}
	case sources != nil:
	case j.Varies(send.Source) && j.Array.Count() > draft.MaxRows:
		return input, fmt.Errorf("%s names a file for each of %d tasks and the limit is %d; send their folder instead",
			remote.Redact(send.Source), j.Array.Count(), draft.MaxRows)
	default:
		sources = j.ForTasks(send.Source)
	}
	sources, areHere, err := b.localCopies(ctx, send, sources)
	switch {
	case err != nil:
		return input, err
	case !areHere:
		scan = b.Inputs.ScanStandIn
	case send.Program:
		scan = b.Inputs.ScanProgram
	}
	if len(sources) > 1 && areHere {
		end, err := b.Inputs.Expect(ctx, sources)
		if err != nil {
			return input, err
		}
		defer end()
	}
	for _, source := range sources {
		tree, err := scan(ctx, source)
		if err != nil {
			return input, err
		}
		input.PerTask, input.Size = append(input.PerTask, tree.CID()), max(input.Size, tree.Size())
	}
	if len(sources) == 1 {
		input.CID, input.PerTask = input.PerTask[0], nil
	}
	return input, nil
}
