package jobfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/environs"
	"forage/internal/client/jobfile/script"
	"forage/internal/client/remote"
	"forage/internal/client/userfiles"
	"forage/internal/mount"
	"forage/internal/mount/serve"
	"forage/job"
)

// This file gives a job its mounts: those that the user has given or allowed, and its environments.

// CheckMount returns a mount of this machine with no link in its path, or says why it cannot be one.
func CheckMount(m job.Mount) (checked job.Mount, links []job.Symlink, err error) {
	given := m.Path
	if given == "" {
		return m, nil, errors.New("a mount's path is empty; name a file or folder")
	} else if err := remote.RefuseAsPath(given, "mounted"); err != nil {
		return m, nil, err
	} else if rest, found := strings.CutPrefix(given+"/", "~/"); found { // a shell leaves the ~ of --mount=~/data as it is
		m.Path = filepath.Join(os.Getenv("HOME"), rest)
	}
	if m.Path, err = filepath.Abs(m.Path); err != nil {
		return m, nil, err
	}
	m.Path, links = mount.Resolve(m.Path)
	info, err := os.Stat(m.Path)
	switch {
	case err != nil:
		return m, nil, fmt.Errorf("cannot mount %s: %w; check the path, or make the folder first", given, errors.Unwrap(err))
	case !info.IsDir() && !info.Mode().IsRegular():
		return m, nil, fmt.Errorf("cannot mount %s: it is a pipe, socket or device; name a file or folder", given)
	case mount.CredentialIn(m.Path, info.IsDir()) != "":
		return m, nil, fmt.Errorf("cannot mount %s: credentials never leave their site; add --in-place to run the job at home", given)
	case userfiles.IsInSite(m.Path):
		return m, nil, fmt.Errorf("cannot mount %s: a site's directory is never served; copy what the job needs out of it", given)
	case m.Path == "/etc":
		return m, nil, errors.New("cannot mount /etc: a task needs its lender's own; name the files in it")
	}
	return m, links, job.CheckMountPath(m.Path)
}

// homeOffers returns what the site can serve. Without a peer, as in a dry run, it is taken to serve all that is asked.
func (b *Builder) homeOffers() *api.Mounts {
	if b.offers == nil {
		b.offers = &api.Mounts{}
		if b.Mounts != nil {
			offers, err := b.Mounts()
			refusal, refused := errors.AsType[*api.Error](err)
			b.offers, b.oldPeer = &offers, refused && refusal.Status == http.StatusNotFound // such a peer sends no code
			// With another home, this site will not be there to serve its system.
			if b.keeper != "" {
				b.offers.System = nil
			}
		}
	}
	return b.offers
}

// chooseMounts checks the mounts that were given, and adds the standing ones. A script gets all of those, since it may
// compute any path. A bare command gets those that it names.
func (b *Builder) chooseMounts(j *draft.Job) error {
	given := j.Mounts
	j.Mounts, j.Needed = nil, map[string]bool{}
	for _, m := range given {
		m, links, err := CheckMount(m)
		if err != nil {
			return InvalidError{j.At.Wrap(err)}
		}
		if same := j.MountOf(m.Path); same != nil && same.Path == m.Path {
			same.Writable = same.Writable || m.Writable
		} else {
			j.Mounts, j.Symlinks, j.Needed[m.Path] = append(j.Mounts, m), append(j.Symlinks, links...), true
		}
	}
	isScript, command := j.SentFolder != "", strings.Join(slices.Concat(j.Command, j.Env), " ")
	if !isScript && !j.InPlace && len(j.Mounts) > 0 {
		b.warnOfMountedSubmitFolder(j)
	}
	if j.InPlace || j.Nodes > 1 || !isScript && len(j.Mounts) == 0 && !strings.Contains(command, "/") {
		return nil
	}
	for _, m := range b.homeOffers().Standing { // each comes before those that it holds
		actual, _ := mount.Resolve(m.Path)
		isNamed, limitsAnother := !isScript && strings.Contains(command, m.Path), len(m.Sites) > 0 && j.MountOf(m.Path) != nil
		switch _, err := os.Stat(m.Path); {
		case j.Needed[m.Path] || !isScript && !isNamed && !limitsAnother:
		case !b.InTask && (err != nil || actual != m.Path):
			b.plan.Warn(draft.Place{}, "your standing mount %s is gone or has become a link; remove it with `forage mounts rm`", m.Path)
		default:
			j.Mounts, j.Needed[m.Path] = append(j.Mounts, m), isNamed
		}
	}
	return nil
}

