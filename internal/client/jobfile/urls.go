package jobfile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/remote"
	"forage/job"
)

const (
	nothingTried = "nothing was downloaded, so no URL has been tried"
	// maxSourceBytes is the longest source that a job can record.
	maxSourceBytes = 4096
)

// refuseStrayURLs refuses a URL in any part of a job that takes only a path.
func refuseStrayURLs(j *draft.Job) error {
	err := cmp.Or(
		remote.RefuseAsPath(j.Folder, "the job's folder"), remote.RefuseAsPath(j.WorkDir, "the folder that a task starts in"),
		remote.RefuseAsPath(j.Stdin, "standard input"), remote.RefuseAsPath(j.Stdout, "a log"), remote.RefuseAsPath(j.Stderr, "a log"),
		remote.RefuseAsPath(cmp.Or(j.Checkpoint, &job.Checkpointing{}).Path, "a checkpoint"),
	)
	for _, output := range j.Outputs {
		err = cmp.Or(err, remote.RefuseAsPath(output, "the name of an output"))
	}
	for _, program := range j.Programs {
		err = cmp.Or(err, remote.RefuseAsPath(program.Path, "a program"))
	}
	for _, input := range j.Inputs {
		err = cmp.Or(err, remote.RefuseAsPath(input.CID, "the name of stored data"))
		err = cmp.Or(err, remote.RefuseAsPath(input.Path, "an input's place"))
	}
	return j.At.Wrap(err)
}

// declareTargets makes outputs of the files that go to URLs. If all go there, the job has no use for a folder.
func declareTargets(j *draft.Job) {
	for _, target := range j.Targets {
		switch {
		case target.Path == "" && !j.InPlace:
			j.Folder = ""
		case target.Path != "" && !slices.Contains(j.Outputs, target.Path) && target.Path != j.Stdout && target.Path != j.Stderr:
			j.Outputs = append(slices.Clip(j.Outputs), target.Path)
		}
	}
}

// addDestinations gives the job a destination for each target, and the values to seal for those.
func (b *Builder) addDestinations(ctx context.Context, j *draft.Job) error {
	if len(j.Targets) == 0 {
		return nil
	}
	b.homeOffers() // which finds out whether the peer is old
	if b.oldPeer {
		return errors.New("your site's peer is too old to write to a URL; if Forage was upgraded, restart `forage serve`")
	} else if !j.HasOutputs() && !j.InPlace && b.plan.Workflow == nil {
		b.plan.Warn(j.At, "the job has no outputs, so nothing goes to %s; name them with --output", j.Targets[0].To)
	}
	names := map[string]string{}
	for _, given := range j.Targets {
		target, err := b.completeTarget(ctx, j, given)
		if err != nil {
			return j.At.Wrap(err)
		}
		destination, access := target.Split()
		if access != "" {
			// No variable has a name with a space, so no task can be given this value.
			names[access] = cmp.Or(names[access], "access "+strconv.Itoa(len(names)+1))
			destination.Access = names[access]
		}
		j.Destinations = append(j.Destinations, destination)
	}
	j.Accesses = map[string]string{}
	for access, name := range names {
		j.Accesses[name] = access
	}
	return nil
}

// completeTarget keeps an array's tasks apart at a target, and adds the user's credentials for it.
func (b *Builder) completeTarget(ctx context.Context, j *draft.Job, given remote.Target) (remote.Target, error) {
	target, err := given.KeptApart(&j.Spec)
	if err != nil {
		return target, err
	} else if target != given {
		b.plan.Note("tasks may have outputs of the same name, so each writes below %s", target.To)
	}
	if b.Servers == nil {
		return target, nil
	}
	var doubt string
	target.To, doubt, err = b.Servers.Prepare(ctx, target.To)
	if doubt != "" {
		b.plan.Warn(draft.Place{}, "%s", doubt)
	}
	if b.Remote { // these are of this machine, and the home will write from its own
		target.To.Access.Proxy, target.To.Access.Certificates = "", ""
	}
	return target, err
}

// localCopies replaces each of an input's sources that must first be downloaded or packed with the path of the result. Without
// Servers it only checks them, and reports that they are not here.
func (b *Builder) localCopies(ctx context.Context, send draft.Send, sources []string) (paths []string, areHere bool, err error) {
	urls := slices.DeleteFunc(slices.Clone(sources), func(source string) bool { return !remote.IsURL(source) })
	switch {
	case send.Image && b.Servers == nil:
		return sources, false, nil
	case send.Image:
		path, err := b.Servers.Pack(ctx, send.Source)
		return []string{path}, true, err
	case len(urls) == 0 || send.Text != "":
		return sources, true, nil
	case b.Servers == nil:
		for _, url := range urls {
			if _, err := remote.Parse(url); err != nil {
				return nil, false, err
			}
		}
		b.plan.Note(nothingTried)
		return sources, false, nil
	}
	copies, err := b.Servers.Download(ctx, urls)
	for _, source := range sources {
		paths = append(paths, cmp.Or(copies[source], source))
	}
	return paths, true, err
}

// noteURL records where an input is from. A URL with a secret is not kept whole, so it cannot be read again.
func (b *Builder) noteURL(j *draft.Job, input *job.Input, send draft.Send) {
	first := j.Fill(send.Source, j.Array.Index(0))
	if b.oldPeer || !remote.IsURL(first) {
		return
	}
	input.URL, input.Source = remote.Redact(send.Source), send.Source
	if remote.HasSecrets(send.Source) || len(send.Source) > maxSourceBytes {
		input.Source = ""
	} else if remote.HasSecrets(first) {
		b.plan.Warn(send.At, "the URLs of %s have a login or a query, which is shown with the job's values and given to its tasks",
			send.Source)
	}
}
