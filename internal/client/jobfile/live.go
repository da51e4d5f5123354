package jobfile

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
	"forage/job"
)

// This file is about a job that must see its folder as it is when its tasks run, as under sbatch.

const sendACopy = "use `forage submit`, which sends a copy of the folder"

// insistOnLive makes the job's folder a mount, or gives the job a reason to stay at home.
func (b *Builder) insistOnLive(j *draft.Job) {
	folder := j.Origin.Folder
	home, _ := mount.Resolve(os.Getenv("HOME"))
	reason := draft.HomeReason{At: j.At, Fix: sendACopy}
	switch {
	case j.Container.Text != "":
		b.plan.Warn(j.At, "a job in a container gets a copy of its folder, as it is now")
		return
	case j.Nodes > 1:
		reason.Why = "a task of several nodes cannot read its folder from another site"
	case !b.isServed():
		reason.Why = "its folder cannot be served: " + cmp.Or(b.homeOffers().NotServed, "you submit through --via")
	case (job.Within(home, folder) || strings.Count(folder, "/") < 2) && !j.WritesTo(folder):
		reason.Why, reason.Fix = "a lender could read and change all of "+folder, "submit it from a folder of its own"
	case !b.mayReadLive(j):
		reason.Why = "its folder cannot be a mount"
	default:
		b.readLive(j)
		addOutwardLinks(j)
		return
	}
	j.HomeReasons = append(j.HomeReasons, reason)
}

// addOutwardLinks takes what the links near the top of a job's folder lead to for paths that the job uses. It looks at few names,
// since an engine submits many jobs from one large folder.
func addOutwardLinks(j *draft.Job) {
	const mostNames = 1000
	folders, seen := []string{j.Origin.Folder}, 0
	for ; len(folders) > 0 && seen < mostNames; folders = folders[1:] {
		entries := someEntries(folders[0], mostNames-seen)
		seen += len(entries) + 1
		for _, entry := range entries {
			switch path := filepath.Join(folders[0], entry.Name()); {
			case entry.Name()[0] == '.':
			case entry.IsDir():
				folders = append(folders, path)
			case entry.Type() == fs.ModeSymlink:
				addLink(j, path)
			}
		}
	}
}

// someEntries returns nothing for a folder that cannot be read, which a task cannot read either.
func someEntries(folder string, most int) []fs.DirEntry {
	open, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer open.Close()
	entries, _ := open.ReadDir(most)
	return entries
}

func addLink(j *draft.Job, link string) {
	actual, links := mount.Resolve(link)
	if _, err := os.Stat(actual); err != nil || job.Within(actual, j.Origin.Folder) || draft.IsSystem(actual) {
		return
	}
	j.Symlinks = append(j.Symlinks, links...)
	if !j.Environments.AddHolding(actual) {
		j.Uses = append(j.Uses, draft.Use{At: draft.Place{File: link}, Path: actual})
	}
}

// followLogLinks names each log by where it really lies, if a link leads there. A worker follows no link in a mount.
func followLogLinks(j *draft.Job) {
	for _, log := range [...]*string{&j.Stdout, &j.Stderr} {
		whole := draft.Join(j.Origin.Folder, *log)
		if actual, _ := mount.Resolve(whole); *log != "" && actual != whole {
			*log = actual
		}
	}
}
