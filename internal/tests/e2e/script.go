package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// patience bounds every wait for a condition. Only a failing test reaches it.
const patience = 2 * time.Minute

// holdScript is a task that prints its directory, and then waits for the release command. A task in a jail knows its
// directory by another name than the test does, so it also prints the directory's device and inode, as an error.
const holdScript = `#!/bin/sh
stat -c %d:%i . >&2
pwd
until [ -e released ]; do sleep 0.05; done
echo "done at $FORAGE_SITE, attempt $FORAGE_ATTEMPT"
`

// Scripts are testscript files to run against the binary. Beside the usual commands they have:
//
//	need root|PROGRAM         end the script as Lacking does, unless it runs as root, or the program is installed
//	site NAME [FLAG...]       make a site and start its peer; the first site founds, and becomes $FORAGE_DIR
//	make NAME [FLAG...]       the same without starting the peer
//	configure NAME KEY VALUE  change the first line of a site's config that sets a key
//	serve NAME                start a site's peer
//	signal KILL|TERM NAME     end a site's peer, and wait until it has exited
//	online N [NAME]           wait until a site sees N sites online
//	await REGEXP CMD...       repeat a command until its output matches
//	worker NAME               print the PID of the worker on a site's own machine
//	capture VAR               set a variable to the last command's output
//	locate ID [FLAG...]       wait for a ./hold task to run, and print a path that leads to its directory
//	release ID [FLAG...]      wait for a ./hold task to run, and let it finish
//	stream-users              write terminal.py and ports.py, which use a task's terminal and ports as a person would
//
// A site's directory is $SITES/NAME, and $BINARY is the path of the forage binary.
// Where the condition [root] holds, `exec as-user CMD` runs a command as "daemon".
// A line that begins with [installed:PROGRAM] runs only with that program, and fails where nothing may be skipped.
// Three variables change how forage is run from then on: $RUN_AS names an account, $RUN_BINARY another forage
// binary, and $PEER_ENV lists further variables that peers and awaited commands inherit.
type Scripts struct {
	Files []string
	// Account, if set, is the account that runs every forage command. It is the first value of $RUN_AS.
	Account string
	// Prefix goes before every forage command, to enter a network namespace.
	Prefix []string
	// Conditions are further ones that the scripts can use, by name.
	Conditions map[string]bool
	// Commands are further ones, by name.
	Commands map[string]func(ts *testscript.TestScript, negated bool, args []string)
	// Setup may add to a script's environment.
	Setup func(*testscript.Env) error
}

// federation is the state of one script.
type federation struct {
	test    ender
	asRoot  bool                 // whether forage commands run as root
	founder string               // the name of the first site, which invites the others
	peers   map[string]*exec.Cmd // the running peers, by their sites' names
}

type federationKey struct{}

// Run runs the scripts in parallel.
func (s Scripts) Run(t *testing.T) {
	tools, binary := s.tools(t), Binary(t)
	params := testscript.Params{
		Files: s.Files, WorkdirRoot: Dir(t), RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error { return s.setUp(env, tools, binary) },
		Condition: func(name string) (bool, error) {
			if program, ok := strings.CutPrefix(name, "installed:"); ok {
				return installed(program)
			}
			if holds, known := s.Conditions[name]; known {
				return holds, nil
			} else if name != "root" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return s.asRoot(), nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"need": need, "make": makeSite, "configure": configure, "serve": serve, "signal": signal,
			"online": online, "await": await, "capture": capture, "worker": worker, "locate": locate, "release": release,
			"stream-users": writeStreamUsers,
			"site": func(ts *testscript.TestScript, _ bool, args []string) {
				makeSite(ts, false, args)
				serve(ts, false, args[:1])
			},
		},
	}
	maps.Copy(params.Cmds, s.Commands)
	testscript.Run(t, params)
}

func (s Scripts) asRoot() bool { return os.Getuid() == 0 && s.Account == "" }

