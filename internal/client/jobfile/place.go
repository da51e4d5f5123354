package jobfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// maxReasons limits the warnings on why a job stays at home, so that a script with many absolute paths does not fill
// the screen.
const maxReasons = 5

// followEarlier handles a script that waits for an unfinished job with the same folder. The script's copy of the
// folder is taken now, and lacks the files that the earlier job will write. So those become inputs too. If that is
// not possible, the script stays at home.
func (b *Builder) followEarlier(j *draft.Job) {
	if j.SentFolder == "" || b.plan.Workflow != nil {
		return
	}
	for _, id := range j.After {
		earlier, err := b.Earlier(id)
		if err != nil || earlier.State.Ended() {
			continue // an ended job has written its files, and the peer refuses an unknown one
		}
		path, inside := draft.Below(j.SentFolder, earlier.Spec.Folder)
		if earlier.IsWorkflow || inside && earlier.Spec.InPlace {
			j.HomeReasons = append(j.HomeReasons, draft.HomeReason{
				Why: "job " + string(id) + " may yet write to its folder", Fix: "submit it once that has ended",
			})
		} else if inside {
			// The earlier job's outputs do not include those of the jobs before it, so those are added first.
			for _, input := range earlier.Spec.Inputs {
				if input.From != "" && input.Layout == job.Flat && input.Path == "." {
					j.Inputs = append(j.Inputs, job.Input{Path: path, From: input.From, Layout: job.Flat})
				}
			}
			j.Inputs = append(j.Inputs, job.Input{Path: path, From: earlier.ID, Layout: job.Flat})
		}
	}
}

// decidePlace keeps a job at home if it needs what only its home has, and says why.
func (b *Builder) decidePlace(j *draft.Job) error {
	reasons := j.HomeReasons
	switch {
	case b.Anywhere:
		j.Conditions, reasons = nil, nil
	case j.Container.Text != "" || j.InPlace:
		reasons = nil // a container brings its own paths and software, and a job in place stays at home anyway
	default:
		reasons = slices.Concat(reasons, b.requirePaths(j))
	}
	for _, reason := range reasons[:min(len(reasons), maxReasons)] {
		b.plan.Warn(reason.At, "the job stays at home and runs in place, because %s; to let it travel, %s", reason.Why, reason.Fix)
	}
	if len(reasons) > maxReasons {
		b.plan.Warn(j.At, "%d more lines keep the job at home", len(reasons)-maxReasons)
	}
	j.InPlace = j.InPlace || len(reasons) > 0
	if j.InPlace {
		b.keepInPlace(j)
	}
	switch {
	case j.Folder == "" || b.homeSees(j.Folder):
	case j.InPlace && len(reasons) > 0:
		return reasons[0].At.Errorf("%s, so the job must run in %s, which your site does not have; submit it there, or %s",
			reasons[0].Why, j.Folder, reasons[0].Fix)
	case j.InPlace:
		return j.At.Errorf("the job must run in %s, which your site does not have; submit it there", j.Folder)
	default:
		b.plan.Warn(draft.Place{}, "your site does not have the folder %s, so get the results with `forage fetch`", j.Folder)
		j.Folder = ""
	}
	return nil
}

// keepInPlace changes a job so that it runs in its folder at the home, and not in a copy.
func (b *Builder) keepInPlace(j *draft.Job) {
	j.Folder, j.Env = cmp.Or(j.SentFolder, j.Folder, b.plan.Folder), slices.Concat(j.HomeEnv, j.Env)
	program := filepath.Join(j.WorkDir, j.Command[0])
	isProgram := func(send draft.Send) bool { return send.Path == program }
	if j.HomeProgram != nil {
		j.Command, j.Sends = slices.Concat(j.HomeProgram, j.Command[1:]), j.Sends[1:]
	} else if strings.Contains(j.Command[0], "/") && slices.ContainsFunc(j.Sends, isProgram) {
		j.Command[0] = "./" + program // the worker looks for it among the inputs, which are outside the folder
	}
}

// homeSees calls HomeSees only once for each folder, because a call may need a connection to the peer.
func (b *Builder) homeSees(folder string) bool {
	if _, known := b.homeFolders[folder]; !known {
		b.homeFolders[folder] = b.HomeSees(folder)
	}
	return b.homeFolders[folder]
}

// requirePaths makes the job require sites that advertise its absolute paths. If no kind of node has all of them, it
// returns the reasons why the job must stay at home.
func (b *Builder) requirePaths(j *draft.Job) (reasons []draft.HomeReason) {
	if len(j.Paths) == 0 {
		return nil
	}
	sites, err := b.Sites()
	if err != nil {
		b.plan.Warn(j.At, "no site could be asked which paths it has")
	}
	kinds := advertisedPaths(sites)
	var conditions []string
	for _, path := range j.Paths {
		var prefixes []string
		// The kinds that have every path so far are narrowed to those that have this one too.
		with := slices.DeleteFunc(slices.Clone(kinds), func(paths []string) bool {
			i := slices.IndexFunc(paths, func(prefix string) bool { return strings.HasPrefix(path.Text+"/", prefix+"/") })
			if i >= 0 {
				prefixes = append(prefixes, fmt.Sprintf("%q in paths", paths[i]))
			}
			return i < 0
		})
		if len(with) == 0 {
			reasons = append(reasons, pathReason(j, path, len(conditions) > 0))
			continue
		}
		slices.Sort(prefixes)
		kinds, conditions = with, append(conditions, strings.Join(slices.Compact(prefixes), " || "))
	}
	if len(reasons)+len(j.HomeReasons) == 0 {
		for _, condition := range conditions {
			j.Need(condition)
		}
	}
	return reasons
}

// advertisedPaths returns one list of paths for each kind of node in the federation.
func advertisedPaths(sites []api.Site) (kinds [][]string) {
	for _, site := range sites {
		for _, kind := range site.Kinds {
			var paths []string
			if json.Unmarshal(kind.Attributes["paths"], &paths) == nil {
				kinds = append(kinds, paths)
			}
		}
	}
	return kinds
}

// pathReason explains that no site has a path. withOthers says that the job's earlier paths have already ruled some
// sites out.
func pathReason(j *draft.Job, path draft.Mention, withOthers bool) draft.HomeReason {
	reason := draft.HomeReason{
		At: path.At, Why: "it uses " + path.Text + ", which no site advertises",
		Fix: "copy that into the submit folder and use a relative path, " +
			"or ask the admins of sites that have it to list it in software.paths",
	}
	if withOthers {
		reason.Why += " along with its other paths"
	}
	_, err := os.Stat(path.Text)
	if below, inside := draft.Below(j.SentFolder, path.Text); inside {
		reason.Fix = "write it as the relative path " + below
	} else if path.Text == "/tmp" || err != nil && strings.HasPrefix(path.Text, "/tmp/") {
		reason.Fix = "write $TMPDIR for /tmp"
	}
	return reason
}