// warnOfMountedSubmitFolder warns a user who may expect a bare command to start in the submit folder: one who has mounted
// that folder, or has mounted one above it and names a file there by a relative path.
func (b *Builder) warnOfMountedSubmitFolder(j *draft.Job) {
	here, _ := mount.Resolve(b.plan.Folder)
	liesHere := func(word string) bool {
		_, err := os.Lstat(filepath.Join(here, word))
		return err == nil && filepath.IsLocal(word)
	}
	if j.Needed[here] || j.MountOf(here) != nil && len(j.Sends) == 0 && slices.ContainsFunc(j.Command, liesHere) {
		b.plan.Warn(j.At, "the command starts in a folder of its own, and not in %s; name the files there by their full paths", here)
	}
}

// findCommandsEnvironments adds the environments of a bare command: that of its program, or else the active ones if it
// could run a program of theirs.
func findCommandsEnvironments(j *draft.Job) {
	set, program := &j.Environments, j.Command[0]
	found, _ := exec.LookPath(program)
	var active environs.Set
	active.AddActive()
	isActive := func(word string) bool {
		path, err := exec.LookPath(word)
		return err == nil && !strings.Contains(word, "/") && slices.Contains(active.Bins, filepath.Dir(path))
	}
	words := strings.FieldsFunc(strings.Join(j.Command, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;|&()`'\"", r) })
	isShell := draft.OneOf(filepath.Base(program), "sh bash dash zsh env nice timeout time xargs mpirun mpiexec srun")
	runsFile := strings.HasPrefix(program, ".") || isShell && len(j.Sends) > 0
	if isActive(program) || runsFile || isShell && slices.ContainsFunc(words, isActive) {
		set.AddActive()
	}
	if filepath.IsAbs(found) && (filepath.IsAbs(program) || len(set.Bins) > 0) {
		set.AddHolding(found)
	}
	if name := filepath.Base(program); len(set.Mounts) > 0 || name == "R" || name == "Rscript" {
		set.AddFor(name, found)
	}
	if len(set.Mounts) > 0 {
		j.Env = slices.Concat(script.ActivationOf(set), set.Env, j.Env)
	}
	for _, source := range set.Sources {
		j.Uses = append(j.Uses, draft.Use{Path: source, Access: draft.Searches})
	}
}

// addEnvironments makes a mount of each of the job's environments, unless the user has mounted that very folder.
func addEnvironments(j *draft.Job) {
	set := &j.Environments
	for _, m := range set.Mounts {
		if own := j.MountOf(m.Path); own == nil || own.Path != m.Path {
			j.Mounts = append(j.Mounts, m)
		}
		j.Needed[m.Path] = true
	}
	j.Symlinks = append(j.Symlinks, set.Symlinks...)
	if len(set.Mounts) > 0 {
		j.Need("arch == " + strconv.Quote(runtime.GOARCH))
	}
	if set.SystemPython { // its libraries are the system's
		j.SystemNeeds.Programs = append(j.SystemNeeds.Programs, "python3")
	}
}

// isServed reports whether the site reads this user's files itself.
func (b *Builder) isServed() bool {
	return !b.Remote && b.keeper == "" && b.homeOffers().NotServed == ""
}

// completeMounts measures each mount, or copies it if the site cannot serve it.
func (b *Builder) completeMounts(ctx context.Context, j *draft.Job) error {
	if len(j.Mounts) > 0 && !b.isServed() {
		for _, m := range j.Mounts { // a copy would hold the mounts in it
			for _, inner := range j.Mounts {
				j.Needed[inner.Path] = j.Needed[inner.Path] || j.Needed[m.Path] && len(inner.Sites) > 0 && job.Within(inner.Path, m.Path)
			}
		}
		j.Mounts = slices.DeleteFunc(j.Mounts, func(m job.Mount) bool { return !j.Needed[m.Path] })
	}
	for i := range j.Mounts {
		m := &j.Mounts[i]
		var err error
		switch {
		case b.InTask && m.Kind == job.DataMount: // its size is known from the task's own job, or does not matter
		case b.isServed():
			m.Size, m.Inode, err = b.measure(ctx, m)
		default:
			err = b.copyMount(ctx, j, m)
		}
		if errors.Is(err, fs.ErrPermission) {
			return j.At.Errorf("cannot mount %s: it holds a site's key, or you may not read it", m.Path)
		} else if err != nil {
			return j.At.Wrap(err)
		}
	}
	return b.limitSites(j)
}

func (b *Builder) copyMount(ctx context.Context, j *draft.Job, m *job.Mount) error {
	limit := cmp.Or(b.FolderLimit, userfiles.DefaultFolderLimit)
	if m.Kind == job.EnvironmentMount {
		limit = max(limit, mount.MaxEnvironmentBytes)
	}
	why := cmp.Or(b.homeOffers().NotServed, "you submit through --via")
	if b.keeper != "" {
		why = b.keeper + " keeps the job"
	}
	tree, err := b.Inputs.ScanMount(ctx, m, limit)
	if errors.Is(err, serve.ErrTooLarge) {
		return fmt.Errorf("%w; it must be copied, since %s; mount less of it, or raise --folder-limit", err, why)
	} else if err != nil {
		return err
	}
	m.Copy = tree.CID()
	j.Inputs = append(j.Inputs, job.Input{Path: ".forage/mounts/" + tree.CID(), CID: tree.CID(), Size: tree.Size()})
	b.plan.Note("mounts and environments are copied now, since %s", why)
	if m.Writable && b.keeper == "" {
		b.plan.Note("changes to %s come back when you run `forage fetch`", m.Path)
	}
	return nil
}

// limitSites keeps a job from the sites that may not read a mount which it needs, or which holds its folder or environments.
func (b *Builder) limitSites(j *draft.Job) error {
	for i := range j.Mounts {
		m := &j.Mounts[i]
		holdsFolder := j.Origin != nil && job.Within(j.Origin.Folder, m.Path)
		holdsEnvironment := slices.ContainsFunc(j.Environments.Mounts, func(e job.Mount) bool { return job.Within(e.Path, m.Path) })
		if len(m.Sites) == 0 || !j.Needed[m.Path] && !holdsFolder && !holdsEnvironment {
			continue
		} else if err := b.limitTo(j, m); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) limitTo(j *draft.Job, m *job.Mount) error {
	allowed := slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(m.Sites), b.homeName()))))
	if len(j.Sites) > 0 {
		allowed = slices.DeleteFunc(slices.Clone(j.Sites), func(site string) bool { return !slices.Contains(allowed, site) })
	}
	if len(allowed) == 0 {
		return j.At.Errorf("the job needs %s, which you have allowed only to %s; change --site, or add --mount %[1]s",
			m.Path, strings.Join(m.Sites, ", "))
	}
	j.Sites = allowed
	b.plan.Note("the job runs only at %s, to which you have limited %s", strings.Join(allowed, " or "), m.Path)
	return nil
}

// homeName returns the name of the user's own site, or "" if no peer answers.
func (b *Builder) homeName() string {
	sites, _ := b.Sites()
	if i := slices.IndexFunc(sites, func(site api.Site) bool { return site.Self }); i >= 0 {
		return sites[i].Name
	}
	return ""
}

// addHome gives a job its owner's HOME, and the links by which its programs may reach its folder and its mounts.
func addHome(j *draft.Job) {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) && utf8.ValidString(home) {
		var links []job.Symlink
		j.HomeFolder, links = mount.Resolve(home)
		j.Symlinks = append(j.Symlinks, links...)
	}
	places := []string{}
	if j.Origin != nil {
		places = append(places, j.Origin.Folder)
	}
	for _, m := range j.Mounts {
		places = append(places, m.Path)
	}
	// Sites and users commonly keep a link like /scratch or ~/scratch to where the files really are.
	for _, folder := range [...]string{"/", j.HomeFolder} {
		entries, _ := os.ReadDir(folder) // without them, only the links that the script names are taken along
		for _, entry := range entries {
			if entry.Type() != fs.ModeSymlink {
				continue
			}
			actual, links := mount.Resolve(filepath.Join(folder, entry.Name()))
			leadsThere := func(place string) bool { return job.Within(actual, place) || job.Within(place, actual) }
			if !draft.IsSystem(actual) && slices.ContainsFunc(places, leadsThere) {
				j.Symlinks = append(j.Symlinks, links...)
			}
		}
	}
	// A link that lies in one of those places comes with it.
	j.Symlinks = slices.DeleteFunc(j.Symlinks, func(link job.Symlink) bool {
		inside := slices.ContainsFunc(j.Mounts, func(m job.Mount) bool { return job.Within(link.Path, m.Path) && len(m.Omit) == 0 })
		return inside || job.CheckMountPath(link.Path) != nil || !utf8.ValidString(link.Path+link.Target)
	})
	slices.SortFunc(j.Symlinks, func(a, b job.Symlink) int { return cmp.Compare(a.Path, b.Path) })
	j.Symlinks = slices.Compact(j.Symlinks)
}
