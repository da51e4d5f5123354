package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/tests/e2e"
)

func TestViaSSH(t *testing.T) {
	t.Parallel()
	ssh := e2e.StartSSH(t)
	e2e.Scripts{Files: []string{"testdata/ssh/via.txtar"}, Setup: func(env *testscript.Env) error {
		env.Setenv("FORAGE_SSH", "sh "+filepath.Join(env.WorkDir, "noting-ssh")+" "+ssh)
		env.Setenv("BINARY", e2e.Binary(t))
		env.Setenv("FORAGE_VIA_PROGRAM", "echo Welcome to the cluster; "+e2e.Binary(t))
		return nil
	}}.Run(t)
}
