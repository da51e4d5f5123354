package setup

import (
	"cmp"
	"context"
	"net"

	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/internal/site/machine"
	"forage/lrms"
)

const defaultPort = 4770

// Options describes a new site. What it leaves out is detected.
type Options struct {
	Dir, Name string
	// Listen is HOST:PORT. Port 0 takes a free port, and keeps it. Empty means every interface, at
	// port 4770 or the next that is free.
	Listen   string
	NoListen bool
	// Announce is the HOST:PORT that other sites dial, if that is not Listen.
	Announce string
	// Proxy is as in config.toml.
	Proxy string
	// WorkerListen is like Listen, for workers on other machines, and WorkerAddress what they dial
	// if that differs. It defaults to Listen's host, at WorkerAddress's port or a free one.
	WorkerListen, WorkerAddress string
	// Metrics is like Listen, for Prometheus. Empty means none.
	Metrics string
	Driver  string
	// Cores is what tasks may use: of this machine, or at most of the batch system.
	Cores  *int
	Memory int64
	// Guest is the local account for other sites' tasks.
	Guest string
	// Shared submits each batch job as its owner.
	Shared bool
	Batch  lrms.Settings
}

// config works out a new site's config from the options, and from what it finds on the machine or the cluster.
func (s *Options) config(ctx context.Context) (settings *config.Config, err error) {
	settings = config.Default()
	settings.Confinement.Tighten()
	settings.Jobs.ApproveMembers, settings.Proxy = true, s.Proxy
	settings.Driver, settings.Lending.Account = cmp.Or(s.Driver, settings.Driver), cmp.Or(s.Guest, settings.Lending.Account)
	if s.Cores != nil && *s.Cores == 0 {
		settings.Driver = drivers.Local // a site that only submits has no use for a batch system
	}
	settings.Announce, settings.Workers.Address = s.Announce, s.WorkerAddress
	if !s.NoListen {
		if settings.Listen, err = chooseListen(s.Listen, "", defaultPort, "--listen"); err != nil {
			return nil, err
		}
	}
	if s.WorkerListen != "" || s.WorkerAddress != "" || settings.UsesBatch() {
		host, _, _ := net.SplitHostPort(settings.Listen)
		listen := s.WorkerListen
		if _, port, _ := net.SplitHostPort(s.WorkerAddress); listen == "" && port != "" {
			listen = net.JoinHostPort(host, port)
		}
		if settings.Workers.Listen, err = chooseListen(listen, host, workerPort(), "--worker-listen"); err != nil {
			return nil, err
		}
	}
	if s.Metrics != "" {
		if settings.Web.MetricsListen, err = chooseListen(s.Metrics, "", 0, "--metrics"); err != nil {
			return nil, err
		}
	}
	if settings.UsesBatch() {
		err = s.detectBatch(ctx, settings)
	} else {
		err = s.detectMachine(settings)
	}
	if err != nil {
		return nil, err
	}
	return settings, settings.Validate()
}

func (s *Options) detectMachine(settings *config.Config) error {
	detected, own := machine.Detect(), &settings.Machine
	free, err := machine.FreeDisk(s.Dir)
	// Tasks get nine tenths, in whole MiB, because the peer and the system need memory and disk too.
	nineTenths := func(bytes int64) int64 { return bytes / 10 * 9 >> 20 << 20 }
	own.Cores, own.GPUs = detected.Cores, detected.GPUs
	own.Memory.Bytes, own.Disk.Bytes = cmp.Or(s.Memory, nineTenths(detected.Memory)), nineTenths(free)
	if s.Cores != nil {
		own.Cores = *s.Cores
	}
	fitDefaultMemory(settings, own.Cores, own.Memory.Bytes)
	return err
}

func (s *Options) detectBatch(ctx context.Context, settings *config.Config) (err error) {
	batch := &settings.Batch
	batch.Shared, batch.KeepGPUNodes = s.Shared, true
	s.Batch.Detection = &lrms.Detection{GuestAccount: settings.GuestSubmitter()}
	if batch.Settings, err = drivers.Detect(ctx, settings.Driver, s.Batch); err != nil {
		return err
	}
	if s.Cores != nil {
		batch.MaxCores = *s.Cores
	}
	fitDefaultMemory(settings, batch.Kinds[0].Cores, batch.Kinds[0].Memory.Bytes)
	// A job with the default time must fit the preferred route twice, so that its worker has time for a further task.
	usual := &settings.Jobs.DefaultTime.Duration
	*usual = min(*usual, cmp.Or(s.Batch.Detection.PreferredLimit/2, *usual))
	return nil
}

// fitDefaultMemory halves the default memory per core until jobs that use the default can fill all of a node's
// cores.
func fitDefaultMemory(settings *config.Config, cores int, memory int64) {
	perCore := &settings.Jobs.DefaultMemoryPerCore.Bytes
	for *perCore > 64<<20 && *perCore*int64(cores) > memory {
		*perCore /= 2
	}
}

// lentCores counts the cores that tasks may use at a site.
func lentCores(settings *config.Config) int {
	cores, counted := 0, map[string]bool{}
	for _, kind := range settings.Batch.Kinds {
		if kind.GPUModel == "" || !counted[kind.Hosts] { // a node with two types of GPU is in two kinds
			cores += kind.Cores * kind.Nodes
		}
		counted[kind.Hosts] = kind.GPUModel != ""
	}
	return settings.Machine.Cores + min(cores, cmp.Or(settings.Batch.MaxCores, cores))
}
