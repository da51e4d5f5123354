package userfiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"

	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
)

// IgnorePatterns returns the patterns of the files to ignore: those that always are, and those in the folder's .forageignore.
// That file has the syntax of .gitignore.
func IgnorePatterns(folder string) (patterns []string, warning string, err error) {
	if holdsSite(folder) {
		return nil, "", fmt.Errorf("the folder %s holds a site's key, so it cannot be taken along; submit from another", folder)
	}
	lines := slices.Clone(alwaysIgnored)
	if home, _ := mount.Resolve(os.Getenv("HOME")); home == folder {
		lines = append(lines, "/.*")
		warning = "this is your home folder, and all of it but its hidden files is taken along; " +
			"better submit from a folder of the job's own"
	}
	path := filepath.Join(folder, ignoreFile)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, "", err
	}
	if strings.Trim(string(data), " \r\n\t"+byteOrderMark) != "" {
		file, err := draft.Decode(path, data)
		if err != nil {
			return nil, "", err
		}
		lines = append(lines, strings.Split(file.Text, "\n")...)
	}
	for _, line := range lines {
		pattern, negated := strings.CutPrefix(strings.TrimRight(strings.TrimSpace(line), "/"), "!")
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		pattern = strings.TrimPrefix(pattern, "/")
		if negated {
			pattern = "!" + pattern
		}
		if _, err := filepath.Match(pattern, ""); err != nil {
			return nil, "", fmt.Errorf("%s: %q is not a valid pattern; put \\ before a literal [", path, line)
		}
		patterns = append(patterns, pattern)
	}
	_, err = patternmatcher.New(patterns)
	return patterns, warning, err
}
