package userfiles

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/bits"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/patternmatcher"
	"golang.org/x/sys/unix"

	"forage/identity"
	"forage/internal/client/jobfile/draft"
	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/site/sitedir"
	"forage/job"
)

const (
	ignoreFile       = ".forageignore"
	maxFolderEntries = 100_000
	// DefaultFolderLimit is the most bytes that a script takes along, unless its owner allows more.
	DefaultFolderLimit = 1 << 30
)

// alwaysIgnored names version history, which no job should carry to other sites unless its owner asks, and Forage's own
// temporary files.
var alwaysIgnored = []string{".git", ".hg", ".svn", ".forage-*"}

// FolderRules say how much of a submit folder goes along.
type FolderRules struct {
	// Apart are the paths in it that the caller sends separately.
	Apart []string
	// World has the job's mounts. What they hold is not copied.
	World *job.World
	Limit int64
	// Whole asks for one part and no manifest, for a peer that is too old to know of more.
	Whole bool
}

// Snapshot is a submit folder as it was at one time.
type Snapshot struct {
	// Parts together are its files. A small change to the folder changes few of them, so little has to be sent again.
	Parts []*files.Tree
	// Manifest has what the parts cannot hold.
	Manifest *files.Tree
	// Linked are the links that lead out of the folder, and were taken as what they lead to.
	Linked []string
	// Outward are the absolute paths of the links that lead to the job's mounts, and were taken as links.
	Outward []string
	// HasCredentials says that the user has asked for some to go along.
	HasCredentials bool
	Warnings       []string
}

// TooLargeError says that a submit folder is over a limit for copying it.
type TooLargeError struct{ error }

// ScanFolder hashes a submit folder, whose path has no link in it. It omits what the folder's .forageignore names.
func (in *Inputs) ScanFolder(ctx context.Context, folder string, rules FolderRules) (*Snapshot, error) {
	key := scanKey{fmt.Sprintf("%q %v", rules.Apart, rules.World.Mounts), folder}
	if known := in.snapshots[key]; known != nil {
		return known, nil
	}
	s := &survey{FolderRules: rules, folder: folder, apart: map[string]bool{}, sizes: map[string]int64{}}
	for _, place := range rules.Apart {
		s.apart[place] = true
	}
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	add := func(tree *files.Tree, err error) (*files.Tree, error) {
		if err != nil {
			return nil, err
		}
		return in.once(scanKey{"part", tree.CID()}, func() (*files.Tree, error) { return tree, nil })
	}
	if err := in.CacheLimit.check(s.total); err != nil {
		return nil, TooLargeError{fmt.Errorf("cannot take the folder %s along: %w", folder, err)}
	}
	defer in.beginReading(folder, s.total)()
	for _, items := range s.parts() {
		part, err := add(files.ScanItems(ctx, folder, items, in.reading.vet))
		if err != nil {
			return nil, err
		}
		s.Parts = append(s.Parts, part)
	}
	var err error
	if manifest := mount.EncodeManifest(s.manifest); !rules.Whole {
		s.Manifest, err = add(files.ScanBytes(ctx, bytes.NewReader(manifest), int64(len(manifest))))
	}
	if in.snapshots == nil {
		in.snapshots = map[scanKey]*Snapshot{}
	}
	in.snapshots[key] = &s.Snapshot
	return &s.Snapshot, err
}

// SurveyFolder returns what a Snapshot would say of a folder, without its content. It looks no further than a copy may.
func SurveyFolder(ctx context.Context, folder string, world *job.World) *Snapshot {
	s := &survey{FolderRules: FolderRules{World: world}, folder: folder, sizes: map[string]int64{}}
	_ = s.run(ctx) // with no limit on its size given, every folder is too large
	return &s.Snapshot
}

// MayCopy reports whether a folder is within the usual limits for a copy.
func MayCopy(ctx context.Context, folder string) bool {
	s := &survey{FolderRules: FolderRules{World: &job.World{}, Limit: DefaultFolderLimit}, folder: folder, sizes: map[string]int64{}}
	return s.run(ctx) == nil
}

