package rigtest

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// accountsMu keeps this process's tests from waiting on each other's lock of /etc/passwd.
var accountsMu sync.Mutex

// NewAccount makes a local account with a home folder, and removes both when the test ends. Call it
// before starting a cluster, so that the account outlasts its jobs.
func NewAccount(t testing.TB) string {
	t.Helper()
	NeedRoot(t, "making an account")
	name := "forage-" + strings.ToLower(rand.Text()[:8])
	edit := func(args ...string) {
		accountsMu.Lock()
		defer accountsMu.Unlock()
		run(t, exec.Command("/usr/sbin/"+args[0], args[1:]...))
	}
	home := filepath.Join(OpenDir(t), name)
	edit("useradd", "--no-log-init", "--create-home", "--home-dir", home, "--shell", "/bin/sh", name)
	t.Cleanup(func() { edit("userdel", "--force", name) })
	return name
}

// AddSudoRule installs a line of sudoers, such as a driver's SudoRule, until the test ends.
func AddSudoRule(t testing.TB, rule string) {
	t.Helper()
	Need(t, "sudo", "sudo", "visudo")
	NeedRoot(t, "adding a sudoers rule")
	check := exec.Command("/usr/sbin/visudo", "--check", "--file=-")
	check.Stdin = strings.NewReader(rule + "\n")
	run(t, check)
	path := "/etc/sudoers.d/forage-test-" + rand.Text()
	t.Cleanup(func() { _ = os.Remove(path) })
	if err := os.WriteFile(path, []byte(rule+"\n"), 0o440); err != nil {
		t.Fatal(err)
	}
}
