// Package environs finds the environments that a job uses: conda environments, Python's virtual environments with their
// interpreters, and R libraries. It only reads files, and never runs a program.
//
// A [Set] collects them. Its methods each take one hint, such as a path that a script names or an environment that it
// activates by name. conda.go and python.go know how those lie on a disk.
package environs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/escape"
	"forage/internal/mount"
	"forage/job"
)

// Set is the environments of one job. The zero value has none.
type Set struct {
	Mounts   []job.Mount
	Symlinks []job.Symlink
	// Bins are the folders of programs that the job has on its PATH through them, with the latest first.
	Bins []string
	// Env are variables that let the job find them at another site.
	Env []string
	// Sources are folders outside them that they import code from, as after `pip install -e`.
	Sources []string
	// SystemPython says that one of them rests on the system's own Python.
	SystemPython bool
	// Folder is the job's submit folder, and Remade are the folders that its script removes in order to make them anew.
	Folder string
	Remade []string
	// Variable looks up a variable as the job has it so far. If it is nil, the submitter's value counts.
	Variable func(name string) string

	conda tools
}

func (s *Set) variable(name string) string {
	if s.Variable == nil {
		return os.Getenv(name)
	}
	return s.Variable(name)
}

func inHome(below string) string { return filepath.Join(os.Getenv("HOME"), below) }

func exists(parts ...string) bool {
	_, err := os.Stat(filepath.Join(parts...))
	return err == nil
}

func glob(folder, pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(escape.Pattern(folder), pattern))
	return names // the patterns are valid
}

// resolve returns a path without links, and remembers those.
func (s *Set) resolve(path string) string {
	actual, links := mount.Resolve(path)
	s.Symlinks = append(s.Symlinks, links...)
	return actual
}

// add takes a file or folder along, and reports whether it is new.
func (s *Set) add(path string, omit ...string) bool {
	if !filepath.IsAbs(path) || !exists(path) {
		return false
	}
	path = s.resolve(path)
	isSame := func(m job.Mount) bool { return m.Path == path }
	// A variable that names too much must not take the user's whole home folder along.
	home, _ := mount.Resolve(inHome("."))
	if job.CheckMountPath(path) != nil || job.Within(home, path) || slices.ContainsFunc(s.Mounts, isSame) ||
		slices.ContainsFunc(s.Remade, func(folder string) bool { return job.Within(path, folder) }) {
		return false
	}
	s.Mounts = append(s.Mounts, job.Mount{Path: path, Kind: job.EnvironmentMount, Omit: omit})
	return true
}

// addParts adds some entries of an environment's folder, which holds the user's other files too.
func (s *Set) addParts(root string, parts ...string) {
	for _, part := range parts {
		s.add(filepath.Join(root, part))
	}
}

// Holds reports whether a path without links lies in one of the environments.
func (s *Set) Holds(path string) bool {
	return slices.ContainsFunc(s.Mounts, func(m job.Mount) bool {
		top, _, _ := strings.Cut(strings.TrimPrefix(path, m.Path+"/"), "/")
		return job.Within(path, m.Path) && !slices.Contains(m.Omit, top)
	})
}

// Holding returns the environment in which an absolute path lies, or "".
func Holding(path string) string {
	for folder := filepath.Clean(path); filepath.Dir(folder) != folder; folder = filepath.Dir(folder) {
		if folder == "/usr" || folder == "/usr/local" {
			break
		} else if exists(folder, "conda-meta") || exists(folder, "pyvenv.cfg") || isPython(folder) {
			return folder
		}
	}
	return ""
}

// AddHolding adds the environment in which an absolute path lies, and reports whether the path is now in one.
func (s *Set) AddHolding(path string) bool {
	actual, _ := mount.Resolve(path)
	root := Holding(path) // a virtual environment's python is a link that leads out of it
	if root == "" {
		root = Holding(actual)
	}
	if root != "" {
		s.addRoot(root)
		s.resolve(path)
	}
	return s.Holds(actual)
}

// Activate adds an environment by its folder, and puts its programs first. It reports whether that is one.
func (s *Set) Activate(root string) bool {
	root = filepath.Clean(root)
	if !filepath.IsAbs(root) || Holding(root) != root {
		return false
	}
	s.addRoot(root)
	s.Bins = slices.Insert(s.Bins, 0, filepath.Join(root, "bin"))
	return true
}

func (s *Set) addRoot(root string) {
	switch {
	case exists(root, "pyvenv.cfg"):
		s.addVirtual(root)
	case exists(root, "conda-meta"):
		s.addConda(root)
	case s.add(root):
		s.noteSources(root)
	}
}

// AddActive adds the environments that are active for the submitter, and reports whether there are any.
func (s *Set) AddActive() bool {
	conda, virtual := s.Activate(os.Getenv("CONDA_PREFIX")), s.Activate(os.Getenv("VIRTUAL_ENV"))
	return conda || virtual
}

// Activation returns the submitter's variables that activating the environments has set.
func (s *Set) Activation() (env []string) {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		mentions := slices.ContainsFunc(s.Bins, func(bin string) bool { return strings.Contains(value, filepath.Dir(bin)) })
		if name != "_" && name != "PWD" && name != "OLDPWD" && (mentions || name == "CONDA_DEFAULT_ENV" || name == "CONDA_SHLVL") {
			env = append(env, entry)
		}
	}
	return env
}

// AddFor adds what a program finds by itself in the user's folders. Its path is empty if that is unknown.
func (s *Set) AddFor(name, path string) {
	switch {
	case name == "R" || name == "Rscript":
		s.addRLibraries()
	case strings.HasPrefix(name, "python") || filepath.Dir(path) == inHome(".local/bin") && isPythonScript(path):
		if !exists(Holding(path), "pyvenv.cfg") {
			s.addUserSite(path)
		}
	}
}

// addRLibraries adds the libraries that R's variables name, and the user's own.
func (s *Set) addRLibraries() {
	libraries := glob(inHome("R"), "*-library/*")
	renviron, _ := os.ReadFile(inHome(".Renviron")) // it may hold keys, so only the names of libraries are taken from it
	for _, name := range [...]string{"R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"} {
		value := s.variable(name)
		for line := range strings.Lines(string(renviron)) {
			if set, found := strings.CutPrefix(strings.TrimSpace(line), name+"="); found && value == "" {
				value = expandHome(strings.Trim(set, `"'`))
				s.Env = append(s.Env, name+"="+value)
			}
		}
		for _, library := range filepath.SplitList(value) {
			libraries = append(libraries, glob("/", strings.NewReplacer("%p", "*", "%v", "*", "%V", "*").Replace(expandHome(library)))...)
		}
	}
	for _, library := range libraries {
		if len(glob(library, "*/Meta/package.rds")) > 0 && !strings.HasPrefix(library, "/usr/lib/") {
			s.add(library)
		}
	}
}

func expandHome(text string) string {
	home := os.Getenv("HOME")
	if rest, found := strings.CutPrefix(text, "~/"); found {
		text = home + "/" + rest
	}
	return strings.NewReplacer("${HOME}", home, "$HOME", home).Replace(text)
}
