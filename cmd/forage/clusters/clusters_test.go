// Package clusters tests the binary on real batch systems. It is apart so that it runs beside the other tests.
package clusters

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/lab/batchrig/rigtest"
	"forage/internal/tests/e2e"
)

func TestMain(m *testing.M) {
	// Each script has a cluster of its own and mostly waits for it, so many run at once, whatever the cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	e2e.Main(m)
}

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
				if name == "PATH" {
					value = env.Getenv("PATH") + ":" + value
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
	preemption := []string{"PreemptType=preempt/partition_prio", "PreemptMode=CANCEL", "PartitionName=urgent Nodes=ALL PriorityTier=9 MaxTime=60"}
	for script, config := range map[string][]string{"capacity": nil, "busy": nil, "failures": nil, "restart": nil, "guests": nil, "doctor": nil, "preemption": preemption} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			cluster := rigtest.Slurm(t, rigtest.Options{Tuned: true, Config: config})
			onClusters(t, script, cluster.Account, nil, cluster)
		})
	}
}

func TestWorkstationSlurmAndHTCondorTogether(t *testing.T) {
	t.Parallel()
	slurm, htcondor := rigtest.Slurm(t, rigtest.Options{Tuned: true, Cores: 1}), rigtest.HTCondor(t, rigtest.Options{Tuned: true, Cores: 1})
	onClusters(t, "together", slurm.Account, nil, slurm, htcondor)
}

func TestSharedSite(t *testing.T) {
	t.Parallel()
	rigtest.Need(t, "MPI", "mpicc", "mpirun")
	peer, user, guest, outsider := rigtest.NewAccount(t), rigtest.NewAccount(t), rigtest.NewAccount(t), rigtest.NewAccount(t)
	sbatch, _ := exec.LookPath("sbatch")
	// This is the rule of docs/clusters.md, with one user in place of the group.
	rigtest.AddSudoRule(t, peer+" ALL=("+user+", "+guest+") NOPASSWD:SETENV: "+sbatch+", "+filepath.Join(filepath.Dir(sbatch), "scancel")+", "+e2e.Binary(t)+" deliver")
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
	rigtest.NeedRoot(t, "a peer as root")
	rigtest.Need(t, "sudo", "sudo")
	onClusters(t, "root", "", nil, rigtest.Slurm(t, rigtest.Options{Tuned: true}))
}
