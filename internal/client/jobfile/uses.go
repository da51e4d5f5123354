package jobfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/userfiles"
	"forage/internal/mount"
	"forage/job"
)

// This file decides, for each path and module that a job uses, how it could have that at another site.

// lack is a path that a job uses and is not given, with the mount that would give it.
type lack struct {
	draft.Use
	wanted job.Mount
}

// coverUses notes which mounts a job needs, and returns the uses that nothing covers.
func (b *Builder) coverUses(j *draft.Job) (lacks []lack) {
	folder, _ := mount.Resolve(j.SentFolder)
	home, _ := mount.Resolve(os.Getenv("HOME"))
	for _, use := range j.Uses {
		actual, links := mount.Resolve(use.Path)
		given := j.MountOf(actual)
		inFolder := j.SentFolder != "" && (job.Within(actual, folder) || job.Within(use.Path, j.SentFolder))
		// A path that is only a base for others is as good as those are.
		isBase := use.Access == draft.Assigns && (job.Within(folder, actual) || actual == home ||
			slices.ContainsFunc(j.Mounts, func(m job.Mount) bool { return job.Within(m.Path, actual) }) ||
			slices.ContainsFunc(j.Uses, func(other draft.Use) bool { return strings.HasPrefix(other.Path, use.Path+"/") }))
		switch {
		case inFolder && (given == nil || len(given.Path) <= len(folder)), isOwnTemporary(actual),
			use.Access == draft.Enters && actual == home:
			j.NeedsPaths = true
		case given != nil && mount.CredentialIn(actual, false) == "" && (given.Writable || use.Access != draft.Writes):
			j.Needed[given.Path], j.NeedsPaths = true, j.NeedsPaths || use.FromFolder
		case j.Environments.Holds(actual), isBase:
		case b.systemFor(j) != nil && use.Access != draft.Writes && offers(b.systemFor(j), actual):
			if use.Access != draft.Searches {
				j.System = job.HomeSystem
			}
			j.SystemNeeds.Programs = append(j.SystemNeeds.Programs, actual)
		case use.Access == draft.Searches:
			b.plan.Warn(use.At, "other sites will not have %s, where the job may look for code; if it needs that, add --mount %s",
				use.Path, console.ShellWord(use.Path))
		default:
			lacks = append(lacks, lack{use, mountFor(use, actual, home, given)})
			continue
		}
		j.Symlinks = append(j.Symlinks, links...)
	}
	return lacks
}

func offers(system *api.System, path string) bool {
	return slices.ContainsFunc(system.Paths, func(offered string) bool { return job.Within(path, offered) })
}

// isOwnTemporary reports whether a path is a folder for temporary files, or something new in one. A jail has its own.
func isOwnTemporary(path string) bool {
	existing := nearestExisting(path)
	return existing == "/tmp" || existing == "/var/tmp"
}

func nearestExisting(path string) string {
	for {
		if _, err := os.Lstat(path); err == nil || path == "/" {
			return path
		}
		path = filepath.Dir(path)
	}
}

// mountFor proposes the mount for a use. Its path is empty if there can be none.
func mountFor(use draft.Use, actual, home string, given *job.Mount) job.Mount {
	path := nearestExisting(actual)
	info, _ := os.Lstat(path)
	writes := use.Access == draft.Writes || use.Access == draft.Enters || use.LooksLikeOutput
	m := job.Mount{Path: path, Writable: path != actual || writes}
	// Nobody should be told to allow their whole home folder, or a folder that holds everyone's.
	tooMuch := func(folder string) bool { return job.Within(home, folder) || strings.Count(folder, "/") < 2 }
	switch above := filepath.Dir(path); {
	case path == "/" || mount.CredentialIn(actual, false) != "" || job.CheckMountPath(path) != nil:
		return job.Mount{}
	case given != nil:
		m.Path = given.Path
	case !info.IsDir() && filepath.Base(above) == "bin" && !tooMuch(filepath.Dir(above)) &&
		filepath.Base(filepath.Dir(above))[0] != '.':
		m.Path = filepath.Dir(above) // a program needs the libraries beside its folder
	case !info.IsDir() && !tooMuch(above):
		m.Path = above
	case path != actual && tooMuch(path) && (filepath.Dir(actual) != path || filepath.Ext(actual) == ""):
		first, _, _ := strings.Cut(strings.TrimPrefix(actual, path+"/"), "/")
		m.Path = filepath.Join(path, first)
	}
	if given == nil && job.Within(home, m.Path) {
		return job.Mount{}
	}
	return m
}