// survey decides which files of a folder are sent. It reads no content, so a folder that is too large is refused
// quickly.
type survey struct {
	FolderRules
	Snapshot
	folder string
	// wanted matches what the .forageignore asks for by name, even if it is a credential.
	ignored, wanted *patternmatcher.PatternMatcher
	apart           map[string]bool
	// items are what goes in parts, with the size of each. manifest also has what is sent apart.
	items     []files.Item
	itemBytes []int64
	manifest  []mount.Entry
	// above has the folders that the survey is in, to find a loop of links.
	above []fs.FileInfo
	// sizes has the size of each top-level entry, so that a refusal can name the largest.
	sizes map[string]int64
	total int64
}

const tooLargeFixes = "name what the job does not need in " + ignoreFile +
	", add --mount .:rw to have it read on demand, or add --in-place to run it at home"

func (s *survey) run(ctx context.Context) error {
	patterns, warning, err := IgnorePatterns(s.folder)
	if err != nil {
		return err
	} else if warning != "" {
		s.warn("%s", warning)
	}
	var wanted []string
	for _, pattern := range patterns {
		if name, negated := strings.CutPrefix(pattern, "!"); negated && !strings.ContainsAny(path.Base(name), "*?[") {
			wanted = append(wanted, name)
		}
	}
	s.ignored, _ = patternmatcher.New(patterns) // IgnorePatterns has checked them
	s.wanted, _ = patternmatcher.New(wanted)
	if err = s.addFolder(ctx, ".", 1); err != nil || s.total <= s.Limit {
		return err
	}
	largest := slices.SortedFunc(maps.Keys(s.sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.sizes[b], s.sizes[a]), cmp.Compare(a, b))
	})
	largest = largest[:min(len(largest), 3)]
	for i, name := range largest {
		largest[i] = name + " (" + job.FormatBytes(s.sizes[name]) + ")"
	}
	return TooLargeError{fmt.Errorf(
		"the folder %s takes %s and the limit for taking it along is %s; the largest are %s; raise --folder-limit, %s",
		s.folder, job.FormatBytes(s.total), job.FormatBytes(s.Limit), strings.Join(largest, ", "), tooLargeFixes)}
}

