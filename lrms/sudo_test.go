package lrms_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"forage/internal/lab/batchrig/rigtest"
	"forage/lrms"
)

// errand tells a copy of the test program, which runs as the peer's account, what to try.
type errand struct {
	System, Dir, Shared, User string
	Settings                  lrms.Settings
	Allowed                   bool
}

const errandVariable = "FORAGE_TEST_ERRAND"

func testSudo(s *site, peer, user string) {
	rigtest.NeedRoot(s.t, "making accounts")
	rigtest.Need(s.t, "sudo", "sudo")
	self, err := os.Executable()
	check(s.t, err)
	dir := rigtest.OpenDir(s.t)
	s.Run(s.t, "install", self, dir+"/peer")
	s.Run(s.t, "chown", peer, dir)
	e := errand{System: s.name, Dir: dir, Shared: s.shared, User: user, Settings: s.settings}
	e.Settings.Env, e.Settings.Spool = nil, dir+"/spool"
	try := func() {
		text, err := json.Marshal(e)
		check(s.t, err)
		cmd := s.Command(peer, dir+"/peer", "-test.run=^TestAsPeer$")
		cmd.Env = append(cmd.Env, errandVariable+"="+string(text), "GOCOVERDIR="+dir)
		if output, err := cmd.CombinedOutput(); err != nil {
			s.t.Fatalf("%v: %s", err, output)
		}
	}
	try()
	rule, err := s.SudoRule(peer, user)
	check(s.t, err)
	rigtest.AddSudoRule(s.t, rule)
	e.Allowed = true
	try()
}

// TestAsPeer does nothing unless testSudo has started it.
func TestAsPeer(t *testing.T) {
	var e errand
	if json.Unmarshal([]byte(os.Getenv(errandVariable)), &e) != nil {
		return
	}
	c := &cluster{system: systems[e.System], Cluster: &rigtest.Cluster{}}
	s := &site{cluster: c, t: t, settings: e.Settings, dir: e.Dir, shared: e.Shared}
	s.restart()
	check(t, s.CheckAccount(t.Context(), ""))
	wantError(t, s.CheckAccount(t.Context(), "games"), "ALL=(games) NOPASSWD:SETENV: /")
	wantError(t, s.CheckAccount(t.Context(), "root"), "nothing as root")
	if !e.Allowed {
		s.submit(s.request("own", "true"))
		c.Account = e.User
		wantError(t, s.Submit(t.Context(), s.request("denied", "true")), "/etc/sudoers.d")
		s.awaitEnd("own", lrms.Exited, "")
		return
	}
	check(t, s.CheckAccount(t.Context(), e.User))
	c.Account = e.User
	request := s.request("lasting", `echo $(id -un) $HOME $(cat) >$1/who; `+lasting)
	request.Input = []byte("token")
	s.submit(request)
	s.submit(s.request("failing", "echo broken >&2; exit 1"))
	s.read("pid")
	if who := s.read("who"); !strings.HasPrefix(who, e.User+" /") || !strings.HasSuffix(who, "/"+e.User+" token\n") {
		t.Errorf("the worker ran as %q", who)
	}
	if w := s.awaitEnd("failing", lrms.Failed, "status 1"); w.Output != "broken" {
		t.Errorf("the errors were %q", w.Output)
	}
	check(t, s.Cancel(t.Context(), "lasting"))
	s.awaitDeath()
}
