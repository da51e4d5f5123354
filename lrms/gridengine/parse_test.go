package gridengine

import (
	"slices"
	"strings"
	"testing"

	"forage/job"
	"forage/lrms"
	"forage/lrms/internal/batch"
	"forage/lrms/internal/batchtest"
)

func inState(state string) string {
	return "<job_info><queue_info><job_list><JB_job_number>8</JB_job_number>" +
		"<JB_name>other\x01&\xff</JB_name></job_list></queue_info>" +
		"<job_info><job_list><JB_job_number>7</JB_job_number><JB_name>w</JB_name>" +
		"<state>" + state + "</state></job_list></job_info></job_info>"
}

func entries(text string) ([]batch.Entry, error) {
	entries, _, err := parseQueue(text, "w")
	return entries, err
}

func TestRestartedAndSuspendedJobsAreNotDead(t *testing.T) {
	want := map[string]batchtest.Meaning{
		"qw":  {State: lrms.Queued},
		"Xz":  {State: lrms.Queued, Reason: "unknown state Xz"},
		"Rq":  {State: lrms.Ended, Cause: lrms.Evicted},
		"hqw": {State: lrms.Ended, Cause: lrms.Failed, Reason: "holds"},
		"Eqw": {State: lrms.Ended, Cause: lrms.Failed, Reason: "error state"},
	}
	for _, state := range strings.Fields("r t Rr Rt hr dr s S T tS RS dS") {
		want[state] = batchtest.Meaning{State: lrms.Running}
	}
	batchtest.States(t, func(key string) ([]batch.Entry, error) { return entries(inState(key)) }, want)
}

const queues = `<job_info><queue_info>
<Queue-List><name>wide@a</name><qtype>BP</qtype><slots_used>2</slots_used><slots_total>8</slots_total>
<resource name="mem_total">1.000G</resource><resource name="h_vmem">512.000M</resource><resource name="slots">5</resource>
<resource name="gpu">1.000000</resource><resource name="h_rt">2:00:00:00</resource><resource name="s_rt">47:00:00</resource>
<job_list><slots>2</slots><hard_request name="gpu">1</hard_request></job_list></Queue-List>
<Queue-List><name>serial@b</name><qtype>B</qtype><slots_used>1</slots_used><slots_total>2</slots_total><state>au</state>
<resource name="mem_total">1G</resource><resource name="h_rt">infinity</resource></Queue-List>
<Queue-List><name>login@c</name><qtype>I</qtype><slots_total>2</slots_total></Queue-List>
</queue_info></job_info>`

func exampleCell() *cell {
	c := parseComplexes("h_vmem h_vmem MEMORY <= YES YES 0 0\nmem_free mf MEMORY <= YES NO 0 0\ngpu g INT <= YES JOB 0 0\n")
	c.environments["wide"] = "smp"
	return c
}

func TestNodes(t *testing.T) {
	batchtest.Nodes(t, exampleCell().parseNodes, queues,
		"wide@a usable=true cores=5/8 memory=512/1024 gpus=1/2 time=1d23h",
		"serial@b/0 usable=false cores=1/1 memory=0/512 gpus=0/0 time=0s",
		"serial@b/1 usable=false cores=0/1 memory=0/512 gpus=0/0 time=0s")
}

func TestRequestUsesTheCellsOwnResources(t *testing.T) {
	w := &batch.Submission{Kind: lrms.KindSettings{Memory: job.Size{Bytes: 64 << 30}}}
	w.Route.Partition = "wide"
	w.Needs.Cores, w.Needs.Memory, w.Needs.GPUs = 4, 2<<30, 1
	if args, err := exampleCell().request(w); err != nil || strings.Join(args, " ") != "-pe smp 4 -l h_vmem=1024M -l gpu=1" {
		t.Error(args, err)
	}
	w.Needs.Cores, w.Needs.GPUs = 1, 0
	strict := parseComplexes("mem_free mf MEMORY <= YES YES 0 0\nh_vmem h_vmem MEMORY <= YES YES 512M 0\n" +
		"virtual_free vf MEMORY <= FORCED NO 0 0")
	args, err := strict.request(w)
	if err != nil || strings.Join(args, " ") != "-l mem_free=2048M -l h_vmem=4096M -l virtual_free=2048M" {
		t.Error(args, err)
	}
}

func FuzzNodes(f *testing.F) { batchtest.FuzzNodes(f, exampleCell().parseNodes, queues) }

func FuzzQueue(f *testing.F) { batchtest.FuzzQueue(f, entries, inState("Eqw")) }

func FuzzConfiguration(f *testing.F) {
	f.Add("pe_list make,[@big=smp \\\n mpi]\njob_number: 7\nerror reason 1: 10:00:00 [0:1]: no\n")
	f.Fuzz(func(t *testing.T, text string) {
		parseReasons(text)
		if parseComplexes(text).memory.name == "" || slices.Contains(values(text, "pe_list"), "") {
			t.Error("a name is empty")
		}
	})
}
