package environs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// isPython reports whether a folder is an installation of Python by itself, as pyenv and uv make them.
func isPython(folder string) bool {
	return exists(folder, "bin/python3") && len(glob(folder, "lib/python3*/os.py")) > 0
}

func isPythonScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 256)
	size, _ := file.Read(head)
	first, _, _ := strings.Cut(string(head[:size]), "\n")
	return strings.HasPrefix(first, "#!") && strings.Contains(first, "python")
}

// ownParts are all that a virtual environment puts in its folder.
var ownParts = []string{"bin", "lib", "lib64", "include", "share", "etc", "man", "pyvenv.cfg"}

// addVirtual adds a virtual environment and its interpreter. One that was made in a folder with other files, as by
// `python -m venv .`, takes only what is certainly its own.
func (s *Set) addVirtual(root string) {
	entries, _ := os.ReadDir(root) // its pyvenv.cfg has just been seen
	isOther := func(entry os.DirEntry) bool {
		return !slices.Contains(ownParts, entry.Name()) &&
			!slices.Contains([]string{".gitignore", ".lock", "CACHEDIR.TAG", "src"}, entry.Name())
	}
	if slices.ContainsFunc(entries, isOther) {
		s.addParts(root, "bin", "lib", "lib64", "pyvenv.cfg")
	} else if !s.add(root) {
		return
	}
	s.noteSources(root)
	config, _ := os.ReadFile(filepath.Join(root, "pyvenv.cfg"))
	settings := map[string]string{}
	for line := range strings.Lines(string(config)) {
		key, value, _ := strings.Cut(line, "=")
		settings[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	interpreter := s.resolve(filepath.Join(root, "bin/python"))
	if s.Holds(interpreter) && filepath.IsAbs(settings["home"]) { // it is a copy, and still needs the library of the original
		interpreter = s.resolve(filepath.Join(settings["home"], "python3"))
	} else if filepath.IsAbs(settings["home"]) {
		s.resolve(settings["home"])
	}
	if base := Holding(interpreter); base != "" && !exists(base, "pyvenv.cfg") {
		s.addRoot(base)
	} else if base == "" {
		s.addSystemPython(interpreter, settings["include-system-site-packages"] == "true")
	}
}

// addSystemPython adds the files of an interpreter that lies among others, like /usr/bin/python3.11.
func (s *Set) addSystemPython(interpreter string, withPackages bool) {
	prefix, name := filepath.Dir(filepath.Dir(interpreter)), filepath.Base(interpreter)
	if !strings.HasPrefix(name, "python") || !s.add(interpreter) {
		return
	}
	s.SystemPython = true
	patterns := []string{"lib/" + name, "lib64/" + name, "lib64/lib" + name + "*.so.*", "lib/lib" + name + "*.so.*"}
	if withPackages {
		patterns = append(patterns, "lib/python3/dist-packages", "local/lib/"+name, "local/lib64/"+name)
	}
	for _, pattern := range patterns {
		for _, path := range glob(prefix, pattern) {
			s.add(path)
		}
	}
}

// addUserSite adds what `pip install --user` has installed, and the program if it is one of that.
func (s *Set) addUserSite(program string) {
	if s.variable("PYTHONNOUSERSITE") != "" {
		return
	}
	version := "python3*"
	if actual, err := filepath.EvalSymlinks(program); err == nil && strings.HasPrefix(filepath.Base(actual), "python3.") {
		version = filepath.Base(actual)
	}
	for _, site := range glob(inHome(".local/lib"), version+"/site-packages") {
		if len(glob(site, "*")) > 0 && s.add(site) {
			s.noteSourcesIn(site)
		}
	}
	if filepath.Dir(program) == inHome(".local/bin") {
		s.add(program)
	}
}

func (s *Set) noteSources(root string) {
	for _, site := range glob(root, "lib/python3*/site-packages") {
		s.noteSourcesIn(site)
	}
}

// noteSourcesIn finds the folders of the packages that were installed to be edited in place. A .pth file has one on a line
// by itself, and setuptools writes them in quotes on the line of its MAPPING.
func (s *Set) noteSourcesIn(site string) {
	for _, file := range slices.Concat(glob(site, "*.pth"), glob(site, "__editable__*_finder.py")) {
		text, _ := os.ReadFile(file) // Python could not read it either
		for line := range strings.Lines(string(text)) {
			paths := []string{strings.TrimSpace(line)}
			if strings.HasPrefix(line, "MAPPING") {
				paths = strings.Split(line, "'")
			}
			for _, path := range paths {
				if filepath.IsAbs(path) && exists(path) && !slices.Contains(s.Sources, path) {
					s.Sources = append(s.Sources, path)
				}
			}
		}
	}
}
