package released

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/tests/e2e"
)

const (
	// releasedCommit is the last release. This version must work beside it, and take over from it.
	releasedCommit = "d0f55f089d03a6a932ddf08deb498c110c115b20"
	// releasedVersion is the version that the test gives to that commit's binary, so that scripts can tell the two apart.
	releasedVersion = "0.0.0-released"
)

// git runs a command at the top of the checkout, and returns what it printed.
func git(t *testing.T, args ...string) (string, error) {
	command := exec.Command(e2e.Need(t, "git"), args...)
	command.Dir = "../../.."
	output, err := command.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

// needHistory ends the test unless the checkout has the released commit.
func needHistory(t *testing.T) {
	said, err := git(t, "cat-file", "-e", releasedCommit+"^{commit}")
	if err == nil {
		return
	}
	if shallow, _ := git(t, "rev-parse", "--is-shallow-repository"); shallow == "true" {
		// A shallow clone has left its history out on purpose, so this is a skip in CI too.
		t.Skip("this shallow clone lacks the released commit; `git fetch --unshallow` brings it")
	}
	e2e.Lacking(t, "there is no git history with the released commit: "+said)
}

// buildReleased builds the released commit in a temporary folder, and returns the path of its binary.
func buildReleased(t *testing.T) string {
	needHistory(t)
	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	if said, err := git(t, "archive", "--output", archive, releasedCommit); err != nil {
		t.Fatalf("git archive: %v\n%s", err, said)
	}
	if said, err := exec.Command(e2e.Need(t, "tar"), "-xf", archive, "-C", source).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, said)
	}
	binary := filepath.Join(e2e.Dir(t), "forage")
	if err := e2e.Build(source, binary, "-ldflags=-X forage/internal/version.release="+releasedVersion); err != nil {
		t.Fatal(err)
	}
	return binary
}

func TestBesideTheReleasedBinary(t *testing.T) {
	t.Parallel()
	released, current := buildReleased(t), e2e.Binary(t)
	for _, c := range []struct {
		name, script string
		variables    map[string]string
	}{
		{"upgrade", "upgrade", map[string]string{"OLD": released, "NEW": current}},
		{"new keys", "keys", map[string]string{"OLD": released, "NEW": current}},
		{"old home", "mixed", map[string]string{"AT_HOME": released, "AT_LENDER": current, "OLD_SITE": "home", "NEW_SITE": "north"}},
		{"old lender", "mixed", map[string]string{"AT_HOME": current, "AT_LENDER": released, "OLD_SITE": "north", "NEW_SITE": "home"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			e2e.Scripts{Files: []string{"testdata/" + c.script + ".txtar"}, Setup: func(env *testscript.Env) error {
				env.Setenv("OLD_VERSION", releasedVersion)
				for name, value := range c.variables {
					env.Setenv(name, value)
				}
				return nil
			}}.Run(t)
		})
	}
}
