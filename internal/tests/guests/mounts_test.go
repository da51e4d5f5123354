package guests

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/tests/e2e"
)

// pair is a home and a lender under different accounts, whose files are closed to each other. An empty account is root.
// The user is always "daemon".
type pair struct {
	name, home, lender string
	// lacking is what the kernel lacks, and more is shell that changes the world.
	lacking, more string
	// before goes between pairScript and each script.
	before string
}

var (
	personal = pair{name: "personal", home: ordinary, lender: "bin", lacking: "nothing"}
	system   = pair{name: "root", lacking: "nothing"}
	noFUSE   = pair{name: "without-fuse", home: ordinary, lender: "bin", lacking: "landlock", more: "rm /dev/fuse"}
)

// pairScript goes before each script. The lender's peer has no HOME in common with the user.
const pairScript = `exec chmod 1777 $SITES
exec chown -R daemon: $HOME
exec chmod 700 $HOME
env RUN_AS=$HOME_PEER
make home --cores 0
serve home
exec forage invite
capture INVITATION
env RUN_AS=$LENDER_PEER
exec forage join $INVITATION --dir $SITES/lender --name lender --cores 2 --listen 127.0.0.1:0
serve lender
online 2
env RUN_AS=daemon USER=daemon
`

// run runs a script of testdata/mounts, whose files lie below the user's HOME if their names begin with "home/".
func (p pair) run(t *testing.T, script string) {
	w := newWorld(t, p.more)
	text, err := os.ReadFile(filepath.Join("testdata", "mounts", script+".txtar"))
	check(t, err)
	whole := filepath.Join(w.dir, script+".txtar")
	check(t, os.WriteFile(whole, append([]byte(pairScript+p.before), text...), 0o644))
	e2e.Scripts{
		Files: []string{whole}, Prefix: slices.Concat(w.enter, []string{testProgram(t), "without", p.lacking}),
		Conditions: map[string]bool{"layers": p.lender == "" || usersHaveOverlays(), "root-home": p.home == ""},
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME_PEER", p.home)
			env.Setenv("LENDER_PEER", p.lender)
			env.Setenv("WORLDS", e2e.Worlds)
			// The tester's own PATH may begin with programs that other accounts cannot run.
			tools, rest, _ := strings.Cut(env.Getenv("PATH"), ":")
			env.Setenv("PATH", tools+":/usr/bin:"+rest)
			return w.addTools(tools, env)
		},
	}.Run(t)
}

// usersHaveOverlays reports whether an ordinary account can mount an overlay, as it can since Linux 5.11.
func usersHaveOverlays() bool {
	const try = "mount -t tmpfs t /mnt && cd /mnt && mkdir l u w && mount -t overlay -o lowerdir=l,upperdir=u,workdir=w o l"
	return exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", try).Run() == nil
}

// atPairs runs a script at some pairs. Only the first is in the usual tier.
func atPairs(t *testing.T, script string, pairs ...pair) {
	t.Parallel()
	for i, p := range pairs {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			if i > 0 {
				e2e.Slow(t)
			}
			p.run(t, script)
		})
	}
}

func TestMounts(t *testing.T) { atPairs(t, "mounts", personal, system, noFUSE) }

func TestChangesComeBack(t *testing.T) { atPairs(t, "changes", personal, system, noFUSE) }

func TestSubmitFolders(t *testing.T) { atPairs(t, "folders", personal, system) }

func TestDAGScripts(t *testing.T) { atPairs(t, "dagman", personal, system, noFUSE) }

func TestDAGScriptsThatCouldNotSeeTheirFolder(t *testing.T) {
	atPairs(t, "dagman_refused", pair{name: "other-account", home: "sys", lender: "bin", lacking: "nothing"},
		pair{name: "without-namespaces", home: ordinary, lacking: "namespaces"})
}

func TestMountsUnderFaults(t *testing.T) { atPairs(t, "faults", system, personal) }

func TestVirtualEnvironments(t *testing.T) { atPairs(t, "virtual", personal, system, noFUSE) }

func TestOwnContainers(t *testing.T) { atPairs(t, "containers", personal, system) }

func TestMountsThatAreCopiedAtSubmit(t *testing.T) {
	atPairs(t, "copied", pair{name: "other-account", home: "sys", lender: "bin", lacking: "nothing"})
}

func TestALenderWithoutNamespaces(t *testing.T) {
	atPairs(t, "unable", pair{name: "root", home: ordinary, lacking: "namespaces"})
}

func TestConda(t *testing.T) {
	e2e.Slow(t)
	e2e.NeedWorld(t, "conda")
	atPairs(t, "conda", personal)
}

func TestTheHomesSystem(t *testing.T) {
	e2e.NeedWorld(t, "debian13")
	atPairs(t, "system", pair{name: "personal", lender: "bin", lacking: "nothing"}, system)
}
