// Package drivers is the one list of the ways in which a site can start tasks.
//
// The check of config.toml, the comments in a new config.toml, `forage init --driver`, the doctor and the peer all
// read this list. To add a driver, write its package under lrms and add one entry to the registry below.
package drivers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"forage/job"
	"forage/lrms"
	"forage/lrms/gridengine"
	"forage/lrms/htcondor"
	"forage/lrms/script"
	"forage/lrms/slurm"
)

// Local names the default driver, which runs tasks on the peer's own machine. Every other driver uses a batch system.
const Local = "local"

// Driver is one entry of the registry.
type Driver struct {
	// Name is the value of "driver" in config.toml.
	Name string
	// NeedsScripts says that the admin supplies the driver's commands, with `forage init --scripts`.
	NeedsScripts bool
	// HasQOS says that its batch system may know of a quality of service.
	HasQOS bool
	// dialect is that of the batch system's own job files, if the driver knows which system it is.
	dialect job.Dialect

	// detect and open are nil for the local driver.
	detect func(ctx context.Context, given lrms.Settings) (lrms.Settings, error)
	open   func(settings lrms.Settings, dir string) (lrms.Batch, error)
}

// registry lists the drivers in the order in which users are shown them.
var registry = []Driver{
	{Name: Local},
	{Name: "slurm", dialect: job.Slurm, detect: slurm.Detect, open: slurm.New, HasQOS: true},
	{Name: "htcondor", dialect: job.HTCondor, detect: htcondor.Detect, open: htcondor.New},
	{Name: "gridengine", dialect: job.GridEngine, detect: gridengine.Detect, open: gridengine.New},
	{Name: "script", detect: script.Detect, open: script.New, NeedsScripts: true, HasQOS: true},
}

// UsesBatch reports whether the driver submits workers to a batch system.
func (d Driver) UsesBatch() bool { return d.open != nil }

// Speaks reports whether a job in a dialect may have been written for the driver's batch system.
func (d Driver) Speaks(dialect job.Dialect) bool {
	return d.dialect == "" || dialect == "" || d.dialect == dialect
}

// Names lists the names of all drivers.
func Names() []string {
	names := make([]string, len(registry))
	for i, driver := range registry {
		names[i] = driver.Name
	}
	return names
}

// Find returns the driver of a name, and whether there is one.
func Find(name string) (Driver, bool) {
	i := slices.IndexFunc(registry, func(d Driver) bool { return d.Name == name })
	if i < 0 {
		return Driver{}, false
	}
	return registry[i], true
}

// Detect asks the named driver's batch system for what the given settings leave out, such as its kinds of node.
func Detect(ctx context.Context, name string, given lrms.Settings) (lrms.Settings, error) {
	driver, err := findBatch(name)
	if err != nil {
		return given, err
	}
	return driver.detect(ctx, given)
}

// Open starts the named batch driver, which keeps its records in dir. If the driver objects to a setting, the error is
// an *lrms.SettingError, to which config.Locate can add the line.
func Open(name string, settings lrms.Settings, dir string) (lrms.Cluster, error) {
	driver, err := findBatch(name)
	if err != nil {
		return nil, err
	}
	batch, err := driver.open(settings, dir)
	cluster, _ := batch.(lrms.Cluster) // every driver of the registry is one
	return cluster, err
}

func findBatch(name string) (Driver, error) {
	driver, _ := Find(name)
	if !driver.UsesBatch() {
		return driver, fmt.Errorf("there is no driver %q; the drivers are %s", name, strings.Join(Names(), ", "))
	}
	return driver, nil
}
