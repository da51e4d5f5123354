package userfiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"golang.org/x/sys/unix"

	"forage/internal/client/jobfile/draft"
	"forage/internal/files"
	"forage/internal/site/sitedir"
	"forage/job"
)

const (
	ignoreFile       = ".forageignore"
	maxFolderEntries = 100_000
)

// alwaysIgnored names version history and credentials. No job should carry those to other sites unless its owner
// asks.
var alwaysIgnored = []string{".git", ".hg", ".svn", ".ssh", ".gnupg", ".aws", ".netrc"}

// ScanFolder hashes a submit folder. It omits what the folder's .forageignore names, and the paths in apart, which
// the caller sends separately. It refuses a folder whose files take more than limit bytes.
func (in *Inputs) ScanFolder(
	ctx context.Context, folder string, apart []string, limit int64,
) (tree *files.Tree, warnings []string, err error) {
	tree, err = in.once(scanKey{"without " + strings.Join(apart, "\x00"), folder}, func() (*files.Tree, error) {
		s := survey{folder: folder, omitted: map[string]bool{}, sizes: map[string]int64{}}
		for _, place := range apart {
			s.omitted[place] = true
		}
		if err := s.run(ctx, limit); err != nil {
			return nil, err
		}
		warnings = s.warnings
		return files.ScanExcept(ctx, folder, func(below string) bool { return s.omitted[below] })
	})
	return tree, warnings, err
}

// survey decides which files of a folder are sent. It reads no content, so a folder that is too large is refused
// quickly.
type survey struct {
	folder  string
	ignored *patternmatcher.PatternMatcher
	// omitted has the paths, relative to the folder, that are not sent.
	omitted map[string]bool
	// sizes has the size of each top-level entry, so that a refusal can name the largest.
	sizes    map[string]int64
	total    int64
	entries  int
	warnings []string
}

func (s *survey) run(ctx context.Context, limit int64) (err error) {
	if s.ignored, err = s.patterns(); err != nil {
		return err
	}
	const fixes = "name what the job does not need in " + ignoreFile + ", or add --in-place to run it at home"
	err = fs.WalkDir(os.DirFS(s.folder), ".", func(below string, entry fs.DirEntry, err error) error {
		s.entries++
		switch {
		case ctx.Err() != nil || err != nil && below == ".":
			return cmp.Or(ctx.Err(), err)
		case s.entries > maxFolderEntries:
			return fmt.Errorf("the folder %s holds over %d files, which is the limit for taking it along; %s",
				s.folder, maxFolderEntries, fixes)
		case below != "." && !s.include(below, entry):
			s.omitted[below] = true
			if entry.IsDir() {
				return fs.SkipDir
			}
		}
		return nil
	})
	if err != nil || s.total <= limit {
		return err
	}
	largest := slices.SortedFunc(maps.Keys(s.sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.sizes[b], s.sizes[a]), cmp.Compare(a, b))
	})
	largest = largest[:min(len(largest), 3)]
	for i, name := range largest {
		largest[i] = name + " (" + job.FormatBytes(s.sizes[name]) + ")"
	}
	return fmt.Errorf("the folder %s takes %s and the limit for taking it along is %s; the largest are %s; raise --folder-limit, %s",
		s.folder, job.FormatBytes(s.total), job.FormatBytes(limit), strings.Join(largest, ", "), fixes)
}

// include reports whether an entry is sent, and if so adds its size to the total.
func (s *survey) include(below string, entry fs.DirEntry) bool {
	if ignored, _ := s.ignored.MatchesOrParentMatches(below); ignored || s.omitted[below] {
		return false
	}
	path := filepath.Join(s.folder, below)
	target, err := os.Readlink(path)
	if err == nil && !filepath.IsAbs(target) && filepath.IsLocal(filepath.Join(filepath.Dir(below), target)) {
		return true // a link within the folder is sent as a link, and takes no room
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || unix.Access(path, unix.R_OK) != nil:
		s.warn("%s cannot be read, and is not taken along", below)
	case info.IsDir() && sitedir.Dir(path).HoldsSite():
		s.warn("%s holds a site's key, and is not taken along", below)
	case !info.IsDir() && !info.Mode().IsRegular(): // a device, pipe or socket cannot be sent
	case entry.IsDir():
		return true
	default:
		top, _, _ := strings.Cut(below, "/")
		size := sizeOf(path, info)
		s.sizes[top], s.total = s.sizes[top]+size, s.total+size
		return true
	}
	return false
}

func (s *survey) warn(format string, args ...any) {
	if len(s.warnings) < 10 {
		s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
	}
}

// sizeOf returns the size of a file, or the total size of the folder that a link leads to.
func sizeOf(path string, info fs.FileInfo) (size int64) {
	if !info.IsDir() {
		return info.Size()
	}
	_ = fs.WalkDir(os.DirFS(path), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // the scan reports what cannot be read
	})
	return size
}

// patterns returns a matcher for the files to ignore: those that always are, and those in the folder's .forageignore.
// That file has the syntax of .gitignore.
func (s *survey) patterns() (*patternmatcher.PatternMatcher, error) {
	if sitedir.Dir(s.folder).HoldsSite() {
		return nil, fmt.Errorf("the folder %s holds a site's key, so it cannot be taken along; submit from another", s.folder)
	}
	lines := slices.Clone(alwaysIgnored)
	if home, _ := os.UserHomeDir(); filepath.Clean(home) == s.folder {
		lines = append(lines, "/.*")
		s.warn("this is your home folder, and all of it but its hidden files is taken along; " +
			"better submit from a folder of the job's own")
	}
	path := filepath.Join(s.folder, ignoreFile)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if strings.Trim(string(data), " \r\n\t"+byteOrderMark) != "" {
		file, err := draft.Decode(path, data)
		if err != nil {
			return nil, err
		}
		lines = append(lines, strings.Split(file.Text, "\n")...)
	}
	var patterns []string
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
			return nil, fmt.Errorf("%s: %q is not a valid pattern; put \\ before a literal [", path, line)
		}
		patterns = append(patterns, pattern)
	}
	return patternmatcher.New(patterns)
}
