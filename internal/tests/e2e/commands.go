package e2e

// This file has the commands that Scripts adds to the script language. The comment on Scripts says what each does.

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/clock"
	"forage/internal/task/proc"
)

func state(ts *testscript.TestScript) *federation { return ts.Value(federationKey{}).(*federation) }

func siteDir(ts *testscript.TestScript, name string) string {
	return filepath.Join(ts.Getenv("SITES"), name)
}

// inherited returns the script's variables that a command needs when it runs outside the script, and any others named.
func inherited(ts *testscript.TestScript, others ...string) (env []string) {
	always := []string{"PATH", "HOME", "GORACE", "RUN_AS", "RUN_BINARY"}
	for _, name := range slices.Concat(always, others, strings.Fields(ts.Getenv("PEER_ENV"))) {
		env = append(env, name+"="+ts.Getenv(name))
	}
	return env
}

func need(ts *testscript.TestScript, _ bool, args []string) {
	f, what := state(ts), args[0]
	if what == "root" {
		if !f.asRoot {
			skipOrFail(f.test, "this script needs root")
		}
	} else if _, found := find(what); !found {
		skipOrFail(f.test, what+" is not installed")
	}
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
	if !slices.Contains(args, "--listen") && !slices.Contains(args, "--no-listen") {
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
	reservePorts(ts, ts.ReadFile(filepath.Join(siteDir(ts, args[0]), "config.toml")))
	tools, _, _ := strings.Cut(ts.Getenv("PATH"), ":")
	peer := exec.Command(filepath.Join(tools, "forage"), "serve", "--dir", siteDir(ts, args[0]))
	peer.Stderr, peer.Env = log, append(inherited(ts), "PEER_SECRET=not for tasks")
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
	_, _ = ts.Stdout().Write(awaitOutput(ts, args))
}

// awaitOutput takes a pattern and a command, and returns the command's output once that matches.
func awaitOutput(ts *testscript.TestScript, args []string) []byte {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	// The command runs outside the script's log until it succeeds, or the log would hold every try.
	backoff := clock.Backoff{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for start := time.Now(); time.Since(start) < patience; {
		try := exec.Command("/usr/bin/env", args[1:]...)
		try.Dir, try.Env = ts.MkAbs("."), inherited(ts, "FORAGE_DIR", "SITES")
		if output, _ := try.Output(); pattern.Match(output) {
			return output
		}
		time.Sleep(backoff.Next())
	}
	_ = ts.Exec(args[1], args[2:]...)
	ts.Fatalf("the output never matched %s", args[0])
	return nil
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

func worker(ts *testscript.TestScript, _ bool, args []string) {
	dirs, _ := filepath.Glob(filepath.Join(siteDir(ts, args[0]), "state", "workers", "*"))
	for _, dir := range dirs {
		footprint, found, _ := proc.LoadFootprint(dir)
		if process, err := proc.Read(footprint.PID); found && err == nil && process.Start == footprint.Start && !process.Ended {
			fmt.Fprintln(ts.Stdout(), footprint.PID)
			return
		}
	}
	ts.Fatalf("%s has no worker", args[0])
}

func locate(ts *testscript.TestScript, _ bool, args []string) {
	fmt.Fprintln(ts.Stdout(), heldDir(ts, args))
}

func release(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(filepath.Join(heldDir(ts, args), "released"), nil, 0o644))
}

// heldDir returns the directory of a ./hold task, as the working directory of the task's shell.
func heldDir(ts *testscript.TestScript, args []string) string {
	awaitOutput(ts, append([]string{"^/", "forage", "logs"}, args...))
	ts.Check(ts.Exec("forage", append([]string{"logs"}, args...)...))
	wanted := strings.Fields(ts.ReadFile("stderr"))
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		var stat syscall.Stat_t
		name, _ := os.ReadFile(process + "/comm")
		if string(name) == "hold\n" && syscall.Stat(process+"/cwd", &stat) == nil &&
			slices.Contains(wanted, fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)) {
			return process + "/cwd"
		}
	}
	ts.Fatalf("no task is in the directory %s", wanted)
	return ""
}
