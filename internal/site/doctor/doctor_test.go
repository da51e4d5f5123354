package doctor

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"forage/api"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/internal/task/workerwire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachFaultIsFoundByItsCheckWithAFix(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	configure := func(text string) func(sitedir.Dir) error {
		return func(dir sitedir.Dir) error { return os.WriteFile(dir.Config(), []byte(text), 0o644) }
	}
	for _, test := range []struct {
		check, want string
		spoil       func(sitedir.Dir) error
	}{
		{"config", "config.toml:2: jobs.weight", configure("[jobs]\nweight = 'no_such_name'")},
		{"config", "config.toml:2: attributes.cores", configure("[attributes]\ncores = 1")},
		{"config", "config.toml:2: data.set.1.name", configure("[[data.set]]\nname = 'a/b'\npath = '/data'")},
		{"config", "config.toml:2: confinement.reach is wrong: \"none\"", configure("[confinement]\nreach = ['none']")},
		{"directory", "chmod go=", func(dir sitedir.Dir) error { return os.Chmod(keyFile(dir), 0o644) }},
		{"directory", "forage restore", func(dir sitedir.Dir) error { return os.Remove(dir.Store()) }},
		{"ports", "change listen", configure("listen = '" + taken.Addr().String() + "'")},
		{"batch", "config.toml:5: batch.script.submit", configure(
			"driver = 'script'\nworkers.listen = '127.0.0.1:4870'\n[batch]\ntag = 'a'\nscript.submit = ['relative']")},
	} {
		dir := sitedir.Dir(t.TempDir())
		_, err := setup.Init(setup.Options{Dir: string(dir), Name: "alpha", Listen: "127.0.0.1:0"})
		must(t, err)
		if got := examine(t, dir)[test.check]; got.Result == api.CheckFailed || got.Name == "" {
			t.Errorf("a new site: %+v", got)
		}
		must(t, test.spoil(dir))
		got := examine(t, dir)[test.check]
		if got.Result != api.CheckFailed || got.Fix == "" || !strings.Contains(got.Detail+got.Fix, test.want) {
			t.Errorf("want a failure with %q, got %+v", test.want, got)
		}
	}
}

// examineNode stands in for a worker, which takes a process of its own. Package guests has the real one.
func examineNode(string) (*workerwire.Node, error) {
	return &workerwire.Node{Host: "here", Landlock: 6, Filter: true, Guard: true, Connects: true}, nil
}

func examine(t *testing.T, dir sitedir.Dir) map[string]api.Check {
	checks, err := Examine(t.Context(), dir, examineNode)
	must(t, err)
	byName := map[string]api.Check{}
	for _, check := range checks {
		byName[check.Name] = check
	}
	return byName
}

func TestADirectoryWithoutASiteIsAnError(t *testing.T) {
	_, err := Examine(t.Context(), sitedir.Dir(t.TempDir()), examineNode)
	if err == nil || !strings.Contains(err.Error(), "forage init") {
		t.Error(err)
	}
}

func TestTheSudoersRuleInAFixCoversTheSitesUsers(t *testing.T) {
	got := refused("guest", errors.New("sudo refuses; add forage ALL=(guest) NOPASSWD: sbatch"))
	if got.detail != "sudo refuses" || got.fix != "add forage ALL=(%forage-users, guest) NOPASSWD: sbatch" {
		t.Errorf("%+v", got)
	}
}
