package cli

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"forage/identity"
	"forage/internal/client/console"
	"forage/internal/client/remote"
	"forage/internal/proxy"
	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/internal/words"
	"forage/lrms"
)

// siteMaker makes a site from the options that the flags have set, and from the command's arguments.
type siteMaker func(ctx context.Context, options setup.Options, args []string) (setup.Created, error)

// creating gives a command the flags and checks that init and join share.
func (a *app) creating(command *cobra.Command, create siteMaker) *cobra.Command {
	var options setup.Options
	var cores int
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(console.CheckedFlag(&options.Name, identity.CheckName, "name"), "name",
		"the site's name in the federation (required)")
	flags.Var(console.CheckedFlag(&options.Listen, config.CheckListen, "HOST:PORT"), "listen",
		"where other sites reach this one (default: 0.0.0.0:4770, or the next free port)")
	flags.Var(console.CheckedFlag(&options.Announce, config.CheckAnnounce, "HOST:PORT"), "announce",
		"the address that other sites dial, if it differs from --listen because of NAT or a forwarded port")
	flags.Var(console.CountFlag(&cores, 0), "cores",
		"cores for tasks; on a cluster, the most to use at once; 0 makes a site that only submits (default: all)")
	flags.Var(console.SizeFlag(&options.Memory), "memory", "memory of this machine for tasks (default: nine tenths)")
	flags.Var(console.CheckedFlag(&options.Driver, checkDriver, "driver"), "driver",
		"how tasks are started: "+strings.Join(drivers.Names(), ", "))
	flags.Var(console.CheckedFlag(&options.WorkerListen, config.CheckListen, "HOST:PORT"), "worker-listen",
		"where workers on other machines reach this site (default for a cluster: the port of --worker-address, or a free one)")
	flags.Var(console.CheckedFlag(&options.WorkerAddress, config.CheckListen, "HOST:PORT"), "worker-address",
		"the address that those workers dial, if it differs from --worker-listen")
	flags.StringVar(&options.Guest, "guest", "",
		"the local `account` that runs other sites' tasks, if the peer can switch accounts (default: nobody)")
	flags.Var(console.CheckedFlag(&options.Metrics, config.CheckListen, "HOST:PORT"), "metrics",
		"where Prometheus reads /metrics and /health (default: only on the site's socket)")
	flags.StringVar(&options.Proxy, "proxy", "",
		"dial other sites through the proxy at this `URL` (default: $HTTPS_PROXY or $ALL_PROXY)")
	batchOnly := batchFlags(&options)
	flags.AddFlagSet(batchOnly)
	if command.Name() == "join" {
		flags.BoolVar(&options.NoListen, "no-listen", false, "only dial out; other sites cannot dial this one")
	}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		driver, _ := drivers.Find(cmp.Or(options.Driver, drivers.Local)) // the flag has checked the name
		var misplaced string
		batchOnly.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && !driver.UsesBatch() {
				misplaced = flag.Name
			}
		})
		switch {
		case misplaced != "":
			return console.Usage("--%s is for a batch system; name one with --driver", misplaced)
		case flags.Changed("memory") && driver.UsesBatch():
			return console.Usage("--memory is for this machine, and a batch system reports its nodes' own; leave it out")
		case driver.NeedsScripts != flags.Changed("scripts"):
			return console.Usage("give --driver script and --scripts together")
		case proxy.Check(options.Proxy) != nil: // a flag's own error would show the password
			return console.Usage("bad --proxy: %v", proxy.Check(options.Proxy))
		case options.Name == "":
			return console.Usage("give the site a name with --name")
		case options.NoListen && options.Listen != "":
			return console.Usage("give --listen or --no-listen, not both")
		case options.NoListen && options.Announce != "":
			return console.Usage("give --announce or --no-listen, not both")
		case flags.Changed("cores"):
			options.Cores = &cores
		}
		var err error
		if a.Dir, err = sitedir.FindNewDir(a.DirFlag); err != nil {
			return err
		}
		options.Dir = string(a.Dir)
		created, err := create(ctx, options, args)
		if err != nil {
			return err
		}
		return a.Result(created, func() {
			if created.Existed {
				a.Say("site %s in %s has joined already; nothing has changed", created.Name, created.Dir)
				return
			}
			a.Warn(created.Warnings)
			a.Say("made site %s in %s, with %s; its settings are in config.toml there",
				created.Name, created.Dir, words.Count(created.Cores, "core"))
			if created.WorkerListen != "" {
				a.Say("its workers' machines must be able to reach this one at %s", created.WorkerAddress)
			}
			a.Say("start it with %s", a.howToStart())
		})
	})
}

func batchFlags(options *setup.Options) *pflag.FlagSet {
	flags, batch := pflag.NewFlagSet("", pflag.ContinueOnError), &options.Batch
	flags.SortFlags = false
	flags.BoolVar(&options.Shared, "shared", false, "submit each user's batch jobs as that user, through a sudoers rule")
	flags.StringSliceVar(&batch.Partitions, "partition", nil,
		"use only the partition or queue of this `name`; with --lend-partition, for this site's own users (repeatable)")
	flags.StringSliceVar(&batch.LendPartitions, "lend-partition", nil,
		"run other sites' tasks only in the partition or queue of this `name` (repeatable)")
	flags.StringVar(&batch.Account, "account", "", "the `name` that the batch system charges")
	flags.StringVar(&batch.QOS, "qos", "", "the `name` of the quality of service to ask for")
	flags.StringVar(&batch.LendAccount, "lend-account", "", "the `name` that is charged for other sites' tasks (default: --account)")
	flags.StringVar(&batch.LendQOS, "lend-qos", "", "the `name` of the quality of service for other sites' tasks (default: --qos)")
	flags.StringArrayVar(&batch.Options, "batch-option", nil, "a further `option` for each submit (repeatable)")
	flags.StringVar(&batch.Spool, "spool", "",
		"the `folder` for workers' tokens and errors, not used by slurm (default: in the site's directory)")
	flags.Func("scripts", "the `folder` that holds the script driver's programs: "+
		"submit, list, cancel and capacity", func(dir string) error {
		if err := remote.RefuseAsPath(dir, "the folder of the scripts"); err != nil {
			return err
		}
		dir, err := filepath.Abs(dir)
		in := func(name string) []string { return []string{filepath.Join(dir, name)} }
		batch.Script = lrms.Script{Submit: in("submit"), List: in("list"), Cancel: in("cancel"), Capacity: in("capacity")}
		return err
	})
	return flags
}

func checkDriver(name string) error {
	if _, known := drivers.Find(name); !known {
		return errors.New("the drivers are " + strings.Join(drivers.Names(), ", "))
	}
	return nil
}

func (a *app) initSite() *cobra.Command {
	command := &cobra.Command{Use: "init --name NAME", Short: "Make a site that starts a new federation"}
	return a.creating(command, func(_ context.Context, options setup.Options, _ []string) (setup.Created, error) {
		return setup.Init(options)
	})
}

func (a *app) join() *cobra.Command {
	command := &cobra.Command{
		Use: "join INVITATION --name NAME", Short: "Make a site and join it to an existing federation",
		Args: console.Arguments("the invitation that `forage invite` printed at a member", 1, 1),
	}
	return a.creating(command, func(ctx context.Context, options setup.Options, args []string) (setup.Created, error) {
		return setup.Join(ctx, options, args[0])
	})
}
