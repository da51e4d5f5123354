// Package drivers finds a batch driver by the name that a site's config gives it.
package drivers

import (
	"context"
	"fmt"
	"strings"

	"forage/internal/site/config"
	"forage/internal/site/sitedir"
	"forage/lrms"
	"forage/lrms/gridengine"
	"forage/lrms/htcondor"
	"forage/lrms/script"
	"forage/lrms/slurm"
)

var byName = map[string]struct {
	detect func(context.Context, lrms.Settings) (lrms.Settings, error)
	open   func(lrms.Settings, string) (lrms.Batch, error)
}{
	"slurm":      {slurm.Detect, slurm.New},
	"htcondor":   {htcondor.Detect, htcondor.New},
	"gridengine": {gridengine.Detect, gridengine.New},
	"script":     {script.Detect, script.New},
}

// Detect asks a batch system for what the given settings leave out.
func Detect(ctx context.Context, name string, given lrms.Settings) (lrms.Settings, error) {
	driver, known := byName[name]
	if !known {
		return given, fmt.Errorf("there is no driver %q; the drivers are %s", name, strings.Join(config.Drivers, ", "))
	}
	return driver.detect(ctx, given)
}

// Open needs a valid config that uses a batch system.
func Open(dir sitedir.Dir, settings *config.Config) (lrms.Batch, error) {
	driver, err := byName[settings.Driver].open(settings.Batch.Settings, dir.Batch())
	if err != nil {
		return nil, config.Locate(dir.Config(), err)
	}
	return driver, nil
}