// explainLacks returns the reasons why a job stays at home. All that mounts would mend are one reason, with one command.
func explainLacks(j *draft.Job, lacks []lack) (reasons []draft.HomeReason) {
	const mostNamed = 3
	var wanted job.World
	var paths []string
	var first draft.Place
	for _, l := range lacks {
		reason := draft.HomeReason{At: l.At, Why: "it uses " + l.Path}
		switch {
		case mount.CredentialIn(l.Path, false) != "":
			reason.Why, reason.Fix = reason.Why+", and credentials never leave their site", "pass what it needs with --secret"
		case userfiles.IsInSite(l.Path):
			reason.Why, reason.Fix = reason.Why+", and a site's directory is never served", "copy what it needs out of there"
		case l.wanted.Path == "" && nearestExisting(l.Path) != "/" && job.CheckMountPath(l.Path) == nil:
			reason.Why, reason.Fix = reason.Why+", for which it would need your whole home folder", "have it use a folder below that"
		case l.wanted.Path == "":
			reason.Why, reason.Fix = reason.Why+", which is not here and which no site advertises",
				"check the path, or ask the admins of sites that have it to list it in software.paths"
		case j.Nodes > 1:
			reason.Why, reason.Fix = reason.Why+" on several nodes", "keep what it needs in the submit folder and use a relative path"
		default:
			if len(paths) == 0 {
				first = l.At
			}
			if !slices.Contains(paths, l.Path) {
				paths = append(paths, l.Path)
			}
			wanted.Mounts = append(wanted.Mounts, l.wanted)
			continue
		}
		if !slices.ContainsFunc(reasons, func(other draft.HomeReason) bool { return other.Why == reason.Why }) {
			reasons = append(reasons, reason)
		}
	}
	if len(paths) == 0 {
		return reasons
	}
	why := "it uses " + strings.Join(paths[:min(len(paths), mostNamed)], ", ")
	if len(paths) > mostNamed {
		why += fmt.Sprintf(" and %d more", len(paths)-mostNamed)
	}
	fix := "run `" + allowCommand(wanted.Mounts) + "` and submit it again"
	return slices.Insert(reasons, 0, draft.HomeReason{At: first, Why: why, Fix: fix})
}

// allowCommand returns the one command that allows some mounts. It leaves out each that another holds.
func allowCommand(mounts []job.Mount) string {
	var missing, words []string
	for i, m := range mounts {
		holds := func(other job.Mount) bool {
			return job.Within(m.Path, other.Path) && (other.Writable || !m.Writable) &&
				(other.Path != m.Path || other.Writable != m.Writable)
		}
		same := func(other job.Mount) bool { return other.Path == m.Path && other.Writable == m.Writable }
		if slices.ContainsFunc(mounts, holds) || slices.ContainsFunc(mounts[:i], same) {
			continue
		}
		words = append(words, draft.FormatMount(&m))
		if nearestExisting(m.Path) != m.Path {
			missing = append(missing, m.Path)
		}
	}
	command := "forage mounts add " + console.ShellWords(words)
	if len(missing) > 0 {
		command = "mkdir " + console.ShellWords(missing) + " && " + command
	}
	return command
}

// systemFor returns the home's system, if it is offered and the job could run in it.
func (b *Builder) systemFor(j *draft.Job) *api.System {
	if j.System == job.LenderSystem || j.Nodes > 1 || j.Container.Text != "" || j.SentFolder == "" {
		return nil
	}
	return b.homeOffers().System
}

// requireModules makes the job require sites that have its modules, or that can run the home's system if that has them.
// It returns a reason if they can only be the user's own.
func (b *Builder) requireModules(j *draft.Job) []draft.HomeReason {
	system := b.systemFor(j)
	var names, conditions []string
	for _, module := range j.Modules {
		if !slices.Contains(names, module.Text) {
			names, conditions = append(names, module.Text), append(conditions, draft.Module(module.Text))
		}
	}
	hasAll := func(modules []string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(modules, name) })
	}
	own := slices.IndexFunc(j.Modules, func(module draft.ModuleUse) bool { return module.MayBeOwn })
	switch {
	case len(names) == 0 || j.System == job.HomeSystem:
	case system != nil && hasAll(system.Modules):
		j.SystemNeeds.Modules = names
		j.Need(draft.All(conditions...) + " || " + system.Condition)
	case own >= 0 && !slices.ContainsFunc(b.advertised("modules"), hasAll):
		return b.ownModules(j, j.Modules[own].At, names)
	default:
		j.Conditions, j.SystemNeeds = append(j.Conditions, conditions...), job.SystemNeeds{}
	}
	if system == nil {
		j.SystemNeeds = job.SystemNeeds{}
	}
	return nil
}

// ownModules handles modules that no site advertises. They can travel with the files that find them, and the home's system.
func (b *Builder) ownModules(j *draft.Job, at draft.Place, names []string) []draft.HomeReason {
	var unmounted []job.Mount
	for _, path := range j.StartupFiles {
		if actual, _ := mount.Resolve(path); j.MountOf(actual) == nil {
			unmounted = append(unmounted, job.Mount{Path: path})
		}
	}
	reason := draft.HomeReason{At: at, Why: "it loads " + strings.Join(names, ", ") + ", which no site advertises"}
	switch {
	case b.systemFor(j) == nil:
		reason.Fix = "ask your admin to set software.offer_system"
	case len(unmounted) > 0 || len(j.Mounts) == 0:
		reason.Fix = "run `" + strings.TrimSpace(allowCommand(unmounted)) +
			"` with the folders of those modules and their programs added, and submit it again"
	default:
		j.System = job.HomeSystem
		return nil
	}
	return []draft.HomeReason{reason}
}
