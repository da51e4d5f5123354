// Package batchrig starts real, private batch systems on loopback, for tests and benchmarks. .ci/install-batch
// installs them.
//
// Slurm, HTCondor and GridEngine each return a Cluster with a folder and ports of its own, so many can run at once.
// The shell scripts in scripts/ write the configuration, and start and stop the daemons. Tests use this package
// through rigtest.
package batchrig

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

//go:embed scripts
var scripts embed.FS

// ErrUnavailable is wrapped by the error for a system that cannot be started on this machine.
var ErrUnavailable = errors.New("unavailable")

// Options describe a cluster. Its one partition or queue is named main and allows a day.
type Options struct {
	// Cores is per node; 0 means 4. On Slurm and HTCondor each comes with 1 GiB.
	Cores int
	// Nodes can be above 1 for Slurm only.
	Nodes int
	// Campus gives Slurm five unlike nodes and overlapping partitions instead, as scripts/slurm.sh lists them.
	Campus bool
	// Accounting gives Slurm a database, and makes it enforce associations, limits and QOS. It starts without any account.
	Accounting bool
	// Newer starts Slurm 24.11, from $FORAGE_NEWER_SLURM_PREFIX or /opt/forage-slurm.
	Newer bool
	// Tuned shortens the scheduler's timers, which otherwise have their defaults.
	Tuned bool
	// Config holds further lines of slurm.conf, of condor_config, or of Grid Engine's scheduler configuration.
	Config []string
}

// Cluster is a running batch system.
type Cluster struct {
	// Dir holds its configuration and logs. Every account can read it.
	Dir string
	// Env holds the variables, PATH among them, with which its commands find it.
	Env []string
	// Account may submit and is never root: it is the caller's, or for root "nobody". In a cluster
	// that root has started any other account may submit too, and its jobs run as that account.
	Account string
	// Prefix goes before any command that must reach the cluster or be reached by its jobs, such as a peer. Only Grid
	// Engine has one. It enters that cluster's network namespace, which needs root.
	Prefix []string

	script string
	config []string
	port   int
}

// Slurm starts a Slurm cluster whose nodes are n1, n2 and so on.
func Slurm(o Options) (*Cluster, error) {
	nodes, tools, programs := max(1, o.Nodes), "", []string{"slurmctld", "slurmd", "sbatch", "munged"}
	args := []string{strconv.Itoa(nodes)}
	if o.Campus {
		nodes, args = 5, append(args, "campus")
	}
	if o.Accounting {
		programs, args = append(programs, "slurmdbd", "mariadbd"), append(args, "accounting")
	}
	if o.Newer {
		tools = filepath.Join(cmp.Or(os.Getenv("FORAGE_NEWER_SLURM_PREFIX"), "/opt/forage-slurm"), "tools")
		if err := find("Slurm 24.11", tools, []string{"slurmd"}); err != nil {
			return nil, err
		}
	}
	const sparePorts = 2 // for the nodes that a test adds
	c, err := prepare("Slurm", "slurm.sh", tools, 2+nodes+sparePorts, programs...)
	if err != nil {
		return nil, err
	}
	c.Env = append(c.Env, "SLURM_CONF="+filepath.Join(c.Dir, "slurm.conf"))
	return c, c.start(o, args,
		"SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1")
}

// HTCondor starts an HTCondor pool with one partitionable slot. It looks for HTCondor in
// $FORAGE_CONDOR_PREFIX or /opt/forage-condor, and then on PATH.
func HTCondor(o Options) (*Cluster, error) {
	tools := filepath.Join(cmp.Or(os.Getenv("FORAGE_CONDOR_PREFIX"), "/opt/forage-condor"), "tools")
	c, err := prepare("HTCondor", "htcondor.sh", tools, 1, "condor_master", "condor_submit")
	if err != nil {
		return nil, err
	}
	c.Env = append(c.Env, "CONDOR_CONFIG="+filepath.Join(c.Dir, "condor_config"))
	return c, c.start(o, nil, "NEGOTIATOR_INTERVAL = 2", "NEGOTIATOR_MIN_INTERVAL = 1", "NEGOTIATOR_CYCLE_DELAY = 1",
		"SCHEDD_INTERVAL = 2", "SCHEDD_MIN_INTERVAL = 1", "UPDATE_INTERVAL = 2", "PERIODIC_EXPR_INTERVAL = 2")
}

// GridEngine starts a Grid Engine cell with the parallel environment smp. Its daemons listen on
// every interface, so it gets a network namespace with only loopback: see Cluster.Prefix.
func GridEngine(o Options) (*Cluster, error) {
	if os.Geteuid() != 0 {
		return nil, fmt.Errorf("%w: Grid Engine's network namespace needs root", ErrUnavailable)
	}
	c, err := prepare("Grid Engine", "gridengine.sh", "", 2, "sge_qmaster", "sge_execd", "qsub", "ip", "nsenter")
	if err != nil {
		return nil, err
	}
	c.Env = append(c.Env, "SGE_ROOT="+c.Dir, "SGE_CELL=default",
		fmt.Sprint("SGE_QMASTER_PORT=", c.port), fmt.Sprint("SGE_EXECD_PORT=", c.port+1))
	c.Prefix = []string{"nsenter", "--net=/run/netns/" + filepath.Base(c.Dir)}
	return c, c.start(o, nil, "schedule_interval 0:0:1", "flush_submit_sec 1", "flush_finish_sec 1")
}