// tools makes the folder that goes first on the scripts' PATH. It holds the shell wrappers forage and as-user.
func (s Scripts) tools(t *testing.T) string {
	become := func(account string) string {
		return fmt.Sprintf("setpriv --reuid=%s --regid=$(id -g %[1]s) --clear-groups", account)
	}
	forage := strings.Join(s.Prefix, " ") + " ${RUN_AS:+" + become("$RUN_AS") + "} ${RUN_BINARY:-" + Binary(t) + "}"
	dir := Dir(t)
	for name, command := range map[string]string{"forage": forage, "as-user": become("daemon")} {
		if err := WriteScript(filepath.Join(dir, name), "#!/bin/sh\nexec "+command+` "$@"`+"\n"); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// WriteScript writes a file that can be run at once.
func WriteScript(path, text string) error {
	// A child that another test forks meanwhile would keep the file open for writing, and then it cannot be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o755)
}

func (s Scripts) setUp(env *testscript.Env, tools, binary string) error {
	sites := filepath.Join(env.WorkDir, "sites")
	env.Setenv("PATH", tools+":"+env.Getenv("PATH"))
	env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
	env.Setenv("SITES", sites)
	env.Setenv("BINARY", binary)
	env.Setenv("RUN_AS", s.Account)
	env.Setenv("GORACE", os.Getenv("GORACE"))
	f := &federation{test: env.T(), asRoot: s.asRoot(), peers: map[string]*exec.Cmd{}}
	env.Values[federationKey{}] = f
	// With a testnet's marker in the folder, `forage testnet down` can clean up after any script.
	for path, text := range map[string]string{"sites/forage-testnet": "", "hold": holdScript, "home/secret": "private"} {
		path = filepath.Join(env.WorkDir, path)
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
			return err
		}
	}
	if s.Setup != nil {
		if err := s.Setup(env); err != nil {
			return err
		}
	}
	env.Defer(func() { f.tearDown(env, filepath.Join(tools, "forage"), sites) })
	if s.Account != "" {
		return exec.Command("chown", "-R", s.Account+":", env.WorkDir).Run()
	}
	return nil
}

// tearDown stops all peers and tasks. It fails the script if a peer has logged an error, a panic or a data race.
func (f *federation) tearDown(env *testscript.Env, forage, sites string) {
	var output []byte
	var err error
	for account, dir := range sitesByAccount(env, sites) {
		down := exec.Command(forage, "testnet", "down", "--dir", dir)
		down.Env = slices.Concat(env.Vars, []string{"RUN_AS=" + account})
		said, downErr := down.CombinedOutput()
		output, err = append(output, said...), errors.Join(err, downErr)
	}
	for _, peer := range f.peers {
		_ = peer.Process.Kill()
		_ = peer.Wait()
	}
	logs, _ := filepath.Glob(filepath.Join(env.WorkDir, "*.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		env.T().Log(filepath.Base(path) + ":\n" + string(text))
		if regexp.MustCompile(`DATA RACE|panic:|level=ERROR`).Match(text) {
			err = fmt.Errorf("%s shows a fault", filepath.Base(path))
		}
	}
	if err != nil {
		env.T().Fatal(err, "\n", string(output))
	}
}

// sitesByAccount returns a testnet's folder for each account that has sites, since only that account may stop them. If
// there are several, those folders hold links to the sites.
func sitesByAccount(env *testscript.Env, sites string) map[string]string {
	byOwner := map[uint32][]string{}
	states, _ := filepath.Glob(filepath.Join(sites, "*", "state")) // the pattern is valid
	for _, state := range states {
		var stat syscall.Stat_t
		if syscall.Stat(state, &stat) == nil {
			byOwner[stat.Uid] = append(byOwner[stat.Uid], filepath.Dir(state))
		}
	}
	if len(byOwner) <= 1 {
		return map[string]string{env.Getenv("RUN_AS"): sites}
	}
	byAccount := map[string]string{}
	for uid, owned := range byOwner {
		dir := filepath.Join(sites, fmt.Sprint("of-", uid))
		// If one of these fails, so does the command that is given the folder.
		_ = errors.Join(os.Chmod(sites, 0o777), os.Mkdir(dir, 0o755), os.Chown(dir, int(uid), -1),
			os.WriteFile(filepath.Join(dir, "forage-testnet"), nil, 0o644))
		for _, site := range owned {
			_ = os.Symlink(site, filepath.Join(dir, filepath.Base(site)))
		}
		byAccount[fmt.Sprint(uid)] = dir
	}
	return byAccount
}
