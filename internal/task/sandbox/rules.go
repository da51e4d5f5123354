package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// systemPaths may be read and run. Those that a machine lacks are skipped.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/proc", "/sys",
	"/nix/store", "/gnu/store", "/cvmfs", "/var/cache/fontconfig", "/var/lib/texmf",
	"/etc/resolv.conf", // often a link into /run
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// rule gives rights to an opened file or folder, and to all below it.
type rule struct {
	fd     int
	rights uint64
}

func closeRules(rules []rule) {
	for _, r := range rules {
		_ = unix.Close(r.fd)
	}
}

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

func within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

// hiddenBelow returns the real paths of all that must be hidden within a folder. It adds this account's home, which may
// lie among the system's folders, unless the folder itself is inside that home. Root's home is never added.
func hiddenBelow(folder string, hidden []string) []string {
	resolved := make([]string, len(hidden))
	for i, path := range hidden {
		resolved[i] = resolve(path)
	}
	var home unix.Stat_t
	path := os.Getenv("HOME")
	if ownUID != 0 && unix.Stat(path, &home) == nil && int(home.Uid) == ownUID && !within(folder, resolve(path)) {
		resolved = append(resolved, resolve(path))
	}
	return resolved
}

// addedRules gives the admin's paths, without what is hidden.
func addedRules(paths []string, rights uint64, hidden []string) (rules []rule) {
	for _, path := range paths {
		path = resolve(path)
		rules = append(rules, give(path, rights, hiddenBelow(path, hidden))...)
	}
	return rules
}

func systemRules(hidden []string) []rule {
	resolved := hiddenBelow("/", hidden)
	var rules []rule
	var given []string
	for _, path := range systemPaths {
		path = resolve(path)
		if !slices.ContainsFunc(given, func(folder string) bool { return within(path, folder) }) {
			given, rules = append(given, path), append(rules, give(path, readAndRun, resolved)...)
		}
	}
	for _, path := range devices {
		rules = append(rules, give(path, useDevice, nil)...)
	}
	return rules
}

func gpuRules() []rule {
	paths, _ := filepath.Glob("/dev/nvidia*")
	var rules []rule
	for _, path := range append(paths, "/dev/dxg") {
		rules = append(rules, give(path, useDevice, nil)...)
	}
	return rules
}

func holdsAny(folder string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return within(path, folder) })
}

// visibleParts returns the parts of path that are not hidden. Landlock cannot take a right away further down,
// so a folder above a hidden path is given entry by entry, and cannot itself be listed.
func visibleParts(path string, hidden []string) (parts []string) {
	if slices.ContainsFunc(hidden, func(folder string) bool { return within(path, folder) }) {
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

// Visible returns the parts of an admin's path that exist and are not hidden, under the admin's name for it.
func (s *Sandbox) Visible(path string) []string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil
	}
	parts := visibleParts(resolved, hiddenBelow(resolved, s.hidden))
	for i, part := range parts {
		parts[i] = filepath.Join(path, strings.TrimPrefix(part, resolved))
	}
	return parts
}

// give returns rules for path, without what is hidden.
func give(path string, rights uint64, hidden []string) (rules []rule) {
	for _, part := range visibleParts(path, hidden) {
		rules = append(rules, giveWhole(part, rights)...)
	}
	return rules
}

func giveWhole(path string, rights uint64) []rule {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		_ = unix.Close(fd)
		return nil
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	return []rule{{fd, rights}}
}
