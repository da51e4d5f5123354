package workload

import (
	"bytes"
	"compress/gzip"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const cleanLog = `; MaxProcs: 4
1 0 -1 100 2 -1 -1 2 600 -1 1 7 1 -1 -1 1 -1 -1
2 50 -1 700.5 -1 -1 -1 4 600 -1 1 8 1 -1 -1 1 -1 -1
3 99 -1 0 1 -1 -1 -1 -1 -1 0 7 1 -1 -1 1 -1 -1
`

var cleanJobs = []Job{
	{Run: 100 * time.Second, Limit: 600 * time.Second, Cores: 2, Owner: 7, Home: 1},
	{Submit: 50 * time.Second, Run: 700500 * time.Millisecond, Limit: 700500 * time.Millisecond, Cores: 4, Owner: 8, Home: 1},
	{Submit: 99 * time.Second, Limit: time.Second, Cores: 1, Owner: 7, Home: 1},
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestLogsAsTheyReallyAre(t *testing.T) {
	lines := strings.Split(cleanLog, "\n")
	for name, text := range map[string]string{
		"clean":           cleanLog,
		"gzipped":         gzipped(cleanLog),
		"CRLF with a BOM": "\ufeff" + strings.ReplaceAll(cleanLog, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(cleanLog, "\n", "\r"),
		"tabs":            strings.ReplaceAll(cleanLog, " ", "\t"),
		"no header":       strings.Join(lines[1:], "\n"),
		"unsorted":        strings.Join([]string{lines[3], "", lines[1], lines[2]}, "\n"),
		"extra columns":   strings.ReplaceAll(cleanLog, "-1\n", "-1 name 9 ; note\n"),
		"absolute times": strings.NewReplacer(
			"1 0 -1 100", "1 1700000000 -1 100", "2 50", "2 1700000050", "3 99", "3 1700000099",
		).Replace(cleanLog),
	} {
		if log, err := readSWF(strings.NewReader(text)); err != nil || !slices.Equal(log.jobs, cleanJobs) || len(log.skipped) > 0 {
			t.Errorf("%s: %+v, %v", name, log, err)
		}
	}
}

func TestSkippedRecordsAreCountedAndExplained(t *testing.T) {
	log, err := readSWF(strings.NewReader(cleanLog +
		"4 5 -1 -1 1\n5 5 -1 -1 1\n6 5 -1 9 -1\n7 -1 -1 9 1\n8 5 -1 9,5 1\nhalf a line\n"))
	want := []string{
		"skipped 2 of the log's records, first on line 5: its run time is not known",
		"skipped 1 of the log's records, first on line 7: its number of processors is not known",
		"skipped 1 of the log's records, first on line 8: its submit time is not known",
		"skipped 1 of the log's records, first on line 9: field 4 is not a plain number",
		"skipped 1 of the log's records, first on line 10: it has fewer than 5 fields that spaces or tabs set apart",
	}
	if err != nil || !slices.Equal(log.notes(), want) || len(log.jobs) != len(cleanJobs) {
		t.Fatalf("%q, %v", log.notes(), err)
	}
}

func TestWhatIsNoLogIsRefused(t *testing.T) {
	packed := gzipped(cleanLog)
	for text, want := range map[string]string{
		"": "no usable job", "a,b,c\n1,2,3": "fewer than 5 fields", packed[:len(packed)-5]: "damaged",
	} {
		if _, err := readSWF(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add(cleanLog, false)
	f.Add(cleanLog, true)
	f.Fuzz(func(t *testing.T, text string, partitions bool) {
		s, err := Hotspot(), error(nil)
		if s.log, err = readSWF(strings.NewReader(text)); err != nil {
			return
		}
		s.Workload.Trace, s.Workload.Split = "log", map[bool]string{true: byPartition, false: byTime}[partitions]
		w, err := s.Build(1)
		if err == nil && slices.ContainsFunc(w.Jobs, func(j Job) bool {
			return j.Submit < 0 || j.Run < 0 || j.Limit < j.Run || j.Cores < 1 || j.Cores > w.Sites[j.Home].Cores
		}) {
			t.Fatalf("%+v", w)
		}
	})
}

func build(t *testing.T, s *Scenario, seed uint64) *Workload {
	t.Helper()
	w, err := s.Build(seed)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestHotspotIsAsDefined(t *testing.T) {
	w := build(t, Hotspot(), 1)
	hot, bags := 0.0, 0.0
	for i, j := range w.Jobs {
		if j.Home < 10 {
			hot++
		}
		if i == 0 || j.Submit != w.Jobs[i-1].Submit {
			bags++
		}
	}
	jobs := float64(len(w.Jobs))
	for name, pair := range map[string][2]float64{
		"sites": {float64(len(w.Sites)), 50}, "jobs": {jobs, 200_000}, "load": {w.Load(), 0.9},
		"run time": {totalWork(w.Jobs) / jobs, 300},
		"bag size": {jobs / bags, 20}, "hot share": {hot / jobs, 0.75 + 0.25/5},
	} {
		if math.Abs(pair[0]/pair[1]-1) > 0.03 {
			t.Errorf("%s is %v, want about %v", name, pair[0], pair[1])
		}
	}
	if !reflect.DeepEqual(w, build(t, Hotspot(), 1)) || reflect.DeepEqual(w, build(t, Hotspot(), 2)) {
		t.Error("the seed alone should decide the workload")
	}
}

func TestAScenarioFileGivesSitesLinksOutagesAndLocalUsers(t *testing.T) {
	s, err := Read("../../examples/scenarios/campus.toml")
	if err != nil {
		t.Fatal(err)
	}
	w, local := build(t, s, 1), 0.0
	for _, j := range w.Jobs {
		if j.Home == 2 {
			t.Fatal("a site without demand has a job")
		}
		if j.Local && j.Home == 0 {
			local += j.work() / (128 * w.Span().Seconds())
		}
	}
	if w.Delay(3, 1) != 80*time.Millisecond || w.Delay(0, 1) != 2*time.Millisecond || len(w.Sites[2].Outages) == 0 ||
		w.Sites[0].BatchDelay != 20*time.Second || math.Abs(local-0.4) > 0.03 {
		t.Fatalf("%+v, with a local load of %v", w.Sites, local)
	}
}

func TestScenarioFaultsHaveALine(t *testing.T) {
	const site = "[[site]]\nname = \"a\"\ncores = 1\n"
	for text, want := range map[string]string{
		site + site:                             ":5: site.2.name is already",
		site + "[[link]]\nbetween = [\"a\"]":    ":5: link.1.between must name two",
		"\nweight = \"free_slot\"":              ":2: weight is wrong",
		"[workload]\nload = 90":                 ":2: workload.load must be",
		"gossip = \"10\"":                       `:1: "10" is not a time`,
		site + "mean_downtime = \"1h\"":         ":1: site.1.mean_uptime",
		"[workload]\nload = nan":                ":2: workload.load must be",
		"[workload]\nsites = 2\n" + site:        ":2: workload.sites cannot be set",
		"[[site]]\nname = \"=cmd\"\ncores = 1 ": ":2: site.1.name is wrong",
	} {
		path := filepath.Join(t.TempDir(), "s.toml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}

func TestLogsOfTheParallelWorkloadsArchive(t *testing.T) {
	dir := os.Getenv("FORAGE_TRACES")
	if dir == "" {
		// The logs are not ours to commit, so not even CI can count on having them.
		t.Skip("set FORAGE_TRACES to a folder of the archive's logs")
	}
	for name, want := range map[string][3]int{
		"LCG-2005": {188_041, 170, 2268}, "KTH-SP2-1996-cln": {28_475, 8, 800},
		"NASA-iPSC-1993-3.1-cln": {18_239, 8, 1024}, "HPC2N-2002-excerpt": {3145, 8, 1920},
	} {
		s := Hotspot()
		s.Workload.Trace = filepath.Join(dir, name+".swf.gz")
		if w := build(t, s, 1); [3]int{len(w.Jobs), len(w.Sites), w.Cores()} != want {
			t.Errorf("%s has %d jobs, %d sites and %d cores; want %v", name, len(w.Jobs), len(w.Sites), w.Cores(), want)
		}
	}
}

func TestAScenarioReadsTheTraceThatItNamesNow(t *testing.T) {
	s := Hotspot()
	for jobs := 1; jobs <= 2; jobs++ {
		s.Workload.Trace = filepath.Join(t.TempDir(), "log.swf")
		if err := os.WriteFile(s.Workload.Trace, []byte(strings.Repeat("1 0 0 60 1\n", jobs)), 0o644); err != nil {
			t.Fatal(err)
		}
		if w, err := s.Build(1); err != nil || len(w.Jobs) != jobs {
			t.Fatalf("a log of %d jobs gave %+v, %v", jobs, w, err)
		}
	}
}
