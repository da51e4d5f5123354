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
	listTimeout = 30 * time.Second
	// maxModuleBytes is half of what a site's description may take.
	maxModuleBytes = 256 << 10
	maxModuleName  = 200
)

// listScript prints the module folders on one line, and then the modules. With Lmod it uses spider, because avail
// hides the modules that appear only once a compiler is loaded.
const listScript = `prologue() { eval "$1"; }
prologue "$1" >&2 || exit
set +eu
echo "$MODULEPATH:$MODULESHOME"
[ -n "$MODULEPATH" ] && command -v module >/dev/null || exit 0
if [ -n "$LMOD_CMD" ]; then verb=spider; else verb=avail; fi
listing=$(module -t $verb 2>&1) || { echo "$listing" >&2; exit 1; }
echo "$listing"`

func (in *Inventory) listModules(ctx context.Context, patterns []string) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var stderr bytes.Buffer
	bash := exec.CommandContext(ctx, "bash", "-c", listScript, "prologue", in.Prologue)
	// The environment is as bare as a task's, so that the listing does not depend on who started the peer.
	bash.Env = []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"LANG=C.UTF-8", "HOME=/nonexistent", "USER=" + os.Getenv("USER"),
	}
	bash.Dir, bash.Stderr, bash.WaitDelay, bash.SysProcAttr = "/", &stderr, listTimeout, &syscall.SysProcAttr{Setpgid: true}
	bash.Cancel = func() error { return syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) }
	output, err := bash.Output()
	if err != nil {
		return fmt.Errorf("the prologue, or listing the modules after it, failed (%w): %.300s",
			err, strings.TrimSpace(stderr.String()))
	}
	folders, listing, _ := strings.Cut(string(output), "\n")
	in.ModuleFolders = slices.DeleteFunc(filepath.SplitList(folders), func(folder string) bool {
		return !filepath.IsAbs(folder) || filepath.Clean(folder) == "/"
	})
	in.Modules, err = advertised(parseListing(listing), patterns)
	return err
}

// parseListing returns the names in the output of `module -t`. That has folders, which end in a colon, and names
// like "gcc/12.2(default:stable) <L>", where the words in brackets are further names for that version.
func parseListing(listing string) (names []string) {
	for line := range strings.Lines(listing) {
		word, tags, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, symbols, _ := strings.Cut(strings.TrimSuffix(word, ")"), "(")
		tags = strings.TrimSpace(tags)
		isFolder := strings.HasPrefix(name, "/") || strings.HasSuffix(name, ":")
		isMessage := tags != "" && tags[0] != '<' && tags[0] != '('
		if name == "" || isFolder || isMessage || len(name) > maxModuleName || strings.ContainsFunc(word, unicode.IsControl) {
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

// advertised lists every name by which `module load` finds the modules that match the patterns: gcc/12.2 is also
// gcc and gcc/12. If the list would be too long, shortened versions like gcc/12 are dropped first.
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
		return all, fmt.Errorf("there are too many modules, and those after %s are not advertised; choose some with software.modules",
			all[len(all)-1])
	}
	return all, nil
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// fitting sorts names, and keeps as many as fit in maxModuleBytes. It reports whether that is all of them.
func fitting(names []string) (sorted []string, whole bool) {
	const minCost = 8 // even a short name costs this much, which bounds the number of names
	slices.Sort(names)
	names = slices.Compact(names)
	room := maxModuleBytes
	for i, name := range names {
		room -= max(len(name)+2, minCost)
		if room < 0 {
			return names[:i], false
		}
	}
	return names, true
}
