package software

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"
)

const (
	listPatience = 30 * time.Second
	// maxModuleBytes is half of what a site's description may take.
	maxModuleBytes = 256 << 10
	maxModuleName  = 200
)

// listScript prints the folders on one line, and then the modules. Only Lmod's spider sees those that
// depend on a compiler being loaded.
const listScript = `prologue() { eval "$1"; }
prologue "$1" >&2 || exit
set +eu
echo "$MODULEPATH:$MODULESHOME"
[ -n "$MODULEPATH" ] && command -v module >/dev/null || exit 0
if [ -n "$LMOD_CMD" ]; then verb=spider; else verb=avail; fi
listing=$(module -t $verb 2>&1) || { echo "$listing" >&2; exit 1; }
echo "$listing"`

func (in *Inventory) listModules(ctx context.Context, patterns []string) error {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	var complaint bytes.Buffer
	bash := exec.CommandContext(ctx, "bash", "-c", listScript, "prologue", in.Prologue)
	// As for a task, nothing comes from whoever started the peer, nor from that account's own settings.
	bash.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8", "HOME=/nonexistent", "USER=" + os.Getenv("USER")}
	bash.Dir, bash.Stderr, bash.WaitDelay, bash.SysProcAttr = "/", &complaint, listPatience, &syscall.SysProcAttr{Setpgid: true}
	bash.Cancel = func() error { return syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) }
	output, err := bash.Output()
	if err != nil {
		return fmt.Errorf("the prologue, or listing the modules after it, failed (%w): %.300s", err, strings.TrimSpace(complaint.String()))
	}
	folders, listing, _ := strings.Cut(string(output), "\n")
	in.ModuleFolders = slices.DeleteFunc(filepath.SplitList(folders), func(folder string) bool {
		return !filepath.IsAbs(folder) || filepath.Clean(folder) == "/"
	})
	in.Modules, err = advertised(parseListing(listing), patterns)
	return err
}

// parseListing reads terse output: folders that end in a colon, and names like "gcc/12.2(default:stable) <L>".
func parseListing(listing string) (names []string) {
	for line := range strings.Lines(listing) {
		word, tags, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, symbols, _ := strings.Cut(strings.TrimSuffix(word, ")"), "(")
		if tags = strings.TrimSpace(tags); name == "" || name[0] == '/' || len(name) > maxModuleName || strings.HasSuffix(name, ":") ||
			strings.ContainsFunc(word, unicode.IsControl) || tags != "" && tags[0] != '<' && tags[0] != '(' {
			continue
		}
		names = append(names, strings.TrimSuffix(name, "/"))
		for symbol := range strings.SplitSeq(symbols, ":") {
			if symbol != "" && symbol[0] != '@' && strings.Contains(name, "/") && len(symbol) <= maxModuleName {
				names = append(names, path.Dir(name)+"/"+symbol)
			}
		}
	}
	return names
}

// advertised lists all by which `module load` finds the chosen modules: gcc/12.2 is also gcc and gcc/12.
// If that is too much, the short versions go first.
func advertised(names, patterns []string) ([]string, error) {
	var all, short []string
	for _, name := range names {
		forms := []string{name}
		for above := path.Dir(name); above != "." && above != "/"; above = path.Dir(above) {
			forms = append(forms, above)
		}
		if !slices.ContainsFunc(forms, func(form string) bool { return matchesAny(patterns, form) }) {
			continue
		}
		all = append(all, forms...)
		for i := strings.LastIndexByte(name, '/'); i > 0 && i < len(name); i++ {
			if name[i] == '.' {
				short = append(short, name[:i])
			}
		}
	}
	if both, whole := fitting(slices.Concat(all, short)); whole {
		return both, nil
	}
	all, whole := fitting(all)
	if !whole {
		return all, fmt.Errorf("there are too many modules, and those after %s are not advertised; choose some with software.modules", all[len(all)-1])
	}
	return all, nil
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

func fitting(names []string) (sorted []string, whole bool) {
	const overhead = 8 // which also bounds their number
	slices.Sort(names)
	names = slices.Compact(names)
	room := maxModuleBytes
	for i, name := range names {
		if room -= max(len(name)+2, overhead); room < 0 {
			return names[:i], false
		}
	}
	return names, true
}
