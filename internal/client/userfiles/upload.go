package userfiles

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"forage/internal/client/remote"
	"forage/internal/files"
	"forage/internal/words"
	"forage/job"
)

// Upload describes the writing of one task's outputs to URLs. Like a Delivery, it accepts only what the job asked for.
type Upload struct {
	Outputs  string   `json:"outputs"`
	Declared []string `json:"declared,omitempty"`
	Changed  bool     `json:"changed,omitempty"`
	// Targets have no placeholders. An output goes to the first that takes it.
	Targets []remote.Target `json:"targets"`
	// Done is how many files an earlier try has written. They are not sent again.
	Done int64 `json:"done,omitempty"`
}

// NewUpload describes where the outputs of a task go. They are given by their CID.
func NewUpload(spec *job.Spec, task int, outputs string, targets []remote.Target) *Upload {
	u := &Upload{Outputs: outputs, Declared: declaredOutputs(spec, task), Changed: spec.ReturnChanged}
	fill := func(text string) string { return spec.Fill(text, task) }
	for _, target := range targets {
		if target.Path != "" {
			target.Path = path.Clean(fill(target.Path))
		}
		u.Targets = append(u.Targets, remote.Target{Path: target.Path, To: target.To.Filled(fill)})
	}
	// A file's own target comes before that of its folder.
	slices.SortStableFunc(u.Targets, func(a, b remote.Target) int { return cmp.Compare(len(b.Path), len(a.Path)) })
	return u
}

// Persist calls try, which must open the outputs anew and have them written, until that succeeds or is hopeless. Each call goes
// on from the file at which the last one failed.
func (u *Upload) Persist(ctx context.Context, try func() Receipt) (receipt Receipt) {
	remote.Persist(ctx, func() (int64, bool) {
		receipt = try()
		u.Done = max(u.Done, receipt.Uploaded)
		return u.Done, receipt.Passing
	})
	return receipt
}

// Write makes one try. It must run as the job's owner.
func (u *Upload) Write(ctx context.Context, client *remote.Client, stream io.Reader) (receipt Receipt) {
	var skipped []string
	written := map[remote.Location]string{}
	err := files.Visit(stream, u.Outputs, func(output files.Visited) error {
		to, taken := u.locationOf(output.Path)
		isDeclared := slices.ContainsFunc(u.Declared, func(pattern string) bool { return covers(pattern, output.Path, false) })
		switch {
		case !taken || output.Mode.IsDir():
			return nil
		case !output.Mode.IsRegular() || !isDeclared && !u.Changed:
			skipped = append(skipped, output.Path)
			return nil
		case written[to] != "":
			return fmt.Errorf("%s and %s would both be written to %s", written[to], output.Path, to)
		}
		written[to] = output.Path
		if receipt.Uploaded >= u.Done {
			if err := files.CheckSize(output.Size); err != nil {
				return err
			} else if err := client.Put(ctx, to, output.Content, output.Size); err != nil {
				return err
			}
		}
		receipt.Uploaded++
		return nil
	})
	if err != nil {
		receipt.Error, receipt.Passing = err.Error(), remote.IsPassing(err)
	}
	if len(skipped) > 0 {
		receipt.Warnings = []string{fmt.Sprintf("only files that the job names as outputs go to a URL, and no links, "+
			"so %s like %.200q "+
			"stayed here; `forage fetch --to DIR` writes all", words.Count(len(skipped), "name"), skipped[0])}
	}
	return receipt
}

// locationOf returns where a file goes, if any target takes it.
func (u *Upload) locationOf(name string) (to remote.Location, taken bool) {
	for _, target := range u.Targets {
		below, isNamed := strings.CutPrefix(name+"/", target.Path+"/")
		switch {
		case target.Path == "" || !isNamed && covers(target.Path, name, false):
			return target.To.Below(name), true
		case !isNamed:
		case target.To.IsFolder():
			return target.To.Below(path.Join(path.Base(target.Path), below)), true
		case below == "":
			return target.To, true
		default:
			return target.To.Below(path.Clean(below)), true
		}
	}
	return to, false
}
