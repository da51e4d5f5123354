// Package doctor checks a site, and says how to mend what is wrong.
package doctor

import (
	"context"
	"fmt"

	"forage/api"
	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/internal/site/sitedir"
)

// finding is a check without its name.
type finding struct {
	result      api.CheckResult
	detail, fix string
}

func passed(format string, args ...any) finding {
	return finding{result: api.CheckPassed, detail: fmt.Sprintf(format, args...)}
}

func skipped(why string) finding        { return finding{result: api.CheckSkipped, detail: why} }
func warned(detail, fix string) finding { return finding{api.CheckWarned, detail, fix} }
func failed(detail, fix string) finding { return finding{api.CheckFailed, detail, fix} }

func (f finding) of(name string) api.Check {
	return api.Check{Name: name, Result: f.result, Detail: f.detail, Fix: f.fix}
}

// Examine checks what can be checked of the site in dir while its peer is not running.
func Examine(ctx context.Context, dir sitedir.Dir) ([]api.Check, error) {
	if !dir.HoldsSite() {
		return nil, sitedir.NoSiteError(dir)
	}
	if err := sitedir.CheckOwner(dir); err != nil {
		return nil, err
	}
	settings, err := config.Load(dir.Config())
	checks := []api.Check{checkConfig(dir, err, nil).of("config"), checkDirectory(dir).of("directory")}
	if err != nil {
		return checks, nil //nolint:nilerr // the error is the first check's finding
	}
	batch := skipped(noBatch)
	if settings.UsesBatch() {
		if driver, err := drivers.Open(settings.Driver, settings.Batch.Settings, dir.Batch()); err != nil {
			batch = failed(config.Locate(dir.Config(), err).Error(), mendBatch)
		} else {
			batch = checkBatch(ctx, settings, driver)
		}
	}
	return append(checks, checkDisk(dir, settings).of("disk"), checkConfinement(ctx, settings).of("confinement"),
		checkPorts(settings).of("ports"), batch.of("batch")), nil
}
