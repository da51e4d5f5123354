package lookalike

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/userfiles"
	"forage/job"
)

// shareFolder lets a job that a task submits work in that task's folder, as it would on a shared file system.
//
// What the task writes reaches its home only when it ends, and the job must see that. So the job reads the home's files if the
// task has written nothing. It gets a copy of the task's directory if all that was written lies there. Otherwise it awaits
// the task.
func (r *request) shareFolder(ctx context.Context, j *draft.Job) error {
	own, err := ask(ctx, r.Site, r.Client.OwnTask)
	if err != nil {
		return err
	}
	start := filepath.Join(j.SentFolder, j.WorkDir)
	below, isInside := draft.Below(own.Directory, start)
	if isInside && !own.InPlace {
		moveUp(j, own.Directory, below)
	}
	isOwn := func(id job.ID) bool { return id == own.Job || string(id) == strconv.FormatInt(own.Number, 10) }
	switch awaited := j.Awaits(); {
	case own.InPlace:
		j.InParentsFolder = true
	case isInside && own.Copy:
		return r.copyForChild(j, &own, slices.ContainsFunc(awaited, isOwn))
	case len(own.Changed) == 0 || slices.ContainsFunc(awaited, isOwn):
	case isInside && len(awaited) == 0 && slices.Equal(own.Changed, []string{own.Directory}) &&
		userfiles.MayCopy(ctx, own.Directory):
		return r.copyForChild(j, &own, false)
	default:
		j.AfterAny, r.awaitsParent = append(j.AfterAny, own.Job), true
		r.plan.Warn(j.At, "the job awaits job %d, which has submitted it, in order to see what that has written", own.Number)
	}
	return nil
}

// moveUp makes a folder above the job's its submit folder, since a task can pass on only the whole of its own.
func moveUp(j *draft.Job, folder, start string) {
	down, _ := draft.Below(folder, j.SentFolder)
	j.Sends[0].Path = filepath.Join(down, j.Sends[0].Path)
	j.SentFolder, j.Folder, j.WorkDir, j.HomeProgram = folder, folder, "", nil
	if start != "." {
		j.WorkDir = start
	}
	j.Command[0] = j.Call(j.Sends[0].Path)
}

func (r *request) copyForChild(j *draft.Job, own *api.OwnTask, awaitsParent bool) error {
	if awaitsParent {
		return errors.New("this task works in a copy of its folder, so a job that awaits it would miss what it has yet to write; " +
			"submit the next job at the end of the script and with no dependency, or submit the first with --mount .:rw")
	}
	j.FolderUse, j.InParentsFolder, j.Folder = draft.AlwaysCopied, true, own.Folder
	if own.Folder == "" {
		r.plan.Warn(j.At, "job %d, which has submitted this one, has no folder at its home; get the results with `forage fetch`",
			own.Number)
	}
	return nil
}

// errWouldDeadlock refuses to wait for a job that awaits the waiting task.
var errWouldDeadlock = errors.New("this task has written to its mounts, so the job can start only once the task has ended; " +
	"do not wait for it here, or run this on the submit host")
