package lrms_test

import (
	"path/filepath"
	"slices"
	"testing"

	"forage/internal/lab/batchrig/rigtest"
	"forage/lrms"
)

// TestParticulars tries on a real batch system what only that system has.
func TestParticulars(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"Slurm avoids a node, and runs MPI on two":             testTwoNodes,
		"Slurm has partitions and preemption and loses a node": testSlurmPartitions,
		"Grid Engine has consumables and an error state":       testGridEngineCell,
	}, func(t *testing.T, _ string, test func(*testing.T)) { test(t) })
}

func testTwoNodes(t *testing.T) {
	rigtest.Need(t, "OpenMPI", "mpicc", "mpirun")
	s := startCluster(t, "slurm", rigtest.Options{Nodes: 2, Cores: 2, Tuned: true}).newSite(t)
	source, err := filepath.Abs("testdata/ranks.c")
	check(t, err)
	for avoided, want := range map[string]string{"n1": "n2", "n2": "n1"} {
		request := s.request("not-"+avoided, `printf $SLURMD_NODENAME >$1/node`)
		request.Avoid = []string{avoided}
		s.submit(request)
		s.awaitEnd(request.Tag, lrms.Exited, "")
		if got := s.read("node"); got != want {
			t.Errorf("a worker that was to avoid %s ran on %s", avoided, got)
		}
	}
	s.Run(t, "mpicc", "-o", s.shared+"/ranks", source)
	// The nodes are one machine, so each gets its own folder, and they talk on loopback only.
	request := s.request("mpi", `cd $1; export MINE=passed OMPI_MCA_btl=tcp,self
		export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
		export OMPI_MCA_pml=ob1 OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_orte_tmpdir_base=$1 PMIX_MCA_gds=hash
		srun sh -c 'echo $SLURMD_NODENAME $MINE' | sort >nodes && mpirun --bind-to none ./ranks >sum`)
	request.Needs.Nodes, request.Needs.Cores, request.Needs.Memory = 2, 2, 1<<30
	s.submit(request)
	s.awaitEnd("mpi", lrms.Exited, "")
	if got := s.read("nodes") + s.read("sum"); got != "n1 passed\nn1 passed\nn2 passed\nn2 passed\n4 ranks, sum 6\n" {
		t.Errorf("got %q", got)
	}
}

func testSlurmPartitions(t *testing.T) {
	c := startCluster(t, "slurm", rigtest.Options{Nodes: 2, Cores: 2, Tuned: true, Config: []string{
		"PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE", "ReturnToService=0",
		"PartitionName=urgent Nodes=ALL MaxTime=30 MaxNodes=1 PriorityTier=9",
	}})
	k := c.settings.Kinds
	if len(k) != 1 || !slices.Equal(k[0].Partitions(), []string{"main", "urgent"}) || k[0].Nodes != 2 || k[0].MaxNodes != 2 {
		t.Errorf("nodes in two partitions gave %+v", k)
	}
	c.Run(t, "scontrol", "update", "NodeName=n2", "AvailableFeatures=ib,avx2")
	settings := c.settings
	settings.Partitions = []string{"urgent"}
	settings, err := c.detect(t.Context(), settings)
	check(t, err)
	if k := settings.Kinds; len(k) != 2 || k[1].Hosts != "n2" || k[1].MaxTime.String() != "30m" ||
		!slices.Equal(k[1].Features, []string{"avx2", "ib"}) {
		t.Fatalf("the chosen partition gave %+v", k)
	}
	settings.Partitions = []string{"typo"}
	_, err = c.detect(t.Context(), settings)
	wantError(t, err, `choose from ["main" "urgent"]`)

	s := c.newSite(t, withOptions([]string{"--nodelist=n2"}))
	s.submit(s.request("preempted", lasting))
	s.read("pid")
	urgent := c.newSite(t, func(s *lrms.Settings) { s.Kinds = settings.Kinds[1:] })
	request := urgent.request("urgent", lasting)
	request.Needs.Cores = 2
	urgent.submit(request)
	s.awaitEnd("preempted", lrms.Evicted, "preempted")
	urgent.read("pid")
	c.Run(t, "scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
	urgent.awaitEnd("urgent", lrms.Evicted, "node failed")
	s.awaitIdle(1, 2)
}

func testGridEngineCell(t *testing.T) {
	c := startCluster(t, "gridengine", rigtest.Options{Tuned: true})
	c.Run(t, "sh", "-ec", `qconf -sc |
		awk '$1 == "virtual_free" { $6 = "YES" } 1; END { print "gpu gpu INT <= YES YES 0 0" }' >complexes
		qconf -Mc complexes; qconf -mattr exechost complex_values gpu=2,virtual_free=4G localhost`)
	settings, err := c.detect(t.Context(), c.through(t, c.settings, rigtest.OpenDir(t)))
	check(t, err)
	c.settings.Kinds = settings.Kinds
	s := c.newSite(t)
	request := s.request("gpu", lasting)
	request.Needs.Cores, request.Needs.GPUs, request.Needs.Memory = 3, 1, 3<<30
	s.submit(request)
	if k := s.awaitIdle(1, 1); k.Node.GPUs != 2 || k.Free.GPUs != 1 || k.Free.Memory != 1<<30 {
		t.Errorf("free is %+v of %+v", k.Free, k.Node)
	}

	lost := c.newSite(t, withOptions([]string{"-wd", "/no/such/folder"}))
	lost.submit(lost.request("lost", "true"))
	lost.awaitEnd("lost", lrms.Failed, "Eqw: error: can't chdir to /no/such/folder")
	check(t, lost.Cancel(t.Context(), "lost"))
	lost.awaitNoTrace()
}
