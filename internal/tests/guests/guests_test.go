package guests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/internal/tests/e2e"
)

// TestMain lets the test binary stand in for the mock servers, and hide features of the kernel from a command.
func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) > 2 && os.Args[1] == "mock":
		err = mock(os.Args[2], os.Args[3:])
	case len(os.Args) > 3 && os.Args[1] == "without":
		err = without(os.Args[2], os.Args[3:])
	default:
		e2e.Main(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// lender is one way in which a site can be run. With no account it is root.
type lender struct {
	account, lacking string
	level            sandbox.Level
}

const ordinary = "daemon"

func (l lender) String() string {
	return fmt.Sprintf("%s/%s-without-%s", map[string]string{"": "root", ordinary: "user"}[l.account], l.level, l.lacking)
}

// lenders lists those that this kernel can be, the strongest first.
func lenders() (all []lender) {
	var kernel workerwire.Node
	sandbox.Examine(&kernel)
	add := func(lacking string, level sandbox.Level) {
		all = append(all, lender{"", lacking, level}, lender{ordinary, lacking, level})
	}
	if kernel.Landlock > 1 {
		add("nothing", sandbox.NamespacesAndLandlock)
	}
	add("landlock", sandbox.Namespaces)
	add("landlock,network", sandbox.Namespaces)
	if kernel.Landlock > 0 {
		add("namespaces", sandbox.Landlock)
	}
	return append(all, lender{"", "landlock,namespaces", sandbox.SeparateAccount})
}

// run runs a script in a new world. Beside the usual commands, the script has `exec as-lender CMD`, which runs a
// command in the world under the lender's account. $LEVEL is the level that the lender should have, and $WORLD is the
// world's folder.
func (l lender) run(t *testing.T, script, more string) {
	w := newWorld(t, more)
	become := ""
	if l.account != "" {
		become = fmt.Sprintf("setpriv --reuid=%s --regid=%[1]s --clear-groups", l.account)
	}
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s %s \"$@\"\n", strings.Join(w.enter, " "), become)
	check(t, e2e.WriteScript(filepath.Join(w.dir, "as-lender"), wrapper))
	inJail := l.level == sandbox.NamespacesAndLandlock || l.level == sandbox.Namespaces
	e2e.Scripts{
		Files: []string{filepath.Join("testdata", script+".txtar")}, Account: l.account,
		Prefix: slices.Concat(w.enter, []string{testProgram(t), "without", l.lacking}),
		Conditions: map[string]bool{
			"jail": inJail, "own-network": inJail && !strings.Contains(l.lacking, "network"),
			"account": l.level == sandbox.SeparateAccount, "one-mount": l.account == "" || l.level != sandbox.Namespaces,
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("LEVEL", string(l.level))
			env.Setenv("WORLD", w.dir)
			env.Setenv("PATH", env.Getenv("PATH")+":"+w.dir)
			return nil
		},
	}.Run(t)
}

// atEachLevel runs a script at every lender. Only the strongest level is in the usual tier.
func atEachLevel(t *testing.T, script string) {
	t.Parallel()
	for i, l := range lenders() {
		t.Run(l.String(), func(t *testing.T) {
			t.Parallel()
			if i >= 2 {
				e2e.Slow(t)
			}
			l.run(t, script, "")
		})
	}
}

func TestPrograms(t *testing.T) { atEachLevel(t, "programs") }

func TestWalls(t *testing.T) { atEachLevel(t, "walls") }

func TestReach(t *testing.T) { atEachLevel(t, "reach") }

func TestStreams(t *testing.T) { atEachLevel(t, "streams") }

// directoryScript gives a world an account that only a name service knows. Like those of LDAP, the service's data is
// not among the system's folders.
const directoryScript = `mount -t tmpfs -o mode=755 users /var/lib/extrausers
echo 'remote:x:4321:4322::/home/remote:/bin/sh' >/var/lib/extrausers/passwd
printf 'lab:x:4322:\nproject:x:4323:remote\n' >/var/lib/extrausers/group
printf 'passwd: files extrausers\ngroup: files extrausers\nhosts: files dns\n' >nsswitch.conf
mount --bind nsswitch.conf /etc/nsswitch.conf`

func TestMachines(t *testing.T) {
	t.Parallel()
	best := lenders()[0]
	for script, c := range map[string]struct {
		lender
		needs, more string
	}{
		"noexec":     {lender{ordinary, best.lacking, best.level}, "", "mkdir noexec; mount -t tmpfs -o noexec,mode=777 noexec noexec"},
		"directory":  {best, "/var/lib/extrausers", directoryScript},
		"program":    {lender: lender{ordinary, "landlock", sandbox.Namespaces}},
		"bare":       {lender: lender{ordinary, "landlock,namespaces", sandbox.Unprotected}},
		"unenforced": {lender: lender{"", "landlock,namespaces,guard", sandbox.SeparateAccount}},
		"untraced":   {lender: lender{"", "landlock,namespaces,tracing", sandbox.SeparateAccount}},
		"apptainer":  {lender: lender{"", "landlock,namespaces", sandbox.SeparateAccount}},
		"images":     {lender: lender{ordinary, best.lacking, best.level}},
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			if _, err := os.Stat(c.needs); c.needs != "" && err != nil {
				e2e.Lacking(t, "libnss-extrausers is not installed")
			}
			c.run(t, "machines/"+strings.Replace(script, "untraced", "unenforced", 1), c.more)
		})
	}
}
