// Package doctor checks a site, and says how to mend what is wrong.
//
// Each check is a function that returns one finding: passed, skipped, warned or failed, with a detail and a fix.
// Examine runs the checks that need no peer, in the process of `forage doctor` (machine.go, confinement.go, batch.go).
// When the peer runs, it calls Peer.Examine instead (peer.go), which adds the checks of the network. The last check,
// which runs a real job, is in package probe.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"forage/api"
	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/internal/site/sitedir"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
)

// finding is the result of a check. The method named adds the name under which it is shown.
type finding struct {
	result      api.CheckResult
	detail, fix string
}

func fine(format string, args ...any) finding {
	return finding{result: api.CheckPassed, detail: fmt.Sprintf(format, args...)}
}

func skipped(why string) finding        { return finding{result: api.CheckSkipped, detail: why} }
func warned(detail, fix string) finding { return finding{api.CheckWarned, detail, fix} }
func failed(detail, fix string) finding { return finding{api.CheckFailed, detail, fix} }

func (f finding) named(name string) api.Check {
	return api.Check{Name: name, Result: f.result, Detail: f.detail, Fix: f.fix}
}

// NodeExaminer finds out what a worker would on this machine, with its tasks' folders below scratch.
type NodeExaminer func(scratch string) (*workerwire.Node, error)

// Examine checks what can be checked of the site in dir while its peer is not running.
func Examine(ctx context.Context, dir sitedir.Dir, examineNode NodeExaminer) ([]api.Check, error) {
	if !dir.HoldsSite() {
		return nil, sitedir.NoSiteError(dir)
	}
	if err := cmp.Or(sitedir.CheckOwner(dir), sitedir.CheckHost(dir)); err != nil {
		return nil, err
	}
	settings, err := config.Load(dir.Config())
	checks := []api.Check{checkConfig(dir, err, nil).named("config"), checkDirectory(dir).named("directory")}
	if err != nil {
		return checks, nil //nolint:nilerr // the error is the first check's finding
	}
	disk := checkDisk(dir, settings)
	var nodes []sandbox.Examined
	if settings.Machine.Cores > 0 {
		if node, err := examineNode(scratchOf(dir, settings)); err != nil {
			disk = explained(failed, "no worker can start here: ", err)
		} else {
			nodes = []sandbox.Examined{{Kind: "machine", Node: node, Situation: sandbox.Situation{Separate: os.Getuid() == 0}}}
		}
	}
	return slices.Concat(checks, []api.Check{disk.named("disk")}, checkGuests(ctx, settings, nodes),
		[]api.Check{checkPorts(settings).named("ports"), openAndCheckBatch(ctx, dir, settings).named("batch")}), nil
}

// scratchOf returns a folder that exists, on the file system in which the peer's own worker will run its tasks.
func scratchOf(dir sitedir.Dir, settings *config.Config) string {
	scratch := settings.Machine.Scratch
	switch {
	case scratch == "" && os.Getuid() == 0:
		return "/var/tmp"
	case scratch == "":
		return dir.Private()
	}
	for _, err := os.Stat(scratch); err != nil; _, err = os.Stat(scratch) {
		scratch = filepath.Dir(scratch)
	}
	return scratch
}

func openAndCheckBatch(ctx context.Context, dir sitedir.Dir, settings *config.Config) finding {
	if !settings.UsesBatch() {
		return skipped(noBatch)
	}
	driver, err := drivers.Open(settings.Driver, settings.Batch.Settings, dir.Batch())
	if err != nil {
		return failed(config.Locate(dir.Config(), err).Error(), mendBatch)
	}
	return checkBatch(ctx, settings, driver)
}
