package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"forage/job"
)

// This file says which of the machine's paths a task may see. Landlock's rules and a jail's mounts are both made from it.

// SystemPaths may be read and run. Those that a machine lacks are skipped.
var SystemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
	"/nix/store", "/gnu/store", "/cvmfs", "/var/cache/fontconfig", "/var/lib/texmf",
	"/etc/resolv.conf", // often a link into /run
}

// PlainDevices may be used by every task.
var PlainDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// resolve follows links, since Landlock judges by where a file really lies.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// hiddenBelow returns the real paths of all that must be hidden within a folder. It adds this account's home, which may
// lie among the system's folders, unless the folder itself is inside that home. Root's home is never added.
func hiddenBelow(folder string, hidden []string) []string {
	resolved := make([]string, len(hidden))
	for i, path := range hidden {
		resolved[i] = resolve(path)
	}
	var home unix.Stat_t
	path, ownUID := os.Getenv("HOME"), os.Getuid()
	if ownUID != 0 && unix.Stat(path, &home) == nil && int(home.Uid) == ownUID && !job.Within(folder, resolve(path)) {
		resolved = append(resolved, resolve(path))
	}
	return resolved
}

func holdsAny(folder string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return job.Within(path, folder) })
}

// visibleParts returns the parts of path that are not hidden. Landlock cannot take a right away further down,
// so a folder above a hidden path is given entry by entry, and cannot itself be listed.
func visibleParts(path string, hidden []string) (parts []string) {
	if slices.ContainsFunc(hidden, func(folder string) bool { return job.Within(path, folder) }) {
		return nil
	}
	if !holdsAny(path, hidden) {
		return []string{path}
	}
	entries, _ := os.ReadDir(path) // what cannot be opened stays out of reach
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			parts = append(parts, visibleParts(filepath.Join(path, entry.Name()), hidden)...)
		}
	}
	return parts
}

// RealParts returns the real paths of the parts of a path that exist and are not hidden. It also leaves out the further
// paths that are given.
func (s *Sandbox) RealParts(path string, further ...string) []string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil
	}
	// A system's folder that lies in this account's home, as /opt may, stays hidden with it.
	namedIn := resolved
	if slices.Contains(SystemPaths, path) {
		namedIn = "/"
	}
	return visibleParts(resolved, append(hiddenBelow(namedIn, s.hidden), further...))
}

// Visible is like RealParts, but gives the parts under the admin's name for the path.
func (s *Sandbox) Visible(path string) []string {
	parts, resolved := s.RealParts(path), resolve(path)
	for i, part := range parts {
		parts[i] = filepath.Join(path, strings.TrimPrefix(part, resolved))
	}
	return parts
}