// Address is where an HTCondor pool's collector listens.
func (c *Cluster) Address() string { return fmt.Sprint("127.0.0.1:", c.port) }

// Command returns a command that finds the cluster, to be run as an account; empty means the caller's.
func (c *Cluster) Command(account string, args ...string) *exec.Cmd {
	// env looks the program up on the cluster's PATH.
	prefix := slices.Concat(c.Prefix, []string{"env"})
	if other, err := user.Lookup(account); err == nil && other.Uid != strconv.Itoa(os.Geteuid()) {
		prefix = append(prefix, "setpriv", "--reuid="+account, "--regid="+other.Gid, "--init-groups")
	} else if err != nil && account != "" {
		return &exec.Cmd{Err: err}
	}
	cmd := exec.Command(prefix[0], slices.Concat(prefix[1:], args)...)
	cmd.Dir, cmd.Env = c.Dir, append(os.Environ(), c.Env...)
	return cmd
}

// Stop ends the daemons and their jobs, and removes Dir.
func (c *Cluster) Stop() error { return errors.Join(c.runScript("stop", c.Dir), os.RemoveAll(c.Dir)) }

// Find returns an error that wraps ErrUnavailable unless all the programs are on PATH or in /usr/sbin.
func Find(what string, programs ...string) error {
	return find(what, os.Getenv("PATH")+":/usr/sbin", programs)
}

func find(what, path string, programs []string) error {
	for _, program := range programs {
		if !slices.ContainsFunc(filepath.SplitList(path), func(dir string) bool {
			_, err := exec.LookPath(filepath.Join(dir, program))
			return err == nil
		}) {
			return fmt.Errorf("%w: %s is not installed (no %s); .ci/install-batch installs it", ErrUnavailable, what, program)
		}
	}
	return nil
}

// OpenDir makes a temporary folder that every account can read, with a path short enough for sockets.
func OpenDir() (string, error) {
	dir, err := os.MkdirTemp("/tmp", "forage-batch-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

// prepare checks that a batch system is installed, and chooses the folder, ports and account for a cluster.
func prepare(system, script, tools string, ports int, programs ...string) (c *Cluster, err error) {
	path := strings.TrimPrefix(tools+":"+os.Getenv("PATH")+":/usr/sbin", ":")
	if err := find(system, path, programs); err != nil {
		return nil, err
	}
	c = &Cluster{Env: []string{"PATH=" + path}, Account: "nobody", script: script}
	if os.Geteuid() != 0 {
		self, err := user.Current()
		if err != nil {
			return nil, err
		}
		c.Account = self.Username
	}
	if c.port, err = freePorts(ports); err == nil {
		c.Dir, err = OpenDir()
	}
	return c, err
}

// start runs the cluster's script. The tuned lines are added to the configuration if o.Tuned is set. If start fails,
// it leaves nothing behind.
func (c *Cluster) start(o Options, args []string, tuned ...string) error {
	c.config = o.Config
	if o.Tuned {
		c.config = slices.Concat(tuned, o.Config)
	}
	text, err := scripts.ReadFile("scripts/" + c.script)
	if err == nil {
		err = os.WriteFile(filepath.Join(c.Dir, c.script), text, 0o644)
	}
	if o.Nodes > 1 && args == nil {
		err = errors.New("only Slurm can have several nodes")
	}
	if err == nil {
		err = c.runScript(append([]string{"start", c.Dir, strconv.Itoa(c.port), strconv.Itoa(cmp.Or(o.Cores, 4))}, args...)...)
	}
	if err != nil {
		return errors.Join(err, c.Stop())
	}
	return nil
}

// runScript runs the cluster's script without the caller's environment, because the daemons would hand it on to
// jobs.
func (c *Cluster) runScript(args ...string) error {
	cmd := exec.Command("bash", append([]string{filepath.Join(c.Dir, c.script)}, args...)...)
	cmd.Dir, cmd.Env = "/", append(slices.Clone(c.Env), "SITE_CONF="+strings.Join(c.config, "\n"))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// nextPort counts on from a random start, so that clusters which start at once never get the same ports.
var nextPort atomic.Int64

// freePorts returns the first of n free ports in a row. They lie below those that a new site picks
// for its workers, and those that the kernel hands out.
func freePorts(n int) (int, error) {
	const lowest, span = 10000, 9000
	nextPort.CompareAndSwap(0, 1+rand.Int64N(span))
	for range 100 {
		first, free := lowest+int(nextPort.Add(int64(n))-int64(n))%span, 0
		for ; free < n; free++ {
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+free))
			if err != nil {
				break
			}
			listener.Close()
		}
		if free == n {
			return first, nil
		}
	}
	return 0, errors.New("found no free ports on loopback")
}
