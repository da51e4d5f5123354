package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/tests/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestScripts(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	e2e.Scripts{Files: files, Setup: func(env *testscript.Env) error {
		env.Setenv("EXAMPLES", examples)
		return nil
	}}.Run(t)
}

// A peer that runs as root also confines tasks by giving them another account. These scripts must pass without that
// too. When an ordinary user runs the tests, TestScripts has already shown it.
func TestScriptsAsOrdinaryUser(t *testing.T) {
	t.Parallel()
	e2e.NeedRoot(t, "running these scripts a second time, under another account,")
	e2e.Scripts{Account: "daemon", Files: []string{
		"testdata/confinement.txtar", "testdata/confinement_settings.txtar",
		"testdata/demo.txtar", "testdata/files.txtar", "testdata/limits.txtar",
	}}.Run(t)
}
