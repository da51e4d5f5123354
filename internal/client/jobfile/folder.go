package jobfile

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/userfiles"
	"forage/internal/mount"
	"forage/job"
)

// This file decides how a script's submit folder reaches its tasks: as a copy, as a mount, or not at all because the task
// runs in it.

// stdinPath is where a standard input from outside the submit folder is put.
const stdinPath = ".forage/stdin"

// takeFolder gives a job that has a submit folder its Origin.
func (b *Builder) takeFolder(ctx context.Context, j *draft.Job) {
	if j.SentFolder == "" {
		return
	}
	b.homeOffers() // which finds out whether the peer is old
	folder, links := mount.Resolve(j.SentFolder)
	j.Symlinks = append(j.Symlinks, links...)
	j.Origin = &job.Origin{Folder: folder, Inode: inodeOf(folder), Program: j.HomeProgram}
	// An array with no directives was written for Forage, whose tasks each have a directory of their own.
	isOwnArray := j.Dialect == "" && j.Array.Count() > 1 && len(j.Mounts) == 0
	j.Origin.InPlaceAtHome = isAsUnderSbatch(j) && !isOwnArray && j.FolderUse != draft.AlwaysCopied && b.homeSees(j.Folder)
	i := slices.IndexFunc(j.Mounts, func(m job.Mount) bool { return m.Path == folder })
	switch {
	case j.FolderUse == draft.Live:
		b.insistOnLive(j)
	case i >= 0 && j.Needed[folder] && j.Mounts[i].Writable && b.mayReadLive(j):
		b.readLive(j)
	case j.FolderUse == draft.LiveIfPossible:
		b.readLiveInPlaceOfCopy(ctx, j, "submits others")
	}
}

// isAsUnderSbatch reports whether a script uses none of the features that need a directory of the task's own.
func isAsUnderSbatch(j *draft.Job) bool {
	staged := len(j.Sends) > 1 || len(j.Inputs)+len(j.Outputs)+len(j.Programs)+len(j.Targets) > 0 || filepath.IsAbs(j.Stdin)
	return j.Script != "" && j.Folder == j.SentFolder && !staged && j.Checkpoint == nil && j.Container.Text == "" && j.LeaveOver == 0
}

// mayReadLive reports whether the job's folder could be a mount.
func (b *Builder) mayReadLive(j *draft.Job) bool {
	return isAsUnderSbatch(j) && j.Nodes <= 1 && b.isServed() && !b.oldPeer &&
		(!b.InTask || j.FolderUse == draft.Live) && j.FolderUse != draft.AlwaysCopied &&
		job.CheckMountPath(j.Origin.Folder) == nil
}

// readLive makes the job's folder a mount, so that its tasks see the folder as it is when they run.
func (b *Builder) readLive(j *draft.Job) {
	folder := j.Origin.Folder
	live := job.Mount{Path: folder, Kind: job.FolderMount, Writable: true}
	if around := j.MountOf(folder); around != nil {
		live.Sites = around.Sites
	}
	j.Mounts = slices.DeleteFunc(j.Mounts, func(m job.Mount) bool { return m.Path == folder })
	j.Mounts, j.Needed[folder], j.Origin.InPlaceAtHome = append(j.Mounts, live), true, true
	followLogLinks(j)
}

// readLiveInPlaceOfCopy makes the folder a mount if its tasks then see all that a copy would hold, and reports whether it has.
func (b *Builder) readLiveInPlaceOfCopy(ctx context.Context, j *draft.Job, because string) bool {
	if !b.mayReadLive(j) || !b.anySiteShowsMounts() {
		return false
	}
	found := userfiles.SurveyFolder(ctx, j.Origin.Folder, &j.World)
	if found.HasCredentials {
		return false
	}
	b.readLive(j)
	for _, link := range slices.Concat(found.Outward, found.Linked) {
		m, links, err := CheckMount(job.Mount{Path: draft.Join(j.Origin.Folder, link), Writable: true})
		if err != nil {
			continue
		} else if j.MountOf(m.Path) == nil {
			j.Mounts = append(j.Mounts, m)
		}
		j.Symlinks, j.Needed[j.MountOf(m.Path).Path] = append(j.Symlinks, links...), true
	}
	b.plan.Note("the job %s, so it sees the folder as it is when it starts", because)
	return true
}

