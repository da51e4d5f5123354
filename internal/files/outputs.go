package files

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// maxWarnings keeps an outcome small.
const maxWarnings = 20

// ScanOutputs names one folder that holds what the patterns match below root, each at its path.
// Patterns are those of path.Match. The warnings tell of patterns that matched nothing and of
// entries that were left out, such as links that lead out of root. The tree is nil if nothing
// matched; otherwise root must stay open while it is used. The folder also holds the items. The vet may be nil.
func ScanOutputs(ctx context.Context, root *os.Root, patterns []string, vet Vet, items ...Item,
) (tree *Tree, warnings []string, err error) {
	count := 0
	warn := func(text string) {
		count++
		if count <= maxWarnings {
			warnings = append(warnings, text)
		}
	}
	s := &scanner{from: root, leaveOut: func(err error) error {
		warn("left out of the outputs: " + err.Error())
		return nil
	}}
	chosen := selectionOf(items)
	for _, pattern := range patterns {
		found, err := s.glob(ctx, pattern)
		if err != nil {
			return nil, nil, err
		}
		if len(found) == 0 {
			warn(fmt.Sprintf("output %.200q matched nothing; the task must write it below its working directory", pattern))
		}
		for _, match := range found {
			chosen.at(match).whole = true
		}
	}
	if chosen.whole || len(chosen.below) > 0 {
		if tree, err = s.run(ctx, vet, chosen.in(".")); err != nil {
			return nil, warnings, err
		}
	}
	if count > maxWarnings {
		warnings = append(warnings, fmt.Sprintf("and %d more warnings about outputs", count-maxWarnings))
	}
	return tree, warnings, nil
}

// glob differs from fs.Glob in taking names that are not UTF-8, and names that equal the pattern.
func (s *scanner) glob(ctx context.Context, pattern string) ([]string, error) {
	found := []string{"."}
	for part := range strings.SplitSeq(path.Clean(pattern), "/") {
		var next []string
		for _, folder := range found {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			for _, name := range s.matching(folder, part) {
				next = append(next, join(folder, name))
			}
			if len(next) > maxEntries {
				return nil, fmt.Errorf("%w match %.200q; pack them into an archive", ErrTooMany, pattern)
			}
		}
		found = next
	}
	return found, nil
}

func (s *scanner) matching(folder, part string) []string {
	if !strings.ContainsAny(part, `*?[\`) {
		if _, err := s.from.Lstat(join(folder, part)); err != nil || part == "" {
			return nil
		}
		return []string{part}
	}
	names, _ := s.list(folder) // what cannot be listed holds no matches
	return slices.DeleteFunc(names, func(name string) bool {
		matched, _ := path.Match(part, name)
		return !matched && name != part
	})
}

// selection is an entry that is wanted whole, a link with a target, a file, or a folder of which some entries are wanted.
type selection struct {
	whole  bool
	target string
	below  map[string]*selection
}

// at returns the selection of a path below this one, and adds it if need be.
func (c *selection) at(path string) *selection {
	if path == "." || path == "" {
		return c
	}
	name, rest, _ := strings.Cut(path, "/")
	if c.below == nil {
		c.below = map[string]*selection{}
	}
	if c.below[name] == nil {
		c.below[name] = &selection{}
	}
	return c.below[name].at(rest)
}

func (c *selection) in(folder string) walk {
	return func(ctx context.Context, s *scanner) (*block, error) { return s.selected(ctx, folder, c) }
}

func (s *scanner) selected(ctx context.Context, path string, chosen *selection) (*block, error) {
	if chosen.target != "" && chosen.below == nil {
		return linkBlock(chosen.target)
	} else if chosen.whole {
		// A link that leaves a match is followed, since its target may not be an output.
		return s.entry(ctx, path, 0)
	}
	info, err := s.from.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	} else if !info.IsDir() {
		return s.entry(ctx, path, 0)
	}
	return s.gather(ctx, path, info, slices.Sorted(maps.Keys(chosen.below)), func(name string) (*block, error) {
		return s.selected(ctx, join(path, name), chosen.below[name])
	})
}