// addFolder adds what a folder holds. A link in it may climb so many folders, less one, and still be sent as a link.
func (s *survey) addFolder(ctx context.Context, below string, depth int) error {
	whole := filepath.Join(s.folder, below)
	info, statErr := os.Stat(whole)
	entries, err := os.ReadDir(whole)
	if err = cmp.Or(ctx.Err(), statErr, err); err != nil {
		return err
	} else if slices.ContainsFunc(s.above, func(above fs.FileInfo) bool { return os.SameFile(above, info) }) {
		return fmt.Errorf("%s leads back to a folder above it, in a loop; remove the link", whole)
	}
	s.above = append(s.above, info)
	defer func() { s.above = s.above[:len(s.above)-1] }()
	for _, entry := range entries {
		if len(s.manifest) >= maxFolderEntries {
			return TooLargeError{fmt.Errorf("the folder %s holds over %d files, which is the limit for taking it along; %s",
				s.folder, maxFolderEntries, tooLargeFixes)}
		}
		if err := s.add(ctx, path.Join(below, entry.Name()), depth); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) add(ctx context.Context, below string, depth int) error {
	whole := filepath.Join(s.folder, below)
	info, err := os.Lstat(whole)
	if ignored, _ := s.ignored.MatchesOrParentMatches(below); ignored || errors.Is(err, fs.ErrNotExist) || s.isMounted(whole) {
		return nil
	}
	target, _ := os.Readlink(whole) // most are no link
	if target != "" && !s.apart[below] && s.addAsLink(below, target, info, depth) {
		return nil
	}
	actual := whole
	if target != "" {
		actual, _ = mount.Resolve(whole)
		info, err = os.Stat(whole)
		depth = 0 // what lies above the target is not what lies above the link
	}
	switch {
	case err == nil && s.apart[below]:
		s.manifest = append(s.manifest, mount.Entry{Name: below, Modified: info.ModTime().UnixNano()})
	case err != nil || unix.Access(whole, unix.R_OK) != nil:
		s.warn("%s cannot be read, and is not taken along", below)
	case s.isCredential(below, actual, info.IsDir()):
		s.warn("%s may hold credentials, and is not taken along; to send it all the same, add --input %[1]s", below)
	case info.IsDir() && holdsSite(whole):
		s.warn("%s holds a site's key, and is not taken along", below)
	case info.IsDir() || info.Mode().IsRegular(): // a device, pipe or socket cannot be sent
		if target != "" && !job.Within(actual, s.folder) {
			s.warn("%s leads to %s, which is taken along", below, actual)
		}
		if target != "" && utf8.ValidString(below) {
			s.Linked = append(s.Linked, below)
		}
		s.take(files.Item{Path: below}, info)
		if info.IsDir() {
			return s.addFolder(ctx, below, depth+1)
		}
	}
	return nil
}

// isMounted reports whether a mount is shown at a path, in the place of its copy. One that is only for some sites is not
// copied from behind a link either.
func (s *survey) isMounted(whole string) bool {
	return slices.ContainsFunc(s.World.Mounts, func(m job.Mount) bool {
		if len(m.Sites) == 0 || path.Base(m.Path) != path.Base(whole) {
			return m.Path == whole
		}
		above, _ := mount.Resolve(filepath.Dir(whole))
		return above == filepath.Dir(m.Path)
	})
}

func (s *survey) isCredential(below, actual string, isFolder bool) bool {
	whole := filepath.Join(s.folder, below)
	if !mount.IsCredential(whole, isFolder) && (actual == whole || mount.CredentialIn(actual, isFolder) == "") {
		return false
	}
	wanted, _ := s.wanted.MatchesOrParentMatches(below)
	s.HasCredentials = s.HasCredentials || wanted
	return !wanted
}

// addAsLink adds a link as it is, and reports whether it has. Otherwise what it leads to should be copied.
func (s *survey) addAsLink(below, target string, info fs.FileInfo, depth int) bool {
	if files.StaysInside(target, depth) {
		s.take(files.Item{Path: below, Target: target}, info)
		return true
	}
	whole := filepath.Join(s.folder, below)
	actual, _ := mount.Resolve(whole)
	// A link that leads out of a linked folder would lead elsewhere from that folder's copy.
	inCopy := depth <= strings.Count(below, "/") && !filepath.IsAbs(target)
	switch mounted := s.World.MountOf(actual) != nil && !job.Within(actual, s.folder); {
	case s.Whole && !mount.IsTasksLink(info, target):
		return false
	case mounted && inCopy:
		target = actual
		fallthrough
	case mounted:
		s.Outward = append(s.Outward, whole)
	case !mount.IsTasksLink(info, target):
		return false
	case !job.Within(actual, s.folder) && !draft.IsSystem(actual):
		s.warn("%s was made by a task, so it is taken along as a link; to send what it leads to, add --mount %s", below, actual)
	}
	s.manifest = append(s.manifest, mount.Entry{Name: below, Modified: info.ModTime().UnixNano(), Target: target})
	return true
}

func (s *survey) take(item files.Item, info fs.FileInfo) {
	var size int64
	if info.Mode().IsRegular() {
		size = info.Size()
	}
	top, _, _ := strings.Cut(item.Path, "/")
	s.items, s.itemBytes = append(s.items, item), append(s.itemBytes, size)
	s.sizes[top], s.total = files.AddSize(s.sizes[top], size), files.AddSize(s.total, size)
	s.manifest = append(s.manifest, mount.Entry{Name: item.Path, Modified: info.ModTime().UnixNano()})
}

// parts divides the items into about 64 parts at most. A large file is a part by itself.
func (s *survey) parts() (parts [][]files.Item) {
	const leastPartBytes = 1 << 20
	if s.Whole || s.total <= leastPartBytes {
		return [][]files.Item{s.items}
	}
	partBytes := max(int64(1)<<bits.Len64(uint64(s.total/64)), leastPartBytes)
	var small []files.Item
	for i, item := range s.items {
		if s.itemBytes[i] >= partBytes {
			parts = append(parts, []files.Item{item})
			continue
		}
		small = append(small, item)
		if mount.EndsGroup(item.Path, s.itemBytes[i], partBytes) {
			parts, small = append(parts, small), nil
		}
	}
	return append(parts, small)
}

func (s *survey) warn(format string, args ...any) {
	if len(s.Warnings) < 10 {
		s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
	}
}

// IsInSite reports whether a path is a site's directory or lies in one. No mount serves such a path.
func IsInSite(path string) bool {
	above := filepath.Dir(path)
	return holdsSite(path) || above != path && IsInSite(above)
}

// holdsSite asks for the key too, since many programs have a config.toml.
func holdsSite(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, identity.KeyFile))
	return !errors.Is(err, fs.ErrNotExist) && sitedir.Dir(folder).HoldsSite()
}
