package main

import (
	"os"
	"testing"

	"forage/internal/tests/e2e"
)

// Under the peer's own account, only confinement keeps a task's socket and container apart from the site.
func TestTasksOfAnOrdinaryUsersPeer(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("TestScripts has just run them as an ordinary user")
	}
	e2e.Scripts{Account: "daemon", Files: []string{"testdata/from_tasks.txtar", "testdata/images.txtar"}}.Run(t)
}
