package jobfile

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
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

// followEarlier handles a script that waits for an unfinished job with the same folder. A copy of the folder that is taken
// now lacks the files that the earlier job will write. So the folder is read when the script runs, if that is possible.
// Otherwise the earlier job's outputs become inputs too, or the script stays at home.
func (b *Builder) followEarlier(ctx context.Context, j *draft.Job) {
	if j.SentFolder == "" || b.plan.Workflow != nil || liveFolder(j) != nil {
		return
	}
	for _, id := range slices.Concat(j.After, j.AfterAny, j.AfterFailure) {
		earlier, err := b.Earlier(id)
		if err != nil || earlier.State.Ended() {
			continue // an ended job has written its files, and the peer refuses an unknown one
		}
		path, inside := draft.Below(j.SentFolder, earlier.Spec.Folder)
		_, around := draft.Below(earlier.Spec.Folder, j.SentFolder)
		mayWrite := inside || around || earlier.IsWorkflow || earlier.Spec.WritesTo(j.Origin.Folder)
		switch {
		case !mayWrite:
		case liveFolder(j) != nil || b.readLiveInPlaceOfCopy(ctx, j, "waits for another in its folder"):
		case earlier.IsWorkflow || inside && (earlier.Spec.InPlace || j.Accepts(id, job.Failed)): // a failure's files are no input
			j.HomeReasons = append(j.HomeReasons, draft.HomeReason{
				Why: "job " + string(id) + " may yet write to its folder", Fix: "submit it once that has ended",
			})
		case inside:
			// The earlier job's outputs do not include those of the jobs before it, so those are added first.
			for _, input := range earlier.Spec.Inputs {
				if input.From != "" && input.Layout == job.Flat && input.Path == "." {
					j.Inputs = append(j.Inputs, job.Input{Path: path, From: input.From, Layout: job.Flat})
				}
			}
			j.Inputs = append(j.Inputs, job.Input{Path: path, From: earlier.ID, Layout: job.Flat})
			j.Origin.InPlaceAtHome = false
		}
	}
}

func (b *Builder) anySiteShowsMounts() bool {
	sites, _ := b.Sites() // without a peer there is no earlier job either
	shows := func(kind api.Kind) bool { return slices.Contains(kind.Capabilities, string(job.ShowsMounts)) }
	return slices.ContainsFunc(sites, func(site api.Site) bool { return slices.ContainsFunc(site.Kinds, shows) })
}

// reasonsToStay gives a job all that it needs in order to travel, and returns what still keeps it at home.
func (b *Builder) reasonsToStay(ctx context.Context, j *draft.Job) []draft.HomeReason {
	if j.InPlace {
		return nil
	}
	b.takeFolder(ctx, j)
	b.followEarlier(ctx, j)
	lacks := b.coverUses(j)
	if j.Container.Text != "" { // a container brings its own paths and software
		j.Startup, j.SystemNeeds, j.NeedsPaths, j.StartsContainers = "", job.SystemNeeds{}, false, false
		return nil
	}
	addEnvironments(j)
	if b.Anywhere {
		j.Conditions, j.NeedsPaths = nil, false
		return nil
	}
	if j.StartsContainers { // the home may have it as a module, which it does not advertise as such
		j.Need(fmt.Sprintf("apptainer || site == %q", b.homeName()))
	}
	reasons := slices.Concat(explainLacks(j, b.requirePaths(j, lacks)), j.HomeReasons, b.requireModules(j))
	needsMore := len(j.Environments.Mounts) > 0 || j.NeedsPaths || j.StartsContainers || j.Startup != ""
	switch {
	case !needsMore || j.SentFolder == "":
	case j.Nodes > 1:
		reasons = append(reasons, draft.HomeReason{
			At: j.At, Why: "it needs this site's paths or an environment on several nodes", Fix: "ask for one node",
		})
	case b.oldPeer:
		reasons = append(reasons, draft.HomeReason{At: j.At, Why: "your site's peer is too old for mounts", Fix: "have it upgraded"})
	}
	return reasons
}

// decidePlace keeps a job at home if it needs what only its home has, and says why.
func (b *Builder) decidePlace(ctx context.Context, j *draft.Job) error {
	reasons := b.reasonsToStay(ctx, j)
	if err := b.checkPausing(j, reasons); err != nil {
		return err
	}
	if b.keeper != "" && len(reasons) > 0 {
		return reasons[0].At.Errorf("%s cannot keep the job, because %s; %s, or keep it here with --home %s",
			b.keeper, reasons[0].Why, reasons[0].Fix, b.homeName())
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
	// It finds what it needs where it is, or not at all.
	j.World, j.Conditions = job.World{}, nil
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

// requirePaths makes the job require sites that advertise the absolute paths which it lacks. It returns those that no kind of
// node has along with the others.
func (b *Builder) requirePaths(j *draft.Job, lacks []lack) (remaining []lack) {
	if len(lacks) == 0 {
		return nil
	}
	kinds := b.advertised("paths")
	var conditions []string
	for _, l := range lacks {
		var prefixes []string
		// The kinds that have every path so far are narrowed to those that have this one too.
		with := slices.DeleteFunc(slices.Clone(kinds), func(paths []string) bool {
			i := slices.IndexFunc(paths, func(prefix string) bool { return job.Within(l.Path, prefix) })
			if i >= 0 {
				prefixes = append(prefixes, fmt.Sprintf("%q in paths", paths[i]))
			}
			return i < 0
		})
		isLog := l.Path == j.Stdout || l.Path == j.Stderr || l.Path == j.Stdin
		if len(with) == 0 || l.FromFolder || isLog {
			remaining = append(remaining, l)
			continue
		}
		slices.Sort(prefixes)
		kinds, conditions = with, append(conditions, strings.Join(slices.Compact(prefixes), " || "))
	}
	for _, condition := range conditions {
		j.Need(condition)
	}
	return remaining
}

// advertised returns an attribute that is a list, for each kind of node in the federation.
func (b *Builder) advertised(attribute string) (kinds [][]string) {
	sites, err := b.Sites()
	if err != nil {
		b.plan.Warn(draft.Place{}, "no site could be asked which %s it has", attribute)
	}
	for _, site := range sites {
		for _, kind := range site.Kinds {
			var list []string
			if json.Unmarshal(kind.Attributes[attribute], &list) == nil {
				kinds = append(kinds, list)
			}
		}
	}
	return kinds
}
