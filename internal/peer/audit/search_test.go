package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Two tasks get the same process ID on one node, a week apart. The last attempt is as the first release wrote it.
const sampleLog = `{"time":"2027-03-01T10:00:00Z","msg":"start","id":"1","user":"ann@north","attempt":"j1.0.1","node":"c1.lab"}
{"time":"2027-03-01T10:00:01Z","msg":"trace","id":"1","pids":[41,42],"batch_job":"7"}
{"time":"2027-03-03T10:00:00Z","msg":"end","id":"1"}
{"time":"2027-03-08T10:00:00Z","msg":"start","id":"2","user":"a@b@south","attempt":"j11.0.1","node":"c1.lab"}
{"time":"2027-03-08T10:00:01Z","msg":"trace","id":"2","pi

{"time":"2027-03-08T10:00:01Z","msg":"trace","id":"2","pids":[42]}
{"time":"2027-03-09T10:00:00Z","msg":"job-sent","user":"ann@here","site":"south","job":"j5"}
{"time":"2027-03-10T10:00:00Z","msg":"start","user":"old@north","home":"N","attempt":"j9.0.1"}
{"time":"2027-03-10T11:00:00Z","msg":"end","home":"N","attempt":"j9.0.1"}
`

func TestASearchFindsWholeAttempts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	if err := os.WriteFile(path, []byte(sampleLog), 0o600); err != nil {
		t.Fatal(err)
	}
	day := func(n int) time.Time { return time.Date(2027, 3, n, 0, 0, 0, 0, time.UTC) }
	for query, want := range map[Query]string{
		{Node: "c1", PID: 42}:                   "start1 trace1 end1 start2 trace2",
		{PID: 42, Since: day(2), Until: day(3)}: "start1 trace1 end1",
		{PID: 42, Since: day(4)}:                "start2 trace2",
		{Node: "c", PID: 42}:                    "",
		{BatchJob: "7", User: "ann@here"}:       "",
		{User: "ann"}:                           "start1 trace1 end1 job-sent",
		{User: "a@b"}:                           "start2 trace2",
		{Site: "south"}:                         "start2 trace2 job-sent",
		{Node: "room+C1", Site: "North"}:        "start1 trace1 end1",
		{Job: "j1"}:                             "start1 trace1 end1",
		{User: "old@north"}:                     "start end",
	} {
		var found []string
		damaged, err := Search([]string{path}, &query, func(line *Line) error {
			found = append(found, string(line.Event)+line.ID)
			return nil
		})
		if got := strings.Join(found, " "); got != want || damaged != 1 || err != nil {
			t.Errorf("%+v finds %q, with %d damaged lines and %v", query, got, damaged, err)
		}
	}
}

func FuzzEveryLineIsReadOrCountedAsDamaged(f *testing.F) {
	f.Add([]byte(sampleLog))
	f.Fuzz(func(t *testing.T, log []byte) {
		var written, read int
		for line := range bytes.Lines(log) {
			written += min(len(bytes.TrimSpace(line)), 1)
		}
		damaged, err := readLines(bytes.NewReader(log), func(line *Line) error {
			read++
			new(Query).metBy(line)
			return nil
		})
		if err != nil || read+damaged != written {
			t.Fatalf("of %d lines, %d are read and %d damaged: %v", written, read, damaged, err)
		}
	})
}
