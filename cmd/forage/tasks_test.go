package main

import (
	"testing"

	"forage/internal/tests/e2e"
)

// Under the peer's own account, only confinement keeps a task's socket and container apart from the site.
func TestTasksOfAnOrdinaryUsersPeer(t *testing.T) {
	t.Parallel()
	e2e.NeedRoot(t, "running these scripts a second time, under another account,")
	e2e.Scripts{Account: "daemon", Files: []string{"testdata/from_tasks.txtar", "testdata/images.txtar"}}.Run(t)
}
