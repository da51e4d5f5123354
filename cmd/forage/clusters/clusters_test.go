// Package clusters tests the binary on real batch systems. It is a package of its own so that it runs at the same
// time as the other end-to-end tests. Each script gets a private cluster.
package clusters

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/lab/batchrig/rigtest"
	"forage/internal/tests/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// onClusters runs a script of testdata with peers under an ordinary account, which find the
// clusters as a person's shell would. The script's own batch commands run as the clusters' admin.
func onClusters(t *testing.T, script, account string, vars []string, clusters ...*rigtest.Cluster) {
	if os.Getuid() != 0 {
		account = ""
	}
	e2e.Scripts{
		Files: []string{"testdata/" + script + ".txtar"}, Account: account, Prefix: clusters[0].Prefix,
		Setup: func(env *testscript.Env) error {
			for _, cluster := range clusters {
				vars = append(vars, cluster.Env...)
			}
			for _, pair := range vars {
				name, value, _ := strings.Cut(pair, "=")
				if name == "PATH" { // the scripts' own tools stay first, and the cluster's come before the system's
					tools, rest, _ := strings.Cut(env.Getenv("PATH"), ":")
					own, _, _ := strings.Cut(value, ":")
					value = tools + ":" + own + ":" + rest + ":" + value
				}
				env.Setenv(name, value)
				env.Setenv("PEER_ENV", env.Getenv("PEER_ENV")+" "+name)
			}
			return nil
		},
	}.Run(t)
}

func TestEachDriverRunsJobs(t *testing.T) {
	t.Parallel()
	for driver, start := range map[string]func(testing.TB, rigtest.Options) *rigtest.Cluster{
		"slurm": rigtest.Slurm, "htcondor": rigtest.HTCondor, "gridengine": rigtest.GridEngine, "script": rigtest.Slurm,
	} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			cluster := start(t, rigtest.Options{Tuned: true})
			choice := "--driver=" + driver
			if driver == "script" {
				choice = "--scripts=" + slurmScripts(t)
			}
			records := map[string]string{"htcondor": "condor_q -allusers -af ForageOwner", "gridengine": "qstat -j '*'"}[driver]
			records = strings.Join(cluster.Prefix, " ") + " " + cmp.Or(records, "squeue -h -o %k")
			onClusters(t, "driver", cluster.Account, []string{"DRIVER=" + driver, "FLAG=" + choice, "RECORDS=" + records}, cluster)
		})
	}
}

// slurmScripts copies the script driver's commands for Slurm to where every account can run it.
func slurmScripts(t *testing.T) string {
	dir := filepath.Join(e2e.Dir(t), "scripts")
	if err := os.CopyFS(dir, os.DirFS("../../../lrms/testdata/slurm")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOnSlurm(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	preemption := []string{
		"PreemptType=preempt/partition_prio", "PreemptMode=CANCEL",
		"PartitionName=urgent Nodes=ALL PriorityTier=9 MaxTime=60",
	}
	for script, config := range map[string][]string{
		"capacity": nil, "busy": nil, "failures": nil, "restart": nil, "guests": nil, "doctor": nil, "preemption": preemption,
		"streams": nil, "reservations": nil,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			cluster := rigtest.Slurm(t, rigtest.Options{Tuned: true, Config: config})
			onClusters(t, script, cluster.Account, nil, cluster)
		})
	}
}

func TestTheLookAlikesAnswerAsSlurmDoes(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	rigtest.NeedRoot(t, "a Slurm with accounting")
	cluster := rigtest.Slurm(t, rigtest.Options{Tuned: true, Accounting: true, Newer: true, Config: []string{"FirstJobId=1000"}})
	onClusters(t, "lookalikes", cluster.Account, nil, cluster)
}

