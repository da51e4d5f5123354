package worker

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"forage/internal/mount"
	"forage/internal/task/sandbox"
	"forage/job"
)

// Watching every call that names a path would slow each task down. Programs say what they could not find, so the worker
// reads that from the end of a failed task's logs.

var (
	complaint = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)no such file|not found|not exist|n't exist|can(no|')t (open|access|find|read|stat|create)|` +
			`could ?n(o|')t (open|find|read)|(unable|failed) to (open|read|find)|permission denied|read-only file system`)
	})
	// namedPath matches a path in quotes, or one without spaces.
	namedPath = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`['"‘“]((?:\.\.|~)?/[^'"’”\n]+)['"’”]|(?:^|[\s(=` + "`" + `])((?:\.\.|~)?/[^\s'"’”:,;)]+)`)
	})
)

// explainMissing tells the owner of a confined task which of its home's paths it lacked, and what it wrote in vain.
func (a *attempt) explainMissing() {
	const mostNamed = 3
	if !a.Confined {
		return
	}
	a.explainThrownAway()
	a.explainEnvironmentWrites()
	if a.outcome.ExitCode == 0 {
		return
	}
	var paths []string
	advice := map[string]string{}
	for _, l := range [...]*log{a.stderr, a.stdout} {
		for _, line := range slices.Backward(bytes.Split(l.tail(a.logCtx), []byte("\n"))) {
			for _, path := range complainedOf(line) {
				if one := a.adviceFor(path, line); one != "" && advice[path] == "" {
					paths, advice[path] = append(paths, path), one
				}
			}
		}
	}
	// What fails below a missing folder only follows from that.
	paths = slices.DeleteFunc(paths, func(path string) bool { return advice[filepath.Dir(path)] != "" })
	for _, path := range paths[:min(len(paths), mostNamed)] {
		a.warn(advice[path])
	}
}

// complainedOf returns the paths in a line that says that something could not be opened.
func complainedOf(line []byte) (paths []string) {
	if !complaint().Match(line) {
		return nil
	}
	for _, match := range namedPath().FindAllSubmatch(line, -1) {
		paths = append(paths, string(match[1])+strings.TrimRight(string(match[2]), "."))
	}
	return paths
}

// adviceFor returns "" for a path that the task was given.
func (a *attempt) adviceFor(path string, line []byte) string {
	t, view := &a.Task, &a.mounted.view
	if rest, found := strings.CutPrefix(path, "~"); found && t.HomeFolder != "" {
		path = t.HomeFolder + rest
	} else if t.Origin != nil {
		path = below(filepath.Join(t.Origin.Folder, t.WorkDir), path)
	}
	path = filepath.Clean(path)
	within := func(folder string) bool { return job.Within(path, folder) }
	given := t.MountOf(path)
	switch {
	case job.CheckMountPath(path) != nil || within(a.seen.work) || within(a.seen.tmp):
		return ""
	case mount.CredentialIn(path, false) != "":
		return fmt.Sprintf("the task asked for %.300s, and credentials never leave their site; add --in-place to run it at home", path)
	case given != nil && !given.Writable && bytes.Contains(bytes.ToLower(line), []byte("read-only")):
		return fmt.Sprintf("the task tried to write %.300s, which it may only read; add --mount %.300s:rw", path, given.Path)
	case view.Covers(path):
		return ""
	case slices.ContainsFunc(slices.Concat(sandbox.SystemPaths, a.Policy.Readable, a.Policy.Writable), within):
		if _, err := os.Lstat(path); err == nil {
			return ""
		}
	}
	wanted := filepath.Dir(path)
	if wanted == t.HomeFolder || strings.Count(wanted, "/") < 2 {
		wanted = path
	}
	if bytes.Contains(bytes.ToLower(line), []byte("read-only")) {
		wanted += ":rw"
	}
	return fmt.Sprintf("the task asked for %.300s, which it was not given; if your site has that, add --mount %.300s", path, wanted)
}

// explainThrownAway warns of what the task has written to a HOME that is not its owner's real one.
func (a *attempt) explainThrownAway() {
	if a.lodging == nil || !a.mounted.view.HasHome() {
		return
	}
	home := a.lodging.folder.Home()
	entries, _ := os.ReadDir(home) // the task may have locked it
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '.' && !slices.Contains(a.lodging.fixtures, filepath.Join(home, name)) {
			path := filepath.Join(a.Task.HomeFolder, name)
			fix := "have it written to the submit folder"
			if entry.IsDir() {
				fix = fmt.Sprintf("add --mount %.300s:rw", path)
			}
			a.warn(fmt.Sprintf("the task wrote %.300s, which is in no mount and was thrown away; to keep it, %s", path, fix))
			return
		}
	}
}

// explainEnvironmentWrites warns of the first file that the task has written in an environment, beyond Python's own caches.
func (a *attempt) explainEnvironmentWrites() {
	for _, graft := range a.mounted.view.Grafts {
		if graft.Layer == "" {
			continue
		}
		_ = fs.WalkDir(os.DirFS(filepath.Join(graft.Layer, "upper")), ".", func(name string, entry fs.DirEntry, _ error) error {
			if entry == nil || entry.Name() == "__pycache__" {
				return fs.SkipDir
			} else if entry.IsDir() || isOnlyCopiedUp(entry, graft.From, name) {
				return nil
			}
			a.warn(fmt.Sprintf("the task changed %.300s, and changes to an environment are thrown away; to keep them, add "+
				"--mount %.300s:rw", filepath.Join(graft.At, name), graft.At))
			return fs.SkipAll
		})
	}
}

// isOnlyCopiedUp reports whether a file in an environment's layer is as it is in the environment. The kernel copies a file
// there as soon as it is opened for writing, which conda does to its history in order to see whether it may.
func isOnlyCopiedUp(entry fs.DirEntry, environment, name string) bool {
	root, err := os.OpenRoot(environment)
	if err != nil {
		return false
	}
	defer root.Close()
	original, originalErr := root.Lstat(name)
	copied, err := entry.Info()
	return originalErr == nil && err == nil &&
		copied.Size() == original.Size() && copied.Mode() == original.Mode() && copied.ModTime().Equal(original.ModTime())
}
