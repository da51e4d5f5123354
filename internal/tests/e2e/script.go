package e2e

import (
	"fmt"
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

// holdScript is a task that prints its directory, and then waits for the release command.
const holdScript = `#!/bin/sh
pwd
until [ -e released ]; do sleep 0.05; done
echo "done at $FORAGE_SITE, attempt $FORAGE_ATTEMPT"
`

// Scripts are testscript files to run against the binary. Beside the usual commands they have:
//
//	site NAME [FLAG...]   make a site and start its peer; the first founds, and becomes $FORAGE_DIR
//	make NAME [FLAG...]   the same without starting the peer
//	configure NAME KEY VALUE  change the first line of a site's config that sets a key
//	serve NAME            start a site's peer
//	signal KILL|TERM NAME end a site's peer, and wait for that
//	online N [NAME]       wait until a site sees so many online
//	await REGEXP CMD...   repeat a command until its output matches
//	capture VAR           set a variable to the last command's output
//	release ID [FLAG...]  wait for a ./hold task to run, and let it finish
//
// A site's directory is $SITES/NAME. With the condition [root], as-user runs a command as "daemon".
// One that needs an outside program begins with "[!installed:PROGRAM] skip", which acts as Need does.
type Scripts struct {
	Files []string
	// Account, if set, runs every forage command in place of root. A script changes that with $RUN_AS.
	Account string
	// Prefix goes before every forage command, to enter a network namespace.
	Prefix []string
	// Setup may add to a script's environment.
	Setup func(*testscript.Env) error
}

// federation is the state of one script.
type federation struct {
	founder string
	peers   map[string]*exec.Cmd
}

type federationKey struct{}

// Run runs the scripts in parallel.
func (s Scripts) Run(t *testing.T) {
	tools := s.tools(t)
	testscript.Run(t, testscript.Params{
		Files: s.Files, WorkdirRoot: Dir(t), RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error { return s.setUp(env, tools) },
		Condition: func(name string) (bool, error) {
			if program, ok := strings.CutPrefix(name, "installed:"); ok {
				return installed(program)
			}
			if name != "root" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return os.Getuid() == 0 && s.Account == "", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"make": makeSite, "configure": configure, "serve": serve, "signal": signal, "online": online, "await": await, "capture": capture, "release": release,
			"site": func(ts *testscript.TestScript, _ bool, args []string) {
				makeSite(ts, false, args)
				serve(ts, false, args[:1])
			},
		},
	})
}

// tools makes a folder for the front of the scripts' PATH.
func (s Scripts) tools(t *testing.T) string {
	become := func(account string) string {
		return fmt.Sprintf("setpriv --reuid=%s --regid=$(id -g %[1]s) --clear-groups", account)
	}
	forage, dir := strings.Join(s.Prefix, " ")+" ${RUN_AS:+"+become("$RUN_AS")+"} "+Binary(t), Dir(t)
	for name, command := range map[string]string{"forage": forage, "as-user": become("daemon")} {
		// A child that another test forks meanwhile would hold the file open, and it could not be run.
		syscall.ForkLock.RLock()
		err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nexec "+command+` "$@"`+"\n"), 0o755)
		syscall.ForkLock.RUnlock()
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func (s Scripts) setUp(env *testscript.Env, tools string) error {
	sites := filepath.Join(env.WorkDir, "sites")
	env.Setenv("PATH", tools+":"+env.Getenv("PATH"))
	env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
	env.Setenv("SITES", sites)
	env.Setenv("RUN_AS", s.Account)
	env.Setenv("GORACE", os.Getenv("GORACE"))
	f := &federation{peers: map[string]*exec.Cmd{}}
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

func (f *federation) tearDown(env *testscript.Env, forage, sites string) {
	down := exec.Command(forage, "testnet", "down", "--dir", sites)
	down.Env = env.Vars
	output, err := down.CombinedOutput()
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

func state(ts *testscript.TestScript) *federation { return ts.Value(federationKey{}).(*federation) }

func siteDir(ts *testscript.TestScript, name string) string {
	return filepath.Join(ts.Getenv("SITES"), name)
}

func makeSite(ts *testscript.TestScript, _ bool, args []string) {
	f, command := state(ts), []string{"init"}
	if f.founder == "" {
		f.founder = args[0]
		ts.Setenv("FORAGE_DIR", siteDir(ts, args[0]))
	} else {
		ts.Check(ts.Exec("forage", "invite", "--dir", siteDir(ts, f.founder)))
		command = []string{"join", strings.TrimSpace(ts.ReadFile("stdout"))}
	}
	command = append(command, "--name", args[0], "--dir", siteDir(ts, args[0]))
	if !slices.Contains(args, "--driver") {
		command = append(command, "--memory", "16G")
	}
	if !strings.Contains(strings.Join(args, " "), "-listen") {
		command = append(command, "--listen", "127.0.0.1:0")
	}
	ts.Check(ts.Exec("forage", append(command, args[1:]...)...))
}

func configure(ts *testscript.TestScript, _ bool, args []string) {
	path := filepath.Join(siteDir(ts, args[0]), "config.toml")
	text := ts.ReadFile(path)
	line := regexp.MustCompile(`(?m)^` + args[1] + ` = .*`).FindStringIndex(text)
	if line == nil {
		ts.Fatalf("%s sets no %s", path, args[1])
	}
	ts.Check(os.WriteFile(path, []byte(text[:line[0]]+args[1]+" = "+args[2]+text[line[1]:]), 0o644))
}

func serve(ts *testscript.TestScript, _ bool, args []string) {
	log, err := os.OpenFile(filepath.Join(ts.Getenv("WORK"), args[0]+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	ts.Check(err)
	defer log.Close()
	holdPorts(ts, ts.ReadFile(filepath.Join(siteDir(ts, args[0]), "config.toml")))
	tools, _, _ := strings.Cut(ts.Getenv("PATH"), ":")
	peer := exec.Command(filepath.Join(tools, "forage"), "serve", "--dir", siteDir(ts, args[0]))
	peer.Stderr, peer.Env = log, []string{"PEER_SECRET=not for tasks"}
	for _, name := range append([]string{"PATH", "HOME", "GORACE", "RUN_AS"}, strings.Fields(ts.Getenv("PEER_ENV"))...) {
		peer.Env = append(peer.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(peer.Start())
	state(ts).peers[args[0]] = peer
	await(ts, false, []string{"this site", "forage", "sites", "--dir", siteDir(ts, args[0])})
}

func signal(ts *testscript.TestScript, _ bool, args []string) {
	peer := state(ts).peers[args[1]]
	delete(state(ts).peers, args[1])
	ts.Check(peer.Process.Signal(map[string]syscall.Signal{"KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM}[args[0]]))
	if err := peer.Wait(); args[0] == "TERM" {
		ts.Check(err)
	}
}

func online(ts *testscript.TestScript, _ bool, args []string) {
	dir := ts.Getenv("FORAGE_DIR")
	if len(args) > 1 {
		dir = siteDir(ts, args[1])
	}
	await(ts, false, []string{"^" + args[0] + "$", "sh", "-c", `forage sites --json --dir "$0" | grep -c '"online": true'`, dir})
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	// The command runs outside the script's log until it succeeds, or the log would hold every try.
	for start, pause := time.Now(), 10*time.Millisecond; time.Since(start) < patience; pause = min(2*pause, 250*time.Millisecond) {
		try := exec.Command("/usr/bin/env", args[1:]...)
		try.Dir = ts.MkAbs(".")
		for _, name := range append([]string{"PATH", "HOME", "GORACE", "RUN_AS", "FORAGE_DIR", "SITES"}, strings.Fields(ts.Getenv("PEER_ENV"))...) {
			try.Env = append(try.Env, name+"="+ts.Getenv(name))
		}
		if output, _ := try.Output(); pattern.Match(output) {
			_, _ = ts.Stdout().Write(output)
			return
		}
		time.Sleep(pause)
	}
	_ = ts.Exec(args[1], args[2:]...)
	ts.Fatalf("the output never matched %s", args[0])
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

func release(ts *testscript.TestScript, _ bool, args []string) {
	await(ts, false, append([]string{"^/", "forage", "logs"}, args...))
	ts.Check(ts.Exec("forage", append([]string{"logs"}, args...)...))
	dir, _, _ := strings.Cut(ts.ReadFile("stdout"), "\n")
	ts.Check(os.WriteFile(filepath.Join(dir, "released"), nil, 0o644))
}