// TestOnACampus uses a cluster of unlike nodes, overlapping partitions and an accounting database, under both versions of Slurm.
func TestOnACampus(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	rigtest.NeedRoot(t, "a Slurm with limits, which do not bind the account that runs it")
	var scripts sync.WaitGroup // they mostly wait, and t.Parallel would allow only one for each core
	for version, newer := range map[string]bool{"22.05": false, "24.11": true} {
		scripts.Go(func() {
			t.Run(version, func(t *testing.T) {
				for _, script := range []string{"routes", "nodes", "limits"} {
					t.Run(script, func(t *testing.T) {
						cluster := rigtest.Slurm(t, rigtest.Options{Tuned: true, Campus: true, Accounting: true, Newer: newer})
						cluster.Run(t, "sh", "-ec", campusAccounts)
						onClusters(t, script, cluster.Account, nil, cluster)
					})
				}
			})
		})
	}
	scripts.Wait()
}

const campusAccounts = `
sacctmgr -i add qos spare MaxWall=02:00:00
sacctmgr -i add qos narrow MaxTRESPerJob=cpu=2 Flags=DenyOnLimit
sacctmgr -i add qos few MaxJobsPerUser=2
sacctmgr -i add account physics,grid,small,other
sacctmgr -i add user nobody Account=physics,grid DefaultAccount=physics QOS=normal,spare,narrow,few
sacctmgr -i add user nobody Account=small MaxSubmitJobs=2
until setpriv --reuid=nobody sbatch --test-only --account=small --wrap true; do sleep 0.2; done`

func TestOnlyThePeersHostOpensTheStore(t *testing.T) {
	t.Parallel()
	rigtest.NeedRoot(t, "another host name")
	e2e.Scripts{Files: []string{"testdata/login_nodes.txtar"}}.Run(t)
}

func TestAClusterWhoseScratchIsNoexec(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	e2e.NeedRoot(t, "mounting a file system")
	scratch := e2e.Dir(t)
	if err := syscall.Mount("tmpfs", scratch, "tmpfs", syscall.MS_NOEXEC, "mode=1777"); err != nil {
		e2e.Lacking(t, "cannot mount a file system: "+err.Error())
	}
	t.Cleanup(func() { _ = syscall.Unmount(scratch, syscall.MNT_DETACH) })
	cluster := rigtest.Slurm(t, rigtest.Options{Tuned: true})
	onClusters(t, "hardened", cluster.Account, []string{"NOEXEC=" + scratch}, cluster)
}

func TestWorkstationSlurmAndHTCondorTogether(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	slurm := rigtest.Slurm(t, rigtest.Options{Tuned: true, Cores: 1})
	htcondor := rigtest.HTCondor(t, rigtest.Options{Tuned: true, Cores: 1})
	onClusters(t, "together", slurm.Account, nil, slurm, htcondor)
}

func TestSharedSite(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	rigtest.Need(t, "MPI", "mpicc", "mpirun")
	peer, user, guest, outsider := rigtest.NewAccount(t), rigtest.NewAccount(t), rigtest.NewAccount(t), rigtest.NewAccount(t)
	sbatch, _ := exec.LookPath("sbatch")
	// This is the rule of docs/clusters.md, with one user in place of the group.
	allowed := []string{sbatch, filepath.Join(filepath.Dir(sbatch), "scancel"), e2e.Binary(t) + " deliver"}
	rigtest.AddSudoRule(t, peer+" ALL=("+user+", "+guest+") NOPASSWD:SETENV: "+strings.Join(allowed, ", "))
	for _, script := range []string{"shared", "mpi", "scripts"} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			cluster := rigtest.Slurm(t, rigtest.Options{Tuned: true, Nodes: 2, Cores: 2})
			onClusters(t, script, peer, []string{"PEER=" + peer, "ALICE=" + user, "GUEST=" + guest, "OUTSIDER=" + outsider}, cluster)
		})
	}
}

func TestPeerAsRoot(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	rigtest.NeedRoot(t, "a peer as root")
	rigtest.Need(t, "sudo", "sudo")
	onClusters(t, "root", "", nil, rigtest.Slurm(t, rigtest.Options{Tuned: true}))
}
