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

// maxReasons keeps a script with many absolute paths from filling the screen.
const maxReasons = 5

// followEarlier gives a job that takes its folder along what the jobs before it have yet to write there.
func (b *Builder) followEarlier(j *draft.Job) {
	if j.Along == "" || b.plan.Workflow != nil {
		return
	}
	for _, id := range j.After {
		earlier, err := b.Earlier(id)
		if err != nil || earlier.State.Ended() {
			continue // the peer refuses an unknown job
		}
		path, inside := draft.Below(j.Along, earlier.Spec.Folder)
		if earlier.IsWorkflow || inside && earlier.Spec.InPlace {
			j.Ties = append(j.Ties, draft.Tie{Why: "job " + string(id) + " may yet write to its folder", Fix: "submit it once that has ended"})
		} else if inside {
			// That job's own predecessors come first, since its outputs do not include theirs.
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
	ties := j.Ties
	switch {
	case b.Anywhere:
		j.Conditions, ties = nil, nil
	case j.Container.Text != "" || j.InPlace:
		ties = nil // its paths and its software are the image's, or are known to be there
	default:
		ties = slices.Concat(ties, b.requirePaths(j))
	}
	for _, tie := range ties[:min(len(ties), maxReasons)] {
		b.plan.Warn(tie.At, "the job stays at home and runs in place, because %s; to let it travel, %s", tie.Why, tie.Fix)
	}
	if len(ties) > maxReasons {
		b.plan.Warn(j.At, "%d more lines keep the job at home", len(ties)-maxReasons)
	}
	if j.InPlace = j.InPlace || len(ties) > 0; j.InPlace {
		b.keepInPlace(j)
	}
	switch {
	case j.Folder == "" || b.homeSees(j.Folder):
	case j.InPlace && len(ties) > 0:
		return ties[0].At.Errorf("%s, so the job must run in %s, which your site does not have; submit it there, or %s", ties[0].Why, j.Folder, ties[0].Fix)
	case j.InPlace:
		return j.At.Errorf("the job must run in %s, which your site does not have; submit it there", j.Folder)
	default:
		b.plan.Warn(draft.Place{}, "your site does not have the folder %s, so get the results with `forage fetch`", j.Folder)
		j.Folder = ""
	}
	return nil
}

func (b *Builder) keepInPlace(j *draft.Job) {
	j.Folder, j.Env = cmp.Or(j.Along, j.Folder, b.plan.Folder), slices.Concat(j.HomeEnv, j.Env)
	program := filepath.Join(j.WorkDir, j.Command[0])
	if j.HomeProgram != nil {
		j.Command, j.Sends = slices.Concat(j.HomeProgram, j.Command[1:]), j.Sends[1:]
	} else if strings.Contains(j.Command[0], "/") && slices.ContainsFunc(j.Sends, func(send draft.Send) bool { return send.Path == program }) {
		j.Command[0] = "./" + program // the worker looks for it among the inputs, which lie apart from the folder
	}
}

// homeSees asks once for each folder, since that may take a connection.
func (b *Builder) homeSees(folder string) bool {
	if _, known := b.seen[folder]; !known {
		b.seen[folder] = b.HomeSees(folder)
	}
	return b.seen[folder]
}

// requirePaths asks for sites that advertise the job's absolute paths. If no one site has them all,
// it returns the reasons to stay at home.
func (b *Builder) requirePaths(j *draft.Job) (ties []draft.Tie) {
	if len(j.Paths) == 0 {
		return nil
	}
	sites, err := b.Sites()
	if err != nil {
		b.plan.Warn(j.At, "no site could be asked which paths it has")
	}
	offers := advertised(sites)
	var conditions []string
	for _, path := range j.Paths {
		var prefixes []string
		with := slices.DeleteFunc(slices.Clone(offers), func(offer []string) bool {
			i := slices.IndexFunc(offer, func(prefix string) bool { return strings.HasPrefix(path.Text+"/", prefix+"/") })
			if i >= 0 {
				prefixes = append(prefixes, fmt.Sprintf("%q in paths", offer[i]))
			}
			return i < 0
		})
		if len(with) == 0 {
			ties = append(ties, pathTie(j, path, len(conditions) > 0))
			continue
		}
		slices.Sort(prefixes)
		offers, conditions = with, append(conditions, strings.Join(slices.Compact(prefixes), " || "))
	}
	if len(ties)+len(j.Ties) == 0 {
		for _, condition := range conditions {
			j.Need(condition)
		}
	}
	return ties
}

// advertised lists the paths of each kind of node.
func advertised(sites []api.Site) (offers [][]string) {
	for _, site := range sites {
		for _, kind := range site.Kinds {
			var paths []string
			if json.Unmarshal(kind.Attributes["paths"], &paths) == nil {
				offers = append(offers, paths)
			}
		}
	}
	return offers
}

func pathTie(j *draft.Job, path draft.Mention, withOthers bool) draft.Tie {
	tie := draft.Tie{
		At: path.At, Why: "it uses " + path.Text + ", which no site advertises",
		Fix: "copy that into the submit folder and use a relative path, or ask the admins of sites that have it to list it in software.paths",
	}
	if withOthers {
		tie.Why += " along with its other paths"
	}
	_, err := os.Stat(path.Text)
	if below, inside := draft.Below(j.Along, path.Text); inside {
		tie.Fix = "write it as the relative path " + below
	} else if path.Text == "/tmp" || err != nil && strings.HasPrefix(path.Text, "/tmp/") {
		tie.Fix = "write $TMPDIR for /tmp"
	}
	return tie
}