func liveFolder(j *draft.Job) *job.Mount {
	if m := j.MountOf(j.Origin.Folder); m != nil && m.Kind == job.FolderMount {
		return m
	}
	return nil
}

// scanFolder returns the inputs that are the job's submit folder. A folder that is too large to copy is read on demand, if
// the user has allowed that.
func (b *Builder) scanFolder(ctx context.Context, j *draft.Job) (inputs []job.Input, err error) {
	if j.Origin == nil {
		return nil, nil
	}
	folder := j.Origin.Folder
	if liveFolder(j) == nil {
		inputs, err = b.snapshot(ctx, j)
		_, tooLarge := errors.AsType[userfiles.TooLargeError](err)
		if !tooLarge || !j.WritesTo(folder) || !b.mayReadLive(j) {
			err = cmp.Or(err, b.limitSites(j))
			j.Mounts = slices.DeleteFunc(j.Mounts, func(m job.Mount) bool { return m.Path == folder })
			return inputs, err
		}
		b.readLive(j)
	}
	if j.Stdin != "" { // the worker opens it, and is not shown the mounts
		j.Sends = append(j.Sends, draft.Send{At: j.At, Source: filepath.Join(folder, j.Stdin), Path: j.Stdin})
	}
	liveFolder(j).Omit, _, err = userfiles.IgnorePatterns(folder)
	return nil, err
}

func (b *Builder) snapshot(ctx context.Context, j *draft.Job) (inputs []job.Input, err error) {
	if filepath.IsAbs(j.Stdin) {
		j.Sends, j.Stdin = append(j.Sends, draft.Send{At: j.At, Source: j.Stdin, Path: stdinPath}), stdinPath
	}
	snapshot, err := b.Inputs.ScanFolder(ctx, j.Origin.Folder, userfiles.FolderRules{
		Apart: separatelySent(j), World: &j.World, Limit: cmp.Or(b.FolderLimit, userfiles.DefaultFolderLimit), Whole: b.oldPeer,
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range snapshot.Warnings {
		b.plan.Warn(draft.Place{}, "%s", warning)
	}
	j.Origin.Linked = snapshot.Linked
	for _, link := range snapshot.Outward {
		actual, links := mount.Resolve(link)
		j.Symlinks, j.Needed[j.MountOf(actual).Path], j.NeedsPaths = append(j.Symlinks, links...), true, true
	}
	for _, part := range snapshot.Parts {
		inputs = append(inputs, job.Input{Path: ".", CID: part.CID(), Size: part.Size(), Part: !b.oldPeer})
	}
	if manifest := snapshot.Manifest; manifest != nil {
		inputs = append(inputs, job.Input{Path: mount.ManifestPath, CID: manifest.CID(), Size: manifest.Size(), Part: true})
	}
	return inputs, nil
}

// completeWorld finishes what a job takes along, once its mounts are all known.
func (b *Builder) completeWorld(ctx context.Context, j *draft.Job) error {
	if j.Origin == nil && len(j.Mounts) == 0 && j.System == "" {
		j.World = job.World{}
		return nil
	}
	b.homeOffers() // which finds out whether the peer is old
	if b.oldPeer {
		if slices.ContainsFunc(j.Mounts, func(m job.Mount) bool { return m.Kind == job.DataMount }) || j.System == job.HomeSystem {
			return errors.New("your site's peer is too old for mounts; if Forage was upgraded, restart `forage serve`")
		}
		j.World = job.World{}
		return nil
	}
	if j.Origin != nil {
		j.Origin.NeedsPaths, j.Origin.NeedsTimes = j.NeedsPaths, j.ComparesTimes
	}
	for _, log := range [...]*string{&j.Stdout, &j.Stderr} {
		if filepath.IsAbs(*log) && !j.WritesTo(*log) && j.Origin != nil { // nothing else was allowed to keep the job at home
			*log = b.plan.LogName(j.At, ".", *log)
		}
	}
	if err := b.completeMounts(ctx, j); err != nil {
		return err
	}
	addHome(j)
	return nil
}
