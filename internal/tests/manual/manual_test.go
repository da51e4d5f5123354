package manual

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"forage/internal/tests/e2e"
)

const root = "../../.."

var update = flag.Bool("update", false, "write the generated parts of the manual")

func TestMain(m *testing.M) { e2e.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// current compares a file with what the code makes of it.
func current(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(filepath.Join(root, path), []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if read(t, path) != want {
		t.Errorf("%s is out of date; run `go generate ./internal/tests/manual`", path)
	}
}

func filesLike(t *testing.T, suffix string) (paths []string) {
	if err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, suffix) && !strings.HasSuffix(path, "_test.go") {
			paths = append(paths, path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return paths
}

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// anchors are those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		plain := regexp.MustCompile(`[^\pL\d _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, strings.ReplaceAll(plain, " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsListed(t *testing.T) {
	index := read(t, "docs/README.md")
	for _, page := range filesLike(t, ".md") {
		if dir, name := filepath.Split(page); dir == "docs/" && name != "README.md" && !strings.Contains(index, "("+name+")") {
			t.Errorf("docs/README.md leaves out %s", name)
		}
		prose := fenced.ReplaceAllString(read(t, page), "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(filepath.Join(root, target))
			if err != nil || (link[2] != "" && !slices.Contains(anchors(read(t, target)), link[2])) {
				t.Errorf("%s: %s leads nowhere", page, link[0][1:])
			}
		}
	}
}

func TestThePageOnTheProtocolNamesEveryOne(t *testing.T) {
	var inCode, inManual []string
	for _, path := range filesLike(t, ".go") {
		for _, match := range regexp.MustCompile(`= "(/forage/\w+/\d+)"`).FindAllStringSubmatch(read(t, path), -1) {
			inCode = append(inCode, match[1])
		}
	}
	inManual = regexp.MustCompile(`/forage/[a-z]+/\d+`).FindAllString(read(t, "docs/protocol.md"), -1)
	slices.Sort(inCode)
	slices.Sort(inManual)
	inManual = slices.Compact(inManual)
	if !slices.Equal(inCode, inManual) {
		t.Errorf("the code has\n%v\nand docs/protocol.md\n%v", inCode, inManual)
	}
}
