package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
)

func TestTheHeatExampleOverThreeSites(t *testing.T) {
	t.Parallel()
	e2e.Binary(t)
	e2e.NeedRoot(t, "being certain of a network namespace for each task")
	examples, err := filepath.Abs("../../examples")
	meshtest.Must(t, err)
	heat := filepath.Join(e2e.Dir(t), "heat")
	if said, err := exec.Command(e2e.Need(t, "go"), "build", "-o", heat, "forage/examples/heat").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	e2e.Scripts{Files: []string{"testdata/gangs/heat.txtar"}, Setup: func(env *testscript.Env) error {
		env.Setenv("EXAMPLES", examples)
		env.Setenv("HEAT", heat)
		return nil
	}}.Run(t)
}
