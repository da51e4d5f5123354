package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"forage/internal/tests/e2e"
)

// step is a command of a page, and the lines shown after it.
type step struct {
	machine, command string
	shown            []string
}

// steps reads a page's sh blocks, where each line is a command, and its console blocks, where commands
// follow "$ " or "MACHINE$ ". A command goes on to the end of a here-document.
func steps(page string) (all []step) {
	prompt := regexp.MustCompile(`^(\w*)\$ +(.*)`)
	for _, block := range fenced.FindAllStringSubmatch(page, -1) {
		if block[1] != "sh" && block[1] != "console" {
			continue
		}
		inDocument := false
		for line := range strings.Lines(block[2]) {
			line = strings.TrimSuffix(line, "\n")
			switch match := prompt.FindStringSubmatch(line); {
			case inDocument:
				all[len(all)-1].command += "\n" + line
			case match != nil:
				all = append(all, step{machine: match[1], command: match[2]})
			case block[1] == "sh":
				all = append(all, step{command: line})
			default:
				all[len(all)-1].shown = append(all[len(all)-1].shown, line)
			}
			inDocument = strings.HasSuffix(line, "<<'EOF'") || (inDocument && line != "EOF")
		}
	}
	return all
}

// expected matches what a step shows. "…" stands for any text, and on a line of its own for any lines.
func (s *step) expected() *regexp.Regexp {
	pattern := `\A`
	for _, line := range s.shown {
		if line == "…" {
			pattern += `(.*\n)*`
		} else {
			literal := regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))
			pattern += strings.NewReplacer("…", ".*", " ", " +").Replace(literal) + `\n`
		}
	}
	return regexp.MustCompile(strings.ReplaceAll(pattern, `\n`, `\n *`) + `\z`)
}

// follow runs steps in one shell, with the forage that is in bin. Each machine gets a home folder of its own. A step
// that shows output must print it. A step whose comment says "exits with 1" must do so, and all others must succeed.
func follow(t *testing.T, dir, bin string, all []step) {
	var script string
	for i, s := range all {
		home, status := filepath.Join(dir, "home-"+s.machine), 0
		if strings.Contains(s.command, "exits with 1") {
			status = 1
		}
		script += fmt.Sprintf("export XDG_STATE_HOME=%s; status=0\n{ %s\n} >%s/%d.out 2>&1 || status=$?\n",
			home, strings.Replace(s.command, " INVITATION ", " $INVITATION ", 1), dir, i)
		script += fmt.Sprintf("[ $status = %d ] || { echo step %d exited with $status; cat %s/%[2]d.out; exit 1; }\n",
			status, i, dir)
		if strings.Contains(s.command, "forage serve &") {
			script += "await forage status\n" // A person would wait for the peer too.
		}
		if s.command == "forage invite" {
			script += fmt.Sprintf("INVITATION=$(cat %d.out)\n", i)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "script"), []byte(script), 0o644); err != nil {
		t.Fatal(err)
	}
	// The steps run as an ordinary user, whose workers leave no cgroup behind.
	e2e.Isolated(t, dir, `chown -R daemon: . && export -f await &&
		setpriv --reuid daemon --regid daemon --clear-groups bash -e script`,
		"PATH="+bin+":"+os.Getenv("PATH"), "HOME="+dir)
	for i, s := range all {
		if printed, _ := os.ReadFile(fmt.Sprintf("%s/%d.out", dir, i)); len(s.shown) > 0 && !s.expected().Match(printed) {
			t.Errorf("%s\nprinted:\n%s\nand the page shows:\n%s", s.command, printed, strings.Join(s.shown, "\n"))
		}
	}
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	dir, all := e2e.Dir(t), steps(read(t, "docs/tutorial.md"))
	if len(all) < 10 {
		t.Fatalf("found only %d commands", len(all))
	}
	follow(t, dir, filepath.Dir(e2e.Binary(t)), all)
}

func TestTheREADME(t *testing.T) {
	t.Parallel()
	e2e.NotShort(t, "installs the forage binary")
	dir := e2e.Dir(t)
	var rest []step
	for _, s := range steps(read(t, "README.md")) {
		words := strings.Fields(strings.Split(s.command, "#")[0])
		switch {
		case strings.Join(words, " ") == "forage demo":
			s.command = "forage demo --width 60" // the picture's usual size only takes longer
			rest = append(rest, s)
		case words[0] != "go":
			rest = append(rest, s)
		case words[1] != "test": // The README's `go test` is what runs this test.
			// Only the one who runs the tests has the checkout and the modules.
			command := exec.Command("go", words[1:]...)
			command.Dir, command.Env = root, append(e2e.PlainEnv(), "GOBIN="+dir)
			if said, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", s.command, err, said)
			}
		}
	}
	if len(rest) < 5 {
		t.Fatalf("found only %d commands", len(rest))
	}
	follow(t, dir, dir, rest)
}
