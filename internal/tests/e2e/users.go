package e2e

import (
	"embed"
	"io/fs"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

// streamUsers are programs that use a task's terminal and ports as a person would. Each says how at its top.
//
//go:embed streams/*.py
var streamUsers embed.FS

// writeStreamUsers puts those programs into the script's current folder.
func writeStreamUsers(ts *testscript.TestScript, _ bool, _ []string) {
	need(ts, false, []string{"python3"})
	programs, err := fs.Sub(streamUsers, "streams")
	ts.Check(err)
	ts.Check(os.CopyFS(ts.MkAbs("."), programs))
}
