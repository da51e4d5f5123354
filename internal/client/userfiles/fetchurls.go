package userfiles

import (
	"context"
	"fmt"
	"io"

	"forage/api"
	"forage/internal/client/remote"
	"forage/job"
)

// targetsOf returns where a fetch writes a job's or a step's outputs, with the credentials of the user who fetches.
func (f fetching) targetsOf(ctx context.Context, details *api.Details, step string) (targets []remote.Target, err error) {
	switch {
	case f.Target != nil:
		target := *f.Target
		if step != "" {
			target.To = target.To.Below(step + "/")
		}
		if target, err = target.KeptApart(&details.Spec); err != nil {
			return nil, err
		}
		targets = append(targets, target)
	case f.Dir == "" && len(details.Spec.Destinations) > 0:
		// An admin's credentials must not write to wherever another user has pointed.
		if peer, err := f.Client.Peer(ctx); err != nil {
			return nil, err
		} else if peer.User != details.Owner {
			return nil, fmt.Errorf("job %s is %s's, and writes to a URL of theirs; name a place of your own with --to",
				details.ID, details.Owner)
		}
		for _, destination := range details.Spec.Destinations {
			target, err := remote.JoinTarget(destination, "")
			if err != nil {
				return nil, err
			}
			targets = append(targets, target)
		}
	}
	for i := range targets {
		if targets[i].To, err = f.servers.logins.Complete(targets[i].To); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// allGoToURLs reports whether a job that has targets has no output left for a folder.
func (f fetching) allGoToURLs(spec job.Spec) bool {
	if f.Target != nil {
		spec.Folder, spec.Destinations = "", []job.Destination{{Path: f.Target.Path}}
	}
	return spec.Folder == "" && spec.DeliversAll()
}

// upload writes a task's outputs to URLs. It reads them by their CID, since the peer would otherwise take them for fetched as
// soon as it has sent them.
func (f fetching) upload(
	ctx context.Context, details *api.Details, attempt *api.Attempt, targets []remote.Target, small *bundles,
) (warnings []string, err error) {
	u := NewUpload(&details.Spec, attempt.Task, attempt.Outputs, targets)
	open := small.opener(ctx, attempt.Task, u.Outputs, opener(ctx, f.Client, u.Outputs))
	receipt := u.Persist(ctx, func() (receipt Receipt) {
		_, err = receive(open, f.Meter, "writing to "+u.Targets[0].To.String(), func(stream io.Reader) error {
			receipt = u.Write(ctx, &f.servers.client, stream)
			return nil
		})
		return receipt
	})
	switch {
	case err != nil:
		return nil, err
	case receipt.Error != "" && ctx.Err() != nil:
		return nil, ctx.Err()
	case receipt.Error != "":
		return nil, fmt.Errorf("%s; the outputs are kept, and `forage fetch %s --to` takes a folder, "+
			"or a URL with any login or signature", receipt.Error, details.ID)
	case len(receipt.Warnings) == 0 && f.allGoToURLs(details.Spec):
		small.written = append(small.written, attempt.Task)
	}
	for _, target := range u.Targets {
		f.URLs = append(f.URLs, target.To.String())
	}
	return receipt.Warnings, nil
}
