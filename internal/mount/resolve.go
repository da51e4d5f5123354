package mount

import (
	"os"
	"path/filepath"
	"strings"

	"forage/job"
)

// Resolve returns the path without links that an absolute path leads to on this machine, and the links on the way. What
// does not exist is taken as it is written.
func Resolve(path string) (actual string, links []job.Symlink) {
	const maxLinks = 40 // as in the kernel
	actual, rest := "/", strings.Split(path, "/")
	for len(rest) > 0 {
		next := filepath.Join(actual, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || len(links) == maxLinks {
			actual = next
			continue
		}
		links, rest = append(links, job.Symlink{Path: next, Target: target}), append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			actual = "/"
		}
	}
	return actual, links
}
